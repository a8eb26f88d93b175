#!/usr/bin/env bash
# Usage: scripts/make-variable.sh NAME...
#
# Prints the values of the Makefile's variables on one line, so that no script repeats them.
set -euo pipefail

cd "$(dirname "$0")/.."
MAKEFLAGS='' make --no-print-directory --eval \
    "print-variables: ; @:\$(info \$(foreach name,$*,\$(\$(name))))" print-variables
