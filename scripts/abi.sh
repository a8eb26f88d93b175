#!/usr/bin/env bash
# Usage: scripts/abi.sh check|record FOLDER SONAME [LIBRARY]
#
# Compares a library's ABI with the record beside its version map in FOLDER, or writes that record.
#
# abidw reads a stand-in: an empty function for each declaration in FOLDER/include/accel, linked
# with that map. The library's own debug information will not do. It lacks the flags and limits, and
# even --drop-private-types leaves in the insides of opaque structs, which vary with the build. The
# compiler holds the definitions to the same declarations, and LIBRARY must export the same symbols.
set -euo pipefail
export LC_ALL=C

if [[ ! $# =~ ^[34]$ || ! $1 =~ ^(check|record)$ ]]; then
    echo "usage: $0 check|record FOLDER SONAME [LIBRARY]" >&2
    exit 2
fi
readonly action=$1 folder=$2 soname=$3 library=${4-}
readonly map=$folder/${soname%%.*}.map record=$folder/${soname%%.*}.abi

# Structs that may grow though they start with no size, since only the library makes them.
readonly LENT_STRUCTS='accel_hook_event|accel_host_call|accel_snapshot_row'

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
    echo "$soname: $1" >&2
    exit 1
}

# Freestanding, and with a stand-in for <mpi.h>, so that no system's typedefs reach the record.
compile() {
    gcc -std=c2x -ffreestanding -w -I"$work" -I"$folder/include" \
        -I"$(dirname "$0")/../libaccel/include" "$@"
}

print_functions() {
    compile -fsyntax-only -aux-info "$work/prototypes" -x c "$work/headers.h"
    grep -F "/* $folder/include/" "$work/prototypes" | sed 's/.*\*\/ extern \(.*\);/\1 {}/' | sort
}

# Macros and the members of unnamed enums are in no function's type, so one variable gathers them.
print_constants() {
    echo 'enum constants { none,'
    {
        compile -E -P "$work/headers.h" | tr -d '\n' | grep -oE '\benum \{[^}]*' |
            grep -oE '[{,] *ACCEL_\w+'
        compile -E -dM "$work/headers.h" | grep -E '^#define ACCEL_\w+ [-(0-9]' | cut -d ' ' -f 2
    } | grep -oE 'ACCEL_\w+' | grep -vx ACCEL_VERSION_NUMBER | sort |
        grep -wFf <(cat "$folder"/include/accel/*.h | grep -oE 'ACCEL_\w+') |
        sed 's/.*/value_of_& = &,/' || true
    echo '} constants;'
}

build_stand_in() {
    echo 'typedef struct communicator *MPI_Comm;' >"$work/mpi.h"
    (cd "$folder/include" && printf '#include <%s>\n' accel/*.h) >"$work/headers.h"
    { cat "$work/headers.h" && print_functions && print_constants; } >"$work/interface.c"
    echo 'CONSTANTS { global: constants; };' >"$work/constants.map"
    compile -g -fdebug-prefix-map="$work/=" -fPIC -shared -nostdlib "$work/interface.c" \
        -Wl,-soname,"$soname" -Wl,--version-script="$map" \
        -Wl,--version-script="$work/constants.map" -o "$work/interface.so"
}

# Each version is itself a symbol, of type A.
public_symbols() {
    nm -D --defined-only "$1" | awk '$2 != "A" && $3 !~ /@(CONSTANTS|.*_PRIVATE_)/ { print $3 }'
}

check_exports() {
    ! nm "$work/interface.so" | grep ' t accel_' || fail "$map does not list those functions"
    [[ -z $library ]] || diff <(public_symbols "$work/interface.so") <(public_symbols "$library") ||
        fail "its headers declare (<) other functions than it exports (>)"
}

describe() {
    abidw --no-architecture --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed \
        --no-write-default-sizes --type-id-style hash "$work/interface.so"
}

# Takes out of a description what may have been added since the record: enumerators, and fields past
# the old end of a struct that may grow. abidiff's suppression for such fields would also hide every
# other change to that struct.
without_additions() {
    awk -F "'" -v OFS="'" -v lent="^($LENT_STRUCTS)\$" '
        /<class-decl/ { struct = $2; fields = 0 }
        NR == FNR {
            if (/<enumerator/) known[$2] = 1
            if (/<class-decl.* size-in-bits/) bits[struct] = $4
            if (/<var-decl/ && !fields++ && ($2 == "size" || struct ~ lent)) grows[struct] = 1
            next
        }
        /<enumerator/ && !($2 in known) { next }
        /<class-decl/ && struct in grows && $4 > bits[struct] { $4 = bits[struct] }
        /<data-member/ && struct in grows && $4 >= bits[struct] { is_new = 1 }
        !is_new
        /<\/data-member/ { is_new = 0 }' "$record" -
}

# abidiff 2.2 overlooks an enumerator that takes a value which another has.
check_values() {
    ! grep '<enumerator' "$record" | grep -vxFf "$work/now.abi" ||
        fail "those constants of $record have changed or gone"
}

build_stand_in
check_exports
if [[ $action == record ]]; then
    describe >"$work/now.abi"
    cp "$work/now.abi" "$record"
    echo "$soname: recorded in $record"
else
    describe | without_additions >"$work/now.abi"
    check_values
    # What abidiff calls harmless, such as a renamed field, still breaks a program's source.
    abidiff --no-default-suppression --no-added-syms --harmless "$record" "$work/now.abi" ||
        fail "that would break programs written for $record; see docs/contributing.md"
    echo "$soname: compatible with $record"
fi
