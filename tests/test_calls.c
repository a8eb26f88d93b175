/* Calls: answers and failures, batches, giving up, descriptors and threads. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/calls.h"

const bool suite_runs_on_gpu = true;

START_TEST(tensors_go_there_and_back_without_a_copy)
{
    accel_server *server = server_with(NULL);
    accel_client *client = client_with(NULL);
    accel_tensor *tensor = patterned(7, 16);
    if (_i == 1) {
        accel_tensor *view = accel_tensor_view(tensor, SHAPE(2, 4), NULL, 0);
        accel_tensor_release(tensor);
        tensor = view;
    }
    const void *storage = accel_tensor_data(tensor);
    accel_call_id id = accel_client_submit(client, tensor, 9, ACCEL_CALL_GIVE, 0);
    accel_request request = take(server);
    ck_assert_uint_eq(request.id, id);
    ck_assert_ptr_eq(accel_tensor_mutable_data(request.argument), storage);
    assert_ok(accel_server_give(server, id, request.argument));
    accel_completion completion = collect(client);
    ck_assert(completion.id == id && completion.tag == 9 && completion.status == ACCEL_OK);
    ck_assert_str_eq(completion.message, "");
    ck_assert_int_eq(accel_tensor_ndim(completion.result), 1 + _i);
    ck_assert_ptr_eq(accel_tensor_mutable_data(completion.result), storage);

    /* What is not given stays a value. */
    id = accel_client_submit(client, completion.result, 0, 0, 0);
    request = take(server);
    ck_assert_ptr_eq(accel_tensor_data(request.argument), storage);
    ck_assert_ptr_ne(accel_tensor_mutable_data(request.argument), storage);
    assert_ok(accel_server_reply(server, id, request.argument));
    accel_tensor_release(completion.result);
    completion = collect(client);
    ck_assert_ptr_eq(accel_tensor_data(completion.result), accel_tensor_data(request.argument));
    accel_tensor_release(completion.result);
    accel_tensor_release(request.argument);
    accel_client_close(client);
    accel_server_close(server);
}
END_TEST

static void serve_sums(void *unused)
{
    (void)unused;
    accel_server *server = server_with(NULL);
    for (;;) {
        accel_scope *scope = accel_scope_begin();
        accel_request request = take(server);
        accel_tensor *sum = NULL;
        if (request.argument)
            sum = accel_add(accel_variant_at(request.argument, 0),
                            accel_variant_at(request.argument, 1));
        require(
            (request.argument && !sum
                 ? accel_server_fail(server, request.id, accel_last_status(), accel_last_error())
                 : accel_server_give(server, request.id, sum)) == ACCEL_OK);
        accel_scope_end(scope);
    }
}

START_TEST(another_process_answers_with_a_result_nothing_or_an_error)
{
    pid_t child = child_start(serve_sums, NULL);
    accel_client *client = client_with(NULL);
    accel_tensor *items[] = {number(test_device(), 2), number(test_device(), 3)};
    accel_tensor *pair = accel_variant_list(context, 2, items);
    accel_tensor *single = accel_variant_list(context, 1, items);
    accel_tensor *result = pair;
    assert_ok(accel_client_call(client, NULL, &result, PATIENCE));
    ck_assert_ptr_null(result);
    assert_ok(accel_client_call(client, pair, NULL, PATIENCE));
    assert_ok(accel_client_call(client, pair, &result, PATIENCE));
    ck_assert_int_eq(take_number(result), 5);
    assert_fails(accel_client_call(client, single, &result, PATIENCE), ACCEL_INVALID_ARGUMENT,
                 "accel_client_call: the service \"f\" failed: accel_variant_at: index 1 is out");
    child_kill(child);
    accel_tensor_release(single);
    accel_tensor_release(pair);
    accel_tensor_release(items[0]);
    accel_tensor_release(items[1]);
    accel_client_close(client);
}
END_TEST

