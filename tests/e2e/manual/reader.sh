#!/usr/bin/env bash
# Usage: reader.sh WRITABLE_FOLDER STEP...
#
# Types each STEP, a file of commands, into one shell, as a reader of the manual would. Its output
# goes to STEP.out, and STEP.done appears once it has succeeded.
#
# It runs in namespaces of its own. There it is the host "main", with no network, and can change no
# file outside WRITABLE_FOLDER.

set -eo pipefail

hostname main
ip link set lo up
ip address add 10.0.0.1/32 dev lo
printf '127.0.0.1 localhost\n10.0.0.1 main\n' >"$TMPDIR/hosts"
mount --bind "$TMPDIR/hosts" /etc/hosts
mount -t tmpfs none /run
mount --bind "$1" "$1"
cd "$PWD"
findmnt --list --noheadings --uniq --output TARGET | grep -vE '^/(dev|proc|run|sys)(/|$)' |
  grep -vxF "$1" | xargs -d '\n' -n 1 mount -o remount,bind,ro
shift

# shellcheck source=tests/e2e/manual/terminals.sh
source "$(dirname "$0")/terminals.sh"

for reader_step; do
  # shellcheck source=/dev/null
  source "$reader_step" &>"$reader_step.out"
  touch "$reader_step.done"
done
