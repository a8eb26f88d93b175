/* Writers that end, or fault, with work in flight on a GPU. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/peer.h"
#include "tests/support/queued.h"

const bool suite_runs_on_gpu = true;

enum { BYTES = 4096, FINISHED = 1, UNFINISHED = 2 };

static void give(accel_channel *channel, accel_tensor *tensor)
{
    require(accel_channel_give(channel, tensor, PATIENCE) == ACCEL_OK);
}

static accel_tensor *receive(accel_channel *channel)
{
    accel_tensor *tensor = accel_channel_recv(channel, PATIENCE);
    require(tensor);
    return tensor;
}

static bool is_lost(const accel_tensor *tensor)
{
    return accel_tensor_wait(tensor, PATIENCE) == ACCEL_DATA_LOSS;
}

/* The simulator runs the held work some time after the kill, as a GPU may. */
static void write_and_hang(void *name)
{
    accel_channel *channel = channel_named(name, ACCEL_SEND);
    give(channel, bytes_filled(current_stream(), BYTES, FINISHED));
    finish_streams();
    sim->hold(NULL);
    give(channel, bytes_filled(current_stream(), BYTES, UNFINISHED));
    sleep_until_killed();
}

/* It has no CUDA. */
static void expect_loss(void *unused)
{
    (void)unused;
    accel_tensor *tensor = receive(channel_named("onward", ACCEL_RECV));
    require(is_lost(tensor) && sim->calls(NULL) == 0);
}

struct killing {
    pid_t writer;
    pid_t daemon; /* or 0 */
};

static void kill_soon(void *argument)
{
    const struct killing *killing = argument;
    sleep_ms(20);
    require(!killing->daemon || kill(killing->daemon, SIGKILL) == 0);
    require(kill(killing->writer, SIGKILL) == 0);
}

static void join_without_starting_daemons(void)
{
    accel_context_options options = {sizeof options, .flags = ACCEL_CONTEXT_NO_AUTOSTART};
    assert_eventually((context = accel_context_open(TEST_DOMAIN, &options)));
    cpu = accel_device_current(context);
}

START_TEST(a_killed_writers_unfinished_tensors_are_lost_and_so_is_what_comes_of_them)
{
    need_simulator();
    bool waits_in_stream = _i % 2, kills_daemon = _i / 2;
    pid_t daemon = start_daemon_by_hand();
    join_without_starting_daemons();
    pid_t writer = child_start(write_and_hang, (char[]){"c"});
    pid_t third = child_start(expect_loss, NULL);
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    accel_channel *onward = channel_named("onward", ACCEL_SEND);
    accel_scope *scope = accel_scope_begin();
    accel_tensor *finished = receive(channel), *unfinished = receive(channel);
    accel_tensor *unrelated = accel_tensor_copy(finished, NULL);
    accel_tensor *result = accel_tensor_share(unfinished);
    if (waits_in_stream) {
        assert_ok(accel_stream_set_waiting(current_stream(), ACCEL_WAIT_IN_STREAM));
        result = accel_tensor_copy(accel_tensor_copy(unfinished, NULL), NULL);
        unrelated = accel_tensor_copy(finished, NULL); /* behind the wait */
    }
    assert_ok(accel_channel_send(onward, result, 0));
    assert_eventually(accel_channel_length(onward) == 0);

    pid_t killer = child_start(kill_soon, &(struct killing){writer, kills_daemon ? daemon : 0});
    ck_assert(!waits_in_stream || bytes_are(unrelated, FINISHED));
    assert_null(accel_tensor_copy(result, NULL), ACCEL_DATA_LOSS, "died");
    assert_null(accel_tensor_data(result), ACCEL_DATA_LOSS, "never finished");
    child_join(killer);
    child_join(third);
    child_kill(writer);

    sleep_ms(150); /* past the late writes */
    assert_null(accel_tensor_mutable_data(unfinished), ACCEL_DATA_LOSS, "died");
    ck_assert(is_lost(result) && bytes_are(finished, FINISHED) && bytes_are(unrelated, FINISHED));
    ck_assert_int_eq(accel_scope_end(scope), ACCEL_DATA_LOSS);
    if (kills_daemon) {
        child_kill(daemon);
        start_daemon_by_hand();
    }
    accel_channel_close(onward);
    accel_channel_close(channel);
    assert_eventually(run_program("accelctl", "check", TEST_DOMAIN, NULL) == 0);
    assert_eventually(stats_of(context).tensors == 0);
    accel_context_close(context);
}
END_TEST

