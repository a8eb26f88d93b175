/* Debug info: the shape on the device, the memory, and the holders. */
#include <linux/mempolicy.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/files.h"
#include "tests/support/queued.h"
#include "tests/values.h"

/* It lasts until the next call. */
static const accel_debug_info *info_of(const accel_tensor *tensor)
{
    static accel_debug_info *latest;
    accel_debug_info_free(latest);
    latest = accel_tensor_debug_info(tensor);
    require(latest);
    return latest;
}

static bool reports(const accel_tensor *tensor, accel_layout layout, int ndim, const int64_t *dims)
{
    const accel_debug_info *info = info_of(tensor);
    bool agrees = accel_debug_info_layout(info) == layout && accel_debug_info_ndim(info) == ndim;
    for (int i = 0; agrees && i < ndim; i++)
        agrees = accel_debug_info_dim(info, i) == dims[i];
    return agrees;
}

static accel_tensor *floats(const accel_device *device, int ndim, const int64_t *shape)
{
    return accel_tensor_zeros(device, ACCEL_FLOAT32, ndim, shape);
}

static accel_holder holder_at(const accel_debug_info *info, size_t index)
{
    accel_holder holder = {.size = sizeof holder};
    require(accel_debug_info_holder(info, index, &holder) == ACCEL_OK);
    return holder;
}

/* One letter for each holder's kind, after a dot for each level of its depth. */
static const char *outline(const accel_debug_info *info)
{
    static char text[256];
    char *next = text;
    for (size_t i = 0; i < accel_debug_info_holder_count(info); i++) {
        const accel_holder holder = holder_at(info, i);
        next += sprintf(next, "%s%.*s%c", i ? " " : "", holder.depth, ".....",
                        " MCVDWXSRG?"[holder.kind]);
    }
    return text;
}

START_TEST(ordinary_devices_report_the_logical_shape)
{
    const accel_device *device = test_device();
    ck_assert(reports(floats(device, 0, NULL), ACCEL_LAYOUT_DENSE, 0, NULL));
    ck_assert(reports(floats(device, SHAPE(3, 2)), ACCEL_LAYOUT_DENSE, SHAPE(3, 2)));
    ck_assert(reports(floats(device, SHAPE(3, 0, 2)), ACCEL_LAYOUT_DENSE, SHAPE(3, 0, 2)));
    ck_assert(reports(accel_broadcast(floats(device, SHAPE(2)), SHAPE(3, 2)), ACCEL_LAYOUT_STRIDED,
                      SHAPE(3, 2)));
    accel_tensor *part = accel_slice(floats(device, SHAPE(100, 8)), 1, 7, 1, -2);
    ck_assert(reports(part, ACCEL_LAYOUT_STRIDED, SHAPE(100, 3)));
    const accel_debug_info *info = info_of(part);
    ck_assert_uint_eq(accel_debug_info_logical_bytes(info), 1200);
    ck_assert_uint_eq(accel_debug_info_reserved_bytes(info), 3584);
    ck_assert_uint_eq(accel_debug_info_padding_bytes(info), 0);
    ck_assert_int_eq(accel_debug_info_dtype(info), ACCEL_FLOAT32);
    ck_assert_str_eq(accel_debug_info_device(info), accel_device_name(device));
}
END_TEST

START_TEST(padded_sizes_come_with_the_slowest_dimension_first)
{
    const accel_device *device = accel_device_pitched(test_device(), 64);
    accel_tensor *x = floats(device, SHAPE(2, 3, 5));
    ck_assert(reports(x, ACCEL_LAYOUT_PADDED, SHAPE(2, 3, 16)));
    ck_assert(reports(accel_slice(x, 0, 1, 2, 1), ACCEL_LAYOUT_PADDED, SHAPE(1, 3, 16)));
    ck_assert(reports(accel_slice(x, 2, 0, 2, 1), ACCEL_LAYOUT_STRIDED, SHAPE(2, 3, 2)));
    ck_assert(reports(floats(device, SHAPE(3, 1)), ACCEL_LAYOUT_PADDED, SHAPE(3, 16)));
    ck_assert(reports(floats(device, SHAPE(0, 1)), ACCEL_LAYOUT_PADDED, SHAPE(0, 16)));
    ck_assert(reports(floats(device, SHAPE(3, 16)), ACCEL_LAYOUT_DENSE, SHAPE(3, 16)));
    accel_tensor *turned = accel_transpose(x, 3, (int[]){2, 0, 1});
    ck_assert(reports(turned, ACCEL_LAYOUT_STRIDED, SHAPE(2, 3, 16)));
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(accel_debug_info_axis(info_of(turned), i), (i + 1) % 3);
}
END_TEST

