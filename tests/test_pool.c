/* The pool of host memory: growth, waste, reuse, giving back, placement and devices. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/members.h"
#include "tests/support/queued.h"

#define KIB ((int64_t)1 << 10)

/* Holds `total` bytes in tensors of one size, and releases them. */
static void fill_and_release(int64_t each, int64_t total)
{
    accel_scope *scope = accel_scope_begin();
    for (int64_t held = 0; held < total; held += each)
        bytes_new(cpu, each);
    assert_ok(accel_scope_end(scope));
}

START_TEST(a_small_domain_takes_a_few_mib)
{
    accel_channel *channel = channel_named("c", ACCEL_SEND | ACCEL_RECV);
    give_number(channel, 1);
    accel_domain_stats stats = stats_of(context);
    ck_assert_uint_le(stats.bytes_reserved + stats.bytes_control, 5 * MIB);
    ck_assert_int_eq(receive_number(channel), 1);
    accel_channel_close(channel);
}
END_TEST

START_TEST(a_block_wastes_at_most_a_quarter_or_one_huge_page)
{
    uint64_t seed = 7;
    for (int trial = 0; trial < 300; trial++) {
        int64_t power = INT64_C(1) << random_below(&seed, 26);
        int64_t bytes =
            power + (trial % 3 ? (int64_t)random_below(&seed, (uint64_t)power) : trial % 2);
        accel_tensor *tensor = bytes_new(cpu, bytes);
        int64_t waste = (int64_t)stats_of(context).bytes_used - bytes;
        ck_assert_msg(waste >= 0 && (waste < 64 || waste <= bytes / 4) && waste < 2 * MIB,
                      "%lld bytes waste %lld", (long long)bytes, (long long)waste);
        accel_tensor_release(tensor);
    }
    ck_assert_uint_le(stats_of(context).bytes_reserved, 128 * MIB);
}
END_TEST

START_TEST(the_pool_stays_close_to_what_is_in_use)
{
    static const int64_t sizes[] = {KIB, 20 * KIB, 640 * KIB, 3 * MIB, 5 * MIB, 34 * MIB};
    accel_scope *scope = accel_scope_begin();
    for (int64_t held = 0; held < 100 * MIB; held += sizes[_i])
        bytes_new(cpu, sizes[_i]);
    accel_domain_stats stats = stats_of(context);
    ck_assert_uint_le(stats.bytes_reserved, stats.bytes_used + stats.bytes_used / 4);
    assert_ok(accel_scope_end(scope));
}
END_TEST

START_TEST(freed_space_serves_other_sizes)
{
    static const int64_t sizes[] = {MIB, 4 * KIB, 64 * MIB, 80 * KIB, 8 * MIB, 512};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        fill_and_release(sizes[i], 64 * MIB);
        ck_assert_msg(stats_of(context).bytes_reserved <= 80 * MIB,
                      "after size %zu, %llu are reserved", i,
                      (unsigned long long)stats_of(context).bytes_reserved);
    }
}
END_TEST

START_TEST(random_blocks_never_overlap)
{
    enum { SLOTS = 300 };
    uint64_t seed = 8;
    accel_tensor *held[SLOTS] = {0};
    for (int step = 0; step < 20000; step++) {
        accel_tensor **slot = &held[random_below(&seed, SLOTS)];
        require(!*slot || has_pattern(*slot));
        accel_tensor_release(*slot);
        /* The sizes drift, so that slabs keep emptying and being carved anew. */
        uint64_t scale = (uint64_t)(step / 1000 % 4) * 3 + random_below(&seed, 6);
        *slot = patterned(random_next(&seed), 2 + (int64_t)random_below(&seed, 1ULL << scale));
    }
    for (int i = 0; i < SLOTS; i++) {
        ck_assert(has_pattern(held[i]));
        accel_tensor_release(held[i]);
    }
}
END_TEST

/* While the daemon is stopped, anything that needs it hangs, and the test times out. */
static void signal_daemon(int signal_number)
{
    static pid_t daemon;
    if (!daemon)
        daemon = (pid_t)stats_of(context).daemon_pid;
    ck_assert_int_eq(kill(daemon, signal_number), 0);
}