/* A record has room for one source, so the second is waited for on the host. */
START_TEST(a_result_of_two_unfinished_writers_is_lost_with_either)
{
    need_simulator();
    static char names[][2] = {"a", "b"};
    pid_t writers[2];
    accel_stream_use uses[3];
    for (int i = 0; i < 2; i++)
        writers[i] = child_start(write_and_hang, names[i]);
    for (int i = 0; i < 2; i++) {
        accel_channel *channel = channel_named(names[i], ACCEL_RECV);
        accel_tensor_release(receive(channel));
        uses[i] = (accel_stream_use){.tensor = receive(channel)};
        accel_channel_close(channel);
    }
    uses[2] = (accel_stream_use){bytes_filled(current_stream(), BYTES, 9),
                                 .flags = ACCEL_STREAM_USE_WRITE};
    assert_ok(accel_stream_set_waiting(current_stream(), ACCEL_WAIT_IN_STREAM));
    pid_t killer = child_start(kill_soon, &(struct killing){writers[1], 0});
    assert_fails(accel_stream_begin(current_stream(), 3, uses), ACCEL_DATA_LOSS, "died");
    child_join(killer);
    child_kill(writers[0]);
    child_kill(writers[1]);
    ck_assert(bytes_are(uses[2].tensor, 9));
    for (int i = 0; i < 3; i++)
        accel_tensor_release(uses[i].tensor);
}
END_TEST

enum { RELEASED, HELD, UNDECLARED, DOWNLOADED, PLACES };

static void die_writing(void *place)
{
    accel_channel *channel = channel_named("c", ACCEL_SEND);
    accel_tensor *source = bytes_filled(current_stream(), BYTES, UNFINISHED);
    accel_tensor_release(accel_tensor_copy(source, cpu));
    accel_tensor *exposed = bytes_new(test_device(), BYTES);
    void *address = *(int *)place == UNDECLARED ? accel_tensor_mutable_data(exposed) : NULL;
    void *own = own_stream_create(test_device());
    finish_streams();
    sim->hold(address ? own : NULL);
    if (address)
        own_stream_fill(own, address, UNFINISHED, BYTES);
    else if (*(int *)place == RELEASED)
        accel_tensor_release(accel_tensor_copy(source, NULL));
    else if (*(int *)place == HELD)
        require(accel_tensor_copy(source, NULL));
    if (address)
        finish_streams();
    give(channel, source);
    if (*(int *)place == DOWNLOADED) {
        accel_channel_close(channel);
        accel_tensor_copy(bytes_new(test_device(), BYTES), cpu); /* never returns */
    }
    sleep_until_killed();
}

START_TEST(late_writes_reach_no_later_tensor)
{
    need_simulator();
    pid_t writer = child_start(die_writing, &_i);
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    accel_tensor *neighbour = receive(channel);
    accel_tensor *zeros = accel_tensor_zeros(cpu, ACCEL_UINT8, SHAPE(2 * BYTES));
    accel_tensor *cleared = accel_tensor_view(zeros, SHAPE(BYTES), NULL, 0);
    const accel_device *place = _i == DOWNLOADED ? cpu : test_device();
    sleep_ms(20); /* for the download to be queued */
    child_kill(writer);
    assert_eventually(stats_of(context).members == 1);

    accel_tensor *later[40];
    for (size_t i = 0; i < 40; i++)
        later[i] = accel_tensor_copy(cleared, place);
    sleep_ms(150);
    for (size_t i = 0; i < 40; i++) {
        ck_assert(bytes_are(later[i], 0));
        accel_tensor_release(later[i]);
    }
    ck_assert(bytes_are(neighbour, UNFINISHED));
    accel_tensor_release(neighbour);
    accel_tensor_release(cleared);
    accel_tensor_release(zeros);
    accel_channel_close(channel);
    if (_i == HELD) /* the quarantine ends with the segment */
        assert_eventually(sim->device_bytes() == 0);
}
END_TEST

