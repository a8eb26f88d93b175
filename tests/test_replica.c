/* Replicas of variables. hwloc is told of three nodes, so that there is somewhere to copy to on any
 * host; tests/vm/test_numa.c checks where the pages really are. */
#include <accel/debug.h>
#include <accel/hook.h>
#include <accel/numa.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/members.h"

const bool suite_runs_on_gpu = true;

enum { WORDS = 1024, BYTES = 8 * WORDS, READERS = 3 };

static const accel_device *home(void)
{
    return accel_device_find(context, "CPU:0");
}

static const accel_device *away(void)
{
    return on_gpu ? test_device() : accel_device_find(context, "CPU:1");
}

static accel_variable *replica_on(const accel_device *device)
{
    accel_variable *replica = accel_variable_open_replica(device, "weights");
    require(replica);
    return replica;
}

static accel_variable *weights(void)
{
    accel_variable *variable = accel_variable_open(context, "weights");
    require(variable);
    return variable;
}

static void assign_pattern(accel_variable *variable, uint64_t seed)
{
    hand_over(variable, patterned_on(home(), seed, WORDS));
}

/* Takes over the items. */
static accel_tensor *list_of(size_t count, accel_tensor **items)
{
    accel_tensor *list = accel_variant_list(context, count, items);
    for (size_t i = 0; i < count; i++)
        accel_tensor_release(items[i]);
    return list;
}

/* The seed of a whole pattern that is on the device. It takes over the handle. */
static uint64_t seed_on(const accel_device *device, accel_tensor *tensor)
{
    require(tensor && accel_tensor_device(tensor) == device && has_pattern(tensor));
    uint64_t seed = *(const uint64_t *)elements_of(tensor);
    accel_tensor_release(tensor);
    return seed;
}

static uint64_t storage_at(const accel_tensor *list, size_t index)
{
    accel_tensor *item = accel_variant_at(list, index);
    uint64_t id = accel_tensor_storage_id(item);
    accel_tensor_release(item);
    return id;
}

static uint64_t tensor_count(void)
{
    return settled_stats().tensors;
}

static void remove_and_close(accel_variable *variable)
{
    assert_ok(accel_variable_clear(variable));
    accel_variable_close(variable);
}

START_TEST(each_device_has_one_copy_of_the_latest_version)
{
    const accel_device *third = accel_device_find(context, "CPU:2");
    accel_variable *source = weights(), *first = replica_on(away()), *second = replica_on(away());
    accel_variable *other = replica_on(third), *local = replica_on(home());
    ck_assert_ptr_eq(accel_variable_replica_device(first), away());
    ck_assert_ptr_null(accel_variable_replica_device(source));
    ck_assert_str_eq(accel_variable_name(first), "weights");
    ck_assert_ptr_eq(accel_variable_original(source), source);
    for (uint64_t round = 1, version = 0; round <= 3; round++) {
        assign_pattern(source, round);
        assert_ok(accel_variable_wait(first, version, 0));
        accel_tensor *reads[] = {accel_variable_read(first, &version),
                                 accel_variable_read(second, NULL),
                                 accel_variable_read(other, NULL), accel_variable_read(local, NULL),
                                 accel_variable_read(accel_variable_original(first), NULL)};
        ck_assert_uint_eq(version, round);
        ck_assert_uint_eq(accel_tensor_storage_id(reads[0]), accel_tensor_storage_id(reads[1]));
        ck_assert_uint_eq(accel_tensor_storage_id(reads[3]), accel_tensor_storage_id(reads[4]));
        const accel_device *places[] = {away(), away(), third, home(), home()};
        for (size_t i = 0; i < 5; i++)
            ck_assert_uint_eq(seed_on(places[i], reads[i]), round);
        /* The value, two copies, and each of the three replicas' own list. */
        ck_assert_uint_eq(tensor_count(), 6);
    }
    accel_variable_close(first);
    accel_variable_close(other);
    accel_variable_close(local);
    ck_assert_uint_eq(tensor_count(), 3);
    accel_variable_close(second);
    ck_assert_uint_eq(tensor_count(), 1);
    remove_and_close(source);
}
END_TEST

