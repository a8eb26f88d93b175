# shellcheck shell=bash
# For a suite whose tests are its shell functions named test_*. It gets a scratch folder, $work, and
# a runtime folder of its own.

readonly SKIPPED=77

work=$(realpath "$(mktemp -d)") || exit
trap 'rm -rf "$work"' EXIT
mkdir -m 700 "$work/run"
export ACCEL_RUNTIME_DIR=$work/run
unset ACCEL_DAEMON

skip() {
    echo "$1"
    exit $SKIPPED
}

skip_suite() {
    echo "skipped: $0: $1"
    echo "suite: 0 passed, 0 failed, 1 skipped"
    exit 0
}

# Runs the function in a folder and a shell of its own, where it fails with its first failing command.
run_alone() (
    set -eE
    trap '(($? == SKIPPED)) || echo "line $LINENO: $BASH_COMMAND" >&2' ERR
    mkdir -p "$work/tests/$1"
    cd "$work/tests/$1"
    "$1"
)

# Ends the suite if the function fails.
set_up() {
    run_alone "$1" >"$work/log" 2>&1
    # shellcheck disable=SC2181 # as a condition, it would ignore set -e
    (($? == 0)) || { cat "$work/log" && exit 1; }
}

run_tests() {
    local passed=0 failed=0 skipped=0 name
    for name in $(compgen -A function test_); do
        run_alone "$name" >"$work/log" 2>&1
        case $? in
        0) ((++passed)) ;;
        "$SKIPPED")
            ((++skipped))
            echo "skipped: $name: $(tail -n 1 "$work/log")"
            ;;
        *)
            ((++failed))
            echo "failed: $name"
            sed 's/^/    /' "$work/log"
            ;;
        esac
    done
    echo "suite: $passed passed, $failed failed, $skipped skipped"
    ((failed == 0))
}
