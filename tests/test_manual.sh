#!/usr/bin/env bash
# Usage: tests/test_manual.sh [PYTEST ARGUMENT]...    such as -k guide.md
#
# Runs the examples in README.md and docs/, and checks their links.
cd "$(dirname "$0")/.." || exit
if [[ -n ${SANITIZE:-} ]]; then
    source tests/support/suite.sh
    skip_suite "the examples are built as a reader would, without a sanitizer"
fi
exec tests/test_python.sh tests/manual "$@"
