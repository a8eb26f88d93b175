/* What a hook is told, and adding and removing one while others work. */
#include <accel/private/binding.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "tests/support/support.h"

static struct {
    accel_hook_event event;
    char op[32], detail[32];
} told[64];
static size_t told_count;

static void remember(void *state, const accel_hook_event *event)
{
    (void)state;
    require(told_count < sizeof told / sizeof *told);
    told[told_count].event = *event;
    snprintf(told[told_count].op, sizeof told->op, "%s", event->op ? event->op : "");
    snprintf(told[told_count++].detail, sizeof told->detail, "%s",
             event->detail ? event->detail : "");
}

static const accel_hook_event *expect(size_t index, accel_hook_event_kind kind, const char *op)
{
    ck_assert_uint_lt(index, told_count);
    ck_assert_int_eq(told[index].event.kind, kind);
    ck_assert_str_eq(told[index].op, op);
    return &told[index].event;
}

START_TEST(each_handle_is_told_of_when_it_is_made_and_when_it_ends)
{
    accel_tensor *older = number(cpu, 1);
    accel_hook *hook = accel_hook_add(remember, NULL);
    accel_tensor *x = accel_tensor_new(cpu, ACCEL_INT8, SHAPE(1, 2, 1, 2, 1, 2));
    accel_tensor *shared = accel_tensor_share(x);
    accel_tensor *view = accel_tensor_view(x, SHAPE(8), NULL, 0);
    accel_tensor_release(older);
    accel_tensor_release(x);
    accel_tensor_release(view);
    accel_hook_remove(hook);
    accel_tensor_release(shared);

    ck_assert_uint_eq(told_count, 5);
    ck_assert(expect(0, ACCEL_EVENT_CREATED, "new")->is_allocation);
    ck_assert(!expect(1, ACCEL_EVENT_CREATED, "share")->is_allocation);
    ck_assert(!expect(2, ACCEL_EVENT_CREATED, "view")->is_allocation);
    ck_assert_ptr_eq(expect(3, ACCEL_EVENT_ENDED, "")->tensor, told[0].event.tensor);
    ck_assert_ptr_eq(expect(4, ACCEL_EVENT_ENDED, "")->tensor, told[2].event.tensor);
    ck_assert_ptr_nonnull(told[0].event.site.address);
    ck_assert_ptr_ne(told[0].event.site.address, told[1].event.site.address);
}
END_TEST

START_TEST(an_op_is_timed_and_its_failure_is_told)
{
    accel_tensor *x = number(cpu, 1);
    accel_hook *hook = accel_hook_add(remember, NULL);
    accel_tensor *sum = accel_add(x, x);
    assert_null(accel_reshape(x, SHAPE(2)), ACCEL_INVALID_ARGUMENT, "cannot become");
    accel_hook_remove(hook);

    ck_assert_ptr_eq(expect(0, ACCEL_EVENT_CREATED, "add")->tensor, sum);
    const accel_hook_event *ran = expect(1, ACCEL_EVENT_RAN, "add");
    ck_assert_ptr_eq(ran->site.address, told[0].event.site.address);
    ck_assert_int_gt(ran->begin_ns, 0);
    ck_assert_int_eq(ran->own_ns, ran->end_ns - ran->begin_ns);
    ck_assert_int_eq(expect(2, ACCEL_EVENT_RAN, "reshape")->status, ACCEL_INVALID_ARGUMENT);
    accel_tensor_release(sum);
    accel_tensor_release(x);
}
END_TEST

static __attribute__((noinline)) const void *site_of_add(accel_tensor *x, size_t depth)
{
    volatile char *room = __builtin_alloca(depth);
    room[0] = 0;
    told_count = 0;
    accel_tensor_release(accel_add(x, x));
    return told[0].event.site.address;
}

/* The first is found by the unwinder, and the others from what that has taught. */
START_TEST(a_site_is_the_same_each_time_and_at_any_depth)
{
    accel_tensor *x = number(cpu, 1);
    accel_hook *hook = accel_hook_add(remember, NULL);
    const void *first = site_of_add(x, 1);
    ck_assert_ptr_nonnull(first);
    for (size_t depth = 1; depth < 200; depth += 16)
        ck_assert_ptr_eq(site_of_add(x, depth), first);
    accel_hook_remove(hook);
    accel_tensor_release(x);
}
END_TEST

static void count_live(void *live, const accel_hook_event *event)
{
    *(long *)live += (event->kind == ACCEL_EVENT_CREATED) - (event->kind == ACCEL_EVENT_ENDED);
}

START_TEST(a_collectives_handles_are_told_of_once)
{
    long live = 0;
    accel_hook *hook = accel_hook_add(count_live, &live);
    accel_group *group = accel_group_open(context, "g", 0, 1);
    accel_tensor *x = number(cpu, 1);
    accel_tensor *results[] = {accel_group_all_gather(group, x, ACCEL_FOREVER),
                               accel_group_broadcast(group, x, 0, ACCEL_FOREVER)};
    accel_group_close(group);
    ck_assert(results[0] && results[1]);
    ck_assert_int_eq(live, 3);
    accel_hook_remove(hook);
    accel_tensor_release(results[0]);
    accel_tensor_release(results[1]);
    accel_tensor_release(x);
}
END_TEST

