#!/usr/bin/env bash
# The check for real GPUs, rehearsed on the simulator so that it keeps working.
# shellcheck disable=SC2317 # run_tests calls them
set -uo pipefail

cd "$(dirname "$0")/.." || exit
source tests/support/suite.sh

checkout=$PWD build=$(realpath "${BUILD:-build}")
[[ -z ${SANITIZE:-} ]] || skip_suite "it runs without a sanitizer"
[[ -e $build/sim/libcuda.so.1 ]] || skip_suite "it needs the CUDA toolkit"

check_on_simulator() {
    LD_LIBRARY_PATH=$build/sim python3 "$checkout/tests/gpu/check.py" "$build" 2>errors
}

test_a_rehearsal_runs_every_part_and_times_none() {
    # The calling make's variables are in the environment; its jobserver is out of reach.
    MAKEFLAGS='' make -s -j"$(nproc)" -C "$checkout" gpu-rehearsal | tee report
    grep -q '^accel on SIMULATED' report
    grep -qE '^2 suites: [1-9][0-9]* passed, 0 failed' report
    (($(grep -c 'ran, and was not timed' report) == 4))
    (($(grep -cE '[0-9] ([mun]?s|x)\b|GB/s' report) == 0))
}

test_the_simulator_is_refused() {
    check_on_simulator && return 1
    grep -q 'the driver is the simulator' errors
}

test_it_fails_without_a_gpu() {
    CUDA_VISIBLE_DEVICES='' check_on_simulator && return 1
    grep -q 'there is no usable GPU' errors
}

run_tests
