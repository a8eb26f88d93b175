/* Variables. Most tests run once on a named variable and once on a private one. */
#include <pthread.h>
#include <signal.h>

#include "tests/support/members.h"

enum { NAMED, PRIVATE, KINDS };

static accel_variable *open_kind(int kind)
{
    accel_variable *variable = accel_variable_open(context, kind == NAMED ? "v" : NULL);
    ck_assert_msg(variable, "%s", accel_last_error());
    return variable;
}

static void discard(accel_variable *variable, int kind)
{
    accel_variable_close(variable);
    if (kind == NAMED)
        ck_assert_int_eq(run_program("accelctl", "rm", TEST_DOMAIN, "v", NULL), 0);
}

static const void *storage_of(accel_variable *variable)
{
    accel_tensor *value = accel_variable_read(variable, NULL);
    const void *storage = accel_tensor_data(value);
    accel_tensor_release(value);
    return storage;
}

START_TEST(reads_are_snapshots_of_adopted_storage)
{
    accel_variable *variable = open_kind(_i);
    uint64_t version = 99;
    assert_null(accel_variable_read(variable, &version), ACCEL_FAILED_PRECONDITION,
                "not been assigned");
    ck_assert_uint_eq(version, 99);

    accel_tensor *value = number(cpu, 1);
    assert_ok(accel_variable_assign(variable, value));
    ck_assert_ptr_eq(storage_of(variable), accel_tensor_data(value));
    *(int64_t *)accel_tensor_mutable_data(value) = 10;
    accel_tensor *first = accel_variable_read(variable, &version);
    ck_assert_uint_eq(version, 1);

    assert_ok(accel_variable_assign_add(variable, value));
    accel_tensor *second = accel_variable_read(variable, &version);
    ck_assert_uint_eq(version, 2);
    assign_number(variable, 5);
    ck_assert(number_in(first) == 1 && number_in(second) == 11 && read_number(variable) == 5);
    accel_tensor_release(second);
    accel_tensor_release(first);
    accel_tensor_release(value);
    discard(variable, _i);
}
END_TEST

START_TEST(only_a_private_sole_holder_updates_in_place)
{
    accel_variable *variable = open_kind(_i);
    accel_tensor *one = number(cpu, 1);
    assign_number(variable, 1);
    const void *before = storage_of(variable);
    assert_ok(accel_variable_assign_add(variable, one));
    ck_assert_int_eq(storage_of(variable) == before, _i == PRIVATE);
    ck_assert_int_eq(read_number(variable), 2);
    accel_tensor_release(one);
    discard(variable, _i);
}
END_TEST

START_TEST(the_shape_may_change_and_the_dtype_may_not)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    accel_variable *variable = open_kind(_i);
    accel_tensor *pair = accel_tensor_from_data(cpu, ACCEL_INT64, SHAPE(2), (int64_t[]){3, 4});
    accel_tensor *reversed = accel_tensor_view(pair, SHAPE(2), (int64_t[]){-1}, 1);
    accel_tensor *floats = accel_tensor_zeros(cpu, ACCEL_FLOAT32, SHAPE(2));
    accel_tensor *list = accel_variant_list(context, 1, &pair);
    assert_fails(accel_variable_assign_add(variable, pair), ACCEL_FAILED_PRECONDITION, "assigned");
    assign_number(variable, 1);
    assert_fails(accel_variable_assign_add(variable, pair), bad, "shape [], but the delta has [2]");
    assert_ok(accel_variable_assign(variable, reversed));
    assert_fails(accel_variable_assign(variable, floats), bad, "int64, but the tensor has float32");
    assert_fails(accel_variable_assign_add(variable, floats), bad, "float32");
    assert_fails(accel_variable_assign(variable, list), bad, "variant");
    assert_fails(accel_variable_assign(variable, NULL), bad, "value is NULL");
    assert_ok(accel_variable_assign_add(variable, pair));

    uint64_t version = 0;
    accel_tensor *sum = accel_variable_read(variable, &version);
    ck_assert_uint_eq(version, 3);
    const int64_t *sums = accel_tensor_data(sum);
    ck_assert(sums[0] == 7 && sums[1] == 7);
    accel_tensor *all[] = {sum, list, floats, reversed, pair};
    for (size_t i = 0; i < 5; i++)
        accel_tensor_release(all[i]);
    discard(variable, _i);
}
END_TEST

enum { ADDERS = 4, ADDITIONS = 5000 };

static void *add_ones(void *variable)
{
    accel_tensor *one = number(cpu, 1);
    for (int i = 0; i < ADDITIONS; i++)
        require(accel_variable_assign_add(variable, one) == ACCEL_OK);
    accel_tensor_release(one);
    return NULL;
}

static void add_ones_in_child(void *variable)
{
    add_ones(variable);
}