/* Each writer leaves a finished tensor, which keeps its quarantined segment. */
START_TEST(quarantined_segments_do_not_make_later_ones_larger)
{
    need_simulator();
    enum { DEATHS = 8 };
    accel_channel *channel = channel_with("c", ACCEL_RECV, .flags = ACCEL_CHANNEL_KEEP_OPEN);
    accel_scope *scope = accel_scope_begin();
    uint64_t first = 0;
    for (uint64_t deaths = 1; deaths <= DEATHS; deaths++) {
        pid_t writer = child_start(write_and_hang, (char[]){"c"});
        receive(channel);
        accel_tensor_release(receive(channel));
        child_kill(writer);
        assert_eventually(stats_of(context).members == 1);
        first = first ? first : stats_of(context).gpu_bytes_reserved;
        ck_assert_uint_eq(stats_of(context).gpu_bytes_reserved, deaths * first);
    }
    assert_ok(accel_scope_end(scope));
    accel_channel_close(channel);
}
END_TEST

/* As the streams of many writers would, but far sooner. Gives how many it had. */
static uint32_t fail_every_timeline(void)
{
    const size_t bytes = ACCEL_SHM_MAX_TIMELINES * sizeof(struct accel_shm_timeline);
    int memory, peer = peer_join(&memory);
    struct accel_shm_timeline *timelines =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory,
             (off_t)accel_shm_offset(ACCEL_SHM_TIMELINES));
    ck_assert_ptr_ne(timelines, MAP_FAILED);
    uint32_t count = 0;
    struct accel_msg_reply reply;
    for (; (reply = peer_ask(peer, ACCEL_MSG_TIMELINE, NULL)).status == ACCEL_OK; count++)
        timelines[reply.index].begun++;
    ck_assert_msg(strstr(reply.text, "limit of 65535 streams"), "%s", reply.text);
    munmap(timelines, bytes);
    close(memory);
    close(peer);
    return count;
}

START_TEST(failed_timelines_are_used_again_unless_they_tell_of_a_loss)
{
    need_simulator();
    if (IS_SANITIZED)
        skip_test("it is too large to run under a sanitizer");
    pid_t writer = child_start(write_and_hang, (char[]){"c"});
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    accel_tensor *finished = receive(channel), *unfinished = receive(channel);
    child_kill(writer);
    assert_eventually(stats_of(context).members == 1);
    ck_assert_uint_eq(fail_every_timeline(), 65534);
    assert_eventually(stats_of(context).members == 1);

    accel_tensor *fresh = bytes_filled(current_stream(), BYTES, 3);
    ck_assert(bytes_are(fresh, 3) && bytes_are(finished, FINISHED) && is_lost(unfinished));
    accel_tensor_release(fresh);
    accel_tensor_release(finished);
    accel_tensor_release(unfinished);
    accel_channel_close(channel);
}
END_TEST

static void end_cleanly(void *closes)
{
    setenv("CUSIM_LINGER_MS", "0", 1);
    join_domain();
    accel_channel *channel = channel_named("c", ACCEL_SEND);
    if (sim)
        sim->delay(30000, 30000);
    give(channel, patterned(5, 1000));
    if (!*(int *)closes)
        exit(0);
    accel_channel_close(channel);
    accel_context_close(context);
}

START_TEST(a_clean_end_loses_nothing)
{
    fflush(stdout);
    child_join(child_start(end_cleanly, &_i));
    join_domain();
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    accel_tensor *tensor = receive(channel);
    ck_assert(has_pattern(tensor) && number_in(tensor) == 5);
    accel_channel_close(channel);
    accel_context_close(context);
    accel_tensor_release(accel_tensor_copy(tensor, NULL)); /* a closed context still works */
    accel_tensor_release(tensor);
    ck_assert(!sim || sim->usage().streams + sim->usage().events + sim->usage().registrations == 0);
}
END_TEST

