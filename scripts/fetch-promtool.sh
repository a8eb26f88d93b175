#!/usr/bin/env bash
# Usage: scripts/fetch-promtool.sh FOLDER
#
# Puts Debian's promtool in the folder, for the tests to find on their PATH. Installing its package
# would start a server.
set -euo pipefail

mkdir -p "${1:?usage: $0 FOLDER}"
cd "$1"
[[ ! -x promtool ]] || exit 0
apt-get -qq -o APT::Sandbox::User="$(id -un)" download prometheus
dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=3 ./usr/bin/promtool
rm prometheus_*.deb
