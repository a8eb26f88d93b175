/* The limits that docs/limits.md states: each is reached, and refused just past it. Under a
 * sanitizer the large ones are skipped or made smaller. CK_VERBOSITY=verbose prints the figures. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/members.h"
#include "tests/support/peer.h"

enum {
    MOST_MEMBERS = 16383,
    MOST_TENSORS = 16773120,
    MOST_NAMES = 131072,
    MOST_OPEN_NAMES = 1048576,
    MOST_REFERENCES = 67108864,
};

static bool is_verbose(void)
{
    const char *verbosity = getenv("CK_VERBOSITY");
    return verbosity && strcmp(verbosity, "verbose") == 0;
}

static double microseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* The condition of a loop of `total` steps. After the last, it prints the time per step in each
 * quarter, which are equal if time grows linearly. */
static bool timed_steps(const char *steps, long done, long total)
{
    static double marks[5];
    long quarter = total / 4;
    if (done % quarter == 0 && done <= total)
        marks[done / quarter] = microseconds_now();
    if (done == total && is_verbose()) {
        printf("figure: %ld %s, microseconds each by quarter:", total, steps);
        for (int i = 0; i < 4; i++)
            printf(" %.3f", (marks[i + 1] - marks[i]) / (double)quarter);
        putchar('\n');
        fflush(stdout);
    }
    return done < total;
}

/* Returns the bytes, after printing them as a figure. */
static uint64_t noted(const char *what, uint64_t bytes)
{
    if (is_verbose())
        printf("figure: %s: %llu KiB\n", what, (unsigned long long)bytes / 1024);
    fflush(stdout);
    return bytes;
}

static void skip_if_sanitized(void)
{
    if (IS_SANITIZED)
        skip_test("it is too large to run under a sanitizer");
}

static void skip_if_short_of_memory(void)
{
    if (accel_last_status() == ACCEL_RESOURCE_EXHAUSTED &&
        (strstr(accel_last_error(), "to spare") || strstr(accel_last_error(), "is used up")))
        skip_test(accel_last_error());
}

static void need_descriptors(rlim_t count)
{
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    if (limit.rlim_max < count + 64)
        skip_test("it needs more descriptors than ulimit -Hn allows");
    ck_assert(limit_resource(RLIMIT_NOFILE, (int64_t)count + 64));
}

static void report_in(void *number_and_pipe)
{
    const int *given = number_and_pipe;
    join_domain();
    give_number(channel_with("roll call", ACCEL_SEND, .capacity = 1024), given[0]);
    require(write(given[1], "", 1) == 1);
    sleep_until_killed();
}

static pid_t start_member(int position)
{
    int joined[2];
    char byte;
    require(pipe(joined) == 0);
    pid_t member = child_start(report_in, (int[]){position, joined[1]});
    close(joined[1]);
    require(read(joined[0], &byte, 1) == 1);
    close(joined[0]);
    return member;
}

START_TEST(a_thousand_processes_are_members_at_once)
{
    enum { COUNT = IS_SANITIZED ? 32 : 1024 };
    static pid_t members[COUNT];
    need_descriptors(COUNT);
    start_confined_daemon(NULL, NULL);
    for (long i = 0; timed_steps("processes started and joined", i, COUNT); i++)
        members[i] = start_member((int)i);

    join_domain();
    ck_assert_int_eq(stats_of(context).members, COUNT + 1);
    accel_channel *roll_call = channel_named("roll call", ACCEL_RECV);
    for (long i = 0; timed_steps("processes killed", i, COUNT); i++) {
        child_kill(members[i]);
        require(receive_number(roll_call) == i);
    }
    assert_eventually(stats_of(context).members == 1);
    ck_assert_int_eq(stats_of(context).tensors, 0);
    accel_channel_close(roll_call);
    accel_context_close(context);
}
END_TEST

