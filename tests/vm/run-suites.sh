#!/usr/bin/env bash
# Usage, in a guest: tests/vm/run-suites.sh WITHOUT WITH
#
# Each is a list of programs: those to run without the driver, and then those to run with it.
set -u
read -ra without <<<"$1"
read -ra with <<<"$2"

status=0
echo "==== Linux $(uname -r), without the driver"
scripts/run-tests.sh "${without[@]}" || status=1
echo "==== Linux $(uname -r), with the driver"
tests/vm/with-module.sh scripts/run-tests.sh "${with[@]}" || status=1
exit $status
