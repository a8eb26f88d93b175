/* Ops in a device scope that names another task. */
#include <accel/call.h>
#include <accel/hook.h>
#include <accel/numa.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/op_cases.h"
#include "tests/support/files.h"
#include "tests/support/members.h"
#include "uapi/placement.h"

#define WORKER "/job:server/replica:0/task:0"

/* What a serving process tells the test. Each store pairs with the test's loads. */
static struct witness {
    atomic_int kernel_pid; /* of the process in which an op last allocated its result */
    atomic_bool stalls, is_stalled;
} * witness;

static void watch_ops(void *unused, const accel_hook_event *event)
{
    (void)unused;
    if (event->kind != ACCEL_EVENT_CREATED || !event->is_allocation ||
        strcmp(event->op, "add") != 0)
        return;
    witness->kernel_pid = getpid();
    for (witness->is_stalled = witness->stalls; witness->stalls;)
        sleep_ms(1);
}

static accel_context *join_as_worker(void)
{
    accel_context_options options = {.size = sizeof options, .address_space = WORKER};
    accel_context *member = accel_context_open(TEST_DOMAIN, &options);
    require(member);
    return member;
}

static void serve(void *visible_gpus)
{
    if (visible_gpus)
        setenv("CUDA_VISIBLE_DEVICES", visible_gpus, 1);
    require(accel_hook_add(watch_ops, NULL) && accel_op_server_open(join_as_worker()));
    sleep_until_killed();
}

static pid_t start_worker_seeing(const char *visible_gpus)
{
    witness = witness ? witness : shared_bytes(sizeof *witness);
    pid_t worker = child_start(serve, (void *)visible_gpus);
    assert_ok(accel_op_server_wait(context, WORKER, PATIENCE));
    return worker;
}

static pid_t start_worker(void)
{
    return start_worker_seeing(NULL);
}

static void kill_worker(pid_t worker)
{
    child_kill(worker);
    assert_eventually(stats_of(context).members == 1);
}

#define begin_with(name, ...)                                                                      \
    accel_device_scope_begin(name, &(accel_device_scope_options){                                  \
                                       .size = sizeof(accel_device_scope_options), __VA_ARGS__})
#define begin(name) begin_with(name, .timeout_ns = PATIENCE)
#define end(scope) assert_ok(accel_device_scope_end(scope))

/* As assert_null(), and then the test's scope forgets the failure. */
#define assert_refused(call, status, words)                                                        \
    do {                                                                                           \
        assert_null(call, status, words);                                                          \
        ck_assert(accel_scope_clear_error(status));                                                \
    } while (0)

static accel_status give_pid(void *unused, const accel_host_call *call, accel_tensor **outputs)
{
    (void)unused;
    require(!*accel_device_scope_name());
    accel_tensor *pid = number(accel_device_current(context), getpid());
    outputs[0] = accel_add(call->inputs[0], pid);
    accel_tensor_release(pid);
    return ACCEL_OK;
}

START_TEST(a_host_function_runs_in_the_callers_pid_and_an_op_in_the_others)
{
    pid_t worker = start_worker();
    accel_hook *hook = accel_hook_add(watch_ops, NULL);
    accel_host_function *function = accel_host_function_new("pid", give_pid, NULL, NULL);
    accel_tensor *zero = number(cpu, 0), *two = number(cpu, 2);

    accel_device_scope *scope = begin(WORKER);
    ck_assert_int_eq(number_in(accel_add(two, two)), 4);
    ck_assert_int_eq(witness->kernel_pid, worker);
    ck_assert_int_eq(number_in(accel_host_function_apply(function, 1, &zero)), getpid());
    ck_assert_int_eq(witness->kernel_pid, getpid());
    ck_assert_int_eq(number_in(accel_add(two, zero)), 2);
    ck_assert_int_eq(witness->kernel_pid, worker);
    end(scope);

    accel_host_function_free(function);
    accel_hook_remove(hook);
    kill_worker(worker);
}
END_TEST

static bool are_identical(accel_tensor *a, accel_tensor *b)
{
    if (!a || !b || accel_tensor_dtype(a) != accel_tensor_dtype(b) ||
        accel_tensor_device(a) != accel_tensor_device(b) ||
        !has_shape(a, accel_tensor_ndim(b), accel_tensor_shape(b)))
        return false;
    const size_t bytes = (size_t)accel_tensor_elements(a) * accel_dtype_size(accel_tensor_dtype(a));
    return memcmp(accel_tensor_data(accel_tensor_copy(a, cpu)),
                  accel_tensor_data(accel_tensor_copy(b, cpu)), bytes) == 0;
}

