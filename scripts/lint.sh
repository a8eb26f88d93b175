#!/usr/bin/env bash
# Usage: scripts/lint.sh [FILE|FOLDER]...
#
# Runs clang-format, shellcheck and clang-tidy on the files, or on the whole tree, and changes
# nothing. clang-tidy sees a header through the sources that include it.
set -uo pipefail

paths=()
for path; do
    paths+=("$(realpath -e "$path")") || exit 2
done
cd "$(dirname "$0")/.." || exit

formatted=() sources=() shell_scripts=()
files=$(git ls-files --cached --others --exclude-standard -- "${paths[@]}") || exit
while read -r file; do
    [[ -f $file ]] || continue
    case $file in
    *.c) formatted+=("$file") sources+=("$file") ;;
    *.h) formatted+=("$file") ;;
    *.sh | .ci/run) shell_scripts+=("$file") ;;
    esac
done <<<"$files"

read -ra flags < <(scripts/make-variable.sh PRIVATE_CPPFLAGS ICEORYX_CPPFLAGS)
export TIDY_FLAGS="-std=c11 ${flags[*]}"

# Prints only on failure, and then all at once, so that parallel runs do not mix their lines.
# shellcheck disable=SC2317 # xargs calls it
tidy() {
    local output flags
    read -ra flags <<<"$TIDY_FLAGS"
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
    shellcheck "${shell_scripts[@]}" || failed+=(shellcheck)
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
echo "lint: ${#formatted[@]} C files and ${#shell_scripts[@]} scripts are clean"
