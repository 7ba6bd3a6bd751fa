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

declare -A terminals

# in_a_terminal NAME READY ARGUMENT...: starts covey, and returns once it prints READY or succeeds.
# What ran in the terminal of that name is first interrupted.
in_a_terminal() {
  local name=$1 ready=$2 output
  if [[ ${terminals[$name]-} ]]; then
    kill "${terminals[$name]}" 2>/dev/null || true
    wait "${terminals[$name]}" || true
  fi
  output=$(mktemp --suffix .terminal)
  env covey "${@:3}" &>"$output" &
  terminals[$name]=$!
  until grep -qE "$ready" "$output"; do
    [[ -e /proc/$! ]] || { wait $! && break; } || { cat "$output" && return 1; }
    sleep 0.02
  done
  cat "$output"
}

covey() {
  case "$*" in
    *--help* | *--non-blocking*) command covey "$@" ;;
    head*) in_a_terminal head 'listens on' "$@" ;;
    worker*) in_a_terminal "worker ${#terminals[@]}" 'joined as' "$@" ;;
    'serve run'*) in_a_terminal serve 'is running' "$@" ;;
    dashboard*) in_a_terminal dashboard 'http://' "$@" ;;
    *) command covey "$@" ;;
  esac
}

for reader_step; do
  # shellcheck source=/dev/null
  source "$reader_step" &>"$reader_step.out"
  touch "$reader_step.done"
done
