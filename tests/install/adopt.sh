#!/usr/bin/env bash
# Usage: adopt.sh SOURCES
#
# Builds accel from a scratch copy of its sources, installs it under the current folder with make and
# with pip, and runs the README's examples. It moves SOURCES away first, so that nothing installed can
# depend on them.
set -euxo pipefail

make -s -j"$(nproc)" -C "${1:?usage: $0 SOURCES}"
make -s -C "$1" install PREFIX="$PWD/prefix"
python3 -m venv venv
(cd "$1" && "$OLDPWD/venv/bin/pip" install --quiet .)

mv "$1" moved
for way in pkg-config cmake; do
    moved/tests/install/readme-example.sh "$way" "$PWD/prefix"
done
moved/tests/install/readme-example.sh python "$PWD/venv"