/* With a code, the stream stands still, and the driver says that instead of an illegal address. */
static void fault_and_stay(void *code)
{
    accel_channel *channel = channel_named("c", ACCEL_SEND);
    accel_stream *stream = current_stream();
    accel_tensor *tensor = bytes_new(test_device(), BYTES);
    sim->hold(NULL);
    sim->fault(accel_stream_handle(stream));
    bytes_fill(stream, tensor, UNFINISHED);
    if (*(int *)code)
        sim->fail_call("cuStreamQuery", 0, *(int *)code);
    else
        sim->release(NULL);
    require(accel_stream_synchronize(stream, PATIENCE) == ACCEL_DATA_LOSS);
    require(accel_stream_begin(stream, 0, NULL) == ACCEL_UNAVAILABLE);
    give(channel, tensor);
    sleep_until_killed();
}

START_TEST(a_fault_in_a_living_writer_hangs_nobody)
{
    need_simulator();
    enum { CONTEXT_IS_DESTROYED = 709, UNKNOWN = 999 };
    pid_t writer = child_start(fault_and_stay, &(int[]){0, CONTEXT_IS_DESTROYED, UNKNOWN}[_i]);
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    accel_tensor *tensor = receive(channel);
    assert_null(accel_tensor_data(tensor), ACCEL_DATA_LOSS, "fault");
    accel_tensor_release(tensor);
    accel_tensor *fresh = bytes_filled(current_stream(), BYTES, 3);
    ck_assert(bytes_are(fresh, 3));
    accel_tensor_release(fresh);
    child_kill(writer);
    accel_channel_close(channel);
}
END_TEST

static void echo_in_stream(void *unused)
{
    (void)unused;
    require(accel_stream_set_waiting(current_stream(), ACCEL_WAIT_IN_STREAM) == ACCEL_OK);
    accel_tensor *tensor = receive(channel_named("there", ACCEL_RECV));
    give(channel_named("back", ACCEL_SEND), accel_tensor_copy(tensor, NULL));
    finish_streams();
}

/* Were this process killed, the other's stream would be released, and a second stream here could
 * still finish. Its result would have no lost point to show that it is rubbish. */
START_TEST(what_comes_back_of_unfinished_work_is_used_only_on_its_stream)
{
    need_simulator();
    pid_t echo = child_start(echo_in_stream, NULL);
    accel_channel *there = channel_named("there", ACCEL_SEND);
    accel_channel *back = channel_named("back", ACCEL_RECV);
    accel_stream *first = current_stream(), *second = side_stream();
    assert_ok(accel_stream_set_waiting(first, ACCEL_WAIT_IN_STREAM));
    assert_ok(accel_stream_set_waiting(second, ACCEL_WAIT_IN_STREAM));
    accel_scope *scope = accel_scope_begin();
    sim->hold(accel_stream_handle(first));
    accel_tensor *sent = bytes_filled(first, BYTES, 5), *on_first = bytes_new(test_device(), BYTES),
                 *on_second = bytes_new(test_device(), BYTES);
    assert_ok(accel_channel_send(there, sent, PATIENCE));
    accel_tensor *returned = receive(back);
    bytes_copy(first, on_first, returned);
    release_soon();
    bytes_copy(second, on_second, returned);
    assert_ok(accel_tensor_wait(sent, 0));
    ck_assert(bytes_are(on_first, 5) && bytes_are(on_second, 5));
    assert_ok(accel_scope_end(scope));
    child_join(echo);
    accel_stream_close(second);
    accel_channel_close(back);
    accel_channel_close(there);
}
END_TEST

enum { WRITERS = 12 };

