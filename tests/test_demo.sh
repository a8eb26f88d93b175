#!/usr/bin/env bash
# Runs the examples as a user would: the demo on small IDX files made here, good and bad.
# shellcheck disable=SC2317 # check() calls the tests
set -uo pipefail

examples=$(realpath "${BUILD:-build}")/examples
work=$(mktemp -d /tmp/accel-demo-XXXXXX) || exit 1
trap 'rm -rf "$work"' EXIT
export ACCEL_RUNTIME_DIR=$work/run
mkdir -m 700 "$ACCEL_RUNTIME_DIR"
data=$work/data output=$work/output
passed=0 failed=0

bytes() {
    local byte escapes=
    for byte; do
        printf -v escapes '%s\\x%02x' "$escapes" "$byte"
    done
    printf '%b' "$escapes"
}

header() {
    local length
    bytes 0 0 8 $#
    for length; do
        bytes $((length >> 24)) $((length >> 16 & 255)) $((length >> 8 & 255)) $((length & 255))
    done
}

# Images of 2 by 5 pixels, in which the bright one is the class. From `wrong` on, the labels lie.
write_set() {
    local prefix=$1 count=$2 wrong=$3 i pixel
    {
        header "$count" 2 5
        for ((i = 0; i < count; i++)); do
            for ((pixel = 0; pixel < 10; pixel++)); do
                bytes $((pixel == i % 10 ? 255 : (i * 7 + pixel) % 32))
            done
        done
    } >"$work/good/$prefix-images-idx3-ubyte"
    {
        header "$count"
        for ((i = 0; i < count; i++)); do
            bytes $(((i + (i >= wrong)) % 10))
        done
    } >"$work/good/$prefix-labels-idx1-ubyte"
}

eventually() {
    local attempt
    for ((attempt = 0; attempt < 600; attempt++)); do
        "$@" && return 0
        sleep 0.05
    done
    return 1
}

# Every process of the run, the daemon too, has this test's runtime folder in its environment.
nothing_is_left() {
    local process
    for process in /proc/[0-9]*; do
        if [[ $process/exe -ef $examples/demo || $process/exe -ef $examples/../bin/acceld ]]; then
            grep -qsaF "$ACCEL_RUNTIME_DIR" "$process/environ" && return 1
        fi
    done
    [[ -z $(ls -A "$ACCEL_RUNTIME_DIR") ]]
}

check() {
    rm -rf "$data"
    cp -r "$work/good" "$data"
    : >"$output"
    if "$@" && eventually nothing_is_left; then
        ((++passed))
    else
        echo "failed: $*"
        cat "$output"
        ls -A "$ACCEL_RUNTIME_DIR"
        ((++failed))
    fi
}

says() {
    grep -qE -- "$1" "$output"
}

demo() {
    "$examples/demo" --data "$data" "$@" >"$output" 2>&1
}

learns_and_serves() {
    gzip "$data"/train-*
    demo --epochs 100 && says 'killed server [0-9]+ with SIGKILL' &&
        says '^test accuracy 0\.7500$' && says '^handoff [1-9][0-9]* ns' && says '^bytes leaked 0$'
}

# A build that has no toolkit, and so no simulator, must at least say so.
learns_on_a_gpu() {
    local driver=$examples/../sim
    [[ ${TEST_GPU:-} != real ]] || driver=
    if [[ -n $driver && ! -e $driver/libcuda.so.1 ]]; then
        ! demo --device GPU:0 && says 'GPU:0 is unavailable'
        return
    fi
    LD_LIBRARY_PATH=$driver${LD_LIBRARY_PATH:+${driver:+:}$LD_LIBRARY_PATH} demo --epochs 20 --device GPU:0 &&
        says 'killed server' && says '^test accuracy 0\.7500$' && says '^bytes leaked 0$'
}

survives_a_single_version() {
    demo --epochs 1 && says 'killed server' && says '^bytes leaked 0$'
}

# Usage: refuses MESSAGE FILE COMMAND...   The command's output takes the file's place.
refuses() {
    local message=$1 file=$2
    shift 2
    (cd "$work/good" && "$@") >"$data/$file"
    demo
    (($? == 1)) && says "$message" && ! says 'test accuracy'
}

with_elements() {
    local count=$1 value=$2
    shift 2
    header "$@"
    head -c "$count" /dev/zero | tr '\0' "$value"
}

gzip_cut_short() {
    gzip <"$1" | head -c -20
}

gzip_with_wrong_checksum() {
    gzip <"$1" | head -c -8
    bytes 1 2 3 4 5 6 7 8
}

refuses_a_missing_file() {
    rm "$data/t10k-labels-idx1-ubyte"
    ! demo && says 't10k-labels-idx1-ubyte: No such file'
}

refuses_bad_flags() {
    ! demo --epochs 0 && says 'from 1 to' && ! demo --nonsense && says '^usage:'
}

# Starts a long run in a process group of its own, as a terminal would, and waits until it serves.
start_demo() {
    set -m
    "$examples/demo" --data "$data" --epochs 1000000 >"$output" 2>&1 &
    demo_pid=$!
    set +m
    eventually says scores || ! kill -KILL "$demo_pid"
}

ends_with() {
    wait "$demo_pid" 2>/dev/null
    (($? == $1)) && ! says 'test accuracy'
}

ends_on_ctrl_c() {
    start_demo && kill -INT -- "-$demo_pid" && ends_with 130
}

ends_when_killed() {
    start_demo && kill -KILL "$demo_pid" && ends_with 137
}

ends_when_a_server_dies() {
    local server
    start_demo && server=$(sed -nE 's/.*server ([0-9]+) scores.*/\1/p;T;q' "$output") &&
        kill -TERM "$server" && ends_with 1 && says "process $server died"
}

hands_a_tensor_over() {
    "$examples/handoff" send && "$examples/handoff" receive >"$output" &&
        says '^received 0 1 4 9 16 25 36 49$'
}

mkdir "$work/good"
write_set train 300 300
write_set t10k 200 150
images=train-images-idx3-ubyte labels=train-labels-idx1-ubyte

check learns_and_serves
check learns_on_a_gpu
check survives_a_single_version
check refuses "$images: the file is truncated" $images head -c 1000 $images
check refuses "$images: the file is truncated" $images head -c 6 $images
check refuses "$images: the file is truncated" $images header 4294967295 4294967295 4294967295
check refuses "$images.gz: the file is truncated" $images.gz gzip_cut_short $images
check refuses "$images.gz: incorrect data check" $images.gz gzip_with_wrong_checksum $images
check refuses 'not an IDX file of uint8 with rank 3' $images cat $labels
check refuses 'longer than its header says' $labels cat $labels $labels
check refuses 'has no elements' $images header 0 2 5
check refuses '200 labels for 300 images' $labels cat t10k-labels-idx1-ubyte
check refuses 'label 10 is not one of' $labels with_elements 300 '\012' 300
check refuses 'have 9 pixels, but test images 10' $images with_elements 2700 '\001' 300 3 3
check refuses_a_missing_file
check refuses_bad_flags
check ends_on_ctrl_c
check ends_when_killed
check ends_when_a_server_dies
check hands_a_tensor_over

echo "suite: $passed passed, $failed failed, 0 skipped"
((failed == 0))