START_TEST(a_message_has_one_number_at_both_ends)
{
    accel_channel_options options = {.size = sizeof options, .capacity = 1};
    accel_channel *channel = accel_channel_open(context, "c", ACCEL_SEND | ACCEL_RECV, &options);
    uint64_t previous = 0;
    for (int lap = 0; lap < 3; lap++, told_count = 0) {
        accel_hook *hook = accel_hook_add(remember, NULL);
        assert_ok(accel_channel_give(channel, number(cpu, lap), 0));
        accel_tensor_release(accel_channel_recv(channel, 0));
        accel_hook_remove(hook);

        expect(1, ACCEL_EVENT_ENDED, "");
        uint64_t message = expect(2, ACCEL_EVENT_SENT, "give")->message;
        expect(3, ACCEL_EVENT_RAN, "give");
        ck_assert_str_eq(told[3].detail, "c");
        ck_assert_uint_eq(expect(4, ACCEL_EVENT_RECEIVED, "recv")->message, message);
        ck_assert(!expect(5, ACCEL_EVENT_CREATED, "recv")->is_allocation);
        ck_assert_uint_ne(message, previous);
        previous = message;
    }
    accel_channel_close(channel);
}
END_TEST

static bool locate_in_script(accel_hook_site *site)
{
    *site = (accel_hook_site){.file = "script.lua", .function = "main", .line = 7};
    return true;
}

START_TEST(a_binding_gives_its_own_lines_and_copies)
{
    accel_tensor *x = number(cpu, 1);
    accel_hook *hook = accel_hook_add(remember, NULL);
    accel_hook_set_locator(locate_in_script);
    ck_assert_ptr_eq(accel_hook_note_copy(x, "table"), x);
    ck_assert_ptr_null(accel_hook_note_copy(NULL, "table"));
    accel_hook_remove(hook);

    ck_assert_uint_eq(told_count, 1);
    ck_assert_str_eq(expect(0, ACCEL_EVENT_COPIED, "copy")->site.file, "script.lua");
    ck_assert_str_eq(told[0].detail, "table");
    assert_null(accel_hook_add(NULL, NULL), ACCEL_INVALID_ARGUMENT, "function is NULL");
    accel_tensor_release(x);
}
END_TEST

struct tally {
    long events; /* plain, since hooks never run side by side */
    bool is_removed;
    atomic_bool has_heard;
};

static void count(void *state, const accel_hook_event *event)
{
    (void)event;
    struct tally *tally = state;
    require(!tally->is_removed);
    tally->events++;
    tally->has_heard = true;
}

static atomic_bool is_over;

/* A private variable makes its handles under a lock that a fork takes too. */
static void *work(void *variable)
{
    while (!is_over) {
        accel_tensor *value = accel_variable_read(variable, NULL);
        accel_tensor *sum = accel_add(value, value);
        require(sum);
        accel_tensor_release(sum);
        accel_tensor_release(value);
    }
    return NULL;
}

static void use_inherited_hook(void *argument)
{
    struct tally *tally = argument;
    long before = tally->events;
    accel_tensor_release(number(cpu, 1));
    require(tally->events == before + 2);
}

START_TEST(hooks_come_and_go_while_threads_work_and_fork)
{
    accel_variable *variable = accel_variable_open(context, NULL);
    accel_tensor *one = number(cpu, 1);
    assert_ok(accel_variable_assign(variable, one));
    accel_tensor_release(one);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, variable), 0);

    static struct tally tallies[12];
    for (int round = 0; round < 12; round++) {
        accel_hook *hook = accel_hook_add(count, &tallies[round]);
        assert_eventually(tallies[round].has_heard);
        /* A sanitizer's own allocator does not survive a fork among working threads. */
        if (!IS_SANITIZED)
            child_join(child_start(use_inherited_hook, &tallies[round]));
        accel_hook_remove(hook);
        tallies[round].is_removed = true;
    }
    is_over = true;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    accel_variable_close(variable);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("hook");
    TCase *all = test_case(suite, "hook");
    tcase_add_test(all, each_handle_is_told_of_when_it_is_made_and_when_it_ends);
    tcase_add_test(all, an_op_is_timed_and_its_failure_is_told);
    tcase_add_test(all, a_site_is_the_same_each_time_and_at_any_depth);
    tcase_add_test(all, a_collectives_handles_are_told_of_once);
    tcase_add_test(all, a_message_has_one_number_at_both_ends);
    tcase_add_test(all, a_binding_gives_its_own_lines_and_copies);
    tcase_add_test(all, hooks_come_and_go_while_threads_work_and_fork);
    return suite;
}
