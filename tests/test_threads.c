/* The threads that share large ops: when they run, where, and that nobody can tell from results. */
#include <dirent.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/confine.h"
#include "tests/values.h"

enum { SIDE = 96 }; /* of a square that is worth several threads */

struct helper {
    pid_t tid;
    bool asleep;
    unsigned long long blocked_signals, switches;
};

/* False for any other thread of this process. */
static bool read_helper(const char *tid, struct helper *helper)
{
    char line[300];
    snprintf(line, sizeof line, "/proc/self/task/%s/status", tid);
    FILE *status = fopen(line, "re");
    if (!status)
        return false;
    *helper = (struct helper){.tid = (pid_t)strtol(tid, NULL, 10)};
    const bool is_helper = fgets(line, sizeof line, status) && strstr(line, "\taccel-ops\n");
    while (is_helper && fgets(line, sizeof line, status)) {
        const char *text = line + strcspn(line, "\t");
        if (strstr(line, "State:"))
            helper->asleep = text[1] == 'S';
        else if (strstr(line, "SigBlk:"))
            helper->blocked_signals = strtoull(text, NULL, 16);
        else if (strstr(line, "ctxt_switches:"))
            helper->switches += strtoull(text, NULL, 10);
    }
    fclose(status);
    return is_helper;
}

static struct helper helpers[ACCEL_MAX_THREADS];

/* Fills in `helpers`, and gives how many there are. */
static int find_helpers(void)
{
    DIR *tasks = opendir("/proc/self/task");
    require(tasks);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.' && read_helper(entry->d_name, &helpers[count]);
    closedir(tasks);
    return count;
}

static bool helpers_sleep(int expected)
{
    int asleep = 0;
    for (int i = find_helpers(); i-- > 0;)
        asleep += helpers[i].asleep;
    return asleep == expected;
}

static void square_ones(void *unused)
{
    (void)unused;
    accel_scope *scope = accel_scope_begin();
    accel_tensor *ones = accel_fill(cpu, ACCEL_FLOAT32, SHAPE(SIDE, 4 * SIDE), 1);
    const float *square = accel_tensor_data(accel_linear(ones, ones, NULL));
    require(square);
    for (int i = 0; i < SIDE * SIDE; i++)
        require(square[i] == 4 * SIDE);
    require(accel_scope_end(scope) == ACCEL_OK);
}

static void run_small_ops(void)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *x = accel_random_normal(cpu, ACCEL_FLOAT32, SHAPE(2, 16, 32), 0, 1, 1);
    accel_tensor *w = accel_fill(cpu, ACCEL_FLOAT32, SHAPE(32, 32), 1);
    x = accel_causal_attention(accel_matmul(x, w), accel_linear(x, w, NULL), accel_exp(x));
    x = accel_softmax(accel_layer_norm(accel_add(x, x), NULL, NULL, 1e-5), -1);
    accel_sum(accel_cast(x, ACCEL_FLOAT16), ACCEL_ALL_AXES, NULL, false);
    assert_ok(accel_scope_end(scope));
}

START_TEST(small_ops_neither_start_nor_wake_threads)
{
    assert_ok(accel_device_set_threads(cpu, 2));
    run_small_ops();
    sleep_ms(20); /* a new thread takes a moment to name itself */
    ck_assert_int_eq(find_helpers(), 0);

    square_ones(NULL);
    assert_eventually(helpers_sleep(1));
    sleep_ms(20); /* a sanitizer may have put it to sleep for a moment on its way */
    assert_eventually(helpers_sleep(1));
    const unsigned long long switches = helpers[0].switches;
    for (int i = 0; i < 100; i++)
        run_small_ops();
    ck_assert(helpers_sleep(1));
    ck_assert_uint_eq(helpers[0].switches, switches);

    square_ones(NULL);
    assert_eventually(helpers_sleep(1) && helpers[0].switches > switches);
}
END_TEST

START_TEST(one_thread_means_the_caller_alone)
{
    assert_ok(accel_device_set_threads(cpu, 1));
    square_ones(NULL);
    sleep_ms(20);
    ck_assert_int_eq(find_helpers(), 0);
}
END_TEST

START_TEST(the_threads_take_no_signals)
{
    assert_ok(accel_device_set_threads(cpu, 3));
    square_ones(NULL);
    assert_eventually(helpers_sleep(2));
    const int signals[] = {SIGINT, SIGTERM, SIGCHLD, SIGALRM, SIGUSR1};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        ck_assert(helpers[0].blocked_signals & helpers[1].blocked_signals & 1U << (signals[i] - 1));
}
END_TEST

static cpu_set_t affinity_of(pid_t tid)
{
    cpu_set_t cpus;
    require(sched_getaffinity(tid, sizeof cpus, &cpus) == 0);
    return cpus;
}

static cpu_set_t stay_on_this_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0);
    return one;
}