static accel_tensor *make_source(int which, const accel_device *device)
{
    switch (which) {
    case 0:
        return accel_fill(device, ACCEL_INT16, SHAPE(2, 3), -7);
    case 1:
        return accel_arange(device, ACCEL_FLOAT32, 1, -2, -0.25);
    case 2:
        return accel_random_uniform(device, ACCEL_FLOAT64, SHAPE(5), 2, 3, UINT64_MAX);
    case 3:
        return accel_random_normal(device, ACCEL_BFLOAT16, SHAPE(2, 1, 4), 1, 9, 5);
    case 4:
        return accel_random_permutation(device, 9, 6);
    default:
        return accel_to_device(number(cpu, 8), device);
    }
}

enum { SOURCES = 6 };

/* The server is a second context of this process, since one that uses CUDA cannot fork another. */
START_TEST(every_op_gives_what_it_gives_here)
{
    accel_context *worker = join_as_worker();
    accel_op_server *server = accel_op_server_open(worker);
    const int trials = SCALED(24, 3);
    for (int i = 0; i < OP_CASES * trials + SOURCES; i++) {
        const struct op_case *op = i < OP_CASES * trials ? &op_cases[i / trials] : NULL;
        accel_scope *temporaries = accel_scope_begin();
        struct trial trial = {0};
        if (op)
            trial = draw_trial(op, number_dtype(i % (op->traits & INTEGRAL ? 6 : 4)), SMALL, 0, i);
        const accel_device *device = test_device();
        accel_device_scope *scope = begin(WORKER);
        accel_tensor *there = op ? op->call(&trial) : make_source(i % SOURCES, device);
        end(scope);
        if (!are_identical(there, op ? op->call(&trial) : make_source(i % SOURCES, device)) ||
            accel_op_server_completed(server) != (uint64_t)i + 1)
            ck_abort_msg("%s, seed %d: %s", op ? op->name : "source", i, accel_last_error());
        assert_ok(accel_scope_end(temporaries));
    }
    accel_op_server_close(server);
    accel_context_close(worker);
}
END_TEST

START_TEST(nothing_is_copied_and_the_server_keeps_nothing)
{
    pid_t worker = start_worker();
    accel_tensor *x = patterned(1, 1000);
    const uint64_t *before = accel_tensor_data(x);
    accel_device_scope *scope = begin(WORKER);
    accel_tensor *tail = accel_slice(x, 0, 10, INT64_MAX, 1), *wide = accel_cast(x, ACCEL_FLOAT64);
    end(scope);
    ck_assert_ptr_eq(accel_tensor_data(tail), before + 10);
    accel_tensor_release(tail);
    ck_assert_ptr_eq(accel_tensor_mutable_data(x), before);
    const void *result = accel_tensor_data(wide);
    ck_assert_ptr_eq(accel_tensor_mutable_data(wide), result);
    kill_worker(worker);
}
END_TEST

START_TEST(errors_name_the_op_and_where_it_failed)
{
    pid_t worker = start_worker();
    accel_tensor *x = REALS(1, 2), *outside = INTEGERS(2);
    accel_device_scope *scope = begin(WORKER);
    assert_refused(accel_sum(x, 99, NULL, false), ACCEL_INVALID_ARGUMENT, "accel_sum: shape [2]");
    assert_refused(accel_gather(x, outside, 0), ACCEL_INVALID_ARGUMENT,
                   "accel_gather: in task " WORKER ": ");
    accel_device_scope *inner = begin("CPU:1000");
    assert_refused(accel_neg(x), ACCEL_NOT_FOUND, WORKER ": there is no device \"CPU:1000\"");
    end(inner);
    ck_assert(flat_at(accel_neg(x), 1) == -2);
    end(scope);
    kill_worker(worker);
}
END_TEST