START_TEST(two_halves_of_a_value_report_one_shape_and_a_variant_has_none)
{
    const accel_device *device = accel_device_pitched(test_device(), 64);
    accel_tensor *pairs = accel_tensor_zeros(device, ACCEL_COMPLEX64, SHAPE(3, 5));
    ck_assert(reports(pairs, ACCEL_LAYOUT_PADDED, SHAPE(3, 8)));
    accel_tensor *list = accel_variant_list(context, 2, (accel_tensor *[]){pairs, pairs});
    ck_assert(reports(list, ACCEL_LAYOUT_VARIANT, 0, NULL));
    ck_assert_int_eq(accel_debug_info_dim(info_of(list), 0), -1);
    ck_assert(strstr(accel_debug_info_text(info_of(list)), "variant of 2 items"));
}
END_TEST

START_TEST(a_snapshot_outlives_everything_and_checks_its_indices)
{
    accel_context *other = accel_context_open(NULL, NULL);
    accel_tensor *tensor = floats(accel_device_current(other), SHAPE(3, 2));
    accel_debug_info *info = accel_tensor_debug_info(tensor);
    accel_tensor_release(tensor);
    ck_assert_uint_eq(stats_of(other).tensors, 0);
    accel_context_close(other);
    ck_assert(accel_debug_info_dim(info, 0) == 3 && accel_debug_info_dim(info, 1) == 2);
    ck_assert(strstr(accel_debug_info_text(info), holder_at(info, 0).name));

    const accel_status invalid = ACCEL_INVALID_ARGUMENT;
    ck_assert_int_eq(accel_debug_info_dim(info, 2), -1);
    assert_error(invalid, "accel_debug_info_dim: index 2 is out of range for 2 dimensions");
    ck_assert_int_eq(accel_debug_info_axis(info, -1), -1);
    assert_error(invalid, "index -1 is out of range");
    ck_assert(accel_debug_info_node(info, 9999) == -1 && !accel_debug_info_node_bytes(info, 9999));
    assert_fails(accel_debug_info_holder(info, 1, &(accel_holder){.size = sizeof(accel_holder)}),
                 invalid, "1 holders");
    assert_fails(accel_debug_info_holder(info, 0, &(accel_holder){0}), invalid, "size");
    ck_assert_int_eq(accel_debug_info_ndim(NULL), -1);
    accel_debug_info_free(info);
    accel_debug_info_free(NULL);
}
END_TEST

static void ask_as_orphan(void *tensor)
{
    require(!accel_tensor_debug_info(tensor) && accel_last_status() == ACCEL_FAILED_PRECONDITION);
    require(accel_tensor_storage_id(tensor) == 0);
}

START_TEST(an_unavailable_tensor_gives_null_and_an_error)
{
    accel_tensor *failed = accel_add(floats(cpu, SHAPE(2)), floats(cpu, SHAPE(3)));
    assert_null(accel_tensor_debug_info(failed), ACCEL_INVALID_ARGUMENT, "add");
    accel_tensor *tensor = floats(cpu, SHAPE(2));
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    /* With no descriptor to spare, the fork cannot make the child a member. */
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, usual.rlim_max}) == 0);
    pid_t child = child_start(ask_as_orphan, tensor);
    require(setrlimit(RLIMIT_NOFILE, &usual) == 0);
    child_join(child);
}
END_TEST

