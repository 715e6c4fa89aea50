# shellcheck shell=bash
# Sourced by the other scripts. Each function installs only what is missing.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
venv=$build/venv
export TARE_KERNEL_CACHE=${TARE_KERNEL_CACHE:-$build/kernel-cache} # and not the user's home
export CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER-ccache}

packages=(g++ ccache cmake ninja-build flatbuffers-compiler libflatbuffers-dev libfmt-dev libxxhash-dev libprotozero-dev
  libdnnl-dev libcli11-dev nlohmann-json3-dev libutf8proc-dev libzip-dev libgtest-dev
  libgmock-dev librapidcheck-dev)

say() { printf '\n== %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Prints the calling script's opening comment.
usage() { sed -n '2,/^$/s/^# \?//p' "$0"; }

install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "There is no apt-get here. If a later step fails, install the equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "packages are missing; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  # One unreachable source need not stop the install.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

# Installs scripts/requirements/$1.txt into build/venv.
install_wheels() {
  local wanted=$root/scripts/requirements/$1.txt python=/usr/bin/python3
  if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
    install_packages python3-venv ca-certificates
    [[ -x $python ]] || python=python3
    "$python" -m venv --clear "$venv"
  fi
  cmp -s "$wanted" "$venv/$1.txt" && return
  say "Installing into build/venv: $(grep -v '^#' "$wanted" | xargs)"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$wanted" >&2
  cp "$wanted" "$venv/$1.txt"
}

# The newest major version of CUDA whose kernels this machine's driver can load.
newest_usable_cuda() {
  local driver
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || true
  if [[ $driver =~ ^([0-9]+)\. ]] && ((BASH_REMATCH[1] < 580)); then echo 12; else echo 13; fi
}

has_cuda_toolkit() {
  local folder version
  for folder in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /opt/cuda; do
    [[ $folder && -f $folder/include/cuda.h ]] || continue
    version=$(awk '$1 == "#define" && $2 == "CUDA_VERSION" { print $3 }' "$folder/include/cuda.h")
    ((version >= 12030 && version / 1000 <= $1)) && [[ -e $folder/lib64/libnvrtc.so.$((version / 1000)) ]] && return
  done
  return 1
}

install_dependencies() {
  local cuda
  install_packages "${packages[@]}"
  cuda=$(newest_usable_cuda)
  has_cuda_toolkit "$cuda" || install_wheels "cuda$cuda"
}

# Builds the named targets of the CMake preset $1.
compile_preset() {
  local folder=$build-$1
  [[ $1 != default ]] || folder=$build
  install_dependencies
  [[ -f $folder/build.ninja ]] || cmake -S "$root" --preset "$1" --log-level=WARNING >&2
  say "Building into ${folder##*/}/"
  cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:2}" >&2
}

# Builds the named targets, or all of them.
compile() { compile_preset default "${@:-all}"; }

# As compile, with the Python package among the targets.
compile_with_python() {
  install_wheels test
  install_packages python3-dev
  install_dependencies
  grep -qsx TARE_PYTHON:BOOL=ON "$build/CMakeCache.txt" ||
    cmake -S "$root" --preset default -DTARE_PYTHON=ON --log-level=WARNING >&2
  compile "$@"
}

# The checks of installing run while build/ is here.
away=$root/build-moved-away

require_build_in_place() {
  [[ ! -e $away ]] || die "$away exists: another check is running, or was killed. If so, move it back to $build"
}

# Takes a scratch folder for the kernel cache, which would otherwise make build/ again.
move_build_away() {
  TARE_KERNEL_CACHE=$1/kernel-cache
  [[ ! -e $build ]] || mv -T "$build" "$away"
}

move_build_back() { [[ ! -e $away ]] || mv -T "$away" "$build"; }
