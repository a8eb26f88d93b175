#!/usr/bin/env bash
# Usage: BUILD=build scripts/run-benchmarks.sh [OPTION|PART]...
#
# Runs the parts named, or all: those of accel-bench, and each bench/python/bench_PART.py. "python"
# stands for all of the latter. They take --quick, and the other options are for accel-bench.
#
# A full run, which has no arguments, leaves figures.tsv and chart.svg in $BUILD/bench. Any other
# puts "partial-" before those names, and has a chart only if it has parts in Python.
set -euo pipefail
shopt -s nullglob

cd "$(dirname "$0")/.."
build=${BUILD:-build}
python_parts=() c_arguments=() quick=() c_chosen=false previous=
for argument; do
    if [[ $argument == python ]]; then
        python_parts+=(bench/python/bench_*.py)
    elif [[ -f bench/python/bench_$argument.py ]]; then
        python_parts+=("bench/python/bench_$argument.py")
    else
        c_arguments+=("$argument")
        [[ $argument != --quick ]] || quick=(--quick)
        # Every option but --quick takes a value.
        [[ $argument == -* || ($previous == --* && $previous != @(--quick|*=*)) ]] || c_chosen=true
    fi
    previous=$argument
done

results=$build/bench/${1:+partial-}
BENCH_FIGURES=$(realpath -m "${results}figures.tsv")
export BENCH_FIGURES
: >"$BENCH_FIGURES"

if $c_chosen || ((${#python_parts[@]} == 0)); then
    "$build/bench/accel-bench" "${c_arguments[@]}"
    $c_chosen || [[ " $* " == *" --help "* ]] || python_parts=(bench/python/bench_*.py)
fi
((${#python_parts[@]} > 0)) || exit 0

python=$(scripts/python-env.sh bench)
make --no-print-directory --silent BUILD="$build" PYTHON="$python" python
BUILD=$(realpath "$build")
export BUILD PYTHONPATH=$BUILD/python

if ((${#quick[@]} > 0)); then
    export HF_HUB_OFFLINE=1
elif [[ -z ${TENSORFLOW_PYTHON:-} && -z ${PYTHON:-} && ${python_parts[*]} == *bench_eager* ]]; then
    # Apart, since it and torch want different versions of the same packages.
    TENSORFLOW_PYTHON=$(VENV=${VENV:-build/venv}-tf scripts/python-env.sh tensorflow) || true
    export TENSORFLOW_PYTHON
fi

ACCEL_RUNTIME_DIR=$(mktemp -d)
export ACCEL_RUNTIME_DIR
# A domain with queued tensors or assigned variables outlives its members.
clean_up() {
    local socket
    for socket in "$ACCEL_RUNTIME_DIR"/*.sock; do
        "$BUILD/bin/accelctl" stop "$(basename "$socket" .sock)" &>/dev/null || true
    done
    rm -rf "$ACCEL_RUNTIME_DIR"
}
trap clean_up EXIT

failed=()
for part in "${python_parts[@]}"; do
    "$python" "$part" "${quick[@]}" || failed+=("$part")
    echo
done

"$python" bench/chart.py "$BENCH_FIGURES" >"${results}chart.svg"
if ((${#failed[@]} > 0)); then
    echo "$0: failed: ${failed[*]}" >&2
    exit 1
fi
(($# > 0)) || echo "To put this run's chart in the README: cp ${results}chart.svg docs/chart.svg"
