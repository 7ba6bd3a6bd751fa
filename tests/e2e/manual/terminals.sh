# shellcheck shell=bash
# Defines `covey`, which gives each command that stays in the foreground a terminal of its own.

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
