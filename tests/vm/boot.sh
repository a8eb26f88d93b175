#!/usr/bin/env bash
# Usage: tests/vm/boot.sh [-k 6.1|6.12] [-m] [-t SECONDS] COMMAND...
#
# Runs the command as root, in the checkout, in a QEMU guest that sees the host's files read-only.
# The guest is emulated, has no network, and has three NUMA nodes: 0 and 1 with a CPU and 768 MiB
# each, and 2 with no CPU and 256 MiB. Node 1 has a network card that is connected to nothing.
# TEST_GUEST is the kernel's series there, and `modprobe` finds its modules.
# -m loads the driver from $BUILD/module/SERIES.
#
# Exits with the command's status, unless the kernel warned of anything; see tests/vm/judge.sh.
set -euo pipefail
cd "$(dirname "$0")/../.."

series=6.1 limit=900 wrapper=()
while getopts k:mt: option; do
    case $option in
    k) series=$OPTARG ;;
    m) wrapper=(tests/vm/with-module.sh) ;;
    t) limit=$OPTARG ;;
    *) exit 2 ;;
    esac
done
shift $((OPTIND - 1))
(($# > 0)) || { echo "usage: $0 [-k 6.1|6.12] [-m] [-t SECONDS] COMMAND..." >&2 && exit 2; }

headers=$(scripts/fetch-kernel.sh "$series")
kernel=${headers%/usr/src/*}
build=$(realpath -m "${BUILD:-build}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Where hwloc has plugins, it loads them all in every process, which is slow here.
write_command() {
    printf 'export %q\n' PATH=/usr/sbin:/usr/bin:/sbin:/bin "BUILD=$build" "TEST_GUEST=$series" \
        "MODPROBE_OPTIONS=-d \"$kernel\"" TEST_DEVICE="${TEST_DEVICE:-cpu}" TEST_JOBS=1 \
        HWLOC_PLUGINS_PATH=/nowhere
    for name in "${!CK_@}"; do printf 'export %q\n' "$name=${!name}"; done
    printf 'cd %q &&' "$PWD"
    printf ' %q' "${wrapper[@]}" "$@"
}

make_initramfs() {
    local tree=$work/tree count=10 module
    mkdir -p "$tree"/{bin,modules}
    cp "$(find "$kernel"/{,usr/}bin -name busybox 2>/dev/null | head -n 1)" "$tree/bin"
    cp tests/vm/init.sh "$tree/init"
    while read -r module; do
        cp "$module" "$tree/modules/$((count++)).ko"
    done < <(PATH=$PATH:/usr/sbin:/sbin modprobe -d "$kernel" -S "$(<"$kernel/release")" \
        --show-depends -a virtio_pci 9pnet_virtio 9p | awk '/^insmod/ && !seen[$0]++' |
        sed 's/^insmod //; s/\.ko .*/.ko/')
    printf '%s\n' "$(pwd -P)" "$build" "$kernel" >"$tree/folders"
    write_command "$@" >"$tree/command"
    (cd "$tree" && find . | cpio --quiet -o -H newc) >"$work/initramfs"
}

boot() {
    local options=(console=ttyS0 quiet panic=-1 page_poison=1 kfence.sample_interval=100)
    # Slab debugging, but for the caches that every fork and exec churns, and the driver never uses.
    options+=('slub_debug=FZP;-,maple_node,vm_area_struct,vma_lock,anon_vma*,names_cache')
    # A busy host may stall an emulated CPU for longer than the kernel's watchdogs allow by default.
    options+=(no_timer_check tsc=reliable watchdog_thresh=60 rcupdate.rcu_cpu_stall_timeout=120)
    # QEMU runs "fast" string instructions a byte at a time, and translates code anew if it moves.
    local cpu=max,la57=off,erms=off,fsrm=off
    options+=(mitigations=off norandmaps)
    mkdir "$work/results"
    timeout --foreground "$limit" qemu-system-x86_64 -accel tcg -cpu "$cpu" -smp 2,sockets=2 \
        -m 1792M -nic none -nodefaults -display none -serial stdio -no-reboot \
        -object memory-backend-ram,id=m0,size=768M -numa node,nodeid=0,cpus=0,memdev=m0 \
        -object memory-backend-ram,id=m1,size=768M -numa node,nodeid=1,cpus=1,memdev=m1 \
        -object memory-backend-ram,id=m2,size=256M -numa node,nodeid=2,memdev=m2 \
        -numa dist,src=0,dst=1,val=21 -numa dist,src=0,dst=2,val=30 -numa dist,src=1,dst=2,val=40 \
        -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
        -virtfs "local,path=$work/results,mount_tag=results,security_model=none" \
        -device pxb,id=far,bus_nr=128,numa_node=1 -device virtio-net-pci,bus=far,addr=1,romfile= \
        -kernel "$kernel/vmlinuz" -initrd "$work/initramfs" -append "${options[*]}" </dev/null \
        2> >(grep -v 'nic .* has no peer' >&2)
}

make_initramfs "$@"
boot || true
if [[ ! -s $work/results/tainted ]]; then
    echo "FAILED: Linux $series crashed, or did not finish in $limit s"
    exit 1
fi
tests/vm/judge.sh "$series" "$work/results"
