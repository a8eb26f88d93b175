#!/usr/bin/env bash
# Usage: [TEST_GPU=real] tests/test_python_gpu.sh [PYTEST ARGUMENT]...
#
# The Python tests for GPUs, on the simulated driver unless TEST_GPU says otherwise.
cd "$(dirname "$0")/.." || exit
TEST_GPU=${TEST_GPU:-simulated} exec tests/test_python.sh python/tests/test_gpu*.py "$@"