START_TEST(racing_additions_all_count)
{
    accel_variable *variable = open_kind(_i);
    pid_t children[ADDERS];
    pthread_t threads[ADDERS];
    assign_number(variable, 0);
    for (int i = 0; i < ADDERS; i++)
        children[i] = child_start(add_ones_in_child, variable);
    for (int i = 0; i < ADDERS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, add_ones, variable), 0);
    assert_ok(accel_variable_wait(variable, (uint64_t)ADDERS * ADDITIONS, PATIENCE));
    for (int i = 0; i < ADDERS; i++) {
        pthread_join(threads[i], NULL);
        child_join(children[i]);
    }
    /* A child's private variable is its own. */
    ck_assert_int_eq(read_number(variable), (_i == NAMED ? 2 : 1) * ADDERS * ADDITIONS);
    discard(variable, _i);
}
END_TEST

START_TEST(a_wait_ends_with_a_newer_version_a_timeout_or_an_interrupt)
{
    accel_variable *variable = open_kind(_i);
    assert_fails(accel_variable_wait(variable, 0, 0), ACCEL_TIMED_OUT, "no version above 0");
    assign_number(variable, 1);
    assert_ok(accel_variable_wait(variable, 0, 0));
    assert_fails(accel_variable_wait(variable, 1, MILLISECONDS), ACCEL_TIMED_OUT, "above 1");
    accel_variable_interrupt(variable);
    assert_fails(accel_variable_wait(variable, 1, PATIENCE), ACCEL_INTERRUPTED, "interrupted");
    assert_fails(accel_variable_wait(variable, 1, -5), ACCEL_INVALID_ARGUMENT, "timeout");
    discard(variable, _i);
}
END_TEST

enum { LAYERS = 8, MODEL_VERSIONS = 3000 };

static void publish_model(accel_variable *variable, uint64_t version, int layers_before_death)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *layers[LAYERS];
    for (int i = 0; i < LAYERS; i++) {
        if (i == layers_before_death)
            raise(SIGKILL);
        layers[i] = patterned(version, 64 << i % 3);
    }
    accel_variable_assign(variable, accel_variant_list(context, LAYERS, layers));
    require(accel_scope_end(scope) == ACCEL_OK);
}

/* Reads the model, requires it to be all of one version, and returns that. */
static uint64_t read_model(accel_variable *variable)
{
    uint64_t version = 0;
    accel_scope *scope = accel_scope_begin();
    accel_tensor *model = accel_variable_read(variable, &version);
    for (size_t i = 0; i < LAYERS; i++) {
        accel_tensor *layer = accel_variant_at(model, i);
        require(has_pattern(layer) && (uint64_t)number_in(layer) == version);
    }
    require(accel_scope_end(scope) == ACCEL_OK);
    return version;
}

static void read_until_last(void *variable)
{
    for (uint64_t seen = 0; seen < MODEL_VERSIONS;) {
        uint64_t version = read_model(variable);
        require(version >= seen);
        seen = version;
    }
}

START_TEST(readers_see_whole_versions_while_a_writer_swaps_them)
{
    accel_variable *variable = open_kind(NAMED);
    publish_model(variable, 1, -1);
    pid_t readers[] = {child_start(read_until_last, variable),
                       child_start(read_until_last, variable)};
    for (uint64_t version = 2; version <= MODEL_VERSIONS; version++)
        publish_model(variable, version, -1);
    child_join(readers[0]);
    child_join(readers[1]);
    assert_eventually(stats_of(context).tensors == LAYERS + 1);
    discard(variable, NAMED);
}
END_TEST

static void die_halfway(void *variable)
{
    publish_model(variable, 2, LAYERS / 2);
}

START_TEST(a_writer_that_dies_or_cannot_fit_leaves_the_old_version)
{
    accel_variable *variable = open_kind(NAMED);
    publish_model(variable, 1, -1);
    uint64_t used = stats_of(context).bytes_used;
    pid_t writer = child_start(die_halfway, variable);
    assert_eventually(stats_of(context).members == 1);
    child_kill(writer);
    ck_assert_uint_eq(stats_of(context).bytes_used, used);

    accel_scope *scope = accel_scope_begin();
    accel_tensor *model = accel_variable_read(variable, NULL);
    if (accel_variant_set_at(model, 0, accel_tensor_new(cpu, ACCEL_UINT64, SHAPE(1LL << 42))) ==
        ACCEL_OK)
        accel_variable_assign(variable, model);
    assert_fails(accel_scope_end(scope), ACCEL_RESOURCE_EXHAUSTED, "32 TiB");
    ck_assert_uint_eq(read_model(variable), 1);
    publish_model(variable, 2, -1);
    ck_assert_uint_eq(read_model(variable), 2);
    discard(variable, NAMED);
}
END_TEST