START_TEST(the_pages_are_as_the_kernel_and_the_daemon_say)
{
    accel_context_options options = {sizeof options,
                                     .pinning = _i ? ACCEL_PINNING_OFF : ACCEL_PINNING_TRY};
    accel_context *member = accel_context_open(TEST_DOMAIN, &options);
    accel_tensor *tensor = floats(accel_device_current(member), SHAPE(3 << 18));
    const unsigned flags = accel_tensor_storage_flags(tensor);
    const accel_debug_info *info = info_of(tensor);
    ck_assert_uint_eq(accel_debug_info_page_size(info),
                      flags & ACCEL_STORAGE_HUGE_PAGES ? 2 << 20 : getpagesize());
    ck_assert(getpagesize() == 4096 || !(flags & ACCEL_STORAGE_HUGE_PAGES)); /* none has 2 MiB */
    ck_assert_int_eq(accel_debug_info_pin_state(info),
                     _i || !(flags & ACCEL_STORAGE_LOCKED) ? ACCEL_PAGES_UNLOCKED
                     : flags & ACCEL_STORAGE_PINNED        ? ACCEL_PAGES_PINNED
                                                           : ACCEL_PAGES_LOCKED);
    int node = -1;
    if (syscall(SYS_get_mempolicy, &node, NULL, 0, accel_tensor_data(tensor),
                MPOL_F_NODE | MPOL_F_ADDR) != 0)
        skip_test("the kernel does not say where pages are");
    uint64_t total = 0, with_first = 0;
    for (size_t i = 0; i < accel_debug_info_node_count(info); i++) {
        total += accel_debug_info_node_bytes(info, i);
        with_first += accel_debug_info_node(info, i) == node;
    }
    ck_assert(total == 3 << 20 && with_first == 1);
    accel_context_close(member);
}
END_TEST

struct report {
    _Atomic uint64_t storage;
    char address_space[256];
};

static void receive_and_keep(void *argument)
{
    struct report *report = argument;
    accel_tensor *tensor = accel_channel_recv(channel_named("to child", ACCEL_RECV), PATIENCE);
    snprintf(report->address_space, sizeof report->address_space, "%s",
             accel_context_address_space(context));
    report->storage = accel_tensor_storage_id(tensor);
    sleep_until_killed();
}

START_TEST(members_are_named_and_agree_on_the_storages_id)
{
    struct report *report = shared_bytes(sizeof *report);
    accel_channel *channel = channel_named("to child", ACCEL_SEND);
    pid_t child = child_start(receive_and_keep, report);
    accel_tensor *tensor = floats(test_device(), SHAPE(4));
    finish_streams();
    assert_ok(accel_channel_send(channel, accel_slice(tensor, 0, 1, 3, 1), PATIENCE));
    assert_eventually(report->storage != 0);
    accel_weak_tensor *weak = accel_weak_tensor_new(tensor);
    const accel_debug_info *info = info_of(tensor);
    ck_assert_uint_eq(accel_debug_info_storage_id(info), report->storage);
    ck_assert_uint_ne(accel_tensor_storage_id(floats(test_device(), SHAPE(4))), report->storage);
    ck_assert_str_eq(outline(info), "M M");
    const accel_holder own = holder_at(info, 0), other = holder_at(info, 1);
    ck_assert(own.pid == getpid() && own.handles == 2 && other.pid == child && other.handles == 0);
    ck_assert_str_eq(own.name, accel_context_address_space(context));
    ck_assert_str_eq(other.name, report->address_space);
    child_kill(child);
    assert_eventually(strcmp(outline(info_of(tensor)), "M") == 0);
    accel_weak_tensor_free(weak);
    accel_channel_close(channel);
}
END_TEST

START_TEST(holders_are_followed_up_through_views_and_variants)
{
    accel_channel *channel = channel_named("batches", ACCEL_SEND | ACCEL_RECV);
    accel_variable *variable = accel_variable_open(context, "model \xc2\x9b");
    accel_tensor *tensor = floats(cpu, SHAPE(4));
    accel_scope *scope = accel_scope_begin();
    accel_tensor *dict = accel_variant_dict(
        context, 2, (const char *[]){"other", "w\x1b[2J"},
        (accel_tensor *[]){floats(cpu, SHAPE(1)), accel_slice(tensor, 0, 0, 2, 1)});
    accel_tensor *list = accel_variant_list(context, 2, (accel_tensor *[]){dict, dict});
    const uint64_t dict_id = accel_tensor_storage_id(dict), list_id = accel_tensor_storage_id(list);
    assert_ok(accel_variable_assign(variable, list));
    for (int i = 0; i < 3; i++)
        assert_ok(accel_channel_send(channel, tensor, 0));
    assert_ok(accel_scope_end(scope));

    const accel_debug_info *info = info_of(tensor);
    ck_assert_str_eq(outline(info), "M C W .D ..D ...V");
    const accel_holder queue = holder_at(info, 1), inner = holder_at(info, 3),
                       outer = holder_at(info, 4);
    ck_assert(strcmp(queue.name, "batches") == 0 && queue.references == 3);
    ck_assert(strcmp(inner.name, "w\x1b[2J") == 0 && inner.index == 1 && inner.own_id == dict_id);
    ck_assert(outer.held_id == dict_id && outer.own_id == list_id && outer.references == 2);
    const char *text = accel_debug_info_text(info);
    ck_assert_msg(strstr(text, "channel \"batches\", 3 times\n") &&
                      strstr(text, "item 1 \"w\\x1b[2J\"\n") &&
                      strstr(text, "variable \"model \\xc2\\x9b\"\n"),
                  "%s", text);

    assert_ok(accel_variable_clear(variable));
    for (int i = 0; i < 3; i++)
        accel_tensor_release(accel_channel_recv(channel, 0));
    ck_assert_str_eq(outline(info_of(tensor)), "M");
    accel_variable_close(variable);
    accel_channel_close(channel);
}
END_TEST

