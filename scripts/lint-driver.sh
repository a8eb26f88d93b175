#!/usr/bin/env bash
# Usage: scripts/lint-driver.sh [SERIES]...
#
# Compiles the driver with W=1 and sparse against Debian's headers (6.1 and 6.12 by default), and
# runs checkpatch --strict. Any finding fails. The first run downloads what it needs to $KERNELS.
set -euo pipefail
cd "$(dirname "$0")/.."

(($# > 0)) || set -- 6.1 6.12
tools=$(realpath -m "${KERNELS:-build/kernels}/checkpatch")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Debian ships checkpatch only with the kernel's source.
fetch_checkpatch() (
    local source=linux-source-6.12
    cd "$work"
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download $source
    dpkg-deb -x $source*.deb source
    mkdir -p checkpatch "${tools%/*}"
    tar -xf source/usr/src/$source.tar.xz -C checkpatch --occurrence --strip-components=2 \
        $source/scripts/{checkpatch.pl,spelling.txt,const_structs.checkpatch}
    mv -T checkpatch "$tools"
)

[[ -d $tools ]] || fetch_checkpatch
status=0
for file in driver/*.[ch]; do
    options=(--no-tree --strict --terse --show-types)
    # Code in the kernel's own tree serves one version, and so may not ask which.
    [[ $file != */compat.h ]] || options+=(--ignore 'LINUX_VERSION_CODE,CONSTANT_COMPARISON')
    perl "$tools/checkpatch.pl" "${options[@]}" --file "$file" || status=1
done

# Neither the compiler nor sparse fails on a warning, so any output counts.
for series; do
    headers=$(scripts/fetch-kernel.sh "$series")
    findings=$(MAKEFLAGS='' make -s module KDIR="$headers" MODULE_BUILD="$work/$series" \
        MODULE_FLAGS='W=1 C=1' 2>&1) && [[ -z $findings ]] && continue
    printf 'Linux %s:\n%s\n' "$series" "$findings"
    status=1
done

((status != 0)) || echo "lint-driver: clean under checkpatch, and W=1 and sparse on $*"
exit $status