START_TEST(a_task_that_is_absent_or_serves_no_ops_is_an_error)
{
    accel_tensor *x = real(1);
    accel_device_scope *scope = begin_with(WORKER, .timeout_ns = ACCEL_FOREVER);
    assert_refused(accel_neg(x), ACCEL_NOT_FOUND, "the domain has no task " WORKER);
    assert_fails(accel_op_server_wait(context, "", MILLISECONDS), ACCEL_TIMED_OUT, WORKER);
    accel_scope_clear_error(ACCEL_TIMED_OUT);
    accel_context *worker = join_as_worker();
    assert_refused(accel_neg(x), ACCEL_NOT_FOUND, "serves no ops");

    accel_op_server *server = accel_op_server_open(worker);
    accel_context_close(worker);
    ck_assert(value(accel_neg(x)) == -1);
    accel_op_server_close(server);
    assert_refused(accel_neg(x), ACCEL_CLOSED, "has stopped serving ops");
    end(scope);
    ck_assert_uint_eq(stats_of(context).members, 1);
}
END_TEST

START_TEST(an_op_that_a_tape_would_record_is_an_error)
{
    pid_t worker = start_worker();
    accel_tensor *x = real(3), *other = real(4), *gradient;
    accel_tape *tape = accel_tape_begin(context, 0);
    assert_ok(accel_tape_watch(tape, x));
    accel_tensor *y = accel_mul(x, x);
    accel_device_scope *scope = begin(WORKER);
    assert_refused(accel_add(other, y), ACCEL_FAILED_PRECONDITION,
                   "cannot record an op that runs in task " WORKER);
    ck_assert(accel_add(other, other) && accel_less(x, other) && accel_cast(x, ACCEL_INT32));
    assert_ok(accel_tape_pause(tape));
    ck_assert(value(accel_add(x, other)) == 7);
    child_kill(worker); /* the backward pass does not need it */
    assert_ok(accel_tape_gradient(tape, y, 1, &x, &gradient));
    ck_assert(value(gradient) == 6);
    end(scope);
    accel_tape_free(tape);
}
END_TEST

static void *kill_when_stalled(void *worker)
{
    while (!witness->is_stalled)
        sleep_ms(1);
    kill(*(pid_t *)worker, SIGKILL);
    return NULL;
}

START_TEST(a_death_is_an_error_until_the_task_is_back)
{
    pid_t worker = start_worker();
    pthread_t killer;
    accel_tensor *x = real(1);
    accel_device_scope *scope = begin_with(WORKER, .timeout_ns = ACCEL_FOREVER);
    witness->stalls = true;
    ck_assert_int_eq(pthread_create(&killer, NULL, kill_when_stalled, &worker), 0);
    assert_refused(accel_add(x, x), ACCEL_PEER_DIED, "task " WORKER " has died");
    pthread_join(killer, NULL);
    assert_refused(accel_add(x, x), ACCEL_PEER_DIED, "has died");
    ck_assert_int_eq(waitpid(worker, NULL, 0), worker);

    witness->stalls = false;
    worker = start_worker();
    ck_assert(value(accel_add(x, x)) == 2);
    end(scope);
    kill_worker(worker);
}
END_TEST

static bool on_second_look(void *looks)
{
    return ++*(int *)looks == 2;
}

START_TEST(a_wait_ends_at_its_timeout_or_when_interrupted)
{
    pid_t worker = start_worker();
    accel_tensor *x = real(1);
    int looks = 0;
    witness->stalls = true;
    accel_device_scope *scope =
        begin_with(WORKER, .is_interrupted = on_second_look, .state = &looks);
    accel_device_scope *inner = begin("");
    assert_refused(accel_add(x, x), ACCEL_INTERRUPTED, "interrupted");
    end(inner);
    inner = begin_with("", .timeout_ns = 10 * MILLISECONDS);
    assert_refused(accel_add(x, x), ACCEL_TIMED_OUT, "did not answer");
    end(inner);
    witness->stalls = false;
    ck_assert(value(accel_neg(x)) == -1);
    end(scope);
    kill_worker(worker);
}
END_TEST

static void place_ops_until_killed(void *count)
{
    accel_tensor *x = number(cpu, 1);
    require(begin(WORKER));
    for (;; ++*(atomic_int *)count) {
        accel_tensor *sum = accel_add(x, x);
        require(sum && number_in(sum) == 2);
        accel_tensor_release(sum);
    }
}

START_TEST(killed_callers_and_daemons_leave_the_server_serving_and_nothing_behind)
{
    pid_t worker = start_worker();
    atomic_int *count = shared_bytes(sizeof *count);
    for (int round = 0; round < 8; round++) {
        pid_t caller = child_start(place_ops_until_killed, count);
        int before = *count;
        if (round == 4)
            kill((pid_t)stats_of(context).daemon_pid, SIGKILL);
        assert_eventually(*count > before + 2);
        child_kill(caller);
    }
    assert_eventually(stats_of(context).tensors == 0);
    kill_worker(worker);
}
END_TEST

