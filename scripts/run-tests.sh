#!/usr/bin/env bash
# Usage: BUILD=build scripts/run-tests.sh PROGRAM...
#
# Runs each suite, and ends with the totals. A suite's last line of totals has the form
# "suite: N passed, N failed, N skipped". One more failure is counted for a suite that has no such
# line or whose exit status contradicts it, and for each sanitizer report from any process.
set -uo pipefail
shopt -s nullglob

if (($# == 0)); then
    echo "usage: $0 PROGRAM..." >&2
    exit 2
fi

export BUILD=${BUILD:-build}
passed=0 failed=0 skipped=0
failed_suites=()

work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT

# Reports go to files, since a daemon's stderr is /dev/null and nobody sees its exit status. Some
# tests become another user, who must be able to write there too.
chmod 711 "$work"
mkdir -m 1777 "$work/reports"
log="log_path=$work/reports/report:log_exe_name=1"
# Beside ASan, gcc's UBSan ignores log_path. So it aborts, and ASan logs that with the stack.
export ASAN_OPTIONS="${ASAN_OPTIONS:-}:$log:handle_abort=1:allocator_may_return_null=1"
export UBSAN_OPTIONS="${UBSAN_OPTIONS:-}:$log:abort_on_error=1:print_stacktrace=1"
# The child of a fork starts the thread that watches the daemon, which TSan forbids by default.
export TSAN_OPTIONS="${TSAN_OPTIONS:-}:$log:die_after_fork=0:allocator_may_return_null=1"
TSAN_OPTIONS+=:atexit_sleep_ms=0 # or each test, which is a process, ends with a second of sleep

fail() {
    echo "FAILED: $1: $2"
    ((++failed))
}

run_suite() {
    local totals='^suite: ([0-9]+) passed, ([0-9]+) failed, ([0-9]+) skipped$' line status=0
    # Into a file, because a process that outlives the suite would hold a pipe open.
    "$1" >"$work/output" 2>&1 </dev/null || status=$?
    cat "$work/output"
    line=$(grep -aE "$totals" "$work/output" | tail -n 1)
    if [[ ! $line =~ $totals ]]; then
        fail "$1" "ended with status $status, without its totals"
        return
    fi
    ((passed += BASH_REMATCH[1], failed += BASH_REMATCH[2], skipped += BASH_REMATCH[3]))
    if ((status != 0 && BASH_REMATCH[2] == 0)); then
        fail "$1" "ended with status $status, though no test failed"
    fi
}

daemon_is_running() {
    local program
    for program in /proc/[0-9]*/exe; do
        [[ $program -ef $BUILD/bin/acceld ]] && return 0
    done
    return 1
}

# Leaks are reported at exit, which for a daemon can come after its suite's.
wait_for_daemons() {
    local attempt
    for ((attempt = 0; attempt < 40; attempt++)); do
        daemon_is_running || return 0
        sleep 0.05
    done
}

count_sanitizer_reports() {
    local report
    for report in "$work"/reports/*; do
        if grep -qaE 'ERROR: |runtime error: |WARNING: Thread|CHECK failed|fatal error' "$report"; then
            cat "$report"
            fail "$1" "sanitizer ${report##*/}"
        fi
        rm -f "$report"
    done
}

for program; do
    echo "== $program"
    failed_before=$failed
    run_suite "$program"
    wait_for_daemons
    count_sanitizer_reports "$program"
    ((failed == failed_before)) || failed_suites+=("$program")
done

echo
((failed == 0)) || echo "Failures in: ${failed_suites[*]}"
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
