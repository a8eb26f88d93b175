/* Placement on the guest's real nodes, as the kernel reports it. CPU 0 is on node 0 and CPU 1 on
 * node 1. Node 2 is small, has no CPU, and is nearer to 0 than to 1. */
#include <numaif.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/members.h"

enum { NODES = 3, SMALL_NODE = 2, PAGE = 4096, HUGE_PAGE = 2 << 20 };

#define PLACED (ACCEL_STORAGE_BOUND | ACCEL_STORAGE_INTERLEAVED)

struct census {
    size_t on[NODES];
    size_t pages;
};

static struct census census_of(const void *address, size_t bytes)
{
    const char *start = (const char *)address - (uintptr_t)address % PAGE;
    struct census census = {.pages = ((const char *)address - start + bytes + PAGE - 1) / PAGE};
    void **pages = calloc(census.pages, sizeof *pages);
    int *nodes = calloc(census.pages, sizeof *nodes);
    require(pages && nodes);
    for (size_t i = 0; i < census.pages; i++) {
        pages[i] = (void *)(start + i * PAGE);
        (void)*(volatile char *)pages[i];
    }
    require(move_pages(0, census.pages, pages, NULL, nodes, 0) == 0);
    for (size_t i = 0; i < census.pages; i++) {
        require(nodes[i] >= 0 && nodes[i] < NODES);
        census.on[nodes[i]]++;
    }
    free(pages);
    free(nodes);
    return census;
}

static struct census tensor_census(const accel_tensor *tensor)
{
    require(tensor);
    return census_of(accel_tensor_data(tensor), (size_t)accel_tensor_elements(tensor) *
                                                    accel_dtype_size(accel_tensor_dtype(tensor)));
}

/* The kernel has every page there, and the library says so. */
static bool is_bound_to(const accel_tensor *tensor, size_t node)
{
    struct census census = tensor_census(tensor);
    const accel_device *device = accel_tensor_device(tensor);
    return census.on[node] == census.pages &&
           device == accel_device_at(accel_device_context(device), node) &&
           (accel_tensor_storage_flags(tensor) & PLACED) == ACCEL_STORAGE_BOUND;
}

static accel_tensor *bytes_at(accel_context *member, size_t node, int64_t bytes)
{
    return accel_tensor_new(accel_device_at(member, node), ACCEL_UINT8, 1, &bytes);
}

