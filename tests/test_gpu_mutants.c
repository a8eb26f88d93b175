/* Shows that the simulator would catch a mistake in ordering. This program has the library's own
 * objects built in, with two calls diverted by --wrap, so that the library needs no switches. */
#include "tests/support/queued.h"

const bool suite_runs_on_gpu = true;

enum { BYTES = 4096 };

static enum mutation { NONE, NO_WAIT, EARLY_REUSE } mutation;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
accel_status __real_order_after(void *work, uint64_t point, bool may_wait_in_stream);
accel_status __wrap_order_after(void *work, uint64_t point, bool may_wait_in_stream);
bool __real_hold_shed_read(accel_context *owner, void *hold);
bool __wrap_hold_shed_read(accel_context *owner, void *hold);

/* Work starts without regard to other streams. */
accel_status __wrap_order_after(void *work, uint64_t point, bool may_wait_in_stream)
{
    return mutation == NO_WAIT ? ACCEL_OK : __real_order_after(work, point, may_wait_in_stream);
}

/* A block is released without regard to a queued read. */
bool __wrap_hold_shed_read(accel_context *owner, void *hold)
{
    return mutation == EARLY_REUSE || __real_hold_shed_read(owner, hold);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void begin_with(enum mutation chosen)
{
    need_simulator();
    sim->tolerate_races();
    mutation = chosen;
}

static void send_unfinished(void *unused)
{
    (void)unused;
    accel_channel *channel = channel_named("c", ACCEL_SEND);
    accel_channel *cue = channel_named("cue", ACCEL_RECV);
    sim->tolerate_races();
    sim->hold(NULL);
    require(accel_channel_give(channel, bytes_filled(current_stream(), BYTES, 1), 0) == ACCEL_OK);
    receive_number(cue);
    sim->release(NULL);
    finish_streams();
    require((sim->races() > 0) == (mutation == NO_WAIT));
}

START_TEST(a_removed_wait_is_caught)
{
    begin_with(_i ? NO_WAIT : NONE);
    pid_t sender = child_start(send_unfinished, NULL);
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    accel_channel *cue = channel_named("cue", ACCEL_SEND);
    assert_ok(accel_stream_set_waiting(current_stream(), ACCEL_WAIT_IN_STREAM));
    accel_tensor *message = accel_channel_recv(channel, PATIENCE);
    accel_tensor *copy = accel_tensor_copy(message, NULL);
    if (_i)
        finish_streams();
    assert_ok(accel_channel_give(cue, number(cpu, 0), 0));
    child_join(sender);
    ck_assert_int_eq(bytes_are(copy, 1), !_i);
    accel_tensor_release(copy);
    accel_tensor_release(message);
    accel_channel_close(cue);
    accel_channel_close(channel);
}
END_TEST

START_TEST(an_early_reuse_is_caught)
{
    begin_with(_i ? EARLY_REUSE : NONE);
    accel_stream *slow = side_stream();
    accel_tensor *copy = bytes_new(test_device(), BYTES);
    accel_tensor *source = bytes_filled(current_stream(), BYTES, 1);
    finish_streams();
    sim->hold(accel_stream_handle(slow));
    bytes_copy(slow, copy, source);
    accel_tensor_release(source);
    accel_tensor *other = bytes_new(test_device(), 1); /* takes over what still knows of the read */
    accel_tensor *next = bytes_new(test_device(), BYTES);
    mutation = NONE;
    bytes_fill(current_stream(), next, 2);
    assert_ok(accel_stream_synchronize(current_stream(), ACCEL_FOREVER));
    sim->release(NULL);
    ck_assert_int_eq(bytes_are(copy, 1), !_i);
    ck_assert_int_eq(sim->races() > 0, _i);
    accel_tensor_release(next);
    accel_tensor_release(other);
    accel_tensor_release(copy);
    accel_stream_close(slow);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpu mutants");
    TCase *tests = test_case_gpu(suite, "mutants");
    tcase_add_loop_test(tests, a_removed_wait_is_caught, 0, 2);
    tcase_add_loop_test(tests, an_early_reuse_is_caught, 0, 2);
    return suite;
}
