/* Swapping a model's weights under its readers. Where a test runs on a GPU too, they are forked
 * before it first uses that. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "tests/variables.h"

enum { LAYERS = 8 };
#define MODEL_VERSIONS SCALED(3000U, 100U)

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
    require(accel_variable_wait(variable, 0, PATIENCE) == ACCEL_OK);
    for (uint64_t seen = 0; seen < MODEL_VERSIONS;) {
        uint64_t version = read_model(variable);
        require(version >= seen);
        seen = version;
    }
}

START_TEST(readers_see_whole_versions_while_a_writer_swaps_them)
{
    accel_variable *variable = open_kind(NAMED);
    pid_t readers[] = {child_start(read_until_last, variable),
                       child_start(read_until_last, variable)};
    for (uint64_t version = 1; version <= MODEL_VERSIONS; version++)
        publish_model(variable, version, -1);
    child_join(readers[0]);
    child_join(readers[1]);
    assert_eventually(stats_of(context).tensors == LAYERS + 1);
    discard(variable);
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
    discard(variable);
}
END_TEST

enum { ITEMS = 100, ITEM_WORDS = 8192, ITEM_BYTES = 8 * ITEM_WORDS };
#define CHANGES SCALED(300U, 40U)

static void publish_items(accel_variable *variable)
{
    char texts[ITEMS][4];
    const char *keys[ITEMS];
    accel_tensor *items[ITEMS];
    for (unsigned i = 0; i < ITEMS; i++) {
        snprintf(texts[i], sizeof texts[i], "%u", i);
        keys[i] = texts[i];
        items[i] = patterned(1, ITEM_WORDS);
    }
    hand_over(variable, gather_items(ITEMS, keys, items));
}

static void change_item(accel_variable *variable, const char *key, uint64_t seed)
{
    accel_tensor *item = patterned(seed, ITEM_WORDS);
    require(accel_variable_assign_item(variable, key, item) == ACCEL_OK);
    accel_tensor_release(item);
}

START_TEST(changing_one_item_costs_that_item)
{
    accel_variable *variable = open_kind(_i);
    publish_items(variable);
    accel_tensor *old = accel_variable_read(variable, NULL);
    uint64_t used = device_bytes_used();
    for (uint64_t version = 2; version < 10; version++)
        change_item(variable, "7", version);
    ck_assert_uint_le(device_bytes_used() - used, ITEM_BYTES + 1024);
    assert_writes(variable, 9, 0, 0);
    accel_tensor_release(old);
    discard(variable);
}
END_TEST

/* Version V puts its number in item V % ITEMS. */
static void refresh_until_last(void *variable)
{
    accel_tensor *own[ITEMS];
    for (size_t i = 0; i < ITEMS; i++)
        own[i] = patterned(0, ITEM_WORDS);
    for (uint64_t version = 0; version < CHANGES;) {
        require(accel_variable_wait(variable, version, PATIENCE) == ACCEL_OK);
        require(accel_variable_read_into(variable, ITEMS, own, &version) == ACCEL_OK);
        for (int64_t age = 0, written = (int64_t)version; age < ITEMS; age++, written--)
            require(number_in(own[(written + ITEMS) % ITEMS]) == (written > 1 ? written : 1));
        require(has_pattern(own[version % ITEMS]));
    }
}

START_TEST(a_reader_with_fixed_addresses_gets_whole_versions)
{
    accel_variable *variable = open_kind(NAMED);
    pid_t reader = child_start(refresh_until_last, variable);
    publish_items(variable);
    for (unsigned version = 2; version <= CHANGES; version++) {
        char key[4];
        snprintf(key, sizeof key, "%u", version % ITEMS);
        change_item(variable, key, version);
        if (version % 10 == 0)
            sleep_ms(1);
    }
    child_join(reader);
    discard(variable);
}
END_TEST

static void scribble(accel_tensor *tensor)
{
    set_first(tensor, double, -1);
}

START_TEST(reading_into_tensors_copies_only_what_changed)
{
    accel_variable *variable = open_kind(_i);
    accel_scope *scope = accel_scope_begin();
    accel_tensor *own[] = {real(0), real(0)}, *others[] = {real(0), real(0)};
    const void *address = accel_tensor_data(own[0]);
    uint64_t version = 0;
    hand_over(variable, DICT_AB(real(1), LIST_OF(real(2))));
    assert_ok(accel_variable_read_into(variable, 2, own, &version));
    ck_assert(version == 1 && value(own[0]) == 1 && value(own[1]) == 2);

    scribble(own[1]); /* shows what is skipped */
    assert_ok(accel_variable_assign_item(variable, "a", real(3)));
    assert_ok(accel_variable_read_into(variable, 2, own, &version));
    ck_assert(version == 2 && value(own[0]) == 3 && value(own[1]) == -1);
    ck_assert_ptr_eq(accel_tensor_data(own[0]), address);

    version = 0;
    assert_ok(accel_variable_read_into(variable, 2, own, &version));
    ck_assert_double_eq(value(own[1]), 2);
    assert_ok(accel_variable_read_into(variable, 2, others, &version));
    ck_assert(value(others[0]) == 3 && value(others[1]) == 2);

    /* What would otherwise be written in place, at the same address. */
    assert_ok(accel_variable_assign_copy(variable, DICT_AB(real(5), LIST_OF(real(6)))));
    assert_ok(accel_variable_read_into(variable, 2, others, &version));
    ck_assert(value(others[0]) == 5 && value(others[1]) == 6);
    assert_ok(accel_scope_end(scope));
    discard(variable);
}
END_TEST

