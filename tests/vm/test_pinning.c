/* Pins, as the library's users meet them. */
#include <fcntl.h>
#include <numaif.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/vm/exports.h"
#include "uapi/accelmem.h"

enum { LOCKED = ACCEL_STORAGE_LOCKED, PINNED = ACCEL_STORAGE_LOCKED | ACCEL_STORAGE_PINNED };

static unsigned hold_on(const accel_tensor *tensor)
{
    require(tensor);
    return accel_tensor_storage_flags(tensor) & PINNED;
}

/* Asks the kernel to move a tensor of bytes to a node, and counts the pages that are then there. */
static int64_t pages_after_moving(const accel_tensor *tensor, int node)
{
    enum { MOST = 1024 };
    void *pages[MOST];
    int nodes[MOST];
    int found[MOST];
    unsigned long count = (unsigned long)accel_tensor_elements(tensor) / PAGE;
    require(count <= MOST && accel_tensor_prefault(tensor) == ACCEL_OK);
    for (size_t i = 0; i < count; i++) {
        pages[i] = (char *)accel_tensor_data(tensor) + i * PAGE;
        nodes[i] = node;
    }
    require(move_pages(0, count, pages, nodes, found, MPOL_MF_MOVE_ALL) >= 0);
    require(move_pages(0, count, pages, NULL, found, 0) == 0);
    int64_t there = 0;
    for (size_t i = 0; i < count; i++)
        there += found[i] == node;
    return there;
}

static accel_tensor *on_node_2(void)
{
    accel_tensor *tensor =
        accel_tensor_new(accel_device_find(context, "CPU:2"), ACCEL_UINT8, SHAPE(2 * MIB));
    require(tensor && (accel_tensor_storage_flags(tensor) & ACCEL_STORAGE_BOUND));
    return tensor;
}