START_TEST(sizes_that_take_turns_stop_needing_the_daemon)
{
    static const int64_t sizes[] = {64, 2 * MIB, 6 * MIB, 100 * KIB, 12 * MIB};
    for (int round = 0; round < 30; round++) {
        if (round == 10)
            signal_daemon(SIGSTOP);
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
            accel_tensor_release(bytes_new(cpu, sizes[i]));
    }
    signal_daemon(SIGCONT);
    ck_assert_uint_le(stats_of(context).bytes_reserved, 48 * MIB);
}
END_TEST

static bool is_resident(const void *address)
{
    unsigned char resident = 0;
    const char *page = (const char *)address - (uintptr_t)address % (uintptr_t)getpagesize();
    ck_assert_int_eq(mincore((void *)page, 1, &resident), 0);
    return resident & 1;
}

static void reserve_and_wait(void *unused)
{
    (void)unused;
    const accel_context_options unpinned = {.size = sizeof unpinned, .pinning = ACCEL_PINNING_OFF};
    accel_context *own = accel_context_open(TEST_DOMAIN, &unpinned);
    require(accel_device_reserve(accel_device_current(own), 10 * MIB) == ACCEL_OK);
    sleep_until_killed();
}

START_TEST(idle_memory_goes_back_unless_a_living_member_reserved_it)
{
    pid_t reserver = child_start(reserve_and_wait, NULL);
    assert_eventually(stats_of(context).bytes_reserved == 10 * MIB);
    accel_tensor *large = bytes_new(cpu, 32 * MIB);
    const char *last_byte = (const char *)accel_tensor_data(large) + 32 * MIB - 1;
    ck_assert(is_resident(last_byte));
    accel_tensor_release(large);
    accel_tensor *small = patterned(1, 100); /* it takes the start of that segment */

    assert_eventually(stats_of(context).bytes_reserved == 12 * MIB);
    ck_assert(!is_resident(last_byte) && has_pattern(small));
    accel_tensor_release(small);
    child_kill(reserver);
    assert_eventually(stats_of(context).bytes_reserved == 0);
}
END_TEST

START_TEST(a_few_small_tensors_keep_no_large_segment)
{
    enum { PIECES = 16 };
    accel_tensor *pieces[PIECES];
    accel_tensor_release(bytes_new(cpu, PIECES * 4 * MIB));
    for (int i = 0; i < PIECES; i++)
        pieces[i] = patterned((uint64_t)i, 4 * MIB / 8);
    unsigned flags = accel_tensor_storage_flags(pieces[0]);
    for (int i = 0; i < PIECES; i++)
        if (i % 5 != 2)
            accel_tensor_release(pieces[i]);
    assert_eventually(stats_of(context).bytes_reserved == 12 * MIB);

    ck_assert_int_eq(kill((pid_t)stats_of(context).daemon_pid, SIGKILL), 0);
    fill_and_release(4 * MIB, 40 * MIB);
    for (int i = 2; i < PIECES; i += 5) {
        ck_assert(has_pattern(pieces[i]) && number_in(pieces[i]) == i);
        ck_assert_uint_eq(accel_tensor_storage_flags(pieces[i]), flags);
        accel_tensor_release(pieces[i]);
    }
}
END_TEST

static long page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

static long faults_when_written(accel_tensor *tensor)
{
    volatile char *data = accel_tensor_mutable_data(tensor);
    int64_t bytes = accel_tensor_elements(tensor);
    long before = page_faults();
    for (int64_t i = 0; i < bytes; i += 4096)
        data[i] = 1;
    return page_faults() - before;
}

START_TEST(reserved_memory_serves_any_size_without_growth)
{
    assert_ok(accel_device_reserve(cpu, 64 * MIB));
    accel_scope *scope = accel_scope_begin();
    for (int64_t bytes = 1; bytes <= 16 * MIB; bytes *= 2)
        bytes_new(cpu, bytes);
    assert_ok(accel_scope_end(scope));
    for (int turn = 0; turn < 6; turn++)
        accel_tensor_release(bytes_new(cpu, (turn % 2 ? 36 : 44) * MIB));
    accel_tensor_release(bytes_new(cpu, 64 * MIB));
    ck_assert_uint_eq(stats_of(context).bytes_reserved, 64 * MIB);
}
END_TEST

