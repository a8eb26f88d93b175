#!/usr/bin/env bash
# Usage: scripts/lint.sh [FILE|FOLDER]...
#
# Runs clang-format, clang-tidy, shellcheck, ruff and mypy on the files, or on the whole tree, and
# changes nothing. clang-tidy sees a header through the sources that include it. mypy, which
# pyproject.toml makes strict, leaves out the tests.
set -uo pipefail

paths=()
for path; do
    paths+=("$(realpath -e "$path")") || exit 2
done
cd "$(dirname "$0")/.." || exit

formatted=() sources=() shell_scripts=() python_files=() typed=()
toolkit=$(scripts/make-variable.sh CUDA) # without it, some tests' headers are missing
files=$(git ls-files --cached --others --exclude-standard -- "${paths[@]}") || exit
while read -r file; do
    [[ -f $file ]] || continue
    case $file in
    driver/*.[ch]) ;; # scripts/lint-driver.sh has these
    tests/sim/*.c | tests/gpu/*.c) formatted+=("$file") && [[ -n $toolkit ]] && sources+=("$file") ;;
    *.c) formatted+=("$file") sources+=("$file") ;;
    *.h | *.cu | *.cuh | *.cpp | *.hpp) formatted+=("$file") ;;
    tests/gpu/*.py) python_files+=("$file") typed+=("$file") ;;
    python/tests/*.py | tests/*.py) python_files+=("$file") ;;
    *.py | *.pyi) python_files+=("$file") typed+=("$file") ;;
    *.sh | .ci/run) shell_scripts+=("$file") ;;
    esac
done <<<"$files"

read -ra flags < <(scripts/make-variable.sh PRIVATE_CPPFLAGS ICEORYX_CPPFLAGS MPI_CPPFLAGS)
# The analyser's default budget of states is nearly all spent in a few loops, and triples the time.
export TIDY_FLAGS="-std=c11 ${flags[*]} -Xclang -analyzer-config -Xclang max-nodes=50000"

if ((${#python_files[@]} > 0)) || [[ ${sources[*]} == *python/* ]]; then
    python=$(scripts/python-env.sh lint) || exit
    PYTHON_INCLUDE=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))') || exit
    export PYTHON_INCLUDE
fi

# Prints only on failure, and then all at once, so that parallel runs do not mix their lines.
# shellcheck disable=SC2317 # xargs calls it
tidy() {
    local output flags
    read -ra flags <<<"$TIDY_FLAGS"
    [[ $1 != *python/* ]] || flags+=(-isystem "$PYTHON_INCLUDE" -DNDEBUG)
    output=$(clang-tidy --quiet "$1" -- "${flags[@]}" 2>&1) && return
    grep -v ' generated\.$' <<<"$output"
    return 1
}
export -f tidy

failed=()
if ((${#formatted[@]} > 0)); then
    clang-format --dry-run --Werror "${formatted[@]}" || failed+=(clang-format)
fi
if ((${#shell_scripts[@]} > 0)); then
    shellcheck --external-sources "${shell_scripts[@]}" || failed+=(shellcheck)
fi
if ((${#python_files[@]} > 0)); then
    "$python" -m ruff check --quiet "${python_files[@]}" || failed+=(ruff)
    "$python" -m ruff format --quiet --diff "${python_files[@]}" || failed+=("ruff format")
fi
if ((${#typed[@]} > 0)); then
    "$python" -m mypy --no-error-summary "${typed[@]}" || failed+=(mypy)
fi
if ((${#sources[@]} > 0)); then
    # shellcheck disable=SC2016 # the inner shell expands it
    printf '%s\0' "${sources[@]}" | xargs -0 -n 1 -P "$(nproc)" bash -c 'tidy "$0"' ||
        failed+=(clang-tidy)
fi

if ((${#failed[@]} > 0)); then
    echo "lint: findings from ${failed[*]}" >&2
    exit 1
fi
echo "lint: ${#formatted[@]} C files, ${#python_files[@]} Python files and" \
    "${#shell_scripts[@]} scripts are clean"
