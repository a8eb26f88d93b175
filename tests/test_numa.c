/* Nearest nodes, moving tensors and accelctl run, on topologies that are only described to hwloc.
 * tests/vm/test_numa.c has what needs real nodes. */
#include <accel/debug.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/members.h"

const bool suite_runs_on_gpu = true;

#define SETS(cpus, nodes)                                                                          \
    " cpuset='" cpus "' complete_cpuset='" cpus "' nodeset='" nodes "' complete_nodeset='" nodes "'"
#define PCI(address)                                                                               \
    "<object type='PCIDev' pci_busid='" address "' pci_type='0200 [0:0] [0:0] 00'/>"
#define PACKAGE(cpu, cpus, node, nodes, memory, devices)                                           \
    "<object type='Package'" SETS(                                                                 \
        cpus, nodes) ">"                                                                           \
                     "<object type='NUMANode' os_index='" node "' local_memory='" memory           \
                     "'" SETS(cpus, nodes) "/>"                                                    \
                                           "<object type='PU' os_index='" cpu                      \
                                           "'" SETS(cpus, nodes) "/>" devices "</object>"

/* CPUs 0 to 3 are on nodes 0, 1, 4 and 6. Node 1 has no memory, and is nearest to 6 and then to 4.
 * The cpuset leaves 6 out. */
static void describe_odd_host(const char *on_node_6)
{
    char xml[4096];
    /* clang-format off */
    snprintf(xml, sizeof xml,
        "<?xml version='1.0' encoding='UTF-8'?>\n<topology version='2.0'>"
        "<object type='Machine' allowed_cpuset='0xf' allowed_nodeset='0x13'" SETS("0xf", "0x53") ">"
        PACKAGE("0", "0x1", "0", "0x1", "1000000000", PCI("00ab:01:00.0"))
        PACKAGE("1", "0x2", "1", "0x2", "0", PCI("00ab:3b:00.1"))
        PACKAGE("2", "0x4", "4", "0x10", "1000000000", "")
        PACKAGE("3", "0x8", "6", "0x40", "1000000000", PCI("%s"))
        PCI("00ab:ff:00.0") "</object>"
        "<distances2 type='NUMANode' nbobjs='4' kind='5' indexing='os'>"
        "<indexes length='8'>0 1 4 6 </indexes>"
        "<u64values length='48'>10 40 40 40 40 10 30 20 40 30 10 30 40 20 30 10 </u64values>"
        "</distances2></topology>\n", on_node_6);
    /* clang-format on */
    for (char *quote = xml; (quote = strchr(quote, '\''));)
        *quote = '"';
    ck_assert(write_text(runtime_path("host.xml"), xml));
    unsetenv("HWLOC_SYNTHETIC");
    setenv("HWLOC_XMLFILE", runtime_path("host.xml"), 1);
}

