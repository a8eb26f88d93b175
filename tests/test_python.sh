#!/usr/bin/env bash
# Usage: tests/test_python.sh [PYTEST ARGUMENT]...
#
# Builds the Python package, and runs python/tests on it. The tests that need torch are skipped
# until `scripts/python-env.sh torch` has installed it.
set -euo pipefail

cd "$(dirname "$0")/.."
build=${BUILD:-build}

skip() {
    echo "skipped: python/tests: $1"
    echo "suite: 0 passed, 0 failed, 1 skipped"
    exit
}

[[ ${SANITIZE:-address} == *address* ]] || skip "of the sanitizers, only ASan is set up for Python"
python=$(scripts/python-env.sh test)
# The calling make's variables are in the environment; its jobserver is out of reach.
MAKEFLAGS='' make -s -j"$(nproc)" BUILD="$build" PYTHON="$python" python
PYTHONPATH=$(realpath "$build/python")
export PYTHONPATH
unset PYTHONDONTWRITEBYTECODE # or each child that is spawned compiles its modules anew

if [[ -n ${SANITIZE:-} ]]; then
    [[ -x $build/tests/python ]] || skip "$python has no shared library to link with ASan"
    # These take minutes to load and run there, and use no code of ours that the others do not.
    hidden=$(realpath "$build")/tests/hidden
    mkdir -p "$hidden"
    for module in torch mypy; do
        echo "raise ModuleNotFoundError('hidden under ASan', name=__name__)" >"$hidden/$module.py"
    done
    PYTHONPATH+=:$hidden:$("$python" -c 'import site; print(":".join(site.getsitepackages()))')
    PYTHONHOME=$("$python" -c 'import sys; print(sys.base_prefix)')
    export PYTHONHOME PYTHONMALLOC=malloc
    python=$(realpath "$build/tests/python")
fi
if [[ ${TEST_GPU:-} == simulated ]]; then
    [[ -e $build/sim/libcuda.so.1 ]] || skip "the tests for GPUs need the CUDA toolkit"
    LD_LIBRARY_PATH=$(realpath "$build/sim")${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export LD_LIBRARY_PATH
fi
exec "$python" -m pytest -q -rfEs "$@"
