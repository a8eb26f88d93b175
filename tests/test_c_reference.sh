#!/usr/bin/env bash
# That docs/c-reference.md lists what there is, and nothing else. test_install.sh and `make abi-check`
# hold the version maps to what the libraries export.
# shellcheck disable=SC2317 # the tests are called by name
set -uo pipefail

cd "$(dirname "$0")/.." || exit
checkout=$PWD
page=$checkout/docs/c-reference.md
maps=("$checkout"/{libaccel,mpi}/*.map)
headers=("$checkout"/{libaccel,mpi}/include/accel/*.h)
# shellcheck source=tests/support/suite.sh
. tests/support/suite.sh

# Usage: first_column PATTERN. The names in the first column of the page's tables.
first_column() {
    grep '^|' "$page" | cut -d '|' -f 2 | grep -oE "\\b$1"
}

test_page_has_each_public_function_once() {
    sed -s '/^ACCEL_.*PRIVATE/,$d' "${maps[@]}" | grep -oE '\baccel_\w+' | sort >public
    grep -qx accel_context_open public
    first_column 'accel_\w+' | sort | diff public -
}

test_each_function_is_under_its_header() {
    local header name
    for header in "${headers[@]}"; do
        name=${header##*/}
        [[ $name != accel.h ]] || continue
        sed -n "/^## \\[$name\\]/,/^## /p" "$page" | grep '^|' | cut -d '|' -f 2 |
            grep -oE '\baccel_\w+' | sort >listed
        grep -E '^[a-z]' "$header" | grep -v ^typedef | grep -oE '\baccel_\w+\(' | tr -d '(' |
            sort | diff - listed
    done
}

test_page_has_each_environment_variable() {
    grep -rhoE 'getenv\("ACCEL_\w+' "$checkout"/{libaccel,daemon,mpi} | cut -d '"' -f 2 |
        sort -u | diff - <(first_column 'ACCEL_\w+' | sort)
}

test_private_versions_name_this_release() {
    local version map
    version=$(sed -n 's/.*define ACCEL_VERSION "\(.*\)"/\1/p' "${headers[@]}")
    for map in "${maps[@]}"; do
        grep -F "_PRIVATE_$version {" "$map"
    done
}

run_tests
