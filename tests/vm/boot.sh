#!/usr/bin/env bash
# Usage: tests/vm/boot.sh [-k 6.1|6.12] [-m] [-t SECONDS] COMMAND...
#
# Runs the command as root, in the checkout, in a QEMU guest that sees the host's files read-only.
# The guest is emulated, has no network, and has three NUMA nodes: 0 and 1 with a CPU and 768 MiB
# each, and 2 with no CPU and 256 MiB. Node 1 has a network card that is connected to nothing.
# TEST_GUEST is the kernel's series there, and `modprobe` finds its modules.
# -m loads the driver from $BUILD/module/SERIES.
#
# Exits with the command's status, or with 1 if the kernel warned of anything.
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

write_command() {
    printf 'export %q\n' PATH=/usr/sbin:/usr/bin:/sbin:/bin "BUILD=$build" "TEST_GUEST=$series" \
        "MODPROBE_OPTIONS=-d \"$kernel\"" TEST_DEVICE="${TEST_DEVICE:-cpu}" TEST_JOBS=1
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
    # A busy host may stall an emulated CPU for longer than the kernel's watchdogs allow by default.
    local options=(console=ttyS0 quiet panic=-1 slub_debug=FZP page_poison=1 kfence.sample_interval=100
        mitigations=off no_timer_check tsc=reliable watchdog_thresh=60 rcupdate.rcu_cpu_stall_timeout=120)
    mkdir "$work/results"
    timeout --foreground "$limit" qemu-system-x86_64 -accel tcg -cpu max,la57=off -smp 2,sockets=2 \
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

# Levels 0 to 4 are warnings and worse. A test that makes another driver log a refusal first writes
# "a test expects: WORDS" to /dev/kmsg, which excuses one line.
unexpected_warnings() {
    awk 'sub(/.*a test expects: /, "") { expected = $0; next }
        /^<[0-4]>/ { if (expected != "" && index($0, expected)) expected = ""; else print }'
}

# Loading a module that is unsigned and out of tree is no fault.
kernel_is_content() {
    local unsigned_out_of_tree=12288 warnings
    warnings=$(unexpected_warnings <"$work/results/kernel.log" |
        grep -av -e 'loading out-of-tree module taints kernel' -e 'hrtimer: interrupt took') || true
    [[ -z $warnings ]] && ((($(<"$work/results/tainted") & ~unsigned_out_of_tree) == 0)) && return
    echo "FAILED: Linux $series complained, or is tainted ($(<"$work/results/tainted")):"
    echo "$warnings"
    return 1
}

make_initramfs "$@"
boot || true
if [[ ! -s $work/results/tainted ]]; then
    echo "FAILED: Linux $series crashed, or did not finish in $limit s"
    exit 1
fi
kernel_is_content
exit "$(<"$work/results/status")"
