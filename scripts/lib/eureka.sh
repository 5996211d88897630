# shellcheck shell=bash
# Installs the services on Eureka's clients under target/tools. Needs tools.sh.

eureka_sources=mesh/cli/tests/interop/eureka
eureka_node=${tools:?}/eureka-node

# The sums of the sources mark a build that finished.
need_eureka_spring() {
  local folder=$tools/eureka-spring sums
  has javac || apt_install default-jdk-headless
  sums=$(find "$eureka_sources/spring" -type f -exec cksum {} + | sort)
  if ! cmp -s - "$folder/sources" <<<"$sums"; then
    has mvn || apt_install maven
    rm -rf "$folder"
    mvn --batch-mode --quiet --file "$eureka_sources/spring/pom.xml" package
    echo "$sums" >"$folder/sources"
  fi
}

# Uses the pip that need_python has put on PATH.
need_eureka_python() {
  local folder=$tools/eureka-python requirements=$eureka_sources/python/requirements.txt
  if ! cmp -s "$requirements" "$folder/requirements.txt"; then
    rm -rf "$folder"
    pip install --quiet --disable-pip-version-check --target "$folder" --requirement "$requirements"
    cp "$requirements" "$folder"
  fi
}

# Node looks for packages beside a program, so the program is copied to them.
need_eureka_node() {
  has npm || die "install Node 20 or later, with npm, and try again"
  mkdir -p "$eureka_node"
  cp "$eureka_sources"/node/*.{js,json} "$eureka_node"
  if ! cmp -s "$eureka_node/package-lock.json" "$eureka_node/node_modules/installed"; then
    (cd "$eureka_node" && npm ci --ignore-scripts --no-audit --no-fund --loglevel error)
    cp "$eureka_node/package-lock.json" "$eureka_node/node_modules/installed"
  fi
}