static void stop_the_copy(void *server)
{
    accel_op_server_close(server);
}

START_TEST(a_forks_child_does_not_stop_its_parents_server)
{
    accel_context *worker = join_as_worker();
    accel_op_server *server = accel_op_server_open(worker);
    assert_ok(accel_op_server_wait(context, WORKER, PATIENCE));
    child_join(child_start(stop_the_copy, server));
    accel_tensor *x = real(1);
    accel_device_scope *scope = begin(WORKER);
    ck_assert(value(accel_neg(x)) == -1);
    end(scope);
    accel_op_server_close(server);
    accel_context_close(worker);
}
END_TEST

/* Requests written by hand, as a member with a bug or of another release might send. */

static accel_status send_raw(accel_client *client, const void *bytes, int64_t length, size_t count,
                             accel_tensor **inputs)
{
    accel_scope *temporaries = accel_scope_begin();
    accel_tensor *items[6] = {accel_tensor_from_data(cpu, ACCEL_UINT8, 1, &length, bytes)};
    for (size_t i = 0; i < count; i++)
        items[1 + i] = inputs[i];
    accel_client_call(client, accel_variant_list(context, 1 + count, items), NULL, PATIENCE);
    return accel_scope_end(temporaries);
}

static const struct malformed {
    struct accel_place_request request;
    size_t inputs;
    const char *words;
} malformed[] = {
    {{.kind = 99}, 0, "no request of kind 99"},
    {{.kind = ACCEL_PLACE_COPY}, 0, "with 0 inputs"},
    {{.kind = ACCEL_PLACE_COPY, .pool = ACCEL_SHM_POOL_GPU | 5}, 1, "no device for pool"},
    {{.kind = ACCEL_PLACE_ZEROS, .pool = 1023, .dtype = ACCEL_INT8}, 0, "no device for pool"},
    {{.kind = ACCEL_PLACE_NEW, .dtype = ACCEL_INT8, .count = 1000}, 0, "rank"},
    {{.kind = ACCEL_PLACE_FIND, .type = 3}, 0, "device is malformed"},
    {{.kind = ACCEL_PLACE_OP, .op = "unslice"}, 1, "no op \"unslice\""},
    {{.kind = ACCEL_PLACE_OP, .op = "accel_add"}, 1, "malformed"},
    {{.kind = ACCEL_PLACE_OP, .op = "accel_neg"}, 4, "malformed"},
    {{.kind = ACCEL_PLACE_OP, .op = "accel_sum", .count = 17}, 1, "malformed"},
    {{.kind = ACCEL_PLACE_OP, .op = "accel_sum", .count = 1, .list = {1LL << 32}}, 1, "no axis"},
    {{.kind = ACCEL_PLACE_OP, .op = "accel_layer_norm", .has_weight = 1}, 1, "malformed"},
    {{.kind = ACCEL_PLACE_OP, .op = "accel_random_permutation", .dtype = ACCEL_INT64}, 0, "malf"},
};

START_TEST(the_server_refuses_malformed_requests)
{
    pid_t worker = start_worker();
    accel_client *client = accel_client_open(context, ACCEL_PLACE_SERVICE WORKER, NULL);
    accel_tensor *x = REALS(1, 2), *inputs[] = {x, x, x, x};
    for (size_t i = 0; i < sizeof malformed / sizeof malformed[0]; i++) {
        struct accel_place_request request = malformed[i].request;
        request.version = ACCEL_PLACE_VERSION;
        assert_fails(send_raw(client, &request, sizeof request, malformed[i].inputs, inputs),
                     ACCEL_INVALID_ARGUMENT, malformed[i].words);
    }
    assert_fails(send_raw(client, &(uint32_t){2}, 4, 0, NULL), ACCEL_FAILED_PRECONDITION,
                 "version 2");
    assert_fails(send_raw(client, &(uint32_t){ACCEL_PLACE_VERSION}, 4, 0, NULL),
                 ACCEL_INVALID_ARGUMENT, "malformed");
    assert_fails(accel_client_call(client, NULL, NULL, PATIENCE), ACCEL_INVALID_ARGUMENT, "malf");
    assert_fails(accel_client_call(client, x, NULL, PATIENCE), ACCEL_INVALID_ARGUMENT, "malformed");
    accel_client_close(client);
    kill_worker(worker);
}
END_TEST