START_TEST(reserved_or_prefaulted_pages_take_no_fault)
{
    if (IS_SANITIZED)
        skip_test("a sanitizer's shadow memory takes faults of its own");
    if (_i == 0)
        assert_ok(accel_device_reserve(cpu, 32 * MIB));
    accel_tensor *tensor = bytes_new(cpu, 32 * MIB);
    if (_i == 1)
        assert_ok(accel_tensor_prefault(tensor));
    /* Without either, there is one for each of 16 huge pages at least. The kernel may add a stray
     * one. */
    ck_assert_int_eq(faults_when_written(tensor) >= 8, _i == 2);
    accel_tensor_release(tensor);
}
END_TEST

static int count_lines(const char *path)
{
    int lines = 0;
    FILE *file = fopen(path, "re");
    ck_assert_ptr_nonnull(file);
    for (int character; (character = fgetc(file)) != EOF;)
        lines += character == '\n';
    fclose(file);
    return lines;
}

START_TEST(descriptors_and_mappings_do_not_grow_with_tensors)
{
    fill_and_release(64, 64);
    int descriptors = folder_entries("/proc/self/fd");
    int mappings = count_lines("/proc/self/maps");
    accel_scope *scope = accel_scope_begin();
    for (int i = 0; i < 100; i++)
        bytes_new(cpu, 2 * MIB);
    ck_assert_int_eq(folder_entries("/proc/self/fd"), descriptors);
    ck_assert_int_le(count_lines("/proc/self/maps"), mappings + 8);
    assert_ok(accel_scope_end(scope));
}
END_TEST

START_TEST(storage_flags_say_what_the_kernel_says)
{
    const accel_context_options options = {.size = sizeof options, .pinning = (accel_pinning)_i};
    accel_context *member = accel_context_open(TEST_DOMAIN, &options);
    accel_tensor *tensor =
        accel_tensor_new(accel_device_current(member), ACCEL_UINT8, SHAPE(2 * MIB));
    if (!tensor && accel_last_status() == ACCEL_RESOURCE_EXHAUSTED && _i == ACCEL_PINNING_REQUIRED)
        skip_test("2 MiB cannot be locked here");
    unsigned flags = accel_tensor_storage_flags(tensor);
    accel_domain_stats stats = stats_of(context);
    ck_assert_uint_eq(stats.bytes_locked, flags & ACCEL_STORAGE_LOCKED ? 2 * MIB : 0);
    ck_assert_uint_eq(stats.bytes_huge, flags & ACCEL_STORAGE_HUGE_PAGES ? 2 * MIB : 0);
    ck_assert_uint_eq(process_figure((pid_t)stats.daemon_pid, "status", "VmLck:"),
                      stats.bytes_locked - stats.bytes_pinned);
    ck_assert_uint_eq(stats.bytes_pinned, flags & ACCEL_STORAGE_PINNED ? 2 * MIB : 0);
    ck_assert_uint_ge(process_figure((pid_t)stats.daemon_pid, "smaps_rollup", "ShmemPmdMapped:"),
                      stats.bytes_huge);
    if (_i != ACCEL_PINNING_TRY)
        ck_assert_int_eq((flags & ACCEL_STORAGE_LOCKED) != 0, _i == ACCEL_PINNING_REQUIRED);
    accel_tensor_release(tensor);
    accel_context_close(member);
}
END_TEST

START_TEST(strict_placement_is_verified)
{
    const accel_context_options strict = {.size = sizeof strict,
                                          .placement = ACCEL_PLACEMENT_STRICT};
    accel_context *member = accel_context_open(TEST_DOMAIN, &strict);
    accel_tensor *tensor = accel_tensor_new(accel_device_current(member), ACCEL_UINT8, SHAPE(100));
    if (!tensor && strstr(accel_last_error(), "needs mbind"))
        skip_test("memory policies are refused here");
    ck_assert(accel_tensor_storage_flags(tensor) & ACCEL_STORAGE_BOUND);
    accel_tensor_release(tensor);
    accel_context_close(member);
}
END_TEST

