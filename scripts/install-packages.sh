#!/usr/bin/env bash
# Usage: scripts/install-packages.sh GROUP...
#
# Installs what the groups (build, python, test, demo, bench, vm, aarch64, lint, abi, coverage, ci) need
# and this machine lacks. Each need is probed for rather than looked up by package, so a copy from any
# source counts. Without apt-get, it lists what is lacking, and fails only if some of that is required.
set -euo pipefail

# Debian package, the groups that need it, whether they can do without it, and how to find it.
readonly NEEDS='
gcc                       build       required  has_compiler
libc6-dev                 build       required  has_header stdio.h
binutils                  build       required  has_program objcopy
pkg-config                build       required  has_program pkg-config
libhwloc-dev              build       required  has_module hwloc
libnuma-dev               build       required  has_module numa
libjansson-dev            build       required  has_module jansson
python3-dev               python      required  has_python_headers
python3-venv              python      required  has_python_module ensurepip
ca-certificates           python      optional  has_path /etc/ssl/certs
check                     test        required  has_module check
libdw1                    test        optional  has_library libdw.so.1
zlib1g-dev                test,demo   required  has_module zlib
strace                    bench       optional  has_program strace
dataset-fashion-mnist     test,demo   optional  has_path /usr/share/datasets/fashion-mnist
iceoryx                   bench       optional  has_program iox-roudi
libiceoryx-binding-c-dev  bench,lint  optional  has_iceoryx_headers
libopenmpi-dev            test,bench,lint optional has_module ompi-c
openmpi-bin               test,bench  optional  has_program mpirun
cmake                     test        optional  has_program cmake
groff-base                test        optional  has_program groff
iproute2                  test        optional  has_program ip
qemu-system-x86           vm          required  has_program qemu-system-x86_64
cpio                      vm          required  has_program cpio
kmod                      vm          required  has_path /sbin/depmod
xz-utils                  vm          required  has_program xz
libelf1                   vm          required  has_library libelf.so.1
sparse                    vm          required  has_program sparse
perl                      vm          required  has_path /usr/share/perl
gcc-aarch64-linux-gnu     aarch64     required  has_program aarch64-linux-gnu-gcc
libc6-dev-arm64-cross     aarch64     required  has_path /usr/aarch64-linux-gnu/include/stdio.h
qemu-user                 aarch64     required  has_program qemu-aarch64
clang-format              lint        required  has_program clang-format
clang-tidy                lint        required  has_program clang-tidy
shellcheck                lint        required  has_program shellcheck
git                       lint        required  has_program git
gcovr                     coverage    required  has_program gcovr
abigail-tools             abi,ci      required  has_program abidiff
gcc                       abi,coverage,ci required has_program gcc
g++                       ci          required  has_program g++
clang                     ci          required  has_program clang
libclang-rt-14-dev        ci          required  has_clang_sanitizers
'

read -ra compiler <<<"${CC:-cc}"
read -ra preprocessor_flags <<<"${CPPFLAGS:-}"

has_program() { command -v "$1"; }
has_compiler() { has_program "${compiler[0]}"; }
has_path() { [[ -e $1 ]]; }
has_library() { PATH=$PATH:/sbin ldconfig -p | grep -F "$1"; }
has_module() { "${PKG_CONFIG:-pkg-config}" --exists "$1"; }
has_header() { "${compiler[@]}" "${preprocessor_flags[@]}" -E -x c - <<<"#include <$1>"; }
has_clang_sanitizers() { compgen -G "$(clang -print-runtime-dir)/libclang_rt.asan*"; }
has_python_module() { python3 -c "import $1"; }
has_python_headers() {
    has_path "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
}
has_iceoryx_headers() { [[ -n $("$(dirname "$0")/make-variable.sh" ICEORYX_INCLUDE) ]]; }

# Prints the packages that GROUP... lack, of the kinds that match the pattern KINDS.
lacking() {
    local kinds=$1 package groups kind probe argument group
    shift
    while read -r package groups kind probe argument; do
        [[ $kind =~ ^($kinds)$ ]] || continue
        for group; do
            if [[ ,$groups, == *,$group,* ]]; then
                "$probe" "$argument" </dev/null &>/dev/null || echo "$package"
                break
            fi
        done
    done <<<"$NEEDS" | sort -u
}

install_with_apt() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    if ((EUID != 0)); then
        if ! has_program sudo >/dev/null; then
            echo "Installing packages needs root, and there is no sudo." >&2
            return 1
        fi
        apt=(sudo "${apt[@]}")
    fi
    echo "Installing: $*"
    # One unreachable source fails the update, though the others may have all that is needed.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

usage() {
    echo "usage: $0 {build|python|test|demo|bench|vm|aarch64|lint|abi|coverage|ci}..." >&2
    exit 2
}

(($# > 0)) || usage
for group; do
    [[ $group =~ ^(build|python|test|demo|bench|vm|aarch64|lint|abi|coverage|ci)$ ]] || usage
done

mapfile -t packages < <(lacking 'required|optional' "$@")
((${#packages[@]} > 0)) || exit 0

if has_program apt-get >/dev/null && install_with_apt "${packages[@]}"; then
    exit 0
fi

echo "Please install these Debian packages, or your distribution's equivalents:" >&2
printf '    %s\n' "${packages[@]}" >&2
[[ -z $(lacking required "$@") ]] || exit 1
echo "Carrying on, since none of them is required." >&2