#define assert_device(device, name)                                                                \
    ck_assert_msg((device) && strcmp(accel_device_name(device), name) == 0, "%s is not %s: %s",    \
                  #device, name, accel_last_error())

START_TEST(the_nearest_node_has_memory_and_is_allowed)
{
    describe_odd_host("00ab:c0:00.0");
    join_domain();
    const char *const expected[] = {"CPU:0", "CPU:4", "CPU:4", "CPU:4"};
    for (unsigned i = 0; i < 4; i++)
        assert_device(accel_device_nearest_to_cpu(context, i), expected[i]);
    assert_device(accel_device_nearest_to_pci(context, "00ab:01:00.0"), "CPU:0");
    assert_device(accel_device_nearest_to_pci(context, "000000AB:3B:00.1"), "CPU:4");
    assert_device(accel_device_nearest_to_pci(context, "ab:c0:0.0"), "CPU:4");
    assert_device(accel_device_nearest_to_pci(context, "00ab:ff:00.0"), "CPU:0");
    accel_context_close(context);
}
END_TEST

START_TEST(a_gpu_is_near_the_node_of_its_bus)
{
    need_simulator();
    describe_odd_host("0000:a0:00.0");
    join_domain();
    assert_device(accel_device_nearest(test_device()), "CPU:4");
    assert_prints(1, "no GPU:99", "run", "--node", "GPU:99", "--", "true");
    accel_context_close(context);
}
END_TEST

START_TEST(a_strict_request_names_what_its_node_lacks)
{
    describe_odd_host("00ab:c0:00.0");
    accel_context *strict = open_with(.placement = ACCEL_PLACEMENT_STRICT);
    assert_null(accel_tensor_new(accel_device_find(strict, "CPU:1"), ACCEL_INT8, SHAPE(1)),
                ACCEL_RESOURCE_EXHAUSTED,
                "node 1 has no memory; the nearest that can be used is 4");
    assert_fails(accel_device_reserve(accel_device_find(strict, "CPU:6"), 1),
                 ACCEL_RESOURCE_EXHAUSTED, "node 6 is outside this process's cpuset");
    ck_assert_uint_eq(stats_of(strict).bytes_reserved, 0);
    accel_context_close(strict);
}
END_TEST

START_TEST(hardware_that_is_not_there_is_refused)
{
    const char *const malformed[] = {
        "",        "3b",        "3b:00",       "3b:00.8",    "100:00.0",         "3b:20.0",
        "-1:00.0", "0x3b:00.0", "0:0:3b:00.0", "3b:00.0/..", "fffffffff:3b:00.0"};
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        assert_null(accel_device_nearest_to_pci(context, malformed[i]), ACCEL_INVALID_ARGUMENT,
                    "no PCI address");
    assert_null(accel_device_nearest_to_pci(context, "ABCD:EF:1F.7"), ACCEL_NOT_FOUND,
                "abcd:ef:1f.7");
    const char *const impossible[] = {"", ".", "..", "../net/lo"};
    for (size_t i = 0; i < sizeof impossible / sizeof *impossible; i++)
        assert_null(accel_device_nearest_to_nic(context, impossible[i]), ACCEL_INVALID_ARGUMENT,
                    "cannot be the name");
    assert_null(accel_device_nearest_to_nic(context, "nonesuch"), ACCEL_NOT_FOUND, "nonesuch");
    assert_null(accel_device_nearest_to_cpu(context, 3), ACCEL_NOT_FOUND, "no CPU 3");
    assert_null(accel_device_nearest_to_cpu(context, UINT32_MAX), ACCEL_NOT_FOUND, "no CPU");
    assert_null(accel_device_nearest_to_cpu(NULL, 0), ACCEL_INVALID_ARGUMENT, "context");
    assert_null(accel_device_nearest_to_nic(context, NULL), ACCEL_INVALID_ARGUMENT, "name");
    assert_null(accel_device_nearest_to_pci(context, NULL), ACCEL_INVALID_ARGUMENT, "address");
}
END_TEST

static void find_mock_interfaces(void *unused)
{
    (void)unused;
    require(enter_mount_namespace() && mount("mock", "/sys/class", "tmpfs", 0, NULL) == 0);
    require(write_text("/sys/class/card/numa_node", "2\n") &&
            write_text("/sys/class/card/port/x", "") && write_text("/sys/class/net/eth0/x", "") &&
            write_text("/sys/class/net/bond0/x", "") && write_text("/sys/class/net/vlan7/x", "") &&
            write_text("/sys/class/net/veth0/x", "") && write_text("/sys/class/net/ring/x", "") &&
            write_text("/sys/class/infiniband/mlx5_0/device/numa_node", "1\n") &&
            write_text("/sys/class/net/eth1/device/numa_node", "-1\n"));
    require(symlink("../../card/port", "/sys/class/net/eth0/device") == 0 &&
            symlink("../eth0", "/sys/class/net/bond0/lower_eth0") == 0 &&
            symlink("../bond0", "/sys/class/net/vlan7/lower_bond0") == 0 &&
            symlink("../ring", "/sys/class/net/ring/lower_ring") == 0);
    const char *const names[] = {"eth1", "mlx5_0", "eth0", "bond0", "vlan7"};
    for (size_t i = 0; i < 5; i++)
        require(accel_device_nearest_to_nic(context, names[i]) ==
                accel_device_at(context, i < 2 ? i : 2));
    require(!accel_device_nearest_to_nic(context, "ring"));
    require(!accel_device_nearest_to_nic(context, "veth0"));
    require_error(ACCEL_FAILED_PRECONDITION, "is virtual");
}

START_TEST(an_interface_is_where_the_hardware_under_it_is)
{
    skip_unless_permitted(enter_mount_namespace, "a mount namespace");
    child_join(child_start(find_mock_interfaces, NULL));
}
END_TEST

static const accel_device *home(void)
{
    return accel_device_find(context, "CPU:0");
}

static const accel_device *away(void)
{
    return on_gpu ? test_device() : accel_device_find(context, "CPU:1");
}

static void end_scope(accel_scope *scope)
{
    assert_ok(accel_scope_end(scope));
    finish_streams();
}

START_TEST(a_move_leaves_other_holders_alone_and_is_made_only_once)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *tensor = patterned_on(home(), 3, 100), *other = accel_tensor_share(tensor);
    const void *before = accel_tensor_data(other);
    for (int trip = 0; trip < 2; trip++) {
        const accel_device *device = trip == 0 ? away() : home();
        assert_ok(accel_tensor_move(tensor, device));
        uint64_t storage = accel_tensor_storage_id(tensor);
        assert_ok(accel_tensor_move(tensor, device));
        ck_assert_uint_eq(accel_tensor_storage_id(tensor), storage);
        ck_assert_uint_ne(accel_tensor_storage_id(other), storage);
        ck_assert(accel_tensor_device(tensor) == device && has_pattern(tensor));
        ck_assert_uint_eq(settled_stats().tensors, 2);
    }
    ck_assert(accel_tensor_device(other) == home() && accel_tensor_data(other) == before);
    end_scope(scope);
}
END_TEST