static int64_t draw_field(uint64_t *random)
{
    static const int64_t edges[] = {-2, -1, 16, 17, INT32_MAX, INT32_MIN, INT64_MIN, INT64_MAX};
    return random_below(random, 8) ? (int64_t)random_below(random, 3)
                                   : edges[random_below(random, 8)];
}

static struct accel_place_request draw_request(uint64_t *random)
{
    static const char *const sources[] = {
        "fill", "arange", "random_uniform", "random_normal", "random_permutation", "to_device"};
    struct accel_place_request request = {.version = ACCEL_PLACE_VERSION, .kind = ACCEL_PLACE_OP};
    uint64_t op = random_below(random, OP_CASES + SOURCES);
    snprintf(request.op, sizeof request.op, "accel_%s",
             op < OP_CASES ? op_cases[op].name : sources[op - OP_CASES]);
    request.dtype = (uint32_t)random_below(random, ACCEL_VARIANT + 3);
    request.axis = (int32_t)draw_field(random);
    request.count = (int32_t)draw_field(random);
    request.keep_dims = (uint32_t)draw_field(random);
    request.has_weight = (uint32_t)draw_field(random);
    request.numbers[1] = (double)random_below(random, 3);
    request.seed = random_below(random, 2) ? 0 : UINT64_C(0x3ff0000000000000);
    for (int i = 0; i < 3; i++) {
        int64_t length = draw_field(random);
        request.list[i] = length == INT32_MAX ? 1 : length; /* which would fit, and be slow */
    }
    return request;
}

START_TEST(the_server_survives_random_requests)
{
    pid_t worker = start_worker();
    accel_service_options options = {.size = sizeof options, .flags = ACCEL_SERVICE_NO_SPIN};
    accel_client *client = accel_client_open(context, ACCEL_PLACE_SERVICE WORKER, &options);
    accel_tensor *pool[] = {real(1), REALS(1, 2), accel_fill(cpu, ACCEL_FLOAT64, SHAPE(2, 2), 1),
                            INTEGERS(0, 1), accel_variant_list(context, 0, NULL)};
    uint64_t random = 8, answered = 0;
    for (int trial = 0; trial < 4000; trial++) {
        struct accel_place_request request = draw_request(&random);
        accel_tensor *inputs[4];
        for (int i = 0; i < 4; i++)
            inputs[i] = pool[random_below(&random, 5)];
        accel_status status =
            send_raw(client, &request, sizeof request, random_below(&random, 5), inputs);
        answered += status == ACCEL_OK;
        if (status != ACCEL_OK && status != ACCEL_INVALID_ARGUMENT &&
            status != ACCEL_RESOURCE_EXHAUSTED)
            ck_abort_msg("trial %d, %s: %s", trial, request.op, accel_last_error());
    }
    ck_assert_uint_gt(answered, 100);
    accel_client_close(client);
    kill_worker(worker);
}
END_TEST

static accel_status first_element(void *found, const accel_host_call *call, accel_tensor **outputs)
{
    (void)outputs;
    *(float *)found = *(const float *)accel_tensor_data(call->inputs[0]);
    return ACCEL_OK;
}

