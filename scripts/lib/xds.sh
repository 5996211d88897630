# shellcheck shell=bash
# Builds the Go, Java and Node clients of the xDS tests under target/tools. Needs tools.sh.

xds_sources=$PWD/mesh/cli/tests/interop/xds/clients
xds_clients=${tools:?}/xds

# build_xds_client LANGUAGE COMMAND... runs the command in a copy of the sources, unless their sums
# show that it has finished before.
build_xds_client() {
  local folder=$xds_clients/$1 sums
  sums=$(cd "$xds_sources/$1" && find . -type f -exec cksum {} + | sort)
  cmp -s - "$folder/sources" <<<"$sums" && return
  rm -rf "$folder"
  mkdir -p "$xds_clients"
  cp -R "$xds_sources/$1" "$folder"
  (cd "$folder" && "${@:2}")
  echo "$sums" >"$folder/sources"
}

need_xds_clients() {
  has go || die "install Go and try again"
  has npm || die "install Node 20 or later, with npm, and try again"
  has javac || apt_install default-jdk-headless
  has mvn || apt_install maven
  build_xds_client go go build -buildvcs=false -o client
  build_xds_client java mvn --batch-mode --quiet package
  build_xds_client node npm ci --ignore-scripts --no-audit --no-fund --loglevel error
}

# javac has linted its client, with -Xlint:all -Werror, once that is built.
lint_xds_clients() {
  need_xds_clients
  (cd "$xds_sources/go" && go vet && gofmt -d . | diff /dev/null -)
  (cd "$xds_clients/node" && npm run --silent lint)
}
