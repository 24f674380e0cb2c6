# shellcheck shell=bash
# What the test scripts share: installing outside programs, and counting checks. Source it.

# install_tools NAME PACKAGE...: puts conda-forge packages on the PATH, from a cache kept between runs.
install_tools() {
  local prefix="${XDG_CACHE_HOME:-$HOME/.cache}/afterword/tools/$1"
  shift
  if [[ ! -f $prefix/installed || $(<"$prefix/installed") != "$*" ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "micromamba is needed to install $*; see https://mamba.readthedocs.io" >&2
      return 1
    fi
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
    echo "$*" >"$prefix/installed"
  fi
  PATH="$prefix/bin:$PATH"
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_debian() {
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq "$@"
}

passed=0
# check WHAT COMMAND...
check() {
  if ! "${@:2}"; then
    echo "FAILED: $1" >&2
    exit 1
  fi
  passed=$((passed + 1))
}