START_TEST(reading_into_tensors_that_do_not_fit_writes_none)
{
    accel_variable *variable = open_kind(_i);
    accel_scope *scope = accel_scope_begin();
    accel_tensor *first = real(0), *shared = REALS(0, 0), *holder = accel_tensor_share(shared);
    uint64_t version = 0;
    hand_over(variable, LIST_OF(real(1), REALS(2, 3)));
    assert_invalid(accel_variable_read_into(variable, 1, &first, &version),
                   "has 2 dense tensors, not 1");
    assert_invalid(accel_variable_read_into(variable, 2, LIST(first, NULL), &version), "1 is NULL");
    assert_invalid(accel_variable_read_into(variable, 2, LIST(first, INTEGERS(0, 0)), &version),
                   "destination has int64 [2] in place of float64 [2], at dense item 1");
    assert_invalid(accel_variable_read_into(variable, 2, LIST(first, real(0)), &version),
                   "float64 [] in");
    assert_fails(accel_variable_read_into(variable, 2, LIST(first, shared), &version),
                 ACCEL_FAILED_PRECONDITION, "tensor 1 cannot be written in place");
    ck_assert(version == 0 && value(first) == 0);

    accel_tensor *reversed = accel_slice(shared, 0, INT64_MAX, INT64_MIN, -1);
    accel_tensor_release(holder);
    accel_tensor_release(shared);
    assert_ok(accel_variable_read_into(variable, 2, LIST(first, reversed), NULL));
    assert_elements(reversed, 2, 3);
    accel_scope_end(scope);
    discard(variable);
}
END_TEST

START_TEST(only_tied_items_may_be_read_into_one_tensor)
{
    accel_variable *variable = open_kind(_i);
    accel_scope *scope = accel_scope_begin();
    accel_tensor *twice = real(0), *other = real(0), *tied = real(1);
    hand_over(variable, LIST_OF(real(1), real(2), real(3)));
    assert_invalid(accel_variable_read_into(variable, 3, LIST(twice, other, twice), NULL),
                   "tensor 2 repeats tensor 0");
    ck_assert(value(twice) == 0 && value(other) == 0);

    hand_over(variable, LIST_OF(accel_tensor_share(tied), real(2), accel_tensor_share(tied)));
    assert_ok(accel_variable_read_into(variable, 3, LIST(twice, other, twice), NULL));
    ck_assert(value(twice) == 1 && value(other) == 2);
    accel_scope_end(scope);
    discard(variable);
}
END_TEST

static void add_for_ever(void *variable)
{
    accel_tensor *ones = accel_fill(test_device(), ACCEL_INT64, SHAPE(ITEM_WORDS), 1);
    for (;;)
        require(accel_variable_assign_add(variable, ones) == ACCEL_OK);
}

START_TEST(a_frozen_writer_holds_up_no_reader_or_writer)
{
    accel_variable *variable = open_kind(NAMED);
    hand_over(variable, accel_tensor_zeros(test_device(), ACCEL_INT64, SHAPE(ITEM_WORDS)));
    accel_tensor *ones = accel_fill(test_device(), ACCEL_INT64, SHAPE(ITEM_WORDS), 1);
    pid_t writer = child_start(add_for_ever, variable);
    for (int round = 0; round < 10; round++) {
        assert_ok(accel_variable_wait(variable, accel_variable_version(variable), PATIENCE));
        kill(writer, SIGSTOP);
        ck_assert_int_eq(waitpid(writer, NULL, WUNTRACED), writer);
        assert_ok(accel_variable_assign_add(variable, ones));
        ck_assert_int_eq(read_number(variable), accel_variable_version(variable) - 1);
        kill(writer, SIGCONT);
    }
    child_kill(writer);
    assert_eventually(stats_of(context).members == 1);
    accel_tensor_release(ones);
    discard(variable);
}
END_TEST

START_TEST(equal_layers_share_huge_pages)
{
    enum { LAYER_BYTES = 9 << 20 };
    accel_scope *scope = accel_scope_begin();
    for (int i = 0; i < LAYERS; i++)
        accel_tensor_new(cpu, ACCEL_UINT8, SHAPE(LAYER_BYTES));
    ck_assert_uint_le(stats_of(context).bytes_reserved, LAYERS * LAYER_BYTES + (2 << 20));
    assert_ok(accel_scope_end(scope));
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

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("variable swap");
    TCase *tests = test_case(suite, "swap");
    tcase_add_loop_test(tests, reading_into_tensors_copies_only_what_changed, 0, KINDS);
    tcase_add_loop_test(tests, reading_into_tensors_that_do_not_fit_writes_none, 0, KINDS);
    tcase_add_loop_test(tests, only_tied_items_may_be_read_into_one_tensor, 0, KINDS);
    tcase_add_test(tests, readers_see_whole_versions_while_a_writer_swaps_them);
    tcase_add_loop_test(tests, changing_one_item_costs_that_item, 0, KINDS);
    tcase_add_test(tests, a_reader_with_fixed_addresses_gets_whole_versions);
    if (on_gpu) /* the rest are about the host's memory, or fork too late */
        return suite;
    tcase_add_test(tests, a_writer_that_dies_or_cannot_fit_leaves_the_old_version);
    tcase_add_test(tests, a_frozen_writer_holds_up_no_reader_or_writer);
    tcase_add_test(tests, equal_layers_share_huge_pages);
    tcase_add_test(test_case_bare(suite, "unrelated processes"),
                   unrelated_workers_share_one_copy_across_restarts);
    return suite;
}
