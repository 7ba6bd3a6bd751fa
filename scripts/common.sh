# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the root of the checkout.

set -euo pipefail

caller_folder=$PWD
root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root"

# The first python3 on PATH may not see the system's packages.
python=/usr/bin/python3

source scripts/install.sh

has() { command -v "$1" >/dev/null; }

say() { echo "$*" >&2; }

die() {
  say "$*"
  exit 1
}

# Prints the comment at the top of the running script, and exits: with 0 if $1 asks for help.
usage() {
  local script=$0
  [[ $script == /* ]] || script=$caller_folder/$script
  sed -n '2,/^$/s/^# \?//p' "$script"
  [[ ${1-} == --help || ${1-} == -h ]] && exit 0
  exit 2
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1 </dev/null) && return
  say "$output"
  return 1
}

# use_preset NAME: sets `preset` and `build_folder`, as in CMakePresets.json.
use_preset() {
  case $1 in
    release) build_folder=$root/build ;;
    asan | tsan) build_folder=$root/build/$1 ;;
    *) usage "$1" ;;
  esac
  preset=$1
}

# configure with-tests|product-only
configure() {
  # Test targets need GoogleTest, so they start out undefined. Once defined they stay, or Ninja
  # would forget what it knows of them and build them again.
  local tests=OFF
  [[ $1 == with-tests || -f $build_folder/CTestTestfile.cmake ]] && tests=ON
  [[ -f $build_folder/bin/covey ]] || say "building Covey; the first time takes some minutes"
  quietly cmake --preset "$preset" -D "COVEY_BUILD_TESTS=$tests"
}

# build TARGET...: on a terminal it shows one line of progress, and elsewhere only errors.
build() {
  local command=(cmake --build --preset "$preset" --target "$@")
  if [[ -t 2 ]]; then "${command[@]}" >&2; else quietly "${command[@]}"; fi
}

# choose_files [FILE...]: sets `files` to these, or else to all that git does not ignore.
choose_files() {
  local file
  files=()
  for file; do
    file=$(cd "$caller_folder" && realpath --canonicalize-existing --relative-base "$root" -- "$file")
    files+=("$file")
  done
  (($# > 0)) || choose_all_files
}

choose_all_files() {
  local file
  files=()
  while IFS= read -rd '' file; do
    [[ ! -f $file ]] || files+=("$file")
  done < <(git ls-files -z --cached --others --exclude-standard)
  ((${#files[@]} > 0)) || die "git lists no files here; name the files to work on"
}

# matching REGEX: sets `matches` to those of `files` that match, and fails if there are none.
matching() {
  local file
  matches=()
  for file in "${files[@]}"; do
    [[ ! $file =~ $1 ]] || matches+=("$file")
  done
  ((${#matches[@]} > 0))
}
