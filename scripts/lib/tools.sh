# shellcheck shell=bash
# Installs what the checks need: Debian packages on the system, and the rest under target/tools.

tools=$PWD/target/tools
PATH=$tools/bin:$PATH

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

workspace_version() { sed -n '/^\[workspace.package\]/,/^$/s/^version = "\(.*\)"/\1/p' Cargo.toml; }

apt_install() {
  has apt-get || die "install $* and try again: there is no apt-get to do it with"
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -qq --no-install-recommends "$@"
}

# For a program whose Debian package has the same name.
need_program() { has "$1" || apt_install "$1"; }

# need_go_program NAME PACKAGE@VERSION. Each version has its own folder, so a new pin is noticed.
need_go_program() {
  local name=$1 package=${2%@*} version=${2#*@}
  local folder=$name-$version
  if [[ ! -x $tools/$folder/${package##*/} ]]; then
    has go || die "install Go and try again: it builds $name"
    GOBIN=$tools/$folder go install "$package@$version"
  fi
  mkdir -p "$tools/bin"
  ln -sf "../$folder/${package##*/}" "$tools/bin/$name"
}

# need_python REQUIREMENTS [FOLDER]. The copy of the file marks an install that finished.
need_python() {
  local venv=$tools/${2:-venv}
  if ! cmp -s "$1" "$venv/requirements.txt"; then
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$1"
    cp "$1" "$venv/requirements.txt"
  fi
  PATH=$venv/bin:$PATH
}

# need_spring PROJECT. Builds its jars into a folder of the same name. The sums of the sources mark a build that finished.
need_spring() {
  local folder=$tools/${1##*/} sums
  has javac || apt_install default-jdk-headless
  sums=$(find "$1" -type f -exec cksum {} + | sort)
  if ! cmp -s - "$folder/sources" <<<"$sums"; then
    has mvn || apt_install maven
    rm -rf "$folder"
    mvn --batch-mode --quiet --file "$1/pom.xml" package
    echo "$sums" >"$folder/sources"
  fi
}

# Building it takes minutes, so conda-forge's is taken where that can be had.
need_helm() {
  local version=4.2.0
  local folder=$tools/helm-$version
  if has micromamba; then
    [[ -x $folder/bin/helm ]] ||
      micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "kubernetes-helm=$version"
    PATH=$folder/bin:$PATH
  else
    need_go_program helm "helm.sh/helm/v${version%%.*}/cmd/helm@v$version"
  fi
}

# For the package in the current folder. The copy of the lock file marks an install that finished.
need_npm_packages() {
  has npm || die "install Node 20 or later, with npm, and try again"
  if ! cmp -s package-lock.json node_modules/installed; then
    npm ci --ignore-scripts --no-audit --no-fund --loglevel error
    cp package-lock.json node_modules/installed
  fi
}

# Started by root, sshd wants a folder that only its system service would make.
need_sshd() {
  has sshd || [[ -x /usr/sbin/sshd ]] || apt_install openssh-server
  ((EUID != 0)) || mkdir -p /run/sshd
}

has_rust_linters() { cargo clippy --version &>/dev/null && cargo fmt --version &>/dev/null; }

need_rust_linters() {
  has_rust_linters && return
  has rustup && rustup component add clippy rustfmt && return
  if [[ ! -x $tools/rust/bin/cargo-clippy ]]; then
    has micromamba || die "install clippy and rustfmt and try again"
    local version
    version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    micromamba create --yes --prefix "$tools/rust" --override-channels --channel conda-forge "rust=$version"
  fi
  PATH=$tools/rust/bin:$PATH
}