/* Bare connections stand in for processes, of which a machine may not allow so many. */
START_TEST(members_end_at_their_limit)
{
    skip_if_sanitized();
    need_descriptors(MOST_MEMBERS);
    start_confined_daemon(NULL, NULL);
    int last = -1;
    for (long i = 0; timed_steps("bare connections joined", i, MOST_MEMBERS); i++)
        last = peer_join(NULL);
    assert_null(accel_context_open(TEST_DOMAIN, NULL), ACCEL_RESOURCE_EXHAUSTED,
                "limit of 16383 members");
    close(last);
    assert_eventually((context = accel_context_open(TEST_DOMAIN, NULL)));
    ck_assert_int_eq(stats_of(context).members, MOST_MEMBERS);
}
END_TEST

START_TEST(four_million_tensors_live_at_once)
{
    enum { COUNT = IS_SANITIZED ? 100000 : 4000000 };
    static accel_tensor *tensors[COUNT];
    for (long i = 0; timed_steps("tensors allocated", i, COUNT); i++) {
        tensors[i] = number(cpu, i);
        if (!tensors[i])
            skip_if_short_of_memory();
        require(tensors[i]);
    }
    accel_domain_stats stats = stats_of(context);
    ck_assert_int_eq(stats.tensors, COUNT);
    ck_assert_uint_le(noted("their shared memory", stats.bytes_reserved + stats.bytes_control),
                      160 * (uint64_t)COUNT + 4 * MIB);
    noted("their member's private memory", process_figure(getpid(), "status", "RssAnon:"));
    ck_assert_int_eq(run_program("accelctl", "check", TEST_DOMAIN, NULL), 0);
    for (long i = 0; timed_steps("tensors released", i, COUNT); i++) {
        require(number_in(tensors[i]) == i);
        accel_tensor_release(tensors[i]);
    }
}
END_TEST

enum { BATCH = 1 << 16 };

/* Allocates a list of up to BATCH tensors, which then need no handles. False if it ran out. */
static bool allocate_batch(accel_tensor **list, long *allocated)
{
    static accel_tensor *items[BATCH];
    size_t count = 0;
    for (; count < BATCH && (items[count] = number(cpu, *allocated)); count++)
        timed_steps("tensors allocated in lists", (*allocated)++, MOST_TENSORS - BATCH);
    if (count < BATCH) {
        skip_if_short_of_memory();
        assert_error(ACCEL_RESOURCE_EXHAUSTED, "the limit on live tensors");
    }
    *list = count == BATCH ? accel_variant_list(context, count, items) : NULL;
    for (size_t i = 0; i < count; i++)
        accel_tensor_release(items[i]);
    return count == BATCH;
}

START_TEST(tensors_end_at_their_limit)
{
    skip_if_sanitized();
    enum { ROOM = MOST_TENSORS / BATCH + 1 };
    accel_tensor *lists[ROOM];
    size_t count = 0;
    long allocated = 0;
    while (allocate_batch(&lists[count], &allocated))
        require(++count < ROOM);
    ck_assert_int_ge(allocated, 16700000);
    ck_assert_int_le(allocated, MOST_TENSORS);

    /* The records that one size has finished with must serve another. */
    for (size_t i = 0; i < count; i++)
        accel_tensor_release(lists[i]);
    accel_tensor *larger = accel_tensor_new(cpu, ACCEL_UINT8, SHAPE(1000));
    ck_assert_msg(larger, "%s", accel_last_error());
    accel_tensor_release(larger);
}
END_TEST