START_TEST(a_read_is_a_snapshot_and_a_write_to_it_stays_private)
{
    accel_variable *replica = replica_on(away());
    assign_pattern(replica, 1);
    accel_tensor *old = accel_variable_read(replica, NULL);
    accel_tensor *spoilt = accel_variable_read(replica, NULL);
    set_elements(spoilt, &(uint64_t){99}, sizeof(uint64_t));
    accel_tensor_release(spoilt);
    ck_assert_uint_eq(seed_on(away(), accel_variable_read(replica, NULL)), 1);
    assign_pattern(replica, 2);
    ck_assert_uint_eq(seed_on(away(), accel_variable_read(replica, NULL)), 2);
    ck_assert_uint_eq(seed_on(away(), old), 1);
    accel_variable *source = weights();
    ck_assert_uint_eq(seed_on(home(), accel_variable_read(source, NULL)), 2);
    accel_variable_close(replica);
    remove_and_close(source);
}
END_TEST

/* Each version is a random draw, with repeats, from tensors of which one is renewed. A copy must be
 * shared exactly as its original is: within the version, and with the one before. */
START_TEST(only_what_has_changed_is_copied)
{
    enum { STOCK = 6, MOST_ITEMS = 8 };
    accel_variable *source = weights(), *replica = replica_on(away());
    accel_tensor *stock[STOCK], *items[MOST_ITEMS], *before[2] = {0};
    uint64_t random = 7, seeds = 0;
    for (size_t i = 0; i < STOCK; i++)
        stock[i] = patterned_on(i == 0 ? away() : home(), ++seeds, 16);
    for (int round = 0; round < SCALED(200, 25); round++) {
        size_t renewed = 1 + random_below(&random, STOCK - 1);
        accel_tensor_release(stock[renewed]);
        stock[renewed] = patterned_on(home(), ++seeds, 16);
        size_t count = random_below(&random, MOST_ITEMS + 1);
        for (size_t i = 0; i < count; i++)
            items[i] = stock[random_below(&random, STOCK)];
        accel_tensor *value = accel_variant_list(context, count, items);
        assert_ok(accel_variable_assign(source, value));
        accel_tensor *copy = accel_variable_read(replica, NULL);
        ck_assert_uint_eq(accel_variant_count(copy), count);
        for (size_t i = 0; i < count; i++) {
            ck_assert_uint_eq(seed_on(away(), accel_variant_at(copy, i)),
                              *(const uint64_t *)elements_of(items[i]));
            ck_assert((storage_at(copy, i) == storage_at(value, i)) == (items[i] == stock[0]));
            for (size_t j = 0; j < i; j++)
                ck_assert((storage_at(copy, i) == storage_at(copy, j)) == (items[i] == items[j]));
            for (size_t j = 0; round > 0 && j < accel_variant_count(before[0]); j++)
                ck_assert((storage_at(copy, i) == storage_at(before[1], j)) ==
                          (storage_at(value, i) == storage_at(before[0], j)));
        }
        accel_tensor_release(before[0]);
        accel_tensor_release(before[1]);
        before[0] = value;
        before[1] = copy;
    }
    accel_tensor_release(list_of(2, before));
    accel_tensor_release(list_of(STOCK, stock));
    accel_variable_close(replica);
    remove_and_close(source);
}
END_TEST