START_TEST(every_status_arrives_with_its_message)
{
    static char long_message[2000];
    memset(long_message, '%', sizeof long_message - 1);
    accel_server *server = server_with(NULL);
    accel_client *client = client_with(NULL);
    for (accel_status status = ACCEL_INVALID_ARGUMENT; status <= ACCEL_INTERNAL; status++) {
        ck_assert(accel_client_submit(client, NULL, 0, 0, 0));
        assert_ok(accel_server_fail(server, take(server).id, status,
                                    status % 2 ? "%s%s bad" : long_message));
        accel_completion completion = collect(client);
        ck_assert(completion.status == status && !completion.result);
        ck_assert_ptr_nonnull(strstr(completion.message, status % 2 ? ": %s%s bad" : ": %%%%"));
    }
    accel_client_close(client);
    accel_server_close(server);
}
END_TEST

enum { MODEL_CALLS = 3000 };
enum stage { UNUSED, QUEUED, TAKEN, ANSWERED, ABANDONED, FINISHED };

/* What each call so far should be, by its value. */
struct model {
    accel_server *server;
    accel_client *client;
    int capacity;
    int count;
    enum stage stages[MODEL_CALLS];
    accel_call_id ids[MODEL_CALLS];
};

static int model_count(const struct model *model, enum stage stage)
{
    int count = 0;
    for (int i = 0; i < model->count; i++)
        count += model->stages[i] == stage;
    return count;
}

/* The next call at that stage, going round from `from`, or -1. */
static int model_find(const struct model *model, enum stage stage, int from)
{
    for (int i = 0; i < model->count; i++)
        if (model->stages[(from + i) % model->count] == stage)
            return (from + i) % model->count;
    return -1;
}

static void model_submit(struct model *model)
{
    int value = model->count;
    int oldest = model_find(model, QUEUED, 0);
    bool has_room = value - model_count(model, FINISHED) < model->capacity &&
                    (oldest < 0 || value - oldest < model->capacity);
    accel_tensor *argument = number(cpu, value);
    model->ids[value] =
        accel_client_submit(model->client, argument, (uint64_t)value, ACCEL_CALL_GIVE, 0);
    require((model->ids[value] != 0) == has_room);
    if (has_room)
        model->stages[model->count++] = QUEUED;
    else
        require(accel_last_status() == ACCEL_TIMED_OUT && take_number(argument) == value);
}

static void model_take(struct model *model)
{
    int oldest = model_find(model, QUEUED, 0);
    accel_request request;
    require(accel_server_recv(model->server, &request, 0) ==
            (oldest < 0 ? ACCEL_TIMED_OUT : ACCEL_OK));
    if (oldest < 0)
        return;
    require(request.id == model->ids[oldest] && take_number(request.argument) == oldest);
    model->stages[oldest] = TAKEN;
}

static void model_answer(struct model *model, int value)
{
    enum stage stage = model->stages[value];
    bool is_owed = stage == TAKEN || stage == ABANDONED;
    require(accel_server_is_awaited(model->server, model->ids[value]) == (stage == TAKEN));
    accel_tensor *result = number(cpu, -value);
    require(accel_server_reply(model->server, model->ids[value], result) ==
            (is_owed ? ACCEL_OK : ACCEL_NOT_FOUND));
    accel_tensor_release(result);
    if (is_owed)
        model->stages[value] = stage == TAKEN ? ANSWERED : FINISHED;
}

static void model_cancel(struct model *model, int value)
{
    enum stage stage = model->stages[value];
    require(accel_client_cancel(model->client, model->ids[value]) ==
            (stage < ABANDONED ? ACCEL_OK : ACCEL_NOT_FOUND));
    if (stage < ABANDONED)
        model->stages[value] = stage == TAKEN ? ABANDONED : FINISHED;
}