/* Bare requests, since handles for so many would take gigabytes. */
START_TEST(references_end_at_their_limit)
{
    skip_if_sanitized();
    int holder = peer_join(NULL);
    struct accel_msg_request request = peer_request(ACCEL_MSG_PAGE);
    request.page.use = ACCEL_SHM_OWNER_CELLS;
    long held = 3 * ACCEL_SHM_PAGE_CELLS; /* each member's intents, and this one's first cells */
    while (peer_exchange(holder, &request, sizeof request, NULL).status == ACCEL_OK)
        held += ACCEL_SHM_PAGE_CELLS;
    accel_tensor *first[ACCEL_SHM_PAGE_CELLS];
    for (size_t i = 0; i < ACCEL_SHM_PAGE_CELLS; i++)
        ck_assert_ptr_nonnull(first[i] = number(cpu, 1));
    ck_assert_ptr_null(number(cpu, 1));
    skip_if_short_of_memory();
    assert_error(ACCEL_RESOURCE_EXHAUSTED, "limit of 67108864 references");
    ck_assert_int_eq(held, MOST_REFERENCES);
    close(holder);
    assert_eventually(stats_of(context).members == 1);
    accel_tensor *tensor = number(cpu, 1);
    ck_assert_ptr_nonnull(tensor);
    accel_tensor_release(tensor);
    for (size_t i = 0; i < ACCEL_SHM_PAGE_CELLS; i++)
        accel_tensor_release(first[i]);
}
END_TEST

static const char *name_of(long index)
{
    static char name[32];
    snprintf(name, sizeof name, "name %ld", index);
    return name;
}

static void use_every_name(void *unused)
{
    (void)unused;
    enum { COUNT = IS_SANITIZED ? 4096 : MOST_NAMES, CHANNELS = COUNT / 8 };
    join_domain();
    for (long i = 0; timed_steps("names created", i, COUNT); i++)
        require(i % 8 ? (void *)accel_variable_open(context, name_of(i))
                      : (void *)channel_named(name_of(i), ACCEL_SEND));
    require(stats_of(context).channels == CHANNELS);
    require(stats_of(context).variables == COUNT - CHANNELS);
    if (!IS_SANITIZED) {
        require(!accel_variable_open(context, "one more"));
        require_error(ACCEL_RESOURCE_EXHAUSTED, "limit of 131072 names");
        require(!accel_channel_open(context, "one more", ACCEL_SEND, NULL));
        require_error(ACCEL_RESOURCE_EXHAUSTED, "limit of 131072 names");
    }
    give_number(channel_named(name_of(COUNT - 8), ACCEL_SEND), 7);
    require(receive_number(channel_named(name_of(COUNT - 8), ACCEL_RECV)) == 7);
}

START_TEST(names_end_at_their_limit)
{
    start_confined_daemon(NULL, NULL);
    child_join(child_start(use_every_name, NULL));
    join_domain();
    assert_eventually(stats_of(context).channels + stats_of(context).variables == 0);
    accel_context_close(context);
}
END_TEST

static void hold_inherited(void *unused)
{
    (void)unused;
    sleep_until_killed();
}

static void find_fork_refused(void *unused)
{
    (void)unused;
    require(!number(cpu, 1));
    require_error(ACCEL_FAILED_PRECONDITION, "limit of 1048576 open channels and variables");
}

/* A fork opens all that its parent has open, which is the quick way to get there. */
START_TEST(open_names_end_at_their_limit)
{
    skip_if_sanitized();
    enum { PROCESSES = 64 };
    pid_t children[PROCESSES - 1];
    for (int i = 0; i < MOST_OPEN_NAMES / PROCESSES; i++)
        require(accel_variable_open(context, "shared"));
    for (int i = 0; i < PROCESSES - 1; i++)
        children[i] = child_start(hold_inherited, NULL);
    assert_null(accel_variable_open(context, "other"), ACCEL_RESOURCE_EXHAUSTED,
                "limit of 1048576 open channels and variables");
    ck_assert_int_eq(stats_of(context).variables, 1);
    child_join(child_start(find_fork_refused, NULL));
    for (int i = 0; i < PROCESSES - 1; i++)
        child_kill(children[i]);
    assert_eventually(accel_variable_open(context, "other"));
}
END_TEST