static void run_on_cpu(int number)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(number, &cpus);
    require(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

static uint64_t kernel_number(const char *path, const char *key)
{
    char line[256];
    uint64_t number = 0;
    FILE *file = fopen(path, "re");
    require(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            number = strtoull(line + strlen(key), NULL, 10);
    fclose(file);
    return number;
}

static uint64_t free_on_small_node(void)
{
    return 1024 * kernel_number("/sys/devices/system/node/node2/meminfo", "Node 2 MemFree:");
}

/* Pages that the kernel has handed out from the small node, or wanted to. */
static uint64_t small_node_requests(void)
{
    const char *path = "/sys/devices/system/node/node2/numastat";
    return kernel_number(path, "numa_hit ") + kernel_number(path, "numa_foreign ");
}

static bool enter_cpuset(const char *nodes)
{
    char path[64];
    snprintf(path, sizeof path, "/sys/fs/cgroup/nodes-%s/cpuset.mems", nodes);
    if (!write_text("/sys/fs/cgroup/cgroup.subtree_control", "+cpuset") || !write_text(path, nodes))
        return false;
    snprintf(path, sizeof path, "/sys/fs/cgroup/nodes-%s/cgroup.procs", nodes);
    return write_text(path, "0");
}

static bool enter_small_node_alone(void)
{
    return enter_cpuset("2");
}

static bool forbid_huge_pages(void)
{
    return prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0;
}

/* Every node follows every other, so each request comes after a cached block on the wrong one. */
START_TEST(every_page_is_on_the_node_that_was_asked_for)
{
    const bool is_strict = _i, has_huge_pages = !is_strict;
    const int64_t sizes[] = {64, 100000, 3 * MIB};
    const size_t order[] = {0, 1, 2, 0, 2, 1, 0};
    require(has_huge_pages || forbid_huge_pages());
    accel_context *member =
        open_with(.placement = is_strict ? ACCEL_PLACEMENT_STRICT : ACCEL_PLACEMENT_PREFERRED);
    for (size_t size = 0; size < 3; size++) {
        for (size_t turn = 0; turn < 7; turn++) {
            accel_tensor *tensor = bytes_at(member, order[turn], sizes[size]);
            ck_assert_msg(tensor, "%s", accel_last_error());
            run_on_cpu(order[turn] == 0);
            memset(accel_tensor_mutable_data(tensor), 1, (size_t)sizes[size]);
            ck_assert(is_bound_to(tensor, order[turn]));
            ck_assert(has_huge_pages ||
                      !(accel_tensor_storage_flags(tensor) & ACCEL_STORAGE_HUGE_PAGES));
            accel_tensor_release(tensor);
        }
    }
    accel_context_close(member);
}
END_TEST

/* Under a quota, one node's memory has to be given back, and its addresses serve the next. */
START_TEST(addresses_that_change_hands_change_nodes)
{
    accel_context *member = open_with(.quota_bytes = 6 * MIB);
    for (size_t node = 0; node < 2 * NODES; node++) {
        accel_tensor *tensor = bytes_at(member, node % NODES, 4 * MIB);
        ck_assert(is_bound_to(tensor, node % NODES));
        accel_tensor_release(tensor);
    }
    accel_context_close(member);
}
END_TEST

static void receive_and_write_on_cpu_0(void *unused)
{
    (void)unused;
    run_on_cpu(0);
    accel_tensor *tensor = accel_channel_recv(channel_named("c", ACCEL_RECV), PATIENCE);
    require(is_bound_to(tensor, SMALL_NODE));
    require(accel_tensor_mutable_data(tensor) && is_bound_to(tensor, SMALL_NODE));
    require(is_bound_to(
        accel_add(tensor, accel_scalar(accel_device_at(context, 0), ACCEL_INT64, 1)), SMALL_NODE));
}

START_TEST(copies_and_results_stay_on_their_node_in_any_process)
{
    accel_channel *channel = channel_named("c", ACCEL_SEND);
    pid_t receiver = child_start(receive_and_write_on_cpu_0, NULL);
    accel_tensor *tensor =
        accel_tensor_zeros(accel_device_at(context, SMALL_NODE), ACCEL_INT64, SHAPE(MIB / 8));
    assert_ok(accel_channel_send(channel, tensor, PATIENCE));
    child_join(receiver);
    accel_tensor_release(tensor);
    accel_channel_close(channel);
}
END_TEST

/* Two nodes are the case that the kernel's own policy would get wrong. */
START_TEST(interleaving_spreads_evenly_over_the_allowed_nodes)
{
    const size_t nodes = _i == 1 ? 2 : NODES;
    require((_i != 1 || enter_cpuset("0-1")) && (_i != 2 || forbid_huge_pages()));
    accel_context *member = open_with(.placement = ACCEL_PLACEMENT_INTERLEAVED);
    accel_tensor *tensor = bytes_on(member, 12 * MIB);
    struct census census = tensor_census(tensor);
    for (size_t node = 0; node < nodes; node++)
        ck_assert_uint_eq(census.on[node], census.pages / nodes);
    accel_debug_info *info = accel_tensor_debug_info(tensor);
    ck_assert_uint_eq(accel_debug_info_node_count(info), nodes);
    for (size_t node = 0; node < nodes; node++)
        ck_assert(accel_debug_info_node(info, node) == (int)node &&
                  accel_debug_info_node_bytes(info, node) == 12 * MIB / nodes);
    accel_debug_info_free(info);
    ck_assert_uint_eq(accel_tensor_storage_flags(tensor) & PLACED, ACCEL_STORAGE_INTERLEAVED);

    pid_t daemon = (pid_t)stats_of(member).daemon_pid;
    if (_i == 0) {
        ck_assert_int_eq(kill(daemon, SIGKILL), 0);
        assert_eventually(stats_of(member).daemon_pid != (uint64_t)daemon);
    }
    ck_assert_uint_eq(accel_tensor_storage_flags(tensor) & PLACED, ACCEL_STORAGE_INTERLEAVED);

    accel_context *plain = open_with();
    assert_ok(accel_tensor_move(tensor, accel_device_at(plain, 1)));
    ck_assert(is_bound_to(tensor, 1));
    accel_tensor_release(tensor);
    accel_context_close(plain);
    accel_context_close(member);
}
END_TEST

START_TEST(a_move_takes_every_page_along)
{
    accel_tensor *original = patterned_on(accel_device_at(context, 0), 9, MIB / 8);
    accel_tensor *list = accel_variant_list(context, 1, &original);
    for (size_t node = NODES; node-- > 0;) {
        assert_ok(accel_tensor_move(list, accel_device_at(context, node)));
        accel_tensor *item = accel_variant_at(list, 0);
        ck_assert(is_bound_to(item, node) && has_pattern(item) && is_bound_to(original, 0));
        accel_tensor_release(item);
    }
    accel_tensor_release(list);
    accel_tensor_release(original);
}
END_TEST

enum { VERSIONS = 3 };

static void serve_on_node(void *argument)
{
    const size_t node = *(size_t *)argument;
    const accel_device *device = accel_device_at(context, node);
    require(accel_device_bind_thread(device) == ACCEL_OK && sched_getcpu() == (node == 1));
    require(node == SMALL_NODE || accel_device_current(context) == device);
    accel_variable *replica = accel_variable_open_replica(device, "weights");
    accel_channel *done = channel_named("done", ACCEL_SEND);
    for (uint64_t version = 0; version < VERSIONS; give_number(done, 0)) {
        require(accel_variable_wait(replica, version, PATIENCE) == ACCEL_OK);
        accel_tensor *model = accel_variable_read(replica, &version);
        for (size_t i = 0; i < 2; i++) {
            accel_tensor *item = accel_variant_at(model, i);
            require(is_bound_to(item, node) && has_pattern(item));
            require(*(const uint64_t *)accel_tensor_data(item) == version);
            accel_tensor_release(item);
        }
        accel_tensor_release(model);
    }
    sleep_until_killed();
}

START_TEST(each_reader_gets_local_weights_and_each_node_one_copy)
{
    size_t nodes[] = {0, 1, 1, SMALL_NODE};
    pid_t readers[4];
    for (size_t i = 0; i < 4; i++)
        readers[i] = child_start(serve_on_node, &nodes[i]);
    accel_variable *weights = accel_variable_open(context, "weights");
    accel_channel *done = channel_named("done", ACCEL_RECV);
    for (uint64_t version = 1; version <= VERSIONS; version++) {
        accel_scope *scope = accel_scope_begin();
        accel_tensor *items[] = {patterned_on(accel_device_at(context, 0), version, MIB / 8),
                                 patterned_on(accel_device_at(context, 1), version, MIB / 8)};
        assert_ok(accel_variable_assign(weights, accel_variant_list(context, 2, items)));
        assert_ok(accel_scope_end(scope));
        for (size_t i = 0; i < 4; i++)
            receive_number(done);
        ck_assert_uint_eq(stats_of(context).bytes_used / MIB, 2 * NODES);
    }
    for (size_t i = 0; i < 4; i++)
        child_kill(readers[i]);
    assert_eventually(stats_of(context).bytes_used / MIB == 2);
    assert_ok(accel_variable_clear(weights));
    accel_variable_close(weights);
    accel_channel_close(done);
}
END_TEST

static const struct cpuset_case {
    const char *nodes;
    size_t local[2]; /* to each CPU */
    size_t forbidden;
} cpuset_cases[] = {{"1-2", {1, 1}, 0}, {"0,2", {0, 0}, 1}, {"2", {2, 2}, 1}};

static void allocate_in_cpuset(void *argument)
{
    const struct cpuset_case *limits = argument;
    require(enter_cpuset(limits->nodes));
    accel_context *strict = open_with(.placement = ACCEL_PLACEMENT_STRICT);
    for (unsigned each = 0; each < 2; each++) {
        run_on_cpu((int)each);
        require(accel_device_current(strict) == accel_device_nearest_to_cpu(strict, each));
        require(is_bound_to(bytes_on(strict, 64), limits->local[each]));
    }
    uint64_t reserved = stats_of(strict).bytes_reserved;
    require(!bytes_at(strict, limits->forbidden, 64));
    require_error(ACCEL_RESOURCE_EXHAUSTED, "outside this process's cpuset");
    require(stats_of(strict).bytes_reserved == reserved);
}

static void leave_cached_blocks(void *unused)
{
    (void)unused;
    accel_context *strict = open_with(.placement = ACCEL_PLACEMENT_STRICT);
    for (size_t node = 0; node < NODES; node++)
        require(bytes_at(strict, node, 64));
}

/* The daemon may use every node, and has free blocks on each. */
START_TEST(local_is_the_nearest_node_that_the_cpuset_allows)
{
    pid_t daemon = start_confined_daemon(NULL, NULL);
    child_join(child_start(leave_cached_blocks, NULL));
    for (size_t i = 0; i < sizeof cpuset_cases / sizeof *cpuset_cases; i++)
        child_join(child_start(allocate_in_cpuset, (void *)&cpuset_cases[i]));
    child_kill(daemon);
}
END_TEST

START_TEST(the_daemons_cpuset_limits_every_member)
{
    pid_t daemon = start_confined_daemon(enter_small_node_alone, NULL);
    accel_context *strict = open_with(.placement = ACCEL_PLACEMENT_STRICT), *loose = open_with();
    assert_null(bytes_at(strict, 1, 64), ACCEL_RESOURCE_EXHAUSTED, "the daemon's cpuset allows");
    ck_assert_uint_eq(stats_of(strict).bytes_reserved, 0);
    assert_null(bytes_at(loose, 1, 300 * MIB), ACCEL_RESOURCE_EXHAUSTED, "cpuset's memory");

    accel_tensor *stray = bytes_at(loose, 1, 64);
    ck_assert_uint_eq(tensor_census(stray).on[SMALL_NODE], 1);
    ck_assert_uint_eq(accel_tensor_storage_flags(stray) & PLACED, 0);
    assert_fails(accel_tensor_move(stray, accel_device_at(strict, 1)), ACCEL_RESOURCE_EXHAUSTED,
                 "strict placement");
    accel_tensor_release(stray);
    accel_context_close(strict);
    accel_context_close(loose);
    child_kill(daemon);
}
END_TEST

START_TEST(a_request_larger_than_its_node_touches_nothing)
{
    accel_context *strict = open_with(.placement = ACCEL_PLACEMENT_STRICT);
    uint64_t requests = small_node_requests();
    assert_null(bytes_at(strict, SMALL_NODE, 300 * MIB), ACCEL_RESOURCE_EXHAUSTED,
                "NUMA node 2's memory");
    assert_fails(accel_device_reserve(accel_device_at(strict, SMALL_NODE), free_on_small_node()),
                 ACCEL_RESOURCE_EXHAUSTED, "NUMA node 2's memory");
    ck_assert_uint_eq(small_node_requests(), requests);
    ck_assert_uint_eq(stats_of(strict).bytes_reserved, 0);
    accel_context_close(strict);
}
END_TEST

static void fill_node_0(void *unused)
{
    (void)unused;
    bytes_at(open_with(), 0, 600 * MIB);
}

/* The filling takes many seconds here, and stops when its member is killed. */
START_TEST(a_segment_on_its_way_to_one_node_takes_no_room_from_another)
{
    accel_context *strict = open_with(.placement = ACCEL_PLACEMENT_STRICT);
    pid_t filler = child_start(fill_node_0, NULL);
    assert_eventually(stats_of(strict).bytes_reserved > 0);
    accel_tensor *tensor = bytes_at(strict, SMALL_NODE, 64);
    child_kill(filler);
    ck_assert(is_bound_to(tensor, SMALL_NODE));
    accel_tensor_release(tensor);
    accel_context_close(strict);
}
END_TEST

/* The kernel treats pages that were lazily freed as it does a file's cache, and they come quicker.
 */
static void fill_small_node_with_cache(void)
{
    const unsigned long mask = 1UL << SMALL_NODE;
    const size_t bytes = free_on_small_node();
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED && mbind(pages, bytes, MPOL_PREFERRED, &mask, 64, 0) == 0);
    for (size_t offset = 0; offset < bytes; offset += PAGE)
        pages[offset] = 1;
    require(madvise(pages, bytes, MADV_FREE) == 0 && free_on_small_node() < 32 * MIB);
}

START_TEST(a_node_gives_up_its_cache_and_then_refuses_or_spills)
{
    accel_context *strict = open_with(.placement = ACCEL_PLACEMENT_STRICT), *loose = open_with();
    accel_scope *scope = accel_scope_begin();
    fill_small_node_with_cache();
    ck_assert(is_bound_to(bytes_at(loose, SMALL_NODE, 16 * MIB), SMALL_NODE));
    for (int64_t bytes = 64 * MIB; bytes >= HUGE_PAGE; bytes /= 2) {
        for (accel_tensor *tensor; (tensor = bytes_at(strict, SMALL_NODE, bytes));)
            ck_assert(is_bound_to(tensor, SMALL_NODE));
        assert_error(ACCEL_RESOURCE_EXHAUSTED, "NUMA node 2");
    }
    ck_assert_uint_gt(stats_of(strict).bytes_used, 128 * MIB);

    accel_tensor *spilt = bytes_at(loose, SMALL_NODE, (int64_t)free_on_small_node() + 4 * MIB);
    struct census census = tensor_census(spilt);
    ck_assert_uint_gt(census.on[0], 0);
    ck_assert_uint_eq(accel_tensor_storage_flags(spilt) & PLACED, 0);
    ck_assert_uint_eq(kernel_number("/proc/vmstat", "oom_kill "), 0);
    accel_scope_end(scope);
    accel_context_close(strict);
    accel_context_close(loose);
}
END_TEST

START_TEST(a_card_behind_node_1s_bridge_is_nearest_to_node_1)
{
    ck_assert_int_eq(system("modprobe virtio_net"), 0); /* NOLINT(cert-env33-c) */
    run_on_cpu(0);
    ck_assert_ptr_eq(accel_device_nearest_to_pci(context, "81:01.0"), accel_device_at(context, 1));
    ck_assert_ptr_eq(accel_device_nearest_to_nic(context, "eth0"), accel_device_at(context, 1));
    ck_assert_ptr_eq(accel_device_nearest_to_pci(context, "00:00.0"), accel_device_at(context, 0));
    assert_null(accel_device_nearest_to_nic(context, "lo"), ACCEL_FAILED_PRECONDITION, "virtual");
    assert_prints(0, "Cpus_allowed_list:\t1\n", "run", "--node", "eth0", "--", "grep", "Cpus_",
                  "/proc/self/status");
}
END_TEST

/* The job starts the daemon, which must not keep its binding. */
START_TEST(run_binds_a_jobs_cpus_and_memory_and_tensors)
{
    char node[8], expected[64], file[4096];
    snprintf(file, sizeof file, "%s", runtime_path("x.npy"));
    accel_context *other = accel_context_open(NULL, NULL);
    accel_tensor *tensor = bytes_on(other, 100000);
    assert_ok(accel_npy_save(file, tensor));
    accel_tensor_release(tensor);
    accel_context_close(other);
    for (size_t i = 1; i < NODES; i++) {
        snprintf(node, sizeof node, "%zu", i);
        ck_assert_int_eq(run_program("accelctl", "run", "--node", node, "--", "sh", "-c",
                                     "grep -h -m 1 -e Cpus_allowed_list -e bind /proc/self/status "
                                     "/proc/self/numa_maps && $BUILD/bin/accelctl put test $0 $1",
                                     node, file, NULL),
                         0);
        snprintf(expected, sizeof expected, "Cpus_allowed_list:\t%d\n", i == 1);
        ck_assert_ptr_nonnull(strstr(program_output, expected));
        snprintf(expected, sizeof expected, " bind:%zu ", i);
        ck_assert_ptr_nonnull(strstr(program_output, expected));
    }
    join_domain();
    for (size_t i = 1; i < NODES; i++) {
        snprintf(node, sizeof node, "%zu", i);
        accel_variable *variable = accel_variable_open(context, node);
        accel_tensor *value = accel_variable_read(variable, NULL);
        ck_assert(is_bound_to(value, i));
        accel_tensor_release(value);
        accel_variable_close(variable);
    }
    snprintf(file, sizeof file, "/proc/%d/numa_maps", (int)stats_of(context).daemon_pid);
    FILE *maps = fopen(file, "re");
    ck_assert(maps && fscanf(maps, "%*s %63s", expected) == 1);
    ck_assert_str_eq(expected, "default");
    fclose(maps);
    accel_context_close(context);

    ck_assert(enter_cpuset("0-1"));
    assert_prints(1, "node 2 is outside this process's cpuset", "run", "--node", "2", "true");
    ck_assert(refuse_numa_calls());
    assert_prints(1, "CAP_SYS_NICE", "run", "--node", "1", "true");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("numa");
    TCase *placement = test_case_bare(suite, "placement");
    tcase_add_loop_test(placement, every_page_is_on_the_node_that_was_asked_for, 0, 2);
    tcase_add_test(placement, addresses_that_change_hands_change_nodes);
    tcase_add_loop_test(placement, interleaving_spreads_evenly_over_the_allowed_nodes, 0, 3);

    TCase *limits = test_case_bare(suite, "limits");
    tcase_add_test(limits, local_is_the_nearest_node_that_the_cpuset_allows);
    tcase_add_test(limits, the_daemons_cpuset_limits_every_member);
    tcase_add_test(limits, a_request_larger_than_its_node_touches_nothing);
    tcase_add_test(limits, a_segment_on_its_way_to_one_node_takes_no_room_from_another);
    tcase_add_test(limits, a_node_gives_up_its_cache_and_then_refuses_or_spills);

    TCase *locality = test_case(suite, "locality");
    tcase_add_test(locality, copies_and_results_stay_on_their_node_in_any_process);
    tcase_add_test(locality, a_move_takes_every_page_along);
    tcase_add_test(locality, each_reader_gets_local_weights_and_each_node_one_copy);
    tcase_add_test(locality, a_card_behind_node_1s_bridge_is_nearest_to_node_1);

    tcase_add_test(test_case_bare(suite, "run"), run_binds_a_jobs_cpus_and_memory_and_tensors);
    return suite;
}
