/* Cgroup memory limits and quotas: what does not fit is an error that names the limit, and never an
 * OOM kill. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "tests/support/cgroup.h"
#include "tests/support/confine.h"
#include "tests/support/members.h"

/* Allocates until that fails, and returns how many fitted. The last error is the refusal. */
static size_t fill_with(int64_t bytes, accel_tensor **tensors, size_t room)
{
    size_t count = 0;
    while ((tensors[count] = bytes_on(context, bytes))) {
        memset(accel_tensor_mutable_data(tensors[count]), 1, (size_t)bytes);
        require(++count < room);
    }
    return count;
}

/* Fills the domain with one size, and returns how much it held. Afterwards it is empty again. */
static int64_t capacity_for(int64_t bytes, const char *limit)
{
    enum { ROOM = 1 << 21 };
    static accel_tensor *tensors[ROOM];
    size_t count = fill_with(bytes, tensors, ROOM);
    require_error(ACCEL_RESOURCE_EXHAUSTED, limit);
    require(run_program("accelctl", "check", TEST_DOMAIN, NULL) == 0);
    require(stats_of(context).tensors == count);
    for (size_t i = 0; i < count; i++)
        accel_tensor_release(tensors[i]);
    return (int64_t)count * bytes;
}

#define CGROUP_LIMIT "cgroup memory limit of 128 MiB"

static const int64_t sizes[] = {64, 4096, 300000, 3 * MIB, 20 * MIB};
enum { SIZES = sizeof sizes / sizeof *sizes };

static void create_cgroup(void)
{
    if (IS_SANITIZED)
        skip_test("a sanitizer's own memory would count against the limit");
    cgroup_create(128 * MIB);
}

START_TEST(impossible_request_names_the_cgroup_limit)
{
    create_cgroup();
    start_confined_daemon(cgroup_enter, NULL);
    join_domain();
    assert_null(bytes_on(context, 512 * MIB), ACCEL_RESOURCE_EXHAUSTED, CGROUP_LIMIT);
    assert_error(ACCEL_RESOURCE_EXHAUSTED, "cannot reserve 512 MiB");
    assert_fails(accel_device_reserve(cpu, 128 * MIB), ACCEL_RESOURCE_EXHAUSTED, CGROUP_LIMIT);
    ck_assert(has_pattern(patterned(3, 96 * MIB / 8)));
    ck_assert_int_eq(cgroup_oom_kills(), 0);
}
END_TEST

static void fill_cgroup(void *bytes)
{
    require(cgroup_enter());
    join_domain();
    require(capacity_for(*(const int64_t *)bytes, CGROUP_LIMIT) >= 16 * MIB);
    require(bytes_on(context, 8 * MIB));
}

/* The member's handles and page tables count against the same limit as its daemon's segments. */
START_TEST(many_small_requests_end_in_an_error_and_no_oom_kill)
{
    create_cgroup();
    child_join(child_start(fill_cgroup, (void *)&sizes[_i]));
    ck_assert_int_eq(cgroup_oom_kills(), 0);
}
END_TEST

START_TEST(daemons_cgroup_pays_for_members_outside_it)
{
    create_cgroup();
    start_confined_daemon(cgroup_enter, NULL);
    join_domain();
    ck_assert_int_ge(capacity_for(sizes[_i], CGROUP_LIMIT), 48 * MIB);
    ck_assert_int_eq(cgroup_oom_kills(), 0);
}
END_TEST

static void race_for_memory(void *ready)
{
    require(cgroup_enter());
    accel_context *own = accel_context_open(NULL, NULL);
    atomic_fetch_add((atomic_int *)ready, 1);
    while (atomic_load((atomic_int *)ready) < 2)
        sched_yield();
    if (!bytes_on(own, 100 * MIB))
        require_error(ACCEL_RESOURCE_EXHAUSTED, CGROUP_LIMIT);
}

/* Each request fits when it is made, and neither daemon knows of the other. */
START_TEST(two_domains_cannot_overfill_their_cgroup_together)
{
    create_cgroup();
    atomic_int *ready = shared_bytes(sizeof *ready);
    pid_t first = child_start(race_for_memory, ready);
    child_join(child_start(race_for_memory, ready));
    child_join(first);
    ck_assert_int_eq(cgroup_oom_kills(), 0);
}
END_TEST

START_TEST(names_cannot_overfill_the_cgroup)
{
    create_cgroup();
    start_confined_daemon(cgroup_enter, NULL);
    join_domain();
    ck_assert_ptr_nonnull(bytes_on(context, 112 * MIB));
    char name[32];
    int count = 0;
    do
        snprintf(name, sizeof name, "variable %d", count++);
    while (accel_variable_open(context, name));
    assert_error(ACCEL_RESOURCE_EXHAUSTED, CGROUP_LIMIT);
    ck_assert_int_eq(cgroup_oom_kills(), 0);
}
END_TEST

/* Each has a limit of 100 MiB, with 60 MiB in use, of which 24 MiB is cache. After the margin of 4
 * MiB, that leaves 60 MiB. */
static const struct mock {
    const char *membership;
    const char *limited; /* the folder that has the limit, below /sys/fs/cgroup */
    const char *unlimited;
    bool is_v1;
} mocks[] = {
    {"0::/\n", "", NULL, false},
    {"0::/pod/box\n", "pod/box", "pod", false},
    {"0::/pod/box\n", "pod", "pod/box", false},
    {"0::/not/mounted/here\n", "", NULL, false},
    {"5:cpu:/other\n4:memory:/pod/box\n0::/\n", "memory/pod/box", "memory/pod", true},
    {"4:memory:/pod/box\n", "memory/pod", "memory/pod/box", true},
    {"4:memory:/docker/not-mounted-here\n", "memory", NULL, true},
};
static const struct mock *mock;