enum { MOST_ITEMS = IS_SANITIZED ? 100000 : ACCEL_VARIANT_MAX_ITEMS };
static accel_tensor *items[ACCEL_VARIANT_MAX_ITEMS + 1];
static char *keys[ACCEL_VARIANT_MAX_ITEMS + 1];

static accel_tensor *timed_variant(size_t count, bool is_dict)
{
    double began = microseconds_now();
    accel_tensor *variant =
        is_dict ? accel_variant_dict(context, count, (const char *const *)keys, items)
                : accel_variant_list(context, count, items);
    if (variant && is_verbose())
        printf("figure: a %s of %zu items, microseconds each: %.3f\n", is_dict ? "dict" : "list",
               count, (microseconds_now() - began) / (double)count);
    return variant;
}

START_TEST(variant_items_end_at_their_limit)
{
    bool is_dict = _i;
    for (long i = 0; i <= MOST_ITEMS; i++)
        require((items[i] = number(cpu, i)) && (keys[i] = strdup(name_of(i))));
    accel_tensor_release(timed_variant(100000, is_dict));
    accel_channel *loop = channel_named("loop", ACCEL_SEND | ACCEL_RECV);
    assert_ok(accel_channel_give(loop, timed_variant(MOST_ITEMS, is_dict), 0));
    accel_tensor *variant = accel_channel_recv(loop, 0);
    accel_channel_close(loop);

    if (!IS_SANITIZED) {
        assert_null(timed_variant(MOST_ITEMS + 1, is_dict), ACCEL_INVALID_ARGUMENT,
                    "limit of 1048576");
        assert_fails(accel_variant_set(variant, "one more", items[0]), ACCEL_INVALID_ARGUMENT,
                     is_dict ? "limit of 1048576" : "no keys");
    }
    ck_assert_uint_eq(accel_variant_count(variant), MOST_ITEMS);
    for (size_t i = 0; i < MOST_ITEMS; i++) {
        accel_tensor *item =
            is_dict ? accel_variant_get(variant, keys[i]) : accel_variant_at(variant, i);
        require(accel_tensor_data(item) == accel_tensor_data(items[i]));
        accel_tensor_release(item);
    }
    for (size_t i = 0; i <= MOST_ITEMS; i++)
        accel_tensor_release(items[i]);
    accel_tensor_release(variant);
}
END_TEST

/* The innermost item is a view, which takes one more level to release. */
static accel_tensor *nested(int depth)
{
    accel_tensor *base = patterned(1, 4);
    accel_tensor *inner = accel_tensor_view(base, SHAPE(2), NULL, 1);
    accel_tensor_release(base);
    for (int level = 0; level < depth; level++) {
        accel_tensor *outer = accel_variant_dict(context, 1, (const char *[]){"inner"}, &inner);
        require(outer);
        accel_tensor_release(inner);
        inner = outer;
    }
    return inner;
}

static void die_holding_nested(void *unused)
{
    (void)unused;
    join_domain();
    nested(32);
}

START_TEST(nesting_ends_at_its_limit)
{
    start_confined_daemon(NULL, NULL);
    child_join(child_start(die_holding_nested, NULL));
    join_domain();
    accel_tensor *deepest = nested(32);
    accel_tensor *shallow = nested(1);
    assert_null(accel_variant_list(context, 1, &deepest), ACCEL_INVALID_ARGUMENT, "32");
    assert_fails(accel_variant_set(shallow, "inner", deepest), ACCEL_INVALID_ARGUMENT, "32");
    accel_tensor_release(shallow);
    accel_tensor_release(deepest);
    assert_eventually(stats_of(context).bytes_used == 0);
    accel_context_close(context);
}
END_TEST

