#!/usr/bin/env bash
# Usage, in a guest: tests/vm/with-module.sh COMMAND...
#
# Runs the command with accelmem.ko loaded, and open to every user. Afterwards the module must
# unload, and every page that was pinned must have been let go.
set -u

if [[ -z ${TEST_GUEST:-} ]]; then
    echo "$0: loads a kernel module, and so runs only under tests/vm/boot.sh" >&2
    exit 2
fi

pins_held() {
    awk '/^nr_foll_pin_acquired/ { n += $2 } /^nr_foll_pin_released/ { n -= $2 } END { print n }' \
        <(cat /proc/sys/vm/stat_refresh /proc/vmstat)
}

insmod "$BUILD/module/$TEST_GUEST/accelmem.ko" && chmod 666 /dev/accelmem || exit
"$@"
status=$?

# A daemon may end a little after its last member, and the kernel closes files later still.
for ((attempt = 0; attempt < 100; attempt++)); do
    [[ ! -d /sys/module/accelmem ]] || rmmod accelmem 2>/dev/null
    [[ ! -d /sys/module/accelmem && $(pins_held) == 0 ]] && exit $status
    sleep 0.2
done
[[ ! -d /sys/module/accelmem ]] || echo "FAILED: the module does not unload"
echo "FAILED: $(pins_held) pages are still pinned"
exit 1