START_TEST(services_and_replicas_are_holders_too)
{
    accel_tensor *tensor = floats(cpu, SHAPE(4));
    accel_variable *replica = accel_variable_open_replica(cpu, "weights");
    assert_ok(accel_variable_assign(replica, tensor));
    accel_tensor_release(accel_variable_read(replica, NULL));
    ck_assert_str_eq(outline(info_of(tensor)), "M V D .R");
    ck_assert_str_eq(holder_at(info_of(tensor), 3).name, "weights");
    assert_ok(accel_variable_clear(replica));
    accel_variable_close(replica);

    tensor = floats(cpu, SHAPE(4));
    accel_server *server = accel_server_open(context, "embed", NULL);
    accel_client *client = accel_client_open(context, "embed", NULL);
    for (int i = 0; i < 200; i++)
        ck_assert(accel_client_submit(client, tensor, 0, 0, 0));
    ck_assert_str_eq(outline(info_of(tensor)), "M S");
    const accel_holder service = holder_at(info_of(tensor), 1);
    ck_assert(strcmp(service.name, "embed") == 0 && service.references == 200);
    accel_client_close(client);
    accel_server_close(server);
}
END_TEST

START_TEST(so_are_subscribers_queues_and_groups)
{
    accel_tensor *tensor = floats(cpu, SHAPE(4));
    accel_channel *ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = channel_with("news", ACCEL_SEND | ACCEL_RECV, .flags = ACCEL_CHANNEL_BROADCAST);
    assert_ok(accel_channel_send(ends[0], tensor, 0));
    ck_assert_str_eq(outline(info_of(tensor)), "M C C");
    ck_assert_str_eq(holder_at(info_of(tensor), 2).name, "news");
    accel_channel_close(ends[0]);
    ck_assert_str_eq(outline(info_of(tensor)), "M C");
    accel_channel_close(ends[1]);

    accel_group *group = accel_group_open(context, "ranks", 0, 2);
    ck_assert(!accel_group_all_gather(group, tensor, 0));
    accel_scope_clear_error(ACCEL_TIMED_OUT);
    ck_assert_str_eq(outline(info_of(tensor)), "M G");
    ck_assert(strstr(accel_debug_info_text(info_of(tensor)), "group \"ranks\"\n"));
    accel_group_close(group);
}
END_TEST

/* Each level has two lists that both hold the two below, so there are 2^32 ways up. */
START_TEST(a_variant_that_is_reached_in_many_ways_is_followed_once)
{
    accel_tensor *tensor = floats(cpu, SHAPE(1)), *pair[] = {tensor, tensor};
    for (int level = 0; level < ACCEL_VARIANT_MAX_DEPTH; level++) {
        accel_tensor *left = accel_variant_list(context, 2, pair);
        pair[1] = accel_variant_list(context, 2, pair);
        pair[0] = left;
    }
    const size_t lists = 2 * (size_t)ACCEL_VARIANT_MAX_DEPTH, edges = 2 * lists - 2;
    ck_assert_uint_eq(accel_debug_info_holder_count(info_of(tensor)), edges + lists + 1);
}
END_TEST