START_TEST(views_of_one_storage_and_aliased_items_are_not_taken_for_unchanged)
{
    accel_scope *scope = accel_scope_begin();
    accel_variable *replica = replica_on(away());
    accel_tensor *base =
        accel_tensor_from_data(home(), ACCEL_INT64, SHAPE(3), (int64_t[]){1, 2, 3});
    accel_tensor *aliased = accel_tensor_new_aliased(home(), ACCEL_INT64, 0, NULL);
    for (int64_t step = 1; step <= 2; step++) {
        *(int64_t *)accel_tensor_mutable_data(aliased) = step;
        accel_tensor *items[] = {accel_tensor_view(base, SHAPE(2), &step, 0), aliased};
        const char *keys[] = {"view", "aliased"};
        assert_ok(accel_variable_assign(replica, accel_variant_dict(context, 2, keys, items)));
        accel_tensor *copy = accel_variable_read(replica, NULL);
        ck_assert_int_eq(((const int64_t *)elements_of(accel_variant_get(copy, "view")))[1],
                         1 + step);
        ck_assert_int_eq(*(const int64_t *)elements_of(accel_variant_get(copy, "aliased")), step);
    }
    assert_ok(accel_scope_end(scope));
    remove_and_close(replica);
}
END_TEST

START_TEST(a_tape_sends_a_replicas_gradient_to_its_handle)
{
    accel_variable *replica = replica_on(away());
    hand_over(replica, accel_tensor_from_data(home(), ACCEL_FLOAT32, 0, NULL, &(float){3}));
    accel_scope *scope = accel_scope_begin();
    accel_tape *tape = accel_tape_begin(context, 0);
    accel_tensor *square = accel_mul(accel_variable_read(replica, NULL),
                                     accel_variable_read_timed(replica, NULL, PATIENCE));
    accel_tensor *source = accel_variable_source(replica), *gradient = NULL;
    assert_ok(accel_tape_gradient(tape, square, 1, &source, &gradient));
    ck_assert_float_eq(*(const float *)elements_of(gradient), 6);
    accel_tape_free(tape);
    assert_ok(accel_scope_end(scope));
    remove_and_close(replica);
}
END_TEST

static void count_refreshes(void *count, const accel_hook_event *event)
{
    *(int *)count += event->kind == ACCEL_EVENT_CREATED && event->is_allocation &&
                     strcmp(event->op, "replica_refresh") == 0 &&
                     accel_tensor_device(event->tensor) == away();
}

START_TEST(a_profile_knows_a_replicas_copy)
{
    accel_variable *replica = replica_on(away());
    assign_pattern(replica, 1);
    int copies = 0;
    accel_hook *hook = accel_hook_add(count_refreshes, &copies);
    for (int i = 0; i < 2; i++)
        accel_tensor_release(accel_variable_read(replica, NULL));
    accel_hook_remove(hook);
    ck_assert_int_eq(copies, 1);
    remove_and_close(replica);
}
END_TEST

START_TEST(a_replica_has_no_name_and_goes_with_the_value)
{
    accel_variable *replica = replica_on(away());
    assert_null(accel_variable_read(replica, NULL), ACCEL_FAILED_PRECONDITION, "not been assigned");
    assign_pattern(replica, 1);
    ck_assert_uint_eq(seed_on(away(), accel_variable_read(replica, NULL)), 1);
    char **names = accel_variable_list(context);
    ck_assert(strcmp(names[0], "weights") == 0 && !names[1]);
    free(names);
    ck_assert_uint_eq(stats_of(context).variables, 1);
    assert_prints(0, "weights", "ls", TEST_DOMAIN);
    ck_assert_ptr_eq(strchr(program_output, '\n'), strrchr(program_output, '\n'));
    assert_prints(0, "", "check", TEST_DOMAIN);

    assert_prints(0, "", "rm", TEST_DOMAIN, "weights");
    assert_null(accel_variable_read(replica, NULL), ACCEL_FAILED_PRECONDITION, "not been assigned");
    assert_eventually(tensor_count() == 0);
    uint64_t version = 0;
    assign_pattern(replica, 2);
    ck_assert_uint_eq(seed_on(away(), accel_variable_read(replica, &version)), 2);
    ck_assert_uint_eq(version, 3);
    remove_and_close(replica);
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
    accel_channel *channel = channel_named("queue", ACCEL_SEND);
    assert_null(accel_variable_open_replica(NULL, "a"), ACCEL_INVALID_ARGUMENT, "device");
    assert_null(accel_variable_open_replica(cpu, NULL), ACCEL_INVALID_ARGUMENT, "name");
    assert_null(accel_variable_open_replica(cpu, "a\n"), ACCEL_INVALID_ARGUMENT, "control");
    assert_null(accel_variable_open_replica(cpu, "queue"), ACCEL_FAILED_PRECONDITION, "channel");
    assert_null(accel_variable_replica_device(NULL), ACCEL_INVALID_ARGUMENT, "variable");
    accel_channel_close(channel);

    accel_variable *replica = replica_on(away());
    assert_null(accel_variable_read_timed(replica, NULL, -2), ACCEL_INVALID_ARGUMENT, "timeout");
    accel_tensor *value = number(home(), 1);
    for (int depth = 1; depth < ACCEL_VARIANT_MAX_DEPTH; depth++)
        value = list_of(1, &value);
    assert_ok(accel_variable_assign(replica, value));
    accel_tensor *deepest = accel_variable_read(replica, NULL);
    ck_assert_ptr_nonnull(deepest);
    accel_tensor_release(deepest);
    hand_over(replica, list_of(1, &value));
    assert_null(accel_variable_read(replica, NULL), ACCEL_INVALID_ARGUMENT, "only 31 variants");
    remove_and_close(replica);
}
END_TEST

