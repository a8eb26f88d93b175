#!/usr/bin/env bash
# Usage: scripts/fetch-sysroot.sh
#
# Unpacks Debian's AArch64 builds of the libraries that accel and its tests link under $SYSROOTS
# (build/sysroots), and prints that folder. The C library comes with the cross compiler. It uses the
# host's apt sources with lists of its own, so the host gains no package and no architecture.
set -euo pipefail

readonly PACKAGES=(libhwloc-dev libhwloc15 libudev1 libnuma-dev libnuma1 libjansson-dev libjansson4
    check libsubunit-dev libsubunit0)

# The host's hooks would clean and refresh the host's caches.
write_apt_settings() {
    cat <<END
#clear APT::Architectures;
#clear APT::Update;
APT::Architecture "arm64";
APT::Architectures { "arm64"; };
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Acquire::GzipIndexes "false";
Dir::State "$PWD";
Dir::State::status "/dev/null";
Dir::Cache "$PWD";
END
}

unpack() {
    mkdir -p "$root/apt/lists/partial"
    cd "$root/apt"
    write_apt_settings >settings
    # A source with nothing for arm64 fails the update, though the others may have all that is needed.
    apt-get -qq -c settings update || true
    apt-get -qq -c settings download "${PACKAGES[@]}"
    for package in *.deb; do
        dpkg-deb -x "$package" "$root"
    done
    rm -rf "$root/apt"
    echo "${PACKAGES[*]}" >"$root/packages" # last, since it says that the rest is there
}

root=$(realpath -m "${SYSROOTS:-$(dirname "$0")/../build/sysroots}/aarch64")
mkdir -p "${root%/*}"
exec 9>"$root.lock"
flock 9
if [[ ! -f $root/packages || $(<"$root/packages") != "${PACKAGES[*]}" ]]; then
    rm -rf "$root"
    unpack >&2
fi
echo "$root"