static void open_domain(void)
{
    context = accel_context_open(NULL, NULL);
    require(context);
    cpu = accel_device_current(context);
}

static void assert_helper_is_bound_to(cpu_set_t expected)
{
    assert_ok(accel_device_set_threads(cpu, 2));
    square_ones(NULL);
    assert_eventually(helpers_sleep(1));
    const cpu_set_t actual = affinity_of(helpers[0].tid);
    ck_assert(CPU_EQUAL(&actual, &expected));
}

START_TEST(the_threads_have_the_devices_cores_and_not_their_callers)
{
    assert_ok(accel_device_bind_thread(cpu));
    const cpu_set_t of_device = affinity_of(0);
    if (CPU_COUNT(&of_device) < 2)
        skip_test("the device has one CPU");
    const cpu_set_t one = stay_on_this_cpu();
    assert_helper_is_bound_to(of_device);
    const cpu_set_t after = affinity_of(0);
    ck_assert(CPU_EQUAL(&after, &one));
}
END_TEST

START_TEST(the_threads_keep_to_the_cpus_that_the_process_was_given)
{
    unsetenv("ACCEL_THREADS");
    const cpu_set_t one = stay_on_this_cpu();
    confine_every_thread(&one);
    open_domain();
    ck_assert_uint_eq(accel_device_threads(cpu), 1);
    assert_helper_is_bound_to(one);
    accel_context_close(context);
}
END_TEST

START_TEST(the_count_comes_from_the_call_or_else_the_environment)
{
    setenv("ACCEL_THREADS", "5", 1);
    ck_assert_uint_eq(accel_device_threads(cpu), 5);
    assert_ok(accel_device_set_threads(cpu, ACCEL_MAX_THREADS));
    assert_fails(accel_device_set_threads(cpu, ACCEL_MAX_THREADS + 1), ACCEL_INVALID_ARGUMENT,
                 "257 threads are over the limit of 256");
    ck_assert_uint_eq(accel_device_threads(cpu), ACCEL_MAX_THREADS);

    unsetenv("ACCEL_THREADS");
    assert_ok(accel_device_set_threads(cpu, 0));
    const size_t usual = accel_device_threads(cpu);
    const cpu_set_t given = affinity_of(0);
    ck_assert(usual >= 1 && usual <= (size_t)CPU_COUNT(&given));
    const char *const nonsense[] = {"", "0", "-3", "77x"};
    for (size_t i = 0; i < sizeof nonsense / sizeof *nonsense; i++) {
        setenv("ACCEL_THREADS", nonsense[i], 1);
        assert_ok(accel_device_set_threads(cpu, 0));
        ck_assert_uint_eq(accel_device_threads(cpu), usual);
    }
}
END_TEST