/* It runs with and without the module, and so also shows that the moves do work. */
START_TEST(the_kernel_moves_locked_pages_but_not_pinned_ones)
{
    bool has_module = access(ACCELMEM_PATH, F_OK) == 0;
    accel_tensor *tensor = on_node_2();
    ck_assert_int_eq(pages_after_moving(tensor, 0), has_module ? 0 : 2 * MIB / PAGE);
    kill_daemon();
    accel_domain_stats stats = stats_of(context);
    ck_assert_uint_eq(hold_on(tensor), has_module ? PINNED : LOCKED);
    ck_assert_uint_eq(stats.bytes_locked, 2 * MIB);
    ck_assert_uint_eq(stats.bytes_pinned, has_module ? 2 * MIB : 0);
    ck_assert_uint_eq(process_figure((pid_t)stats.daemon_pid, "status", "VmLck:"),
                      stats.bytes_locked - stats.bytes_pinned);
    ck_assert_int_eq(pages_after_moving(tensor, 1), has_module ? 0 : 2 * MIB / PAGE);
    ck_assert_int_eq(pages_after_moving(tensor, 2), 2 * MIB / PAGE);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(interleaving_is_verified_once_pinned)
{
    accel_context *spread = open_with(.placement = ACCEL_PLACEMENT_INTERLEAVED);
    accel_tensor *tensor = bytes_on(spread, 6 * MIB);
    ck_assert_uint_eq(hold_on(tensor), PINNED);
    ck_assert(accel_tensor_storage_flags(tensor) & ACCEL_STORAGE_INTERLEAVED);
    accel_tensor_release(tensor);
    accel_context_close(spread);
}
END_TEST

/* What the module charges to this process's user. */
static uint64_t charged_bytes(void)
{
    struct accelmem_info info;
    int module = open(ACCELMEM_PATH, O_RDWR | O_CLOEXEC);
    require(ioctl(module, ACCELMEM_INFO, &info) == 0);
    close(module);
    return info.user_charged_bytes;
}

START_TEST(accelctl_tells_of_pins_and_exports)
{
    accel_context *unpinned = open_with(.pinning = ACCEL_PINNING_OFF);
    accel_tensor *loose = bytes_on(unpinned, 2 * MIB);
    accel_tensor *tensor = on_node_2();
    accel_dmabuf *dmabuf = export_of(loose, 0);
    ck_assert_uint_eq(hold_on(loose), 0);
    assert_prints(0, "\"bytes_pinned\": 2097152", "stat", TEST_DOMAIN, "--json");
    ck_assert_ptr_nonnull(strstr(program_output, "\"exports\": 1"));
    assert_prints(0, "accelmem pins memory", "doctor");
    accel_dmabuf_close(dmabuf);
    accel_tensor_release(tensor);
    accel_tensor_release(loose);
    accel_context_close(unpinned);
}
END_TEST

static void join_with_8_mib(void)
{
    require(limit_resource(RLIMIT_MEMLOCK, 8 * MIB) && drop_privileges());
    assert_eventually(charged_bytes() == 0);
    join_domain();
}

/* The domain's figures must be the kernel's. */
static void require_held(uint64_t pinned, uint64_t locked)
{
    accel_domain_stats stats = stats_of(context);
    require(stats.bytes_pinned == pinned && stats.bytes_locked == pinned + locked);
    require(process_figure((pid_t)stats.daemon_pid, "status", "VmLck:") == locked);
}

static void pin_past_limit(void *unused)
{
    (void)unused;
    join_with_8_mib();
    accel_context *required = open_with(.pinning = ACCEL_PINNING_REQUIRED);
    require(!bytes_on(required, 12 * MIB));
    require_error(ACCEL_RESOURCE_EXHAUSTED, "only 8 MiB in all (RLIMIT_MEMLOCK)");
    require(charged_bytes() == 0 && stats_of(context).bytes_reserved == 0);

    accel_tensor *first = bytes_on(required, 4 * MIB);
    require(hold_on(first) == PINNED && hold_on(bytes_on(context, 4 * MIB)) == PINNED);
    accel_tensor *beyond = bytes_on(context, 2 * MIB);
    require(hold_on(beyond) == 0 && !bytes_on(required, 2 * MIB));
    require(!accel_dmabuf_export(beyond, ACCEL_DMABUF_WRITABLE));
    require_error(ACCEL_RESOURCE_EXHAUSTED, "RLIMIT_MEMLOCK");

    /* Neither an export of pinned memory nor a takeover is charged again. */
    accel_dmabuf *dmabuf = export_of(first, 0);
    kill_daemon();
    require_held(8 * MIB, 0);
    require(charged_bytes() == 8 * MIB && hold_on(first) == PINNED);

    /* Idle memory gives way to an export that needs its share of the limit. */
    require(accel_dmabuf_wait_released(dmabuf, PATIENCE) == ACCEL_OK);
    accel_tensor_release(first);
    export_of(beyond, 0);
    require_held(4 * MIB, 0);
    require(charged_bytes() == 6 * MIB);
}

START_TEST(an_unprivileged_users_limit_holds)
{
    prepare_for_first_user();
    child_join(child_start(pin_past_limit, NULL));
}
END_TEST

static void pin_beside_another_domain(void *unused)
{
    (void)unused;
    join_with_8_mib();
    accel_context *other = accel_context_open(NULL, NULL);
    accel_tensor *elsewhere = bytes_on(other, 6 * MIB);
    require(hold_on(elsewhere) == PINNED && hold_on(bytes_on(context, 2 * MIB)) == PINNED);
    require(hold_on(bytes_on(context, 4 * MIB)) == LOCKED);
    require(hold_on(bytes_on(context, 4 * MIB)) == 0);
    require_held(2 * MIB, 4 * MIB);

    accel_tensor_release(elsewhere);
    accel_context_close(other);
    assert_eventually(charged_bytes() == 2 * MIB);
    require(hold_on(bytes_on(context, 4 * MIB)) == 0);
    require(hold_on(bytes_on(context, 2 * MIB)) == PINNED);
    require_held(4 * MIB, 4 * MIB);
}

START_TEST(a_refused_pin_falls_back_to_a_lock_within_the_same_limit)
{
    prepare_for_first_user();
    child_join(child_start(pin_beside_another_domain, NULL));
}
END_TEST

static void reserve_and_exit(void *unused)
{
    (void)unused;
    require(accel_device_reserve(cpu, 6 * MIB) == ACCEL_OK);
    accel_channel *channel = channel_named("kept", ACCEL_SEND);
    for (int i = 0; i < 3; i++)
        require(accel_channel_give(channel, patterned(1, 2 * MIB / 8), PATIENCE) == ACCEL_OK);
}

/* A request that fails for the limit gives back idle memory at once. */
static void give_back_the_middle(void *unused)
{
    (void)unused;
    join_with_8_mib();
    accel_channel *channel = channel_named("kept", ACCEL_RECV);
    child_join(child_start(reserve_and_exit, NULL));
    accel_tensor *tensors[3];
    for (int i = 0; i < 3; i++)
        tensors[i] = accel_channel_recv(channel, PATIENCE);
    assert_eventually(stats_of(context).members == 1);
    require(charged_bytes() == 6 * MIB);
    accel_tensor_release(tensors[1]);
    require(hold_on(bytes_on(open_with(.pinning = ACCEL_PINNING_REQUIRED), 4 * MIB)) == PINNED);
    require_held(8 * MIB, 0);
    require(charged_bytes() == 8 * MIB);
    for (int i = 0; i < 3; i += 2)
        require(hold_on(tensors[i]) == PINNED && has_pattern(tensors[i]));
}

START_TEST(idle_memory_inside_a_pinned_segment_is_given_back)
{
    prepare_for_first_user();
    child_join(child_start(give_back_the_middle, NULL));
}
END_TEST

static bool hide_module(void)
{
    return enter_mount_namespace() && mount("/dev/null", ACCELMEM_PATH, NULL, MS_BIND, NULL) == 0;
}

START_TEST(a_daemon_without_the_device_frees_nothing_that_it_cannot_vouch_for)
{
    pid_t daemon = start_confined_daemon(NULL, "--quota=6M");
    context = open_with(.flags = ACCEL_CONTEXT_NO_AUTOSTART);
    accel_tensor *exported = bytes_on(context, 2 * MIB);
    accel_tensor *idle = bytes_on(context, 4 * MIB);
    accel_dmabuf *dmabuf = export_of(exported, 0);
    child_kill(daemon);
    daemon = start_confined_daemon(hide_module, NULL);
    ck_assert_uint_eq(hold_on(idle), PINNED);
    assert_null(accel_dmabuf_export(idle, 0), ACCEL_UNAVAILABLE, "cannot use " ACCELMEM_PATH);
    accel_tensor_release(exported);
    accel_tensor_release(idle);
    accel_context *unpinned =
        open_with(.flags = ACCEL_CONTEXT_NO_AUTOSTART, .pinning = ACCEL_PINNING_OFF);
    assert_null(bytes_on(unpinned, 2 * MIB), ACCEL_RESOURCE_EXHAUSTED, "quota");
    accel_dmabuf_close(dmabuf);
    accel_domain_stats stats = stats_of(context);
    ck_assert(stats.exports == 1 && stats.tensors == 1 && stats.bytes_pinned == 6 * MIB);

    child_kill(daemon);
    start_confined_daemon(NULL, NULL);
    assert_eventually(stats_of(context).exports == 0);
    ck_assert_ptr_nonnull(bytes_on(unpinned, 6 * MIB));
    ck_assert_uint_eq(stats_of(context).bytes_pinned, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pinning");
    tcase_add_test(test_case(suite, "moving"), the_kernel_moves_locked_pages_but_not_pinned_ones);
    TCase *tests = module_case(suite, "reports");
    tcase_add_test(tests, interleaving_is_verified_once_pinned);
    tcase_add_test(tests, accelctl_tells_of_pins_and_exports);
    tests = module_case_bare(suite, "limits");
    tcase_add_test(tests, an_unprivileged_users_limit_holds);
    tcase_add_test(tests, a_refused_pin_falls_back_to_a_lock_within_the_same_limit);
    tcase_add_test(tests, idle_memory_inside_a_pinned_segment_is_given_back);
    tcase_add_test(tests, a_daemon_without_the_device_frees_nothing_that_it_cannot_vouch_for);
    return suite;
}
