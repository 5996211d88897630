# shellcheck shell=bash
# Installs the BullMQ driver and its linters under target/tools. Needs scripts/lib/tools.sh.

bullmq=${tools:?}/bullmq

# Node looks for packages beside a program, so the driver is copied to them.
need_bullmq() {
  has npm || die "install Node 20 or later, with npm, and try again"
  mkdir -p "$bullmq"
  rm -f "$bullmq"/*.js
  cp bench/peers/bullmq/*.{js,json} "$bullmq"
  # The copy of the lock file marks an install that finished.
  if ! cmp -s "$bullmq/package-lock.json" "$bullmq/node_modules/installed"; then
    (cd "$bullmq" && npm ci --ignore-scripts --no-audit --no-fund --loglevel error)
    cp "$bullmq/package-lock.json" "$bullmq/node_modules/installed"
  fi
}
