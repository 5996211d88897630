# shellcheck shell=bash
# Puts Prometheus and an OTLP receiver under target/tools. Needs tools.sh.

collector_sources=$PWD/mesh/cli/tests/interop/telemetry/collector

# Unpacked and not installed, since Debian's package would start a daemon.
need_prometheus() {
  local folder=${tools:?}/prometheus
  PATH=$PATH:$folder/usr/bin
  has prometheus && has promtool && return
  has apt-get || die "install prometheus and promtool and try again: there is no apt-get to do it with"
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  mkdir -p "$folder"
  # Since Debian 13, promtool has a package of its own.
  for package in prometheus promtool; do
    has "$package" || (cd "$folder" && apt-get download -qq "$package" && dpkg-deb --extract "$package"_*.deb . && rm ./*.deb)
  done
}

# Go's cache makes a build of unchanged sources quick.
need_collector() {
  has go || die "install Go and try again: it builds the OTLP receiver"
  go build -C "$collector_sources" -buildvcs=false -o "$tools/bin/otlp-collector"
}

lint_collector() { (cd "$collector_sources" && go vet && gofmt -d . | diff /dev/null -); }