START_TEST(a_variant_moves_with_its_structure_and_its_ties)
{
    accel_scope *scope = accel_scope_begin();
    const int64_t shape[] = {2, 1, 1, 1, 1, 1, 1, 1, 1, 1}, strides[10] = {-2};
    accel_tensor *tied =
        accel_tensor_from_data(home(), ACCEL_INT64, SHAPE(3), (int64_t[]){1, 2, 3});
    accel_tensor *there = number(away(), 7);
    accel_tensor *inner[] = {tied, accel_tensor_view(tied, 10, shape, strides, 2), there,
                             accel_tensor_new(home(), ACCEL_BOOL, SHAPE(0)),
                             accel_variant_list(context, 0, NULL)};
    accel_tensor *outer[] = {tied, accel_variant_list(context, 5, inner)};
    accel_tensor *model = accel_variant_dict(context, 2, (const char *[]){"z", "a"}, outer);
    accel_tensor *other = accel_tensor_share(model);
    assert_ok(accel_tensor_move(model, away()));

    accel_tensor *list = accel_variant_get(model, "a");
    ck_assert_str_eq(accel_variant_key(model, 0), "z");
    for (size_t i = 0; i < 4; i++)
        ck_assert_ptr_eq(accel_tensor_device(accel_variant_at(list, i)), away());
    ck_assert_uint_eq(accel_tensor_storage_id(accel_variant_at(list, 0)),
                      accel_tensor_storage_id(accel_variant_get(model, "z")));
    ck_assert_mem_eq(elements_of(accel_variant_at(list, 1)), ((int64_t[]){3, 1}), 16);
    ck_assert_uint_eq(accel_tensor_storage_id(accel_variant_at(list, 2)),
                      accel_tensor_storage_id(there));
    ck_assert_ptr_eq(accel_tensor_device(accel_variant_get(other, "z")), home());

    uint64_t storage = accel_tensor_storage_id(model);
    assert_ok(accel_tensor_move(model, away()));
    ck_assert_uint_eq(accel_tensor_storage_id(model), storage);
    end_scope(scope);
}
END_TEST

START_TEST(a_move_that_fails_changes_nothing)
{
    accel_tensor *one = number(home(), 1);
    accel_tensor *odd[] = {accel_tensor_view(one, SHAPE((int64_t)1 << 42), &(int64_t){0}, 0),
                           accel_tensor_new_aliased(home(), ACCEL_INT8, SHAPE(1))};
    for (size_t i = 0; i < 2; i++) {
        accel_tensor *list = accel_variant_list(context, 2, (accel_tensor *[]){one, odd[i]});
        uint64_t storage = accel_tensor_storage_id(list), tensors = settled_stats().tensors;
        assert_ok(accel_tensor_move(list, home()));
        if (i == 0)
            assert_fails(accel_tensor_move(list, away()), ACCEL_RESOURCE_EXHAUSTED, "reserve");
        else
            assert_fails(accel_tensor_move(list, away()), ACCEL_FAILED_PRECONDITION, "aliased");
        ck_assert_uint_eq(accel_tensor_storage_id(list), storage);
        ck_assert_uint_eq(settled_stats().tensors, tensors);
        accel_tensor_release(list);
        accel_tensor_release(odd[i]);
    }
    assert_fails(accel_tensor_move(NULL, away()), ACCEL_INVALID_ARGUMENT, "tensor");
    assert_fails(accel_tensor_move(one, NULL), ACCEL_INVALID_ARGUMENT, "device");
    accel_tensor_release(one);
}
END_TEST

START_TEST(another_context_gets_a_copy_only_if_it_needs_one)
{
    accel_context *others[] = {open_with(.pinning = ACCEL_PINNING_OFF),
                               open_with(.placement = ACCEL_PLACEMENT_INTERLEAVED),
                               accel_context_open(NULL, NULL)};
    for (size_t i = 0; i < 3; i++) {
        const accel_device *device = accel_device_find(others[i], "CPU:0");
        accel_tensor *tensor = patterned_on(home(), 5, 100), *old = accel_tensor_share(tensor);
        assert_ok(accel_tensor_move(tensor, device));
        accel_context_close(others[i]);
        ck_assert(accel_tensor_device(tensor) == device && has_pattern(tensor));
        ck_assert((accel_tensor_storage_id(tensor) == accel_tensor_storage_id(old)) == (i == 0));
        accel_tensor_release(old);
        accel_tensor_release(tensor);
    }
}
END_TEST

