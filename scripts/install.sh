# shellcheck shell=bash
# Installs what the scripts need. It is part of scripts/common.sh.

# install_packages PURPOSE...: makes sure of those rows of scripts/packages.txt.
install_packages() {
  local purpose packages probe missing=()
  while read -r purpose packages probe; do
    [[ -n $purpose && " $* " == *" $purpose "* ]] || continue
    if has apt-get; then
      any_installed "$packages" || missing+=("${packages%%|*}")
    else
      any_found "$probe" || missing+=("the ${probe/:/ } (in Debian, ${packages%%|*})")
    fi
  done <"$root/scripts/packages.txt"

  if ((${#missing[@]} == 0)); then
    return
  elif has apt-get; then
    apt_install "${missing[@]}"
  else
    say "this system has no apt-get, and seems to lack:"
    printf '  %s\n' "${missing[@]}" >&2
    say "going on without; if that fails, install them and try again"
  fi
}

# any_installed 'A|B'
any_installed() {
  local names states
  IFS='|' read -ra names <<<"$1"
  states=$(dpkg-query --show --showformat '<${db:Status-Status}>' "${names[@]}" 2>/dev/null) || true
  [[ $states == *'<installed>'* ]]
}

# any_found 'KIND:A|B'
any_found() {
  local name names
  IFS='|' read -ra names <<<"${1#*:}"
  for name in "${names[@]}"; do
    case ${1%%:*} in
      program) has "$name" ;;
      header) "${CXX:-c++}" -std=c++20 -E -x c++ - <<<"#include <$name>" ;;
      module) "$python" -c "import $name" ;;
    esac &>/dev/null && return
  done
  return 1
}

apt_install() {
  local by_hand="apt-get update && apt-get install $*"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)
  say "installing $*"
  if ((EUID != 0)); then
    has sudo || die "that needs root, and there is no sudo. As root, run: $by_hand"
    apt=(sudo "${apt[@]}")
  fi
  # One broken source fails the update, though the others may have all that is needed.
  quietly "${apt[@]}" update || true
  # Only the user may decide to give up a package that is in the way.
  quietly "${apt[@]}" install --yes --no-install-recommends --no-remove "$@" ||
    die "could not install them. As root, run: $by_hand"
}

# install_tool ruff|grpcurl: puts on PATH a developers' tool that Debian lacks.
install_tool() {
  has "$1" && return
  local tools=${XDG_CACHE_HOME:-$HOME/.cache}/covey-tools
  if [[ ! -x $tools/bin/$1 ]]; then
    has micromamba || die "$1 is not on PATH. Install it, or micromamba to get it from conda-forge."
    say "installing ruff and grpcurl in $tools"
    quietly micromamba create --yes --prefix "$tools" --channel conda-forge ruff grpcurl
  fi
  # That environment also has a Python and more, which must not hide the system's.
  mkdir -p "$tools/exposed"
  ln -sf "../bin/$1" "$tools/exposed/$1"
  export PATH=$PATH:$tools/exposed
}

# Sets `wheel_builder` to a folder from which the system's Python can import scikit-build-core,
# which Debian 12 lacks.
install_wheel_builder() {
  local tools=${XDG_CACHE_HOME:-$HOME/.cache}/covey-wheel-tools version
  version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
  wheel_builder=$tools/lib/python$version/site-packages
  [[ ! -d $wheel_builder/scikit_build_core ]] || return 0
  say "installing scikit-build-core in $tools"
  if has micromamba; then
    quietly micromamba create --yes --prefix "$tools" --channel conda-forge \
      "python=$version" 'scikit-build-core>=1'
  else
    quietly "$python" -m pip install --target "$wheel_builder" 'scikit-build-core>=1'
  fi
}