/* With a negative value, it collects any. */
static void model_finish(struct model *model, int value)
{
    accel_completion completion;
    enum stage stage = value >= 0                            ? model->stages[value]
                       : model_find(model, ANSWERED, 0) >= 0 ? ANSWERED
                                                             : QUEUED;
    accel_status status = value < 0
                              ? accel_client_collect(model->client, &completion, 0)
                              : accel_client_wait(model->client, model->ids[value], &completion, 0);
    require(status == (stage == ANSWERED  ? ACCEL_OK
                       : stage < ANSWERED ? ACCEL_TIMED_OUT
                                          : ACCEL_NOT_FOUND));
    if (status != ACCEL_OK)
        return;
    require(value < 0 || completion.tag == (uint64_t)value);
    require(model->stages[completion.tag] == ANSWERED &&
            completion.id == model->ids[completion.tag]);
    require(take_number(completion.result) == -(int64_t)completion.tag);
    model->stages[completion.tag] = FINISHED;
}

START_TEST(random_steps_match_a_plain_model)
{
    static const int capacities[] = {1, 2, 5, 300};
    static struct model model;
    model.capacity = capacities[_i];
    model.server = server_with(OPTIONS(.capacity = (uint32_t)model.capacity));
    model.client = client_with(NULL);
    uint64_t seed = 8;
    model_submit(&model);
    for (int step = 0; step < MODEL_CALLS - 1; step++) {
        /* Mostly a call that is under way, and sometimes one whose id is stale. */
        int from = (int)random_below(&seed, (uint64_t)model.count);
        int value = model_find(&model, QUEUED + (int)random_below(&seed, 5), from);
        int owed = model_find(&model, step % 2 ? TAKEN : ABANDONED, from);
        uint64_t choice = random_below(&seed, 12);
        if (choice < 4)
            model_submit(&model);
        else if (choice < 7)
            model_take(&model);
        else if (choice < 9)
            model_answer(&model, owed < 0 ? from : owed);
        else if (choice < 10)
            model_cancel(&model, value < 0 ? from : value);
        else
            model_finish(&model, choice == 10 ? -1 : value);
    }
    ck_assert_int_gt(model.count, 50);
    ck_assert_uint_eq(stats_of(context).tensors,
                      model_count(&model, QUEUED) + model_count(&model, ANSWERED));
    assert_prints(0, "", "check", TEST_DOMAIN);
    accel_client_close(model.client);
    accel_server_close(model.server);
}
END_TEST

START_TEST(more_answers_than_the_completion_ring_holds_all_arrive_once)
{
    enum { CALLS = ACCEL_SERVICE_DEFAULT_CAPACITY };
    accel_server *server = server_with(NULL);
    accel_client *client = client_with(NULL);
    for (int round = 0; round < 2; round++) {
        bool seen[CALLS] = {0};
        for (int i = 0; i < CALLS; i++)
            submit_number(client, i);
        for (int i = 0; i < CALLS; i++)
            negate(server, take(server));
        for (int i = 0; i < CALLS; i++) {
            accel_completion completion = collect(client);
            require(take_number(completion.result) == -(int64_t)completion.tag &&
                    !seen[completion.tag]);
            seen[completion.tag] = true;
        }
        assert_fails(accel_client_collect(client, &(accel_completion){0}, 0), ACCEL_TIMED_OUT,
                     "has no answer");
    }
    accel_client_close(client);
    accel_server_close(server);
}
END_TEST

START_TEST(calls_that_time_out_with_no_server_never_fill_the_service)
{
    accel_client *client = client_with(OPTIONS(.capacity = 2));
    for (int i = 0; i < 7; i++)
        assert_fails(call_number(client, i, MILLISECONDS), ACCEL_TIMED_OUT,
                     "has no answer after 1000000 ns");
    ck_assert_uint_eq(stats_of(context).tensors, 0);
    accel_server *server = server_with(NULL);
    assert_fails(accel_server_recv(server, &(accel_request){0}, 0), ACCEL_TIMED_OUT, "no call");
    accel_server_close(server);
    accel_client_close(client);
}
END_TEST

