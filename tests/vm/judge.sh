#!/usr/bin/env bash
# Usage: tests/vm/judge.sh SERIES FOLDER
#
# Judges a guest by the `status`, `tainted` and `kernel.log` that it left in the folder. Exits with
# its command's status if the kernel had no complaint. Any complaint is a failure: 75 if all else
# was well and it was only vivid's race, so that another boot is worth trying, and otherwise 1.
set -euo pipefail
series=$1 results=$2

# Levels 0 to 4 are warnings and worse. A test that makes another driver log a refusal first writes
# "a test expects: WORDS" to /dev/kmsg, which excuses one line.
unexpected_warnings() {
    awk '/loading out-of-tree module taints kernel|hrtimer: interrupt took/ { next }
        sub(/.*a test expects: /, "") { expected = $0; next }
        /^<[0-4]>/ { if (expected != "" && index($0, expected)) expected = ""; else print }'
}

# vivid reads the clock twice before it sleeps. If the host stalls it in between, it asks for a
# negative time, and the kernel logs that with a stack. Every line must belong to such a report.
is_only_vivids_race() {
    awk '{ sub(/^<[0-9]>(\[[^]]*\] )?/, "") }
        !inside && /^schedule_timeout: wrong timeout value/ { inside = 1; in_vivid = 0; next }
        !inside || !/^(CPU: |Tainted: |Hardware name: |Call Trace:| <\/?TASK>| .*\+0x)/ { exit 1 }
        /^ vivid_thread_/ { in_vivid = 1 }
        /<\/TASK>/ { if (!in_vivid) exit 1; inside = 0 }
        END { if (inside) exit 1 }'
}

# Loading a module that is unsigned and out of tree is no fault.
unsigned_out_of_tree=12288
taint=$(($(<"$results/tainted") & ~unsigned_out_of_tree))
status=$(<"$results/status")
warnings=$(unexpected_warnings <"$results/kernel.log")
[[ -n $warnings ]] || ((taint != 0)) || exit "$status"

echo "FAILED: Linux $series complained, or is tainted ($taint):"
echo "$warnings"
if ((status == 0 && taint == 0)) && is_only_vivids_race <<<"$warnings"; then
    echo "The command passed, and the only complaint is a race in the kernel's own vivid driver."
    exit 75
fi
exit 1
