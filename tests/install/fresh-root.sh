#!/usr/bin/env bash
# Usage: sudo [MIRROR=URL] tests/install/fresh-root.sh FOLDER [demo|test|tarball|clone]...
#
# Tries the last commit as a stranger would, in a Debian 12 root that it makes in FOLDER with only git
# and make. The steps are `make demo` and `make test` in a clone, and then adopt.sh as an unprivileged
# user, from the tarball and from a clone. Naming steps repeats those in a root that it made before.
#
# The root gets the host's Debian mirror, name resolution, proxies, local certificates and pip settings.
# shellcheck disable=SC2317 # the steps are called by name
set -euo pipefail

readonly SUITE=bookworm STEPS=(demo test tarball clone)

die() {
    echo "$0: $1" >&2
    exit 1
}

usage() {
    echo "usage: $0 FOLDER [demo|test|tarball|clone]..." >&2
    exit 2
}

host_mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $SUITE" | sed -n 1p
}

copy_host_settings() {
    local path
    for path in /etc/{hosts,resolv.conf,pip.conf} /usr/local/share/ca-certificates; do
        [[ ! -e $path ]] || cp -rL --parents "$path" "$root"
    done
    apt-config dump Acquire::http Acquire::https >"$root/etc/apt/apt.conf.d/50host"
    # A package's service would act on the host, whose kernel and network the root shares.
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
}

make_root() {
    local mirror=${MIRROR:-$(host_mirror)}
    [[ -n $mirror ]] || die "apt knows no mirror of Debian 12; set MIRROR"
    [[ ! -e $root ]] || die "$root exists; remove it, or name the steps to repeat"
    mkdir -p "$root"
    unshare --mount debootstrap --variant=minbase --include=git,make "$SUITE" "$root" "$mirror" |
        tail -n 1
    copy_host_settings
    inside root 'useradd --create-home stranger && ! command -v cc pkg-config python3'
}

# Runs as the first process of new namespaces. It pivots, since the kernel refuses user namespaces,
# which some tests need, to a process in a chroot. As in a container, the kernel's settings are
# read-only, for which the tests of MPI between two hosts are skipped.
enter() {
    mount --bind "$1" "$1"
    cd "$1"
    mount --rbind /dev dev
    mount --rbind /sys sys
    mount -t proc proc proc
    mount --bind -o ro proc/sys proc/sys
    pivot_root . mnt
    hash -r
    umount --lazy /mnt
    "${@:2}"
}

# Usage: inside USER COMMANDS. They start in that user's home. No mount or process outlives them.
inside() {
    local name kept=()
    for name in {http,https,no}_proxy PIP_{INDEX_URL,EXTRA_INDEX_URL,DEFAULT_TIMEOUT}; do
        [[ -z ${!name:-} ]] || kept+=("$name=${!name}")
    done
    env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin "${kept[@]}" unshare --mount --pid --kill-child \
        bash -ec "$(declare -f enter); enter \"\$@\"" - "$root" \
        runuser -u "$1" -- bash -ec "cd; $2" </dev/null
}

# Root's clone keeps its build from one run to the next.
update_clone() {
    git -C "$checkout" bundle create --quiet - HEAD >"$root/srv/accel.bundle"
    chmod 644 "$root/srv/accel.bundle"
    inside root 'test -d accel || git -c advice.detachedHead=false clone -q /srv/accel.bundle accel
        cd accel && git fetch -q origin HEAD && git checkout -q FETCH_HEAD && git log --oneline -1'
}

step_demo() {
    inside root 'cd accel && make demo'
}

step_test() {
    inside root 'cd accel && make test' | tee "$root/srv/test.log" &&
        grep -q '^skipped: .*CUDA toolkit' "$root/srv/test.log"
}

# Usage: adopt COMMANDS, which give the user the sources in the folder "source".
adopt() {
    inside root 'accel/scripts/install-packages.sh build python test' &&
        inside stranger "cd \$(mktemp -dp .); $1; source/tests/install/adopt.sh source"
}

step_tarball() {
    inside root 'make -C accel dist && install -m 644 accel/build/accel-*.tar.gz /srv/accel.tar.gz' &&
        adopt 'tar -xf /srv/accel.tar.gz; mv accel-* source'
}

step_clone() {
    adopt 'git -c advice.detachedHead=false clone -q /srv/accel.bundle source'
}

(($# > 0)) || usage
checkout=$(realpath "$(dirname "$0")/../..") root=$(realpath -m "$1") steps=("${@:2}")
for step in "${steps[@]}"; do
    [[ $(type -t "step_$step") == function ]] || usage
done
((EUID == 0)) || die "making and entering a root needs root"

if ((${#steps[@]} == 0)); then
    PATH=$PATH:/usr/sbin
    command -v debootstrap >/dev/null || die "this needs debootstrap"
    make_root
    steps=("${STEPS[@]}")
elif [[ ! -d $root/home/stranger ]]; then
    die "$root is not a root that this has made; name no step to make one"
fi
update_clone

verdicts=()
for step in "${steps[@]}"; do
    start=$SECONDS
    "step_$step" && verdict=passed || verdict=FAILED
    verdicts+=("$step: $verdict, in $((SECONDS - start)) s")
done
printf '%s\n' '' "${verdicts[@]}"
[[ ${verdicts[*]} != *FAILED* ]]
