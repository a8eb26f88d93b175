#!/usr/bin/env bash
# Usage: scripts/check-layers.sh
#
# Checks that every #include follows the layers, whose order is the Makefile's LAYERS.
set -euo pipefail

cd "$(dirname "$0")/.."
read -ra layers < <(scripts/make-variable.sh LAYERS)
daemon_layers=$(scripts/make-variable.sh DAEMON_LAYERS)

# Prints the layers up to and including this one, or fails if it is no layer.
layers_through() {
    local i
    for i in "${!layers[@]}"; do
        if [[ ${layers[i]} == "$1" ]]; then
            echo "${layers[*]:0:i+1}"
            return
        fi
    done
    return 1
}

# Prints the folders that a file may include from. "accel" stands for the public headers.
allowed_for() {
    local second=${1#*/} below
    second=${second%%/*}
    case $1 in
    uapi/*) echo uapi ;;
    libaccel/include/*) echo accel ;;
    libaccel/*) below=$(layers_through "$second") && echo "accel uapi $below" ;;
    daemon/accelctl/*) echo "accel uapi ${layers[*]} daemon/accelctl" ;;
    daemon/*) echo "accel uapi $daemon_layers daemon/$second" ;;
    driver/*) echo "uapi driver" ;;
    mpi/*) echo "accel mpi" ;;
    examples/*) echo "accel examples" ;;
    bench/*) echo "accel bench examples" ;;
    python/src/*) echo "accel python/src" ;;
    tests/fuzz/*) echo "accel uapi $daemon_layers io tensor daemon/acceld tests/fuzz" ;;
    tests/*) echo "accel uapi tests examples/gpt2" ;;
    *) return 1 ;;
    esac
}

# Prints where an include leads, spelt from the top of the tree or of libaccel, or nothing for a
# system header. Only code that users copy, or that is no part of the library, may name a neighbour
# without its folder.
resolve() {
    local file=$1 delimiter=$2 header=$3
    if [[ $delimiter == '"' && $file =~ ^(examples|daemon)/ && -f ${file%/*}/$header ]]; then
        echo "${file%/*}/$header"
    elif [[ $delimiter == '"' || $header == accel/* || -f $header || -f libaccel/$header ]]; then
        echo "$header"
    fi
}

is_allowed() {
    local target=$1 folder
    [[ $target != *..* ]] || return 1
    for folder in $2; do
        [[ $target == "$folder"/* ]] && return 0
    done
    return 1
}

check_file() {
    local file=$1 allowed line target status=0
    local include='^([0-9]+):[[:space:]]*#[[:space:]]*include[[:space:]]*([<"])([^>"]+)'
    if ! allowed=$(allowed_for "$file"); then
        echo "$file: is in no layer"
        return 1
    fi
    while read -r line; do
        [[ $line =~ $include ]] || continue
        target=$(resolve "$file" "${BASH_REMATCH[2]}" "${BASH_REMATCH[3]}")
        if [[ -n $target ]] && ! is_allowed "$target" "$allowed"; then
            echo "$file:${BASH_REMATCH[1]}: includes $target, but may use only: $allowed"
            status=1
        fi
    done < <(grep -n include "$file")
    return $status
}

files=$(git ls-files --cached --others --exclude-standard '*.c' '*.h')
checked=0 wrong=0
while read -r file; do
    [[ -f $file ]] || continue
    ((++checked))
    check_file "$file" || ((++wrong))
done <<<"$files"

echo "layers: $wrong of $checked files break them"
((wrong == 0))
