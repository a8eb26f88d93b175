#!/usr/bin/env bash
# Usage: tests/aarch64/run.sh BUILD 'SUITE...' 'SUITE...'
#
# Runs suites of BUILD/aarch64 under qemu-user. The first list has BUILD's own daemon and accelctl,
# which is quicker, and shows that both architectures lay a domain out alike. The second has those
# emulated too, and is told that pages have 64 KiB. Scripts start the emulator, so the kernel needs no
# binfmt handler.
set -euo pipefail

cd "$(dirname "$0")/../.."
native=$(realpath "$1") cross=$(realpath "$1/aarch64")
read -ra mixed_suites <<<"$2"
read -ra whole_suites <<<"$3"
qemu=(qemu-aarch64 -L /usr/aarch64-linux-gnu
    -E "LD_LIBRARY_PATH=$(scripts/fetch-sysroot.sh)/usr/lib/aarch64-linux-gnu")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
launchers=()

# Usage: write_launcher FILE PROGRAM PAGE_BYTES
write_launcher() {
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${qemu[@]}" -p "$3" "$2")" >"$1"
    chmod +x "$1"
}

# Usage: stage FOLDER PAGE_BYTES SUITE... They are copies, since a suite and the library look for the
# programs beside their own real paths.
stage() {
    local suite
    mkdir -p "$1"/{bin,lib,tests}
    cp -P "$cross"/lib/libaccel.so* "$1/lib"
    for suite in "${@:3}"; do
        cp "$cross/tests/test_$suite" "$1/tests"
        write_launcher "$1/test_$suite" "$1/tests/test_$suite" "$2"
        launchers+=("$1/test_$suite")
    done
}

stage "$work/mixed" 4096 "${mixed_suites[@]}"
cp "$native/tests/acceld-small" "$work/mixed/bin/acceld"
cp "$native/bin/accelctl" "$work/mixed/bin"

stage "$work/whole" 65536 "${whole_suites[@]}"
write_launcher "$work/whole/bin/acceld" "$cross/tests/acceld-small" 65536
write_launcher "$work/whole/bin/accelctl" "$cross/bin/accelctl" 65536

unset ACCEL_DAEMON
export TEST_UNDER_QEMU_USER=1 TEST_DEVICE=cpu CK_TIMEOUT_MULTIPLIER=10
scripts/run-tests.sh "${launchers[@]}"