START_TEST(channel_capacity_ends_at_its_limit)
{
    accel_channel_options options = {.size = sizeof options, .capacity = 1048576 + 1};
    assert_null(accel_channel_open(context, "queue", ACCEL_SEND, &options), ACCEL_INVALID_ARGUMENT,
                "1048576");
    accel_channel *queue = channel_with("queue", ACCEL_SEND | ACCEL_RECV, .capacity = 1048576);
    accel_tensor *tensor = number(cpu, 1);
    for (long i = 0; timed_steps("tensors queued", i, 1048576); i++)
        require(accel_channel_send(queue, tensor, 0) == ACCEL_OK);
    ck_assert_int_eq(accel_channel_send(queue, tensor, 0), ACCEL_TIMED_OUT);
    ck_assert_int_eq(run_program("accelctl", "rm", TEST_DOMAIN, "queue", NULL), 0);
    accel_tensor_release(tensor);
    accel_channel_close(queue);
}
END_TEST

START_TEST(names_and_ranks_end_at_their_lengths)
{
    char name[257] = "";
    memset(name, 'n', 256);
    assert_null(accel_variable_open(context, name), ACCEL_INVALID_ARGUMENT, "the limit is 255");
    assert_null(accel_context_open(name + 192, NULL), ACCEL_INVALID_ARGUMENT, "the limit is 63");
    accel_context *longest = accel_context_open(name + 193, NULL);
    accel_variable *variable = accel_variable_open(longest, name + 1);
    ck_assert_msg(variable, "%s", accel_last_error());
    accel_variable_close(variable);
    accel_context_close(longest);

    const int64_t ones[17] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    assert_null(accel_tensor_new(cpu, ACCEL_INT8, 17, ones), ACCEL_INVALID_ARGUMENT, "16");
    accel_tensor *tensor = accel_tensor_new(cpu, ACCEL_INT8, 16, ones);
    ck_assert_int_eq(accel_tensor_ndim(tensor), 16);
    accel_tensor_release(tensor);
}
END_TEST

static uint64_t private_bytes(pid_t process)
{
    return process_figure(process, "status", "RssAnon:") +
           process_figure(process, "status", "VmPTE:");
}

START_TEST(small_domain_pays_for_none_of_the_limits)
{
    if (IS_SANITIZED)
        skip_test("a sanitizer's own memory would be measured");
    uint64_t before = private_bytes(getpid());
    join_domain();
    ck_assert_uint_eq(stats_of(context).bytes_reserved, 0);
    ck_assert_uint_le(noted("an empty domain's tables", stats_of(context).bytes_control), MIB / 8);

    give_number(channel_named("queue", ACCEL_SEND), 1);
    accel_domain_stats stats = stats_of(context);
    ck_assert_uint_le(noted("segments with one queued tensor", stats.bytes_reserved), 4 * MIB);
    ck_assert_uint_le(noted("tables with one queued tensor", stats.bytes_control), MIB / 8);
    ck_assert_uint_le(noted("the daemon's private memory", private_bytes((pid_t)stats.daemon_pid)),
                      MIB);
    ck_assert_uint_le(noted("a member's added private memory", private_bytes(getpid()) - before),
                      MIB);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("limits");
    TCase *tests = test_case_bare(suite, "processes");
    tcase_add_test(tests, a_thousand_processes_are_members_at_once);
    tcase_add_test(tests, members_end_at_their_limit);
    tcase_add_test(tests, names_end_at_their_limit);
    tcase_add_test(tests, nesting_ends_at_its_limit);
    tcase_add_test(tests, small_domain_pays_for_none_of_the_limits);

    tests = test_case(suite, "contents");
    tcase_add_test(tests, four_million_tensors_live_at_once);
    tcase_add_test(tests, tensors_end_at_their_limit);
    tcase_add_test(tests, references_end_at_their_limit);
    tcase_add_test(tests, open_names_end_at_their_limit);
    tcase_add_loop_test(tests, variant_items_end_at_their_limit, 0, 2);
    tcase_add_test(tests, channel_capacity_ends_at_its_limit);
    tcase_add_test(tests, names_and_ranks_end_at_their_lengths);
    return suite;
}