START_TEST(a_process_that_never_calls_the_driver_drives_anothers_gpu)
{
    need_simulator();
    pid_t worker = start_worker_seeing("1");
    float values[4] = {1, 2, 3, 4}, first = 0;
    accel_host_function *function = accel_host_function_new("first", first_element, &first, NULL);
    accel_tensor *on_the_host = accel_fill(cpu, ACCEL_FLOAT32, SHAPE(2), 10);
    const accel_device *gpu = accel_device_find(context, WORKER "/device:GPU:0");
    ck_assert(gpu && accel_device_is_gpu(gpu));

    accel_device_scope *scope = begin(WORKER "/device:GPU:0");
    ck_assert(accel_device_current(context) == gpu && accel_device_find(context, "GPU:0") == gpu);
    assert_refused(accel_device_find(context, "GPU:1"), ACCEL_NOT_FOUND, "no device GPU:1");
    accel_tensor *x = accel_tensor_from_data(gpu, ACCEL_FLOAT32, SHAPE(2, 2), values);
    accel_tensor *y = accel_add(accel_matmul(x, x), on_the_host);
    y = accel_add(y, accel_tensor_zeros(gpu, ACCEL_FLOAT32, SHAPE(2, 1)));
    y = accel_mul(y, accel_scalar(gpu, ACCEL_FLOAT32, 2));
    ck_assert_msg(y && accel_tensor_device(y) == gpu, "%s", accel_last_error());
    ck_assert_ptr_eq(accel_tensor_device(accel_tensor_new(gpu, ACCEL_INT8, SHAPE(9 << 20))), gpu);
    assert_ok(accel_tensor_to_data(y, values, sizeof values));
    ck_assert(values[0] == 34 && values[1] == 40 && values[2] == 50 && values[3] == 64);
    ck_assert(flat_at(accel_to_device(y, cpu), 3) == 64);
    ck_assert(flat_at(accel_tensor_copy(y, cpu), 2) == 50);
    assert_ok(accel_host_function_call(function, 1, &y, 0, NULL));
    assert_ok(accel_tensor_move(on_the_host, gpu));
    ck_assert_ptr_eq(accel_tensor_device(on_the_host), gpu);
    assert_ok(accel_tensor_move(on_the_host, cpu));
    ck_assert(accel_tensor_device(on_the_host) == cpu && flat_at(on_the_host, 1) == 10);
    end(scope);

    accel_host_function_free(function);
    accel_tensor_release(x);
    ck_assert(first == 34 && sim->calls(NULL) == 0);
    ck_assert_str_eq(accel_device_name(gpu), "GPU:1"); /* here, where both are visible */
    ck_assert(flat_at(y, 3) == 64);
    kill_worker(worker);
}
END_TEST

/* The tensor is strided, and larger than the buffer that a file is written through. */
START_TEST(saving_anothers_gpu_tensor_calls_no_driver)
{
    need_simulator();
    pid_t worker = start_worker();
    accel_tensor *values = random_bits(ACCEL_INT32, SHAPE(600, 500), 1);
    accel_device_scope *scope = begin(WORKER "/device:GPU:0");
    accel_tensor *there = accel_tensor_copy(values, accel_device_current(context));
    there = accel_tensor_view(there, SHAPE(500, 600), (int64_t[]){1, 500}, 0);
    assert_ok(accel_npy_save("x.npy", there));
    assert_ok(accel_safetensors_save("x.safetensors", dict_of("x", there), NULL));
    end(scope);

    ck_assert_uint_eq(sim->calls(NULL), 0);
    values = accel_tensor_view(values, SHAPE(500, 600), (int64_t[]){1, 500}, 0);
    assert_same_bits(accel_npy_load(cpu, "x.npy"), values);
    assert_same_bits(accel_safetensors_load(cpu, "x.safetensors"), dict_of("x", values));
    kill_worker(worker);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("remote ops");
    TCase *tests = test_case_scoped(suite, "ops");
    tcase_add_test(tests, every_op_gives_what_it_gives_here);
    if (on_gpu) {
        tcase_add_test(tests, a_process_that_never_calls_the_driver_drives_anothers_gpu);
        tcase_add_test(test_case_in_folder(suite, "files"),
                       saving_anothers_gpu_tensor_calls_no_driver);
        return suite;
    }
    tcase_add_test(tests, a_host_function_runs_in_the_callers_pid_and_an_op_in_the_others);
    tcase_add_test(tests, nothing_is_copied_and_the_server_keeps_nothing);
    tests = test_case_scoped(suite, "failures");
    tcase_add_test(tests, errors_name_the_op_and_where_it_failed);
    tcase_add_test(tests, a_task_that_is_absent_or_serves_no_ops_is_an_error);
    tcase_add_test(tests, an_op_that_a_tape_would_record_is_an_error);
    tcase_add_test(tests, a_death_is_an_error_until_the_task_is_back);
    tcase_add_test(tests, a_wait_ends_at_its_timeout_or_when_interrupted);
    tcase_add_test(tests, a_forks_child_does_not_stop_its_parents_server);
    tcase_add_test(test_case(suite, "kills"),
                   killed_callers_and_daemons_leave_the_server_serving_and_nothing_behind);
    tests = test_case_scoped(suite, "requests");
    tcase_add_test(tests, the_server_refuses_malformed_requests);
    tcase_add_test(tests, the_server_survives_random_requests);
    return suite;
}
