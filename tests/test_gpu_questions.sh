#!/usr/bin/env bash
# The questions for real hardware, asked of the simulator so that they keep working.
# shellcheck disable=SC2317 # run_tests calls them
set -uo pipefail

cd "$(dirname "$0")/.." || exit
source tests/support/suite.sh

build=$(realpath "${BUILD:-build}")
[[ -x $build/tests/gpu-questions ]] ||
    skip_suite "this and the simulator's own tests need the CUDA toolkit"

ask() {
    LD_LIBRARY_PATH=$build/sim "$build/tests/gpu-questions" "$@" | tee report
}

test_every_question_gets_an_answer_that_is_labelled_as_simulated() {
    ask
    grep -q '^SIMULATED' report
    (($(grep -oE '^ ?[0-9]+\.' report | sort -u | wc -l) == 10))
    (($(grep -cE '\[|[0-9] us' report) == 0))
}

test_a_call_that_blocks_is_noticed() {
    CUSIM_SERIAL=1 ask 4
    grep -q "other streams' work: blocks" report
}

test_a_driver_that_cannot_share_memory_fails() {
    CUSIM_ATTRIBUTES=103=0 ask 1 && return 1
    grep -q 'NOT_SUPPORTED.*FAILED' report
}

run_tests
