#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh SECONDS SEED FUZZER...
#
# Shares the time among the fuzzers. Each starts afresh from the seeds that it generates, in a
# runtime folder of its own.
set -uo pipefail

if (($# < 3)); then
    echo "usage: $0 SECONDS SEED FUZZER..." >&2
    exit 2
fi
seconds=$1 seed=$2
shift 2
share=$(((seconds + $# - 1) / $#))

work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
# Each input frees all that it allocates, so a longer quarantine would only take memory.
export ASAN_OPTIONS="quarantine_size_mb=64:${ASAN_OPTIONS:-}"
export UBSAN_OPTIONS="print_stacktrace=1:${UBSAN_OPTIONS:-}"

status=0
for fuzzer; do
    name=${fuzzer##*/}
    mkdir "$work/$name"
    if TMPDIR=$work FUZZ_SEEDS=$work/$name "$fuzzer" -seed="$seed" -max_total_time="$share" \
        -max_len=1024 -len_control=0 -timeout=30 -rss_limit_mb=1536 \
        -artifact_prefix="$fuzzer-" "$work/$name" &>"$work/log"; then
        echo "$name: $(grep -a DONE "$work/log")"
    else
        grep -av '^#[0-9]*.\(NEW\|REDUCE\|pulse\)' "$work/log"
        echo "FAILED: $name"
        status=1
    fi
done
exit $status
