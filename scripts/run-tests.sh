#!/usr/bin/env bash
# Usage: BUILD=build [TEST_JOBS=N] [TEST_TIMEOUT=SECONDS] scripts/run-tests.sh PROGRAM...
#
# Runs the suites in order, N at a time (by default one more than there are cores, since they often
# wait), and ends with the totals. A suite's last line of totals has the form
# "suite: N passed, N failed, N skipped". One more failure is counted for a suite that has no such
# line or whose exit status contradicts it, and for each sanitizer report from any process.
# A suite that is still running after TEST_TIMEOUT has hung, and is ended.
set -uo pipefail
shopt -s nullglob

if (($# == 0)); then
    echo "usage: $0 PROGRAM..." >&2
    exit 2
fi

export BUILD=${BUILD:-build}
lanes=${TEST_JOBS:-$(($(nproc) + 1))}
patience=${TEST_TIMEOUT:-900}
programs=("$@")

work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
chmod 711 "$work"

# Reports go to files, since a daemon's stderr is /dev/null and nobody sees its exit status. Some
# tests become another user, who must be able to write there too.
send_reports_to() {
    local log="log_path=$1/report:log_exe_name=1"
    mkdir -m 1777 "$1"
    # Beside ASan, gcc's UBSan ignores log_path. So it aborts, and ASan logs that with the stack.
    export ASAN_OPTIONS="${ASAN_OPTIONS:-}:$log:handle_abort=1:allocator_may_return_null=1"
    export UBSAN_OPTIONS="${UBSAN_OPTIONS:-}:$log:abort_on_error=1:print_stacktrace=1"
    # The child of a fork starts the thread that watches the daemon, which TSan forbids by default.
    export TSAN_OPTIONS="${TSAN_OPTIONS:-}:$log:die_after_fork=0:allocator_may_return_null=1"
    TSAN_OPTIONS+=:atexit_sleep_ms=0 # or each test, which is a process, ends with a second of sleep
}

fail() {
    echo "FAILED: $1: $2"
    ((++failed))
}

count_totals() {
    local totals='^suite: ([0-9]+) passed, ([0-9]+) failed, ([0-9]+) skipped$' line status=$3
    line=$(grep -aE "$totals" "$2" | tail -n 1)
    if ((status == 124)); then
        fail "$1" "hung: it had not finished after $patience s"
        return
    elif [[ ! $line =~ $totals ]]; then
        fail "$1" "ended with status $status, without its totals"
        return
    fi
    passed=${BASH_REMATCH[1]} failed=${BASH_REMATCH[2]} skipped=${BASH_REMATCH[3]}
    if ((status != 0 && failed == 0)); then
        fail "$1" "ended with status $status, though no test failed"
    fi
}

# Leaks are reported at exit, which for a daemon can come after its suite's.
wait_for_reporters() {
    local attempt
    for ((attempt = 0; attempt < 40; attempt++)); do
        grep -qasF "log_path=$1/" /proc/[0-9]*/environ || return 0
        sleep 0.05
    done
}

count_sanitizer_reports() {
    local report
    for report in "$2"/*; do
        if grep -qaE 'ERROR: |runtime error: |WARNING: Thread|CHECK failed|fatal error' "$report"; then
            cat "$report"
            fail "$1" "sanitizer ${report##*/}"
        fi
    done
}

# Into a file, because a process that outlives the suite would hold a pipe open. Some tests send
# themselves signals that a caller in the background, or under nohup, has had ignored.
run_suite() {
    local program=${programs[$1]} own=$work/$1 passed=0 failed=0 skipped=0 status=0 start=$SECONDS
    local guard=(timeout --foreground --kill-after=10 "$patience" env --default-signal)
    (send_reports_to "$own/reports" && exec "${guard[@]}" "$program") \
        >"$own/output" 2>&1 </dev/null 3>&- || status=$?
    wait_for_reporters "$own/reports"
    {
        echo "== $program ($((SECONDS - start)) s)"
        cat "$own/output"
        count_totals "$program" "$own/output" "$status"
        count_sanitizer_reports "$program" "$own/reports"
    } >"$own/log"
    echo "$passed $failed $skipped" >"$own/totals"
    flock "$work" cat "$own/log"
}

# Whichever lane makes a suite's folder runs it.
run_lane() {
    local index
    for index in "${!programs[@]}"; do
        if [[ ! -d $work/$index ]] && mkdir -m 711 "$work/$index" 2>/dev/null; then
            run_suite "$index"
        fi
    done
}

# A lane in the background would ignore Ctrl-C, so the lanes are a pipeline, through which nothing
# flows.
run_lanes() {
    if (($1 == 1)); then
        run_lane
    else
        run_lane >&3 | run_lanes $(($1 - 1))
    fi
}

run_lanes "$lanes" 3>&1

passed=0 failed=0 skipped=0
failed_suites=()
for index in "${!programs[@]}"; do
    read -ra totals <"$work/$index/totals" || totals=(0 1 0)
    ((passed += totals[0], failed += totals[1], skipped += totals[2]))
    ((totals[1] == 0)) || failed_suites+=("${programs[index]}")
done
echo
((failed == 0)) || echo "Failures in: ${failed_suites[*]}"
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
