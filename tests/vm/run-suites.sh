#!/usr/bin/env bash
# Usage, in a guest: tests/vm/run-suites.sh PROGRAM...
set -u

status=0
echo "==== Linux $(uname -r), without the driver"
scripts/run-tests.sh "$@" || status=1
echo "==== Linux $(uname -r), with the driver"
tests/vm/with-module.sh scripts/run-tests.sh "$@" || status=1
exit $status
