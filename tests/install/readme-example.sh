#!/usr/bin/env bash
# Usage: readme-example.sh pkg-config|cmake|python PREFIX
#
# Runs the README's first C or Python example in the current folder, against what is installed in
# PREFIX, which for Python is a virtual environment. It builds it as docs/deployment.md says to.
set -euo pipefail

here=$(realpath "$(dirname "$0")")
prefix=${2:?usage: $0 pkg-config|cmake|python PREFIX}

first_block() {
    awk -v fence="\`\`\`$1" '$0 == fence { inside = 1; next } inside && /^```/ { exit } inside' \
        "$here/../../README.md"
}

case $1 in
pkg-config)
    first_block c >handoff.c
    read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs accel)
    cc -Wall -Wextra -Werror handoff.c "${flags[@]}" -Wl,-rpath,"$prefix/lib" -o handoff
    command=(./handoff)
    ;;
cmake)
    first_block c >handoff.c
    cp "$here/CMakeLists.txt" .
    cmake -B out -DCMAKE_PREFIX_PATH="$prefix"
    env -u MAKEFLAGS cmake --build out
    command=(out/handoff)
    ;;
python)
    first_block python >handoff.py
    command=("$prefix/bin/python" handoff.py)
    ;;
*)
    echo "usage: $0 pkg-config|cmake|python PREFIX" >&2
    exit 2
    ;;
esac
"${command[@]}" | diff <(echo 'received 42') -
