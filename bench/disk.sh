# shellcheck shell=bash
# Puts the servers' data on a disk: a sync costs nothing in memory, where /tmp often is. Needs scripts/lib/tools.sh.

export TMPDIR=${TMPDIR:-/var/tmp}
case $(stat --file-system --format %T "$TMPDIR") in
  tmpfs | ramfs) die "$TMPDIR is in memory: set TMPDIR to a folder on a disk" ;;
esac