/* A tensor's length says what it holds. */
static void write_for_ever(void *name)
{
    accel_channel *channel = channel_with(name, ACCEL_SEND, .capacity = 8);
    accel_tensor *ballast = bytes_new(test_device(), sim ? BYTES : 256 << 20);
    if (sim)
        sim->delay(0, 3000);
    for (unsigned char byte = 0;; byte++) {
        bytes_fill(current_stream(), ballast, 0);
        give(channel, bytes_filled(current_stream(), BYTES - byte, byte));
    }
}

static void write_on_cue(void *name)
{
    accel_channel *cue = channel_with("cue", ACCEL_RECV, .flags = ACCEL_CHANNEL_KEEP_OPEN);
    accel_channel *answer = channel_named("pid", ACCEL_SEND);
    accel_tensor_release(receive(cue));
    give(answer, number(cpu, getpid()));
    write_for_ever(name);
}

START_TEST(under_random_kills_each_result_is_right_or_lost)
{
    accel_channel *cue = channel_named("cue", ACCEL_SEND);
    accel_channel *pids = channel_with("pid", ACCEL_RECV, .flags = ACCEL_CHANNEL_KEEP_OPEN);
    for (int i = 0; i < WRITERS; i++) {
        setenv("CUSIM_LINGER_MS", i % 2 ? "0" : "100", 1); /* its work stops with it, or goes on */
        child_start(write_on_cue, (char[]){"c"});
    }
    accel_channel *channel =
        channel_with("c", ACCEL_RECV, .capacity = 8, .flags = ACCEL_CHANNEL_KEEP_OPEN);
    assert_ok(accel_stream_set_waiting(current_stream(), (accel_waiting)_i));
    uint64_t seed = 1;
    int right = 0;
    for (int i = 0; i < WRITERS; i++) {
        give(cue, number(cpu, 0));
        pid_t writer = (pid_t)receive_number(pids);
        accel_tensor *results[32];
        size_t count = 0, before_kill = 1 + random_below(&seed, 20);
        for (accel_tensor *message;
             (message = accel_channel_recv(channel, count < before_kill ? PATIENCE : 0));) {
            results[count] = accel_tensor_copy(message, NULL);
            ck_assert(results[count] || accel_last_status() == ACCEL_DATA_LOSS);
            accel_tensor_release(message);
            /* Waiting in the stream, this loop can outrun every writer. So some results are made to
             * finish before the kill, and those must survive it. */
            if (count == 0 && i % 3 == 0)
                assert_ok(accel_tensor_wait(results[0], PATIENCE));
            if (++count == before_kill)
                child_kill(writer);
        }
        while (count-- > 0) {
            bool is_gone = !results[count] || is_lost(results[count]);
            right += !is_gone;
            ck_assert(is_gone ||
                      bytes_are(results[count],
                                (unsigned char)(BYTES - accel_tensor_elements(results[count]))));
            accel_tensor_release(results[count]);
        }
    }
    ck_assert_int_ge(right, WRITERS / 3);
    accel_channel_close(channel);
    accel_channel_close(pids);
    accel_channel_close(cue);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpu loss");
    if (!on_gpu)
        return suite;
    TCase *bare = test_case_bare(suite, "own domain");
    tcase_add_loop_test(
        bare, a_killed_writers_unfinished_tensors_are_lost_and_so_is_what_comes_of_them, 0, 4);
    tcase_add_loop_test(bare, a_clean_end_loses_nothing, 0, 2);
    TCase *tests = test_case(suite, "loss");
    tcase_add_test(tests, a_result_of_two_unfinished_writers_is_lost_with_either);
    tcase_add_loop_test(tests, late_writes_reach_no_later_tensor, 0, PLACES);
    tcase_add_test(tests, quarantined_segments_do_not_make_later_ones_larger);
    tcase_add_test(tests, failed_timelines_are_used_again_unless_they_tell_of_a_loss);
    tcase_add_loop_test(tests, a_fault_in_a_living_writer_hangs_nobody, 0, 3);
    tcase_add_test(tests, what_comes_back_of_unfinished_work_is_used_only_on_its_stream);
    tcase_add_loop_test(tests, under_random_kills_each_result_is_right_or_lost, 0, 2);
    return suite;
}
