# shellcheck shell=bash
# Builds the harness, and Weft unless WEFT_BIN names a binary.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# The target folders are named so that CARGO_TARGET_DIR cannot leave a stale binary to be measured.
[[ -n ${WEFT_BIN:-} ]] || (cd "$root" && cargo build --release --target-dir target)
(cd "$root/bench" && cargo build --release --locked --target-dir target)
