#!/usr/bin/env bash
# Usage: scripts/fetch-kernel.sh 6.1|6.12
#
# Unpacks Debian's current kernel of that series under $KERNELS (build/kernels), for building the
# driver and for booting a guest, and prints the folder of its headers. It installs nothing.
# $KERNELS/SERIES then has `vmlinuz`, `release`, `headers`, a few modules, and busybox.
set -euo pipefail

case ${1:-} in
6.1) metapackage=linux-headers-amd64 ;;
6.12) metapackage=linux-headers-6.12-amd64 ;;
*)
    echo "usage: $0 6.1|6.12" >&2
    exit 2
    ;;
esac

# What a guest needs to mount the host's files, to capture video, and to have a network card.
readonly MODULES=(drivers/virtio net/9p fs/9p fs/netfs fs/fscache drivers/media/{mc,v4l2-core,cec/core}
    drivers/media/{rc/rc-core,common/v,test-drivers/vivid} drivers/net/{virtio_net,net_failover}
    net/core/failover)

depends_on() { apt-cache depends "$1" | sed -n "s/^ *Depends: \($2\)$/\1/p"; }

unpack() {
    local headers release wanted
    headers=$(depends_on "$metapackage" "linux-headers-$1\..*") || true
    if [[ -z $headers ]]; then
        echo "$0: apt offers no Linux $1; this needs Debian 12's sources, and 'apt-get update'" >&2
        return 1
    fi
    release=${headers#linux-headers-}
    # shellcheck disable=SC2046 # one word for each package
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download busybox-static "linux-image-$release" \
        "$headers" $(depends_on "$headers" 'linux-\(headers\|kbuild\)-.*')
    for package in busybox*.deb linux-headers*.deb linux-kbuild*.deb; do
        dpkg-deb -x "$package" .
    done
    # The other modules are several hundred megabytes, and slow to index.
    wanted=$(IFS='|' && echo "${MODULES[*]}")
    dpkg-deb -x linux-image*.deb image
    mv "image/boot/vmlinuz-$release" vmlinuz
    mkdir -p "lib/modules/$release"
    (cd "$(find image -type d -path "*/modules/$release")" &&
        find . -type f | grep -E "^\./(modules\.|kernel/($wanted))" |
        xargs cp --parents -t "$root/lib/modules/$release")
    rm -rf image ./*.deb
    find lib/modules -name '*.xz' -exec xz -d {} +
    PATH=$PATH:/usr/sbin:/sbin depmod -b . "$release"
    sed -i "s#include /usr/src#include $root/usr/src#" "usr/src/$headers/Makefile"
    ln -s "usr/src/$headers" headers
    echo "$release" >release # last, since it says that the rest is there
}

root=$(realpath -m "${KERNELS:-$(dirname "$0")/../build/kernels}/$1")
mkdir -p "${root%/*}"
exec 9>"$root.lock"
flock 9
if [[ ! -f $root/release ]]; then
    rm -rf "$root"
    mkdir "$root"
    cd "$root"
    unpack "$1" >&2
fi
realpath "$root/headers"
