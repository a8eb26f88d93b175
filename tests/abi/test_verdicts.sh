#!/usr/bin/env bash
# That scripts/abi.sh tells breaks from harmless changes. Each test plants one in a copy of the
# headers and the map. It needs no build, so .ci/run runs it once, beside `make abi-check`.
# shellcheck disable=SC2317 # the tests are called by name
set -uo pipefail

cd "$(dirname "$0")/../.." || exit
checkout=$PWD
# shellcheck source=tests/support/suite.sh
. tests/support/suite.sh

# Usage: plant FILE SED-SCRIPT. A header goes by its name alone.
plant() {
    local file=copy/$1
    if [[ ! -d copy ]]; then
        mkdir copy
        cp -R "$checkout"/libaccel/{include,libaccel.map,libaccel.abi} copy
    fi
    [[ -f $file ]] || file=copy/include/accel/$1
    sed -i.before -E "$2" "$file"
    [[ $(<"$file") != "$(<"$file.before")" ]]
}

check() {
    "$checkout/scripts/abi.sh" check copy "${soname:-libaccel.so.0}" "$@"
}

# Usage: expect_break TEXT [LIBRARY]. The report must have that text.
expect_break() {
    local status=0
    check "${@:2}" >report 2>&1 || status=$?
    cat report
    ((status == 1))
    grep -qF -- "$1" report
    grep -q '^libaccel.so.[0-9]: ' report
}

test_additions_pass() {
    plant weak.h 's/^ACCEL_END_DECLS/void accel_novelty(void);\n&/'
    plant libaccel.map 's/^ACCEL_PRIVATE/ACCEL_9.0 { global: accel_novelty; } ACCEL_0.1;\n&/'
    plant tensor.h 's/ACCEL_VARIANT = 18/&, ACCEL_INT4 = 99/'
    plant channel.h 's/ACCEL_CHANNEL_BROADCAST = 8/&, ACCEL_CHANNEL_NOVELTY = 1024/'
    plant channel.h 's/^\} accel_channel_options/double novelty; &/'
    plant context.h 's/^\} accel_domain_stats/uint64_t one, two; &/'
    plant hook.h 's/^\} accel_hook_event;/int novelty; &/'
    check
}

test_what_programs_cannot_see_passes() {
    plant private/binding.h 's/accel_put\(/&int novelty, /'
    plant libaccel.map '/accel_hook_run;/d'
    plant ops.h 's/\*x\b/*operand/'
    plant status.h 's/(ACCEL_VERSION_NUMBER) [0-9]+/\1 90000/'
    check
}

test_removed_function_fails() {
    plant weak.h '/^bool accel_weak_tensor_is_alive/d'
    expect_break accel_weak_tensor_is_alive
}

test_function_that_the_map_lacks_fails() {
    plant weak.h 's/^ACCEL_END_DECLS/void accel_novelty(void);\n&/'
    expect_break accel_novelty
}

test_function_that_the_library_lacks_fails() {
    plant libaccel.map '/accel_hook_run;/d'
    gcc -shared -x c - -Wl,--version-script=copy/libaccel.map -o one.so <<<'void accel_add(void) {}'
    expect_break '< accel_mul@@ACCEL_0.1' one.so
}

test_function_in_another_version_fails() {
    plant libaccel.map '/accel_abs;/d; s/^ACCEL_PRIVATE/ACCEL_9.0 { global: accel_abs; };\n&/'
    expect_break accel_abs
}

test_other_soname_fails() {
    plant libaccel.map '/accel_hook_run;/d'
    soname=libaccel.so.9 expect_break SONAME
}

test_changed_parameter_fails() {
    plant ops.h 's/(accel_softmax\(.*)int axis/\1int64_t axis/'
    expect_break accel_softmax
}

test_added_parameter_fails() {
    plant scope.h 's/accel_scope_begin\(void/accel_scope_begin(unsigned flags/'
    expect_break accel_scope_begin
}

test_other_kind_of_handle_fails() {
    plant call.h 's/accel_server_close\(accel_server/accel_server_close(accel_client/'
    expect_break accel_server_close
}

test_changed_callback_fails() {
    plant hook.h 's/accel_hook_fn\(void \*state,/& int novelty,/'
    expect_break accel_hook_add
}

test_changed_enumerator_fails() {
    plant status.h 's/ACCEL_INTERNAL = 12/ACCEL_INTERNAL = 13/'
    expect_break ACCEL_INTERNAL
}

test_swapped_enumerators_fail() {
    plant group.h 's/MIN = 3/MIN = 4/; s/MAX = 4/MAX = 3/'
    expect_break ACCEL_REDUCE_MIN
}

test_renamed_enumerator_fails() {
    plant group.h 's/ACCEL_REDUCE_PRODUCT/ACCEL_REDUCE_PROD/'
    expect_break ACCEL_REDUCE_PRODUCT
}

test_changed_flag_fails() {
    plant channel.h 's/ACCEL_RECV = 2/ACCEL_RECV = 4/'
    expect_break ACCEL_RECV
}

test_changed_macro_fails() {
    plant device_name.h 's/(ACCEL_DEVICE_NAME_BYTES) 192/\1 256/'
    expect_break ACCEL_DEVICE_NAME_BYTES
}

test_inserted_field_fails() {
    plant context.h 's/uint64_t bytes_used;/uint64_t novelty; &/'
    expect_break accel_domain_stats
}

test_swapped_fields_fail_beside_an_addition() {
    plant optimizer.h 's/double beta1;/double beta2;/; t; s/double beta2;/double beta1;/'
    plant optimizer.h 's/^\} accel_adam_options/double novelty; &/'
    expect_break beta1
}

test_field_of_another_type_fails() {
    plant channel.h 's/int64_t spin_ns;/double spin_ns;/'
    expect_break spin_ns
}

test_renamed_field_fails() {
    plant call.h 's/uint64_t tag;/uint64_t cookie;/'
    expect_break cookie
}

test_growth_of_a_struct_without_a_size_fails() {
    plant call.h 's/^\} accel_request/uint64_t novelty; &/'
    expect_break accel_request
}

run_tests
