#!/usr/bin/env bash
# Usage: tests/coverage/measure.sh BUILD COMMAND...
#
# Runs the command, and reports which lines of the library and the daemon ran in that instrumented
# build. Fails if the command does, or if either falls short.
set -euo pipefail
shopt -s globstar

readonly LEAST_PERCENT=90

cd "$(dirname "$0")/../.."
build=$1
shift
objects=("$build"/obj/{libaccel,daemon})

# Every process adds its counts to the same files, whichever user a test has made it. The files of
# a source that is gone would count against its successor.
reset_counts() {
    local notes source
    for notes in "$build"/obj/{libaccel,daemon}/**/*.gcno; do
        source=${notes#"$build"/obj/}
        if [[ -f ${source%%.*}.c ]]; then
            install -m 666 /dev/null "${notes%.gcno}.gcda"
        else
            rm -f "${notes%gcno}"{gcno,gcda,o}
        fi
    done
}

# Usage: report TITLE FOLDER...
report() {
    local folders=("${@:2}")
    printf '%-10s' "$1"
    gcovr --add-tracefile "$build/lines.json" "${folders[@]/#/--filter=}" \
        --print-summary --fail-under-line $LEAST_PERCENT | grep '^lines'
}

export TEST_TIMEOUT=3600 CK_TIMEOUT_MULTIPLIER=5 # for a build that is several times slower
status=0
reset_counts
# A confined process that cannot save its counts must not say so in output that a test compares.
GCOV_ERROR_FILE=/dev/null "$@" || status=1
find "${objects[@]}" -name '*.gcda' -empty -delete

gcovr --root . --filter libaccel/ --filter daemon/ -j "$(nproc)" \
    --json "$build/lines.json" --txt "$build/lines.txt" "${objects[@]}"
echo
echo "The lines that did not run are listed in $build/lines.txt."
report libaccel/ libaccel/ || status=1
report daemon/ daemon/ || status=1
report together libaccel/ daemon/ || status=1
exit $status