START_TEST(a_copy_that_does_not_fit_leaves_the_replica_as_it_was)
{
    accel_variable *replica = replica_on(away());
    accel_tensor *kept = patterned_on(home(), 1, WORDS);
    hand_over(replica, accel_variant_list(context, 1, &kept));
    accel_tensor *first = accel_variable_read(replica, NULL);
    accel_tensor *items[] = {patterned_on(home(), 2, WORDS),
                             accel_tensor_view(kept, SHAPE((int64_t)1 << 42), &(int64_t){0}, 0)};
    hand_over(replica, list_of(2, items));
    uint64_t before = tensor_count();
    assert_null(accel_variable_read(replica, NULL), ACCEL_RESOURCE_EXHAUSTED,
                "cannot copy version 2 of the variable \"weights\" to");
    ck_assert_uint_eq(tensor_count(), before);
    hand_over(replica, list_of(1, &kept));
    accel_tensor *third = accel_variable_read_timed(replica, NULL, 0);
    ck_assert_uint_eq(storage_at(third, 0), storage_at(first, 0));
    accel_tensor_release(first);
    accel_tensor_release(third);
    remove_and_close(replica);
}
END_TEST

static _Atomic int *stage;

static void stall(int signal)
{
    (void)signal;
    ++*stage;
    for (;;)
        pause();
}

/* The value is strided, so that even a copy to a GPU begins by reading it here. */
static void stall_while_copying(void *unreadable)
{
    accel_variable *replica = replica_on(away());
    require(mprotect(unreadable, (size_t)getpagesize(), PROT_NONE) == 0);
    signal(SIGSEGV, stall);
    accel_variable_read(replica, NULL);
    require(false);
}

static pid_t start_stalled_reader(accel_variable *source)
{
    accel_tensor *base = accel_tensor_zeros(home(), ACCEL_UINT64, SHAPE(MIB / 8));
    const char *data = accel_tensor_data(base);
    hand_over(source, accel_tensor_view(base, SHAPE(WORDS), &(int64_t){2}, 0));
    accel_tensor_release(base);
    stage = shared_bytes(sizeof *stage);
    pid_t reader =
        child_start(stall_while_copying, (void *)(data - (uintptr_t)data % getpagesize()));
    assert_eventually(*stage == 1);
    return reader;
}

START_TEST(a_reader_that_dies_while_copying_holds_nobody_up)
{
    accel_variable *source = weights();
    child_kill(start_stalled_reader(source));
    accel_variable *replica = replica_on(away());
    assign_pattern(source, 5);
    ck_assert_uint_eq(seed_on(away(), accel_variable_read_timed(replica, NULL, 0)), 5);
    accel_variable_close(replica);
    remove_and_close(source);
}
END_TEST

