#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It makes the host's files its root, read-only but for /tmp and /run,
# runs /command there, and leaves the verdict in the folder that it shares with tests/vm/boot.sh.
/bin/busybox --install -s /bin
for module in /modules/*.ko; do insmod "$module"; done

nine_p=trans=virtio,version=9p2000.L,msize=512000
mkdir -p /host /root /results
mount -t 9p -o $nine_p,ro,cache=loose host /host
mount -t 9p -o $nine_p results /results
mount --bind /host /root
mount -t proc proc /root/proc
mount -t sysfs sysfs /root/sys
mount -t debugfs debugfs /root/sys/kernel/debug
mount -t cgroup2 cgroup2 /root/sys/fs/cgroup
mount -t devtmpfs devtmpfs /root/dev
ln -s /proc/self/fd /root/dev/fd
mkdir /root/dev/shm
for folder in dev/shm run tmp; do mount -t tmpfs tmpfs /root/$folder; done
# The checkout may be under a folder that those have just hidden.
while read -r folder; do
    mkdir -p "/root$folder"
    mount --bind "/host$folder" "/root$folder"
done </folders
ip link set lo up

# With a chroot instead, the kernel would refuse user namespaces.
cp /command /root/run/command
mkdir /root/run/results
mount --move /results /root/run/results
dmesg -c >/root/run/results/boot.log
cp /bin/busybox /root/run/busybox
exec switch_root /root /bin/bash -c '
    stty -F /dev/ttyS0 -opost
    bash /run/command </dev/null >/dev/ttyS0 2>&1
    echo $? >/run/results/status
    /run/busybox dmesg -r >/run/results/kernel.log
    cat /proc/sys/kernel/tainted >/run/results/tainted
    /run/busybox poweroff -f'
