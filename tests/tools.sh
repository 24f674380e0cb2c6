# shellcheck shell=bash
# Installs the outside programs that the test scripts use. Source it.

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