static void answer_late(void *client)
{
    accel_server *server = server_with(NULL);
    accel_request late = take(server);
    kill(getppid(), SIGUSR1);
    accel_request next = take(server);
    require(!accel_server_is_awaited(server, late.id));
    negate(server, late);
    negate(server, next);
    accel_server_close(server);
    accel_client_close(client);
}

static accel_client *interrupted;

static void interrupt(int signal)
{
    (void)signal;
    accel_client_interrupt(interrupted);
}

START_TEST(a_late_reply_is_freed_and_not_taken_for_the_next)
{
    interrupted = client_with(NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = interrupt}, NULL);
    pid_t child = child_start(answer_late, interrupted);
    assert_fails(call_number(interrupted, 1, PATIENCE), ACCEL_INTERRUPTED, "was interrupted");
    assert_ok(call_number(interrupted, 2, PATIENCE));
    child_join(child);
    ck_assert_uint_eq(stats_of(context).tensors, 0);
    accel_client_close(interrupted);
}
END_TEST

START_TEST(a_batch_ends_when_it_is_full_or_has_lingered)
{
    accel_server *server = server_with(NULL);
    accel_client *client = client_with(NULL);
    accel_request requests[4];
    ck_assert_uint_eq(accel_server_recv_batch(server, 4, requests, PATIENCE, 0), 0);
    assert_error(ACCEL_TIMED_OUT, "no call");
    for (uint64_t i = 0; i < 8; i++)
        ck_assert(accel_client_submit(client, NULL, i, 0, 0));
    ck_assert_uint_eq(accel_server_recv_batch(server, 4, requests, ACCEL_FOREVER, 0), 4);
    ck_assert_uint_eq(accel_server_recv_batch(server, 1, requests, ACCEL_FOREVER, 0), 1);
    ck_assert_uint_eq(accel_server_recv_batch(server, 4, requests, MILLISECONDS, 0), 3);

    /* An interrupt loses neither the batch nor itself. */
    ck_assert(accel_client_submit(client, NULL, 0, 0, 0));
    accel_server_interrupt(server);
    ck_assert_uint_eq(accel_server_recv_batch(server, 4, requests, ACCEL_FOREVER, 0), 1);
    assert_fails(accel_server_recv(server, requests, PATIENCE), ACCEL_INTERRUPTED, "interrupted");

    pid_t child = child_start(submit_slowly, NULL);
    ck_assert_uint_eq(accel_server_recv_batch(server, 3, requests, PATIENCE, PATIENCE), 3);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(take_number(requests[i].argument), i);
    child_kill(child);
    accel_client_close(client);
    accel_server_close(server);
}
END_TEST

START_TEST(a_descriptor_is_readable_when_a_call_would_not_wait)
{
    accel_server *server = server_with(OPTIONS(.capacity = 1));
    int requests = accel_server_fd(server);
    accel_request request;
    /* Each client gets the last one's port, and a new FIFO. */
    for (int round = 0; round < 3; round++) {
        accel_client *client = client_with(NULL);
        int room = accel_client_fd(client, ACCEL_SEND);
        int answers = accel_client_fd(client, ACCEL_RECV);
        ck_assert_int_eq(accel_server_recv(server, &request, 0), ACCEL_TIMED_OUT);
        ck_assert_int_eq(accel_client_collect(client, &(accel_completion){0}, 0), ACCEL_TIMED_OUT);
        ck_assert(is_readable(room, 0) && !is_readable(answers, 0) && !is_readable(requests, 0));
        submit_number(client, round);
        ck_assert_uint_eq(accel_client_submit(client, NULL, 0, 0, 0), 0);
        ck_assert(!is_readable(room, 0) && !is_readable(answers, 0) && is_readable(requests, 0));
        negate(server, take(server));
        ck_assert(is_readable(answers, 0));
        ck_assert_uint_eq(accel_client_submit(client, NULL, 0, 0, 0), 0);
        ck_assert(!is_readable(room, 0));
        ck_assert_int_eq(take_number(collect(client).result), -round);
        ck_assert(is_readable(room, 0));
        ck_assert_int_eq(accel_client_collect(client, &(accel_completion){0}, 0), ACCEL_TIMED_OUT);
        accel_client_close(client);
    }
    /* The server does not look for the FIFO of one that does not poll. */
    accel_client *client = client_with(NULL);
    submit_number(client, 1);
    negate(server, take(server));
    ck_assert_ptr_null(strstr(accel_last_error(), "FIFO"));
    accel_client_close(client);
    accel_server_close(server);
}
END_TEST