static bool write_mock(const char *folder, const char *file, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "/sys/fs/cgroup/%s/%s", folder, file);
    return !folder || write_text(path, text);
}

static bool enter_mock_cgroup(void)
{
    if (!mock_cgroups(mock->membership))
        return false;
    if (mock->is_v1)
        return write_mock(mock->unlimited, "memory.limit_in_bytes", "9223372036854771712\n") &&
               write_mock(mock->limited, "memory.limit_in_bytes", "104857600\n") &&
               write_mock(mock->limited, "memory.usage_in_bytes", "62914560\n") &&
               write_mock(mock->limited, "memory.stat",
                          "cache 50000000\ninactive_file 1\nactive_file 1\n"
                          "total_inactive_file 16777216\ntotal_active_file 8388608\n");
    return write_mock(mock->unlimited, "memory.max", "max\n") &&
           write_mock(mock->limited, "memory.max", "104857600\n") &&
           write_mock(mock->limited, "memory.current", "62914560\n") &&
           write_mock(mock->limited, "memory.stat",
                      "file 50000000\nshmem 24834176\ninactive_file 16777216\n"
                      "active_file 8388608\n");
}

START_TEST(limits_are_found_in_cgroups_v1_and_v2)
{
    mock = &mocks[_i];
    skip_unless_permitted(enter_mock_cgroup, "a mount namespace");
    start_confined_daemon(enter_mock_cgroup, NULL);
    join_domain();
    assert_null(bytes_on(context, 62 * MIB), ACCEL_RESOURCE_EXHAUSTED,
                "cgroup memory limit of 100 MiB has only 60 MiB to spare");
    accel_tensor *fitting = bytes_on(context, 60 * MIB);
    ck_assert_ptr_nonnull(fitting);
    accel_tensor_release(fitting);
    accel_context_close(context);
}
END_TEST

/* Each size must get the memory that the one before it left idle. */
START_TEST(quota_is_kept_and_can_be_used_up_by_any_size)
{
    context = open_with(.quota_bytes = 64 * MIB);
    for (int i = IS_SANITIZED; i < 2 * SIZES - IS_SANITIZED; i++) {
        int64_t bytes = sizes[i < SIZES ? i : 2 * SIZES - 1 - i];
        ck_assert_int_ge(capacity_for(bytes, "quota is 64 MiB"), 48 * MIB);
        ck_assert_uint_le(stats_of(context).bytes_reserved, 64 * MIB);
    }
    accel_context_close(context);
}
END_TEST

START_TEST(quota_binds_every_member_and_the_next_daemon)
{
    context = open_with(.quota_bytes = 8 * MIB);
    assert_null(open_with(.quota_bytes = 16 * MIB), ACCEL_FAILED_PRECONDITION,
                "quota of 8 MiB, not 16 MiB");
    accel_context *other = accel_context_open(TEST_DOMAIN, NULL);
    accel_tensor *held = bytes_on(context, 6 * MIB);
    assert_null(bytes_on(other, 4 * MIB), ACCEL_RESOURCE_EXHAUSTED, "quota is 8 MiB");
    ck_assert_int_eq(kill((pid_t)stats_of(context).daemon_pid, SIGKILL), 0);
    assert_null(bytes_on(other, 4 * MIB), ACCEL_RESOURCE_EXHAUSTED, "quota is 8 MiB");
    accel_tensor_release(held);
    held = bytes_on(other, 8 * MIB);
    ck_assert_ptr_nonnull(held);
    accel_tensor_release(held);
    accel_context_close(other);
    accel_context_close(context);
}
END_TEST

START_TEST(quota_can_come_from_the_command_line)
{
    ck_assert_int_eq(run_program("acceld", "--quota", "lots", TEST_DOMAIN, NULL), 2);
    ck_assert_int_eq(run_program("acceld", "--quota", "99999999999T", TEST_DOMAIN, NULL), 2);
    start_confined_daemon(NULL, "--quota=4M");
    join_domain();
    assert_null(bytes_on(context, 5 * MIB), ACCEL_RESOURCE_EXHAUSTED, "quota is 4 MiB");
    assert_fails(accel_device_reserve(cpu, 5 * MIB), ACCEL_RESOURCE_EXHAUSTED, "quota is 4 MiB");
    assert_ok(accel_device_reserve(cpu, 4 * MIB));
    accel_context_close(context);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("headroom");
    TCase *tests = test_case_bare(suite, "cgroups");
    tcase_add_test(tests, impossible_request_names_the_cgroup_limit);
    tcase_add_loop_test(tests, many_small_requests_end_in_an_error_and_no_oom_kill, 0, SIZES);
    tcase_add_loop_test(tests, daemons_cgroup_pays_for_members_outside_it, 0, SIZES);
    tcase_add_test(tests, two_domains_cannot_overfill_their_cgroup_together);
    tcase_add_test(tests, names_cannot_overfill_the_cgroup);
    tcase_add_loop_test(tests, limits_are_found_in_cgroups_v1_and_v2, 0,
                        sizeof mocks / sizeof *mocks);

    tests = test_case_bare(suite, "quotas");
    tcase_add_test(tests, quota_is_kept_and_can_be_used_up_by_any_size);
    tcase_add_test(tests, quota_binds_every_member_and_the_next_daemon);
    tcase_add_test(tests, quota_can_come_from_the_command_line);
    return suite;
}