START_TEST(a_reader_that_stalls_while_copying_is_waited_for_and_then_replaced)
{
    accel_variable *source = weights();
    struct timespec began, now;
    clock_gettime(CLOCK_MONOTONIC, &began);
    pid_t reader = start_stalled_reader(source);
    accel_variable *replica = replica_on(away());
    assign_pattern(source, 5);
    accel_tensor *early = accel_variable_read_timed(replica, NULL, MILLISECONDS);
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (early) /* only a machine so slow that the reader's second is over gets here */
        ck_assert_int_gt((now.tv_sec - began.tv_sec) * SECONDS + now.tv_nsec - began.tv_nsec,
                         990 * MILLISECONDS);
    else
        assert_error(ACCEL_TIMED_OUT, "another reader is still copying");
    accel_tensor_release(early);
    ck_assert_uint_eq(seed_on(away(), accel_variable_read(replica, NULL)), 5);
    assign_pattern(source, 6);
    ck_assert_uint_eq(seed_on(away(), accel_variable_read_timed(replica, NULL, 0)), 6);
    child_kill(reader);
    accel_variable_close(replica);
    remove_and_close(source);
}
END_TEST

struct board {
    _Atomic int opened, done;
    _Atomic uint64_t storage[READERS];
    _Atomic uint64_t reads;
};

static void read_when_assigned(void *argument)
{
    struct board *board = argument;
    accel_variable *replica = replica_on(away());
    int self = board->opened++;
    require(accel_variable_wait(replica, 0, PATIENCE) == ACCEL_OK);
    accel_tensor *copy = accel_variable_read(replica, NULL);
    require(copy);
    board->storage[self] = accel_tensor_storage_id(copy);
    board->done++;
    sleep_until_killed();
}

START_TEST(readers_that_wake_together_share_one_copy_until_the_last_dies)
{
    struct board *board = shared_bytes(sizeof *board);
    accel_variable *source = weights();
    pid_t readers[READERS];
    for (int i = 0; i < READERS; i++)
        readers[i] = child_start(read_when_assigned, board);
    assert_eventually(board->opened == READERS);
    hand_over(source, patterned_on(home(), 1, MIB / 8));
    assert_eventually(board->done == READERS);
    kill_daemon();
    for (int i = 0; i < READERS; i++) {
        ck_assert_uint_eq(board->storage[i], board->storage[0]);
        assert_eventually(tensor_count() == 3);
        child_kill(readers[i]);
    }
    assert_eventually(tensor_count() == 1);
    remove_and_close(source);
}
END_TEST

/* Item 0 has the version as its seed, and item 1 the latest even one. */
static void publish_next(accel_variable *source)
{
    uint64_t version = 0;
    accel_tensor *old = accel_variable_read(source, &version);
    version++;
    accel_tensor *items[] = {patterned_on(home(), version, WORDS),
                             old && version % 2 ? accel_variant_at(old, 1)
                                                : patterned_on(home(), version / 2 * 2, WORDS)};
    accel_tensor *next = list_of(2, items);
    require(accel_variable_compare_assign(source, version - 1, next, &(bool){false}) == ACCEL_OK);
    accel_tensor_release(next);
    accel_tensor_release(old);
}

static void write_for_ever(void *source)
{
    for (;; usleep(100))
        publish_next(source);
}

static void read_for_ever(void *argument)
{
    struct board *board = argument;
    accel_variable *replica = replica_on(away());
    for (uint64_t version = 0;; board->reads++) {
        require(accel_variable_wait(replica, version, PATIENCE) == ACCEL_OK);
        uint64_t least = accel_variable_version(replica);
        accel_tensor *copy = accel_variable_read(replica, &version);
        require(copy && version >= least);
        require(seed_on(away(), accel_variant_at(copy, 0)) == version);
        require(seed_on(away(), accel_variant_at(copy, 1)) == version / 2 * 2);
        accel_tensor_release(copy);
    }
}

