# shellcheck shell=bash
# What the scripts in this folder share. scripts/try-packages runs them, and says where.

set -euo pipefail

# step WHAT COMMAND...: shows the command's output only if it fails. It is left in `output`.
step() {
  echo "$1"
  output=$("${@:2}" 2>&1 </dev/null) || fail "failed: ${*:2}"
}

fail() {
  printf '%s\n' "${output-}" "$1" >&2
  exit 1
}

# expect REGEX: of the last step's output.
expect() { grep -qE -- "$1" <<<"$output" || fail "that does not match: $1"; }

# await REGEX FILE: for a daemon's output.
await() {
  local deadline=$((SECONDS + 60))
  until grep -qsE -- "$1" "$2"; do
    ((SECONDS < deadline)) || fail "$(cat "$2")"$'\n'"gave up waiting for: $1"
    sleep 0.05
  done
}

# The rest is for root, in a clean root.

apt_get() { DEBIAN_FRONTEND=noninteractive apt-get --yes --no-install-recommends "$@"; }

prepare_root() {
  step "updating the lists of packages" apt_get update
  useradd --create-home --shell /bin/bash newcomer
}

# as_newcomer COMMANDS
as_newcomer() { runuser --login newcomer --command "set -e; $1"; }