static void interleave_without_numa_calls(void *unused)
{
    (void)unused;
    require(refuse_numa_calls());
    accel_tensor *tensor = bytes_on(open_with(.placement = ACCEL_PLACEMENT_INTERLEAVED), 4 * MIB);
    require(tensor);
    require(
        !(accel_tensor_storage_flags(tensor) & (ACCEL_STORAGE_BOUND | ACCEL_STORAGE_INTERLEAVED)));
}

START_TEST(interleaving_that_is_refused_says_so)
{
    skip_unless_permitted(refuse_numa_calls, "a seccomp filter");
    child_join(child_start(interleave_without_numa_calls, NULL));
}
END_TEST

/* A node on which this machine really lets the test run. */
static const char *real_node(void)
{
    unsetenv("HWLOC_SYNTHETIC");
    join_domain();
    return accel_device_name(cpu);
}

START_TEST(run_passes_arguments_and_status_through)
{
    const char *node = real_node();
    assert_prints(7, "[a b][--json]", "run", "--node", node, "--", "sh", "-c",
                  "printf '[%s]' \"$@\"; exit 7", "sh", "a b", "--json");
    assert_prints(0, "=/elsewhere", "run", "--node", node + strlen("CPU:"), "--runtime-dir",
                  "/elsewhere", "--", "sh", "-c", "echo =$ACCEL_RUNTIME_DIR");
    assert_prints(127, "cannot run \"nonesuch\"", "run", "--node", node, "nonesuch");
    assert_prints(126, "Permission denied", "run", "--node", node, "/");
    accel_context_close(context);
}
END_TEST

static void run_job_that_stops_itself(void *node)
{
    execl(build_path("bin/accelctl"), "accelctl", "run", "--node", node, "--", "sh", "-c",
          "kill -STOP $$", NULL);
    require(false);
}

START_TEST(run_is_the_job_for_signals)
{
    int status;
    pid_t job = child_start(run_job_that_stops_itself, (void *)real_node());
    ck_assert(waitpid(job, &status, WUNTRACED) == job && WIFSTOPPED(status));
    ck_assert(kill(job, SIGUSR1) == 0 && kill(job, SIGCONT) == 0);
    ck_assert(waitpid(job, &status, 0) == job && WIFSIGNALED(status));
    ck_assert_int_eq(WTERMSIG(status), SIGUSR1);
    accel_context_close(context);
}
END_TEST

START_TEST(run_refuses_what_it_cannot_bind_to)
{
    assert_prints(2, "usage: accelctl run --node N", "run", "--", "true");
    assert_prints(2, "usage: accelctl run --node N", "run", "--node", "0");
    assert_prints(2, "only run takes --node", "ls", "--node", "0");
    assert_prints(1, "no NUMA node \"3\"; this host's are 0 to 2", "run", "--node", "3", "true");
    assert_prints(1, "no NUMA node", "run", "--node", "CPU:18446744073709551616", "true");
    assert_prints(1, "--node takes N, CPU:N", "run", "--node", "-1", "true");
    assert_prints(1, "no PCI device", "run", "--node", "abcd:ef:1f.7", "true");
}
END_TEST

Suite *test_suite(void)
{
    setenv("HWLOC_SYNTHETIC", "numa:3 pu:1", 1);
    Suite *suite = suite_create("numa");
    TCase *moving = test_case(suite, "moving");
    tcase_add_test(moving, a_move_leaves_other_holders_alone_and_is_made_only_once);
    tcase_add_test(moving, a_variant_moves_with_its_structure_and_its_ties);
    tcase_add_test(moving, a_move_that_fails_changes_nothing);

    TCase *bare = test_case_bare(suite, "topologies");
    if (on_gpu) {
        tcase_add_test(bare, a_gpu_is_near_the_node_of_its_bus);
        return suite;
    }
    tcase_add_test(moving, another_context_gets_a_copy_only_if_it_needs_one);
    tcase_add_test(bare, the_nearest_node_has_memory_and_is_allowed);
    tcase_add_test(bare, a_strict_request_names_what_its_node_lacks);
    tcase_add_test(bare, interleaving_that_is_refused_says_so);

    TCase *hardware = test_case(suite, "hardware");
    tcase_add_test(hardware, hardware_that_is_not_there_is_refused);
    tcase_add_test(hardware, an_interface_is_where_the_hardware_under_it_is);

    TCase *run = test_case_bare(suite, "run");
    tcase_add_test(run, run_passes_arguments_and_status_through);
    tcase_add_test(run, run_is_the_job_for_signals);
    tcase_add_test(run, run_refuses_what_it_cannot_bind_to);
    return suite;
}