START_TEST(changing_one_item_costs_that_item)
{
    enum { ITEMS = 100, ITEM_BYTES = 65536 };
    accel_variable *variable = open_kind(NAMED);
    accel_scope *scope = accel_scope_begin();
    accel_tensor *items[ITEMS];
    for (size_t i = 0; i < ITEMS; i++)
        items[i] = patterned(i, ITEM_BYTES / 8);
    accel_variable_assign(variable, accel_variant_list(context, ITEMS, items));
    uint64_t used = stats_of(context).bytes_used;
    accel_tensor *next = accel_variable_read(variable, NULL);
    accel_variant_set_at(next, 7, patterned(0, ITEM_BYTES / 8));
    accel_variable_assign(variable, next);
    ck_assert_uint_le(stats_of(context).bytes_used - used, ITEM_BYTES + 1024);
    assert_ok(accel_scope_end(scope));
    discard(variable, NAMED);
}
END_TEST

#define MODEL_BYTES (256 << 20)

static void publish_and_leave(void *unused)
{
    (void)unused;
    join_domain();
    accel_variable *variable = accel_variable_open(context, "v");
    require(accel_variable_assign(variable, patterned(9, MODEL_BYTES / 8)) == ACCEL_OK);
}

static void serve_model(void *unused)
{
    (void)unused;
    join_domain();
    accel_tensor *weights = accel_variable_read(accel_variable_open(context, "v"), NULL);
    require(accel_tensor_prefault(weights) == ACCEL_OK);
    give_number(channel_named("ready", ACCEL_SEND), number_in(weights));
    sleep_until_killed();
}

static void supervise_workers(void *unused)
{
    (void)unused;
    join_domain();
    accel_channel *ready = channel_with("ready", ACCEL_RECV, .flags = ACCEL_CHANNEL_KEEP_OPEN);
    for (int i = 0; i < 8; i++)
        require(receive_number(ready) == 9);
    accel_domain_stats stats = {.size = sizeof stats};
    require(accel_context_stats(context, &stats) == ACCEL_OK);
    require(stats.bytes_used == MODEL_BYTES);
    require(stats.bytes_reserved + stats.bytes_control < MODEL_BYTES + (48 << 20));
}

START_TEST(unrelated_workers_share_one_copy_across_restarts)
{
    child_join(child_start(publish_and_leave, NULL));
    for (int round = 0; round < 2; round++) {
        pid_t workers[8];
        for (int i = 0; i < 8; i++)
            workers[i] = child_start(serve_model, NULL);
        child_join(child_start(supervise_workers, NULL));
        for (int i = 0; i < 8; i++)
            child_kill(workers[i]);
    }
}
END_TEST

START_TEST(bad_names_and_handles_are_refused)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    assert_null(accel_variable_open(context, ""), bad, "empty");
    assert_null(accel_variable_open(NULL, "v"), bad, "context is NULL");
    assert_null(accel_variable_read(NULL, NULL), bad, "variable is NULL");
    assert_fails(accel_variable_wait(NULL, 0, 0), bad, "variable is NULL");
    accel_variable *variable = open_kind(NAMED);
    assert_null(accel_channel_open(context, "v", ACCEL_SEND, NULL), ACCEL_FAILED_PRECONDITION,
                "taken by a variable");
    accel_tensor *flags = accel_tensor_zeros(cpu, ACCEL_BOOL, SHAPE(2));
    assert_ok(accel_variable_assign(variable, flags));
    assert_fails(accel_variable_assign_add(variable, flags), bad, "bool, which cannot be added");
    accel_tensor_release(flags);
    discard(variable, NAMED);
    accel_variable_close(NULL);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("variable");
    TCase *tests = test_case(suite, "variable");
    tcase_add_loop_test(tests, reads_are_snapshots_of_adopted_storage, 0, KINDS);
    tcase_add_loop_test(tests, only_a_private_sole_holder_updates_in_place, 0, KINDS);
    tcase_add_loop_test(tests, the_shape_may_change_and_the_dtype_may_not, 0, KINDS);
    tcase_add_loop_test(tests, racing_additions_all_count, 0, KINDS);
    tcase_add_loop_test(tests, a_wait_ends_with_a_newer_version_a_timeout_or_an_interrupt, 0,
                        KINDS);
    tcase_add_test(tests, readers_see_whole_versions_while_a_writer_swaps_them);
    tcase_add_test(tests, a_writer_that_dies_or_cannot_fit_leaves_the_old_version);
    tcase_add_test(tests, changing_one_item_costs_that_item);
    tcase_add_test(tests, bad_names_and_handles_are_refused);
    tcase_add_test(test_case_bare(suite, "unrelated processes"),
                   unrelated_workers_share_one_copy_across_restarts);
    return suite;
}