static bool enter_cgroup_of_one_cpu(void)
{
    return mock_cgroups("0::/job/step\n") &&
           write_text("/sys/fs/cgroup/job/cpu.max", "100000 100000\n") &&
           write_text("/sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
}

START_TEST(a_cpu_quota_limits_the_default)
{
    unsetenv("ACCEL_THREADS");
    skip_unless_permitted(enter_cgroup_of_one_cpu, "a mount namespace");
    ck_assert(enter_cgroup_of_one_cpu());
    open_domain();
    ck_assert_uint_eq(accel_device_threads(cpu), 1);
    accel_context_close(context);
}
END_TEST

/* Of each method, cut between rows, columns, slices of the depth and members of a batch. */
static const struct {
    int64_t members, rows, columns, depth;
} products[] = {{1, 131, 150, 140}, {1, 250, 9, 600}, {1, 1, 1100, 200}, {1, 3, 400, 700},
                {1, 13, 333, 300},  {5, 20, 130, 90}, {1, 900, 1, 300}};

static accel_tensor *noise(accel_dtype dtype, int ndim, const int64_t *shape)
{
    static uint64_t seed;
    return accel_random_normal(cpu, dtype, ndim, shape, 0, 1, seed++);
}

typedef accel_tensor *ternary_op(accel_tensor *, accel_tensor *, accel_tensor *);

static void assert_same_bits_on_any_threads(ternary_op *op, accel_tensor *a, accel_tensor *b,
                                            accel_tensor *c)
{
    assert_ok(accel_device_set_threads(cpu, 1));
    accel_tensor *expected = op(a, b, c);
    ck_assert_msg(expected, "%s", accel_last_error());
    const size_t bytes =
        (size_t)accel_tensor_elements(expected) * accel_dtype_size(accel_tensor_dtype(expected));
    for (size_t threads = 2; threads <= 9; threads = 2 * threads - 1) {
        assert_ok(accel_device_set_threads(cpu, threads));
        ck_assert(memcmp(accel_tensor_data(op(a, b, c)), accel_tensor_data(expected), bytes) == 0);
    }
}

START_TEST(products_have_the_same_bits_on_any_number_of_threads)
{
    const char *const instruction_sets[] = {"baseline", "avx2", "avx512"};
    const accel_dtype dtypes[] = {ACCEL_FLOAT32, ACCEL_FLOAT64, ACCEL_BFLOAT16};
    setenv("ACCEL_ISA", instruction_sets[_i], 1);
    for (size_t i = 0; i < sizeof products / sizeof *products; i++) {
        const accel_dtype dtype = dtypes[(i + _i) % 3];
        const int64_t columns = products[i].columns, depth = products[i].depth;
        /* Members that are not evenly spaced stay apart. */
        accel_tensor *x = noise(dtype, SHAPE(products[i].members, products[i].rows + 1, depth));
        x = accel_slice(x, 1, 0, -1, 1);
        accel_tensor *weight = noise(dtype, SHAPE(columns, depth)),
                     *bias = noise(dtype, SHAPE(columns));
        assert_same_bits_on_any_threads(accel_linear, x, weight, bias);
        weight = accel_transpose(accel_reshape(weight, SHAPE(depth, columns)), 2, (int[]){1, 0});
        assert_same_bits_on_any_threads(accel_linear, x, weight, bias);
    }
    accel_tensor *cache = noise(ACCEL_FLOAT32, SHAPE(3, 130, 32));
    assert_same_bits_on_any_threads(accel_causal_attention, accel_slice(cache, 1, 0, 100, 1), cache,
                                    cache);
}
END_TEST

START_TEST(the_threads_round_as_their_caller_does)
{
    accel_tensor *x = noise(ACCEL_FLOAT32, SHAPE(2 * SIDE, 4 * SIDE));
    assert_same_bits_on_any_threads(accel_linear, x, x, NULL);
    ck_assert_int_eq(fesetround(FE_DOWNWARD), 0);
    for (int i = 0; i < (IS_SANITIZED ? 1 : 20); i++)
        assert_same_bits_on_any_threads(accel_linear, x, x, NULL);
    ck_assert_int_eq(fesetround(FE_TONEAREST), 0);
}
END_TEST

static atomic_bool finished;

static void *square_until_finished(void *unused)
{
    do
        square_ones(unused);
    while (!finished);
    return NULL;
}

/* Runs the body while other threads compete for the pool. */
static void among_busy_threads(void (*body)(void *), int times)
{
    enum { THREADS = 3 };
    pthread_t threads[THREADS];
    assert_ok(accel_device_set_threads(cpu, 3));
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, square_until_finished, NULL), 0);
    for (int i = 0; i < times; i++)
        body(NULL);
    finished = true;
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
}

static void square_on_other_threads(void *unused)
{
    static uint64_t state;
    assert_ok(accel_device_set_threads(cpu, 1 + random_below(&state, 6)));
    square_ones(unused);
}

START_TEST(callers_share_the_pool_while_its_size_changes)
{
    among_busy_threads(square_on_other_threads, IS_SANITIZED ? 15 : 300);
    ck_assert_int_le(find_helpers(), 5);
}
END_TEST

static void square_on_new_threads(void *unused)
{
    require(find_helpers() == 0);
    square_ones(unused);
    while (find_helpers() != 2)
        sleep_ms(1);
}

static void fork_and_square(void *unused)
{
    child_join(child_start(square_on_new_threads, unused));
}

START_TEST(a_child_starts_threads_of_its_own)
{
    assert_ok(accel_device_set_threads(cpu, 3));
    square_ones(NULL);
    assert_eventually(helpers_sleep(2));
    fork_and_square(NULL);
    square_ones(NULL);
    ck_assert_int_eq(find_helpers(), 2);
}
END_TEST

START_TEST(a_child_has_a_pool_though_the_parents_was_busy)
{
    if (IS_SANITIZED)
        skip_test("a sanitizer's own locks do not survive a fork among busy threads");
    among_busy_threads(fork_and_square, 40);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("threads");
    TCase *tests = test_case_scoped(suite, "threads");
    tcase_add_test(tests, small_ops_neither_start_nor_wake_threads);
    tcase_add_test(tests, one_thread_means_the_caller_alone);
    tcase_add_test(tests, the_threads_take_no_signals);
    tcase_add_test(tests, the_threads_have_the_devices_cores_and_not_their_callers);
    tcase_add_test(tests, the_count_comes_from_the_call_or_else_the_environment);
    tcase_add_loop_test(tests, products_have_the_same_bits_on_any_number_of_threads, 0, 3);
    tcase_add_test(tests, the_threads_round_as_their_caller_does);
    tcase_add_test(tests, callers_share_the_pool_while_its_size_changes);
    tcase_add_test(tests, a_child_starts_threads_of_its_own);
    tcase_add_test(tests, a_child_has_a_pool_though_the_parents_was_busy);
    TCase *confined = test_case_bare(suite, "confined");
    tcase_add_test(confined, the_threads_keep_to_the_cpus_that_the_process_was_given);
    tcase_add_test(confined, a_cpu_quota_limits_the_default);
    return suite;
}
