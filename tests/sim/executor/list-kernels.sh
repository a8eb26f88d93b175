#!/usr/bin/env bash
# Usage: list-kernels.sh FILE.cu COMPILER [FLAG]...
#
# Prints a C++ file that includes FILE.cu and enters each of its kernels in the executor's table.
set -euo pipefail

file=$1
shift
echo "#include \"$file\""
"$@" -E -P -x c++ "$file" | tr '\n' ' ' |
    { grep -oE '__attribute__\(\(hot\)\) +(void +)?\w+ *\(' || true; } |
    sed -E 's/.* (\w+) *\($/CUSIM_KERNEL(\1)/' | sort -u