START_TEST(no_version_is_mixed_or_leaked_whoever_is_killed)
{
    struct board *board = shared_bytes(sizeof *board);
    accel_variable *source = weights();
    uint64_t random = 11;
    pid_t children[1 + READERS] = {child_start(write_for_ever, source)};
    for (int i = 1; i <= READERS; i++)
        children[i] = child_start(read_for_ever, board);
    for (int round = 1; round <= SCALED(40, 8); round++) {
        uint64_t target = board->reads + 1 + random_below(&random, 10);
        assert_eventually(board->reads >= target);
        size_t victim = random_below(&random, 1 + READERS);
        child_kill(children[victim]);
        if (round % 8 == 4 && !on_gpu) /* the next test has what a GPU loses then */
            kill_daemon();
        children[victim] =
            victim ? child_start(read_for_ever, board) : child_start(write_for_ever, source);
    }
    for (int i = 0; i <= READERS; i++)
        child_kill(children[i]);
    assert_eventually(tensor_count() == 3);
    remove_and_close(source);
}
END_TEST

static void read_once(void *argument)
{
    struct board *board = argument;
    require(seed_on(away(), accel_variable_read(replica_on(away()), NULL)) == 4);
    board->done++;
    sleep_until_killed();
}

START_TEST(a_copy_that_was_lost_with_the_daemon_is_made_again)
{
    struct board *board = shared_bytes(sizeof *board);
    accel_variable *source = weights();
    assign_pattern(source, 4);
    pid_t reader = child_start(read_once, board);
    assert_eventually(board->done == 1);
    accel_variable *replica = replica_on(away());
    child_kill(reader);
    kill_daemon();
    ck_assert_uint_eq(seed_on(away(), accel_variable_read(replica, NULL)), 4);
    accel_variable_close(replica);
    remove_and_close(source);
}
END_TEST

static void read_inherited(void *replica)
{
    assign_pattern(replica, 2);
    require(seed_on(away(), accel_variable_read(replica, NULL)) == 2);
    accel_variable_close(replica);
}

START_TEST(a_forked_child_has_the_replica_too)
{
    accel_variable *replica = replica_on(away());
    child_join(child_start(read_inherited, replica));
    assert_eventually(tensor_count() == 3);
    ck_assert_uint_eq(seed_on(away(), accel_variable_read(replica, NULL)), 2);
    remove_and_close(replica);
}
END_TEST

Suite *test_suite(void)
{
    setenv("HWLOC_SYNTHETIC", "numa:3 pu:1", 1);
    Suite *suite = suite_create("replica");
    TCase *reading = test_case(suite, "reading");
    tcase_add_test(reading, each_device_has_one_copy_of_the_latest_version);
    tcase_add_test(reading, a_read_is_a_snapshot_and_a_write_to_it_stays_private);
    tcase_add_test(reading, only_what_has_changed_is_copied);
    tcase_add_test(reading, views_of_one_storage_and_aliased_items_are_not_taken_for_unchanged);
    tcase_add_test(reading, a_tape_sends_a_replicas_gradient_to_its_handle);
    tcase_add_test(reading, a_copy_that_does_not_fit_leaves_the_replica_as_it_was);

    TCase *deaths = test_case(suite, "deaths");
    tcase_add_test(deaths, a_reader_that_dies_while_copying_holds_nobody_up);
    tcase_add_test(deaths, readers_that_wake_together_share_one_copy_until_the_last_dies);
    tcase_add_test(deaths, no_version_is_mixed_or_leaked_whoever_is_killed);
    tcase_add_test(deaths, a_copy_that_was_lost_with_the_daemon_is_made_again);

    TCase *host = test_case_host(suite, "host");
    tcase_add_test(host, a_replica_has_no_name_and_goes_with_the_value);
    tcase_add_test(host, a_profile_knows_a_replicas_copy);
    tcase_add_test(host, bad_arguments_are_refused);
    tcase_add_test(host, a_reader_that_stalls_while_copying_is_waited_for_and_then_replaced);
    tcase_add_test(host, a_forked_child_has_the_replica_too);
    return suite;
}