enum { THREAD_CALLS = 400 };

static void *serve_until_interrupted(void *server)
{
    accel_request requests[3];
    size_t count;
    while ((count = accel_server_recv_batch(server, 3, requests, 0, PATIENCE)) > 0)
        for (size_t i = 0; i < count; i++)
            negate(server, requests[i]);
    require(accel_last_status() == ACCEL_INTERRUPTED);
    return NULL;
}

static void *call_in_every_way(void *client)
{
    for (int64_t i = 0; i < THREAD_CALLS; i++) {
        accel_completion completion;
        require(call_number(client, i, PATIENCE) == ACCEL_OK);
        accel_call_id id = accel_client_submit(client, number(cpu, i), 0,
                                               ACCEL_CALL_GIVE | ACCEL_CALL_UNLISTED, PATIENCE);
        require(i % 2 ? accel_client_cancel(client, id) == ACCEL_OK
                      : accel_client_wait(client, id, &completion, PATIENCE) == ACCEL_OK &&
                            take_number(completion.result) == -i);
        submit_number(client, i);
        completion = collect(client); /* any thread's */
        require(take_number(completion.result) == -(int64_t)completion.tag);
    }
    return NULL;
}

START_TEST(threads_share_a_client_and_servers_a_name)
{
    accel_server *servers[] = {server_with(OPTIONS(.capacity = 4, .flags = ACCEL_SERVICE_NO_SPIN)),
                               server_with(OPTIONS(.spin_ns = 2000))};
    accel_client *client = client_with(OPTIONS(.spin_ns = 2000));
    pthread_t threads[5];
    for (int i = 0; i < 5; i++)
        require(pthread_create(&threads[i], NULL,
                               i < 2 ? serve_until_interrupted : call_in_every_way,
                               i < 2 ? (void *)servers[i] : client) == 0);
    for (int i = 4; i >= 0; i--) {
        if (i < 2)
            accel_server_interrupt(servers[i]);
        pthread_join(threads[i], NULL);
    }
    accel_client_close(client);
    ck_assert_uint_eq(stats_of(context).tensors, 0);
    accel_server_close(servers[0]);
    accel_server_close(servers[1]);
}
END_TEST