START_TEST(devices_are_the_numa_nodes)
{
    ck_assert_uint_ge(accel_device_count(context), 1);
    for (size_t i = 0; i < accel_device_count(context); i++) {
        const accel_device *device = accel_device_at(context, i);
        ck_assert_ptr_eq(accel_device_find(context, accel_device_name(device)), device);
        ck_assert_ptr_eq(accel_device_context(device), context);
    }
    assert_null(accel_device_at(context, 9999), ACCEL_INVALID_ARGUMENT, "out of range");
    assert_null(accel_device_find(context, "CPU:9999"), ACCEL_NOT_FOUND, "NUMA nodes are CPU:");
    assert_null(accel_device_find(context, "CPU:-1"), ACCEL_INVALID_ARGUMENT, "form");
    assert_null(accel_device_find(context, "CPU:"), ACCEL_INVALID_ARGUMENT, "form");
    assert_null(accel_device_find(context, NULL), ACCEL_INVALID_ARGUMENT, "name is NULL");
}
END_TEST

START_TEST(binding_gives_a_thread_the_cores_of_its_device)
{
    cpu_set_t given;
    cpu_set_t set;
    ck_assert_int_eq(sched_getaffinity(0, sizeof given, &given), 0);
    CPU_ZERO(&set);
    CPU_SET(sched_getcpu(), &set);
    ck_assert_int_eq(sched_setaffinity(0, sizeof set, &set), 0);
    assert_ok(accel_device_bind_thread(cpu));
    ck_assert_int_eq(sched_getaffinity(0, sizeof set, &set), 0);
    ck_assert(accel_device_count(context) > 1 || CPU_EQUAL(&set, &given));
    ck_assert_ptr_eq(accel_device_current(context), cpu);
    assert_fails(accel_device_bind_thread(NULL), ACCEL_INVALID_ARGUMENT, "device is NULL");
}
END_TEST

START_TEST(binding_keeps_within_what_the_process_was_given)
{
    cpu_set_t given;
    cpu_set_t bound;
    CPU_ZERO(&given);
    CPU_SET(sched_getcpu(), &given);
    confine_every_thread(&given);
    join_domain();
    assert_ok(accel_device_bind_thread(cpu));
    ck_assert_int_eq(sched_getaffinity(0, sizeof bound, &bound), 0);
    ck_assert(CPU_EQUAL(&given, &bound));
    accel_context_close(context);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pool");
    TCase *tests = test_case(suite, "pool");
    tcase_add_test(tests, a_small_domain_takes_a_few_mib);
    tcase_add_test(tests, a_block_wastes_at_most_a_quarter_or_one_huge_page);
    tcase_add_loop_test(tests, the_pool_stays_close_to_what_is_in_use, 0, 6);
    tcase_add_test(tests, freed_space_serves_other_sizes);
    tcase_add_test(tests, random_blocks_never_overlap);
    tcase_add_test(tests, sizes_that_take_turns_stop_needing_the_daemon);
    tcase_add_test(tests, idle_memory_goes_back_unless_a_living_member_reserved_it);
    tcase_add_test(tests, a_few_small_tensors_keep_no_large_segment);
    tcase_add_test(tests, reserved_memory_serves_any_size_without_growth);
    tcase_add_loop_test(tests, reserved_or_prefaulted_pages_take_no_fault, 0, 3);
    tcase_add_test(tests, descriptors_and_mappings_do_not_grow_with_tensors);
    tcase_add_loop_test(tests, storage_flags_say_what_the_kernel_says, 0, 3);
    tcase_add_test(tests, strict_placement_is_verified);
    tcase_add_test(tests, devices_are_the_numa_nodes);
    tcase_add_test(tests, binding_gives_a_thread_the_cores_of_its_device);
    tcase_add_test(test_case_bare(suite, "before joining"),
                   binding_keeps_within_what_the_process_was_given);
    return suite;
}
