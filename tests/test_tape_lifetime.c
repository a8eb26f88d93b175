/* When a tape lets go of what it recorded, and in which thread. */
#include <pthread.h>

#include "tests/tape_probes.h"

START_TEST(entries_go_when_nothing_can_reach_them)
{
    accel_tensor *x = real(1);
    accel_tape *tape = watching(x, _i ? ACCEL_TAPE_PERSISTENT : 0);
    accel_scope *scope = accel_scope_begin();
    accel_tensor *a = probe('a', x), *b = probe('b', a), *c = probe('c', b), *d = probe('d', a);
    accel_tensor_release(a);
    accel_tensor_release(b);
    assert_events("");
    accel_tensor_release(c);
    assert_events("BC");
    assert_value(gradient(tape, d, x), 1);
    assert_ok(accel_scope_end(scope));
    assert_events(_i ? "BCdaAD" : "BCdDaA");
    accel_tape_free(tape);
}
END_TEST

START_TEST(saved_values_go_with_their_entry)
{
    accel_tensor *x = real(0);
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT);
    uint64_t before = stats_of(context).tensors;
    accel_tensor *y = accel_exp(x), *z = accel_exp(y), *slope = gradient(tape, z, x);
    accel_tensor_release(y);
    accel_tensor_release(z);
    ck_assert_uint_gt(stats_of(context).tensors, before + 1);
    accel_tensor_release(slope);
    ck_assert_uint_eq(stats_of(context).tensors, before);
    accel_tape_free(tape);
}
END_TEST

START_TEST(a_closure_lasts_until_no_tape_can_call_it)
{
    accel_tensor *x = real(1);
    accel_tape *first = watching(x, 0), *second = watching(x, 0);
    accel_tensor *y = probe('a', x);
    assert_ok(accel_tape_end(first));
    gradient(second, y, x);
    accel_tape_free(second);
    assert_events("a");
    accel_tape_free(first);
    assert_events("aA");
}
END_TEST

enum { CHAIN = 1000000 };

/* Differentiated, dropped, or freed with the tape. */
START_TEST(a_million_ops_need_no_stack)
{
    accel_tensor *x = real(0), *one = real(1);
    accel_tape *tape = watching(x, 0);
    accel_tensor *y = probe('a', x);
    for (int i = 0; i < CHAIN; i++) {
        accel_tensor *next = accel_add(y, one);
        accel_tensor_release(y);
        y = next;
    }
    assert_value(y, CHAIN);
    if (_i == 0)
        assert_value(gradient(tape, y, x), 1);
    if (_i == 1)
        accel_tensor_release(y);
    assert_events(((const char *[]){"aA", "A", ""})[_i]);
    accel_tape_free(tape);
    assert_events(_i == 0 ? "aA" : "A");
}
END_TEST

START_TEST(a_chain_of_deleters_needs_no_stack)
{
    accel_tensor *x = real(0), *y = NULL;
    accel_tape *tape = watching(x, 0);
    for (int i = 0; i < CHAIN / 4; i++) {
        /* Each entry owns the only handle that keeps the one before alive. */
        accel_tensor *next = accel_scope_keep(y ? accel_tensor_share(x) : probe('a', x));
        if (y)
            require(accel_tape_record("link", 1, &x, 1, &next, recompute_backward, y,
                                      release_state) == ACCEL_OK);
        y = next;
    }
    assert_events("");
    accel_tensor_release(y);
    assert_events("A");
    accel_tape_free(tape);
}
END_TEST

/* Logs `<` and `>` around making two more deleters due: a recorded op's and an unwanted one's. */
static void provoking_deleter(void *last_handle)
{
    accel_tensor *untracked = real(0);
    log_event('<');
    accel_tensor_release(last_handle);
    accel_tensor_release(probe('b', untracked));
    log_event('>');
    accel_tensor_release(untracked);
}

/* The outer op is wanted by no tape, or is recorded and then dropped. */
START_TEST(deleters_do_not_nest)
{
    accel_tensor *x = real(1), *input = _i ? x : real(1), *output = real(1);
    accel_tape *tape = watching(x, 0);
    assert_ok(accel_tape_record("outer", 1, &input, 1, &output, recompute_backward, probe('a', x),
                                provoking_deleter));
    assert_events(_i ? "" : "<>BA");
    accel_tensor_release(output);
    assert_events("<>BA");
    accel_tape_free(tape);
}
END_TEST

/* Threads and processes. */

enum { WORKERS = 4, SHARE = 500 };

struct worker {
    pthread_t thread;
    accel_tape *tape;
    accel_tensor *x, *results[SHARE];
};

static void *differentiate_and_release(void *argument)
{
    struct worker *worker = argument;
    for (int i = 0; i < SHARE; i++) {
        accel_scope *scope = accel_scope_begin();
        accel_tape *own = accel_tape_begin(context, 0);
        accel_tensor *slope, *x = worker->x;
        accel_tape_watch(own, x);
        accel_tape_gradient(own, accel_mul(x, x), 1, &x, &slope);
        accel_tape_free(own);
        require(value(slope) == 6);
        accel_tape_gradient(worker->tape, worker->results[i], 1, &x, &slope);
        require(value(slope) == 27);
        accel_tape_gradient(worker->tape, accel_neg(x), 1, &x, &slope);
        require(!slope); /* that tape records only the thread that began it */
        accel_tensor_release(worker->results[i]);
        require(accel_scope_end(scope) == ACCEL_OK);
    }
    return NULL;
}

static void use_a_tape(void *x)
{
    accel_tape *tape = accel_tape_begin(context, 0);
    accel_tensor *slope, *source = x;
    accel_tape_watch(tape, source);
    accel_tape_gradient(tape, accel_mul(source, source), 1, &source, &slope);
    require(value(slope) == 6);
}

START_TEST(threads_share_a_tape_while_the_process_forks)
{
    static struct worker workers[WORKERS];
    accel_tensor *x = real(3);
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT);
    accel_tensor *square = accel_mul(x, x);
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++) {
        worker->tape = tape;
        worker->x = x;
        for (int i = 0; i < SHARE; i++)
            worker->results[i] = accel_mul(square, x);
        require(pthread_create(&worker->thread, NULL, differentiate_and_release, worker) == 0);
    }
    for (int i = 0; i < 5; i++)
        child_join(child_start(use_a_tape, x));
    for (int i = 0; i < WORKERS; i++)
        ck_assert_int_eq(pthread_join(workers[i].thread, NULL), 0);
    accel_tape_free(tape);
}
END_TEST

static void *free_tape(void *tape)
{
    accel_tape_free(tape);
    return NULL;
}

START_TEST(another_thread_can_free_a_recording_tape)
{
    accel_tensor *x = real(3);
    accel_tape *tape = watching(x, 0);
    probe('a', x);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, free_tape, tape), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    probe('b', x);
    assert_events("AB");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tape lifetime");
    TCase *tests = test_case_scoped(suite, "tape lifetime");
    tcase_add_loop_test(tests, entries_go_when_nothing_can_reach_them, 0, 2);
    tcase_add_test(tests, saved_values_go_with_their_entry);
    tcase_add_test(tests, a_closure_lasts_until_no_tape_can_call_it);
    tcase_add_loop_test(tests, a_million_ops_need_no_stack, 0, 3);
    tcase_add_test(tests, a_chain_of_deleters_needs_no_stack);
    tcase_add_loop_test(tests, deleters_do_not_nest, 0, 2);
    tcase_add_test(tests, threads_share_a_tape_while_the_process_forks);
    tcase_add_test(tests, another_thread_can_free_a_recording_tape);
    return suite;
}