START_TEST(bad_options_and_calls_are_refused_by_name)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    assert_null(accel_server_open(context, "", NULL), bad, "name");
    assert_null(accel_client_open(NULL, "f", NULL), bad, "context is NULL");
    assert_null(accel_server_open(context, "f", OPTIONS(.flags = ACCEL_SERVICE_KEEP_OPEN)), bad,
                "do not suit a server");
    assert_null(accel_client_open(context, "f", OPTIONS(.spin_ns = -2)), bad, "spin_ns is -2");
    assert_null(accel_client_open(context, "f", OPTIONS(.capacity = 65537)), bad, "limit is 65536");
    accel_server *server = server_with(OPTIONS(.capacity = ACCEL_SERVICE_MAX_CAPACITY));
    accel_server *other = server_with(NULL);
    accel_client *client = client_with(NULL);
    assert_null(accel_client_open(context, "f", OPTIONS(.capacity = 2)), ACCEL_FAILED_PRECONDITION,
                "the service \"f\" exists with capacity 65536, not 2");
    assert_null(accel_variable_open(context, "f"), ACCEL_FAILED_PRECONDITION, "taken by a service");
    assert_prints(1, "a service holds nothing", "rm", TEST_DOMAIN, "f");

    accel_context *elsewhere = accel_context_open(NULL, NULL);
    accel_tensor *foreign = number(accel_device_current(elsewhere), 1);
    assert_fails(accel_client_call(client, foreign, NULL, 0), bad, "another domain");
    assert_fails(accel_client_call(client, NULL, NULL, -2), bad, "timeout is -2");
    ck_assert_uint_eq(accel_client_submit(client, NULL, 0, 4, 0), 0);
    assert_error(bad, "unknown flags");
    ck_assert_int_eq(accel_client_fd(client, 3), -1);
    assert_error(bad, "role is 3");
    accel_call_id id = accel_client_submit(client, NULL, 0, 0, 0);
    assert_fails(accel_server_reply(server, id, NULL), ACCEL_NOT_FOUND, "no call");
    ck_assert_uint_eq(accel_server_recv_batch(server, 0, &(accel_request){0}, 0, 0), 0);
    assert_error(bad, "most is 0");
    take(server);
    assert_fails(accel_server_reply(other, id, NULL), ACCEL_NOT_FOUND, "no call");
    assert_fails(accel_server_give(server, id, foreign), bad, "another domain");
    assert_fails(accel_server_fail(server, id, ACCEL_OK, ""), bad, "status 0");
    assert_fails(accel_server_fail(server, id, bad, NULL), bad, "message is NULL");
    assert_fails(accel_client_cancel(client, 0), ACCEL_NOT_FOUND, "no unfinished call");
    assert_ok(accel_server_reply(server, id, NULL));
    ck_assert_int_eq(collect(client).status, ACCEL_OK);
    accel_tensor_release(foreign);
    accel_context_close(elsewhere);
    accel_client_close(client);
    accel_server_close(other);
    accel_server_close(server);
    accel_client_close(NULL);
    accel_server_close(NULL);
}
END_TEST

static void open_most_clients(void *server)
{
    accel_client *last = NULL;
    for (int i = 0; i < 65535 - 2; i++) /* besides the parent's server, and this one's */
        last = client_with(NULL);
    submit_number(last, 1);
    negate(server, take(server));
    require(take_number(collect(last).result) == -1);
    require(!accel_client_open(context, "f", NULL) && strstr(accel_last_error(), "65535 clients"));
}

START_TEST(a_domain_has_room_for_65535_clients_and_servers)
{
    accel_server *server = server_with(OPTIONS(.capacity = 1));
    child_join(child_start(open_most_clients, server));
    accel_server_close(server);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("calls");
    TCase *tests = test_case(suite, "tensors");
    tcase_add_loop_test(tests, tensors_go_there_and_back_without_a_copy, 0, 2);
    tcase_add_test(tests, another_process_answers_with_a_result_nothing_or_an_error);
    if (on_gpu)
        return suite;
    tests = test_case(suite, "protocol");
    tcase_add_test(tests, every_status_arrives_with_its_message);
    tcase_add_loop_test(tests, random_steps_match_a_plain_model, 0, 4);
    tcase_add_test(tests, more_answers_than_the_completion_ring_holds_all_arrive_once);
    tcase_add_test(tests, calls_that_time_out_with_no_server_never_fill_the_service);
    tcase_add_test(tests, a_late_reply_is_freed_and_not_taken_for_the_next);
    tcase_add_test(tests, a_batch_ends_when_it_is_full_or_has_lingered);
    tcase_add_test(tests, a_descriptor_is_readable_when_a_call_would_not_wait);
    tcase_add_test(tests, threads_share_a_client_and_servers_a_name);
    tcase_add_test(tests, bad_options_and_calls_are_refused_by_name);
    if (!IS_SANITIZED)
        tcase_add_test(test_case(suite, "limit"), a_domain_has_room_for_65535_clients_and_servers);
    return suite;
}