static void wrap_for_ever(void *tensor)
{
    accel_scope_end(test_scope);
    accel_channel *channel = channel_named("busy", ACCEL_SEND | ACCEL_RECV);
    for (uint64_t random = 1;;) {
        accel_scope *scope = accel_scope_begin();
        accel_tensor *item = accel_slice(tensor, 0, 0, 1, 1);
        for (uint64_t depth = random_below(&random, 4); depth > 0; depth--)
            item = depth % 2 ? dict_of("key", item) : accel_variant_list(context, 1, &item);
        accel_channel_give(channel, item, 0);
        accel_channel_recv(channel, 0);
        require(accel_scope_end(scope) == ACCEL_OK);
    }
}

START_TEST(it_can_be_taken_while_the_holders_change)
{
    accel_tensor *tensor = accel_scope_keep(floats(cpu, SHAPE(4)));
    pid_t child = child_start(wrap_for_ever, tensor);
    for (int taken = 0, busy = 0; taken < 300 || busy == 0; taken++) {
        const accel_debug_info *info = info_of(tensor);
        require(holder_at(info, 0).pid == getpid());
        busy += accel_debug_info_holder_count(info) > 2;
    }
    child_kill(child);
    accel_channel_close(channel_with("busy", ACCEL_RECV, .flags = ACCEL_CHANNEL_RESET));
    assert_eventually(strcmp(outline(info_of(tensor)), "M") == 0);
    accel_tensor_release(tensor);
}
END_TEST

static void write_and_hang(void *unused)
{
    (void)unused;
    accel_stream *stream = current_stream();
    sim->hold(NULL);
    require(accel_channel_give(channel_named("gpu", ACCEL_SEND), bytes_filled(stream, 64, 1),
                               PATIENCE) == ACCEL_OK);
    sleep_until_killed();
}

START_TEST(a_gpus_tensor_says_whether_it_is_pending_or_lost)
{
    need_simulator();
    accel_channel *channel = channel_named("gpu", ACCEL_RECV);
    pid_t writer = child_start(write_and_hang, NULL);
    accel_tensor *tensor = accel_channel_recv(channel, PATIENCE);
    ck_assert_int_eq(accel_debug_info_status(info_of(tensor)), ACCEL_TIMED_OUT);
    child_kill(writer);
    ck_assert_int_eq(accel_tensor_wait(tensor, PATIENCE), ACCEL_DATA_LOSS);
    ck_assert_int_eq(accel_debug_info_status(info_of(tensor)), ACCEL_DATA_LOSS);
    ck_assert(strstr(accel_debug_info_text(info_of(tensor)), "uint8 [64] on GPU:0, lost"));
    accel_tensor_release(tensor);

    tensor = floats(test_device(), SHAPE(4));
    finish_streams();
    const accel_debug_info *info = info_of(tensor);
    ck_assert(accel_debug_info_status(info) == ACCEL_OK && !accel_debug_info_node_count(info));
    ck_assert_uint_eq(accel_debug_info_page_size(info), 2 << 20);
    ck_assert_int_eq(accel_debug_info_pin_state(info), ACCEL_PAGES_PINNED);
    accel_tensor_release(tensor);
    accel_channel_close(channel);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("debug info");
    TCase *tests = test_case_scoped(suite, "debug info");
    tcase_add_test(tests, ordinary_devices_report_the_logical_shape);
    tcase_add_test(tests, padded_sizes_come_with_the_slowest_dimension_first);
    tcase_add_test(tests, two_halves_of_a_value_report_one_shape_and_a_variant_has_none);
    tcase_add_test(tests, members_are_named_and_agree_on_the_storages_id);
    if (!on_gpu) {
        tcase_add_test(tests, a_snapshot_outlives_everything_and_checks_its_indices);
        tcase_add_test(tests, an_unavailable_tensor_gives_null_and_an_error);
        tcase_add_loop_test(tests, the_pages_are_as_the_kernel_and_the_daemon_say, 0, 2);
        tcase_add_test(tests, holders_are_followed_up_through_views_and_variants);
        tcase_add_test(tests, services_and_replicas_are_holders_too);
        tcase_add_test(tests, so_are_subscribers_queues_and_groups);
        tcase_add_test(tests, a_variant_that_is_reached_in_many_ways_is_followed_once);
        tcase_add_test(tests, it_can_be_taken_while_the_holders_change);
    }
    tcase_add_test(test_case_gpu(suite, "gpu"), a_gpus_tensor_says_whether_it_is_pending_or_lost);
    return suite;
}
