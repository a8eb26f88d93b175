#!/usr/bin/env bash
# What tests/vm/judge.sh makes of a guest's kernel log. No guest is booted.
# shellcheck disable=SC2317 # run_tests calls them
set -uo pipefail

cd "$(dirname "$0")/.." || exit
source tests/support/suite.sh
root=$PWD

# Usage: judged EXPECTED STATUS TAINT <LOG
judged() {
    local verdict=0
    echo "$2" >status
    echo "$3" >tainted
    cat >kernel.log
    "$root/tests/vm/judge.sh" 6.1 . || verdict=$?
    ((verdict == $1))
}

negative_sleep_in() {
    echo '<3>[   41.000001] schedule_timeout: wrong timeout value ffffffffffffffff'
    printf '<4>[   41.000002] %s\n' 'CPU: 1 PID: 500 Comm: a-thread Tainted: G OE 6.1.0 #1' \
        'Hardware name: QEMU Standard PC' 'Call Trace:' ' <TASK>' ' dump_stack_lvl+0x44/0x5c' \
        ' ? prepare_to_wait_event+0x60/0x180' " $1+0x2f0/0xa00" ' kthread+0xd7/0x100' ' </TASK>'
}

test_a_quiet_kernel_leaves_the_verdict_to_the_command() {
    judged 0 0 12288 <<<'<4>[1.0] accelmem: loading out-of-tree module taints kernel.'
    judged 3 3 0 <<<'<6>[1.0] news'
}

test_a_warning_or_a_taint_fails() {
    judged 1 0 0 <<<'<4>[1.0] trouble'
    judged 1 0 512 </dev/null
}

test_an_expectation_excuses_one_line() {
    judged 0 0 0 <<<$'<14>[1.0] a test expects: refused\n<3>[1.1] refused'
    judged 1 0 0 <<<$'<14>[1.0] a test expects: refused\n<3>[1.1] refused\n<3>[1.2] refused'
}

test_only_vivids_race_alone_earns_another_boot() {
    local race
    race=$(negative_sleep_in vivid_thread_vid_cap)
    judged 75 0 12288 <<<"$race"
    judged 1 1 12288 <<<"$race"
    judged 1 0 512 <<<"$race"
    judged 1 0 0 <<<"$race"$'\n<4>[42.0] trouble'
    judged 1 0 0 <<<"${race/Call Trace:/trouble}"
    judged 1 0 0 <<<"${race%$'\n'*}"
    judged 1 0 0 <<<"$race"$'\n'"$(negative_sleep_in export_release)"
}

run_tests
