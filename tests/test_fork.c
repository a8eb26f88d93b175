/* fork, exec and threads. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/members.h"

/* What a child inherits. */
static struct {
    accel_tensor *tensor;
    accel_channel *channel;
    accel_variable *named;
    accel_variable *private;
} held;

static void hold_everything(void)
{
    held.tensor = patterned(1, 1000);
    held.channel = channel_named("c", ACCEL_SEND | ACCEL_RECV);
    held.named = accel_variable_open(context, "v");
    held.private = accel_variable_open(context, NULL);
    assign_number(held.private, 5);
}

static void let_everything_go(void)
{
    accel_tensor_release(held.tensor);
    accel_channel_close(held.channel);
    accel_variable_close(held.named);
    accel_variable_close(held.private);
}

static void use_and_release(void *parent_address_space)
{
    require(strcmp(accel_context_address_space(context), parent_address_space) != 0);
    require(has_pattern(held.tensor) && read_number(held.private) == 5);
    memset(accel_tensor_mutable_data(held.tensor), 0xff, 8000);
    assign_number(held.private, 6);
    assign_number(held.named, 7);
    give_number(held.channel, 8);
    let_everything_go();
    accel_context_close(context);
}

START_TEST(parent_and_child_each_keep_their_own_handles)
{
    hold_everything();
    char *address_space = strdup(accel_context_address_space(context));
    child_join(child_start(use_and_release, address_space));
    free(address_space);
    ck_assert_uint_eq(stats_of(context).members, 1);
    ck_assert(has_pattern(held.tensor) && number_in(held.tensor) == 1);
    ck_assert_int_eq(read_number(held.private), 5);
    ck_assert_int_eq(read_number(held.named), 7);
    ck_assert_int_eq(receive_number(held.channel), 8);
    let_everything_go();
    ck_assert_int_eq(run_program("accelctl", "rm", TEST_DOMAIN, "v", NULL), 0);
}
END_TEST

static void read_when_told(void *unused)
{
    (void)unused;
    receive_number(held.channel);
    require(has_pattern(held.tensor) && number_in(held.tensor) == 1);
}

START_TEST(the_parent_may_release_and_reuse_at_once)
{
    hold_everything();
    pid_t child = child_start(read_when_told, NULL);
    accel_tensor_release(held.tensor);
    held.tensor = patterned(2, 1000);
    give_number(held.channel, 0);
    child_join(child);
    let_everything_go();
}
END_TEST

static void fork_and_wait_for_death(void *unused)
{
    (void)unused;
    accel_tensor *inherited = patterned(3, 1000);
    if (fork() == 0) {
        accel_channel *replies = channel_named("replies", ACCEL_SEND);
        receive_number(channel_named("go", ACCEL_RECV));
        give_number(replies, has_pattern(inherited));
        _exit(0);
    }
    patterned(4, 1000);
    give_number(channel_named("parent", ACCEL_SEND), 0);
    sleep_until_killed();
}

START_TEST(a_dead_parent_is_noticed_while_its_child_lives)
{
    pid_t parent = child_start(fork_and_wait_for_death, NULL);
    accel_channel *from_parent = channel_named("parent", ACCEL_RECV);
    accel_channel *go = channel_named("go", ACCEL_SEND);
    accel_channel *replies = channel_named("replies", ACCEL_RECV);
    receive_number(from_parent);
    child_kill(parent);
    assert_null(accel_channel_recv(from_parent, PATIENCE), ACCEL_PEER_DIED, "sender");
    ck_assert(stats_of(context).members == 2 && stats_of(context).tensors == 1);
    give_number(go, 0);
    ck_assert_int_eq(receive_number(replies), true);
    accel_channel_close(replies);
    accel_channel_close(go);
    accel_channel_close(from_parent);
}
END_TEST

static void hold_and_exec(void *unused)
{
    (void)unused;
    patterned(1, 1000);
    accel_channel *channel = channel_named("c", ACCEL_SEND);
    require(accel_channel_fd(channel, ACCEL_SEND) >= 0);
    execlp("sleep", "sleep", "600", NULL);
    require(false);
}

START_TEST(exec_leaks_nothing)
{
    pid_t child = child_start(hold_and_exec, NULL);
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    assert_eventually(stats_of(context).members == 1);
    ck_assert(!process_has_ended(child));
    ck_assert_uint_eq(stats_of(context).tensors, 0);
    child_kill(child);
    accel_channel_close(channel);
}
END_TEST

static void close_one_and_wait(void *uses_a_tensor)
{
    accel_variable_close(held.named);
    if (*(bool *)uses_a_tensor)
        accel_tensor_release(number(cpu, 1));
    raise(SIGSTOP);
}

START_TEST(only_a_child_that_took_part_is_a_peer_that_died)
{
    bool uses_a_tensor = _i;
    held.named = accel_variable_open(context, "v");
    accel_channel *sender = channel_named("c", ACCEL_SEND);
    pid_t child = child_start(close_one_and_wait, &uses_a_tensor);
    accel_channel *receiver = channel_named("c", ACCEL_RECV);
    ck_assert_int_eq(waitpid(child, NULL, WUNTRACED), child);
    accel_channel_close(sender);
    assert_null(accel_channel_recv(receiver, 0), ACCEL_TIMED_OUT, "empty");
    child_kill(child);
    ck_assert_ptr_null(accel_channel_recv(receiver, PATIENCE));
    ck_assert_int_eq(accel_last_status(), uses_a_tensor ? ACCEL_PEER_DIED : ACCEL_CLOSED);
    accel_channel_close(receiver);
    accel_variable_close(held.named);
}
END_TEST

static void *give_held_tensor(void *unused)
{
    (void)unused;
    require(accel_channel_give(held.channel, held.tensor, PATIENCE) == ACCEL_OK);
    return NULL;
}

static void write_when_told(void *go)
{
    receive_number(go);
    *(uint64_t *)accel_tensor_mutable_data(held.tensor) = 666;
}

START_TEST(a_view_that_was_waiting_to_be_given_stays_a_value)
{
    pthread_t giver;
    accel_tensor *base = patterned(1, 8);
    accel_channel *go = channel_named("go", ACCEL_SEND | ACCEL_RECV);
    held.tensor = accel_tensor_view(base, SHAPE(4), NULL, 0);
    held.channel = channel_with("c", ACCEL_SEND | ACCEL_RECV, .capacity = 1);
    accel_tensor_release(base);
    give_number(held.channel, 0);
    ck_assert_int_eq(pthread_create(&giver, NULL, give_held_tensor, NULL), 0);
    assert_eventually(stats_of(context).bytes_used > 128); /* the view has its record */
    sleep_ms(20);
    pid_t child = child_start(write_when_told, go);
    receive_number(held.channel);
    accel_tensor *received = accel_channel_recv(held.channel, PATIENCE);
    pthread_join(giver, NULL);
    give_number(go, 0);
    child_join(child);
    ck_assert_int_eq(number_in(received), 1);
    accel_tensor_release(received);
    accel_channel_close(held.channel);
    accel_channel_close(go);
}
END_TEST

static void close_every_descriptor(void *ready)
{
    accel_tensor *tensor = patterned(1, 1000);
    closefrom(STDERR_FILENO + 1);
    raise(SIGSTOP);
    *(bool *)ready = has_pattern(tensor) && number_in(tensor) == 1;
}

START_TEST(a_process_that_closes_its_descriptors_keeps_its_tensors)
{
    int status = 0;
    bool *intact = shared_bytes(sizeof *intact);
    pid_t child = child_start(close_every_descriptor, intact);
    ck_assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    ck_assert_int_eq(run_program("accelctl", "check", TEST_DOMAIN, NULL), 0);
    accel_tensor_release(patterned(2, 1000));
    ck_assert_uint_eq(stats_of(context).tensors, 1);
    ck_assert_int_eq(kill(child, SIGCONT), 0);
    child_join(child);
    ck_assert(*intact);
}
END_TEST

static void find_handles_refused(void *unused)
{
    (void)unused;
    const accel_status refused = ACCEL_FAILED_PRECONDITION;
    require(!accel_tensor_data(held.tensor) && accel_last_status() == refused);
    require(strstr(accel_last_error(), "could not join") &&
            strstr(accel_last_error(), "open files"));
    require(!accel_tensor_mutable_data(held.tensor) && accel_last_status() == refused);
    require(!number(cpu, 1) && accel_last_status() == refused);
    require(accel_channel_send(held.channel, held.tensor, 0) == refused);
    require(!accel_channel_recv(held.channel, 0) && accel_last_status() == refused);
    require(!accel_variable_read(held.named, NULL) && accel_last_status() == refused);
    require(!accel_variable_read(held.private, NULL) && accel_last_status() == refused);
    require(!accel_cast(held.tensor, ACCEL_FLOAT32) && accel_last_status() == refused);
    accel_channel_interrupt(held.channel);
    let_everything_go();
    accel_context_close(context);
}

START_TEST(a_child_that_cannot_join_gets_errors_and_harms_nobody)
{
    struct rlimit before;
    hold_everything();
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, before.rlim_max});
    pid_t child = child_start(find_handles_refused, NULL);
    setrlimit(RLIMIT_NOFILE, &before);
    child_join(child);
    ck_assert(has_pattern(held.tensor) && read_number(held.private) == 5);
    let_everything_go();
}
END_TEST

/* These order nothing: the mailbox's own exchanges publish what is in it. */
static atomic_bool stop;
static _Atomic(accel_tensor *) mailbox;

/* Keeps every kind of call in flight, and passes handles to other threads. */
static void *churn(void *first_seed)
{
    uint64_t seed = *(uint64_t *)first_seed;
    accel_tensor *one = number(cpu, 1);
    for (int i = 0; i < 50 || !stop; i++) {
        accel_tensor *tensor =
            patterned(random_next(&seed), 1 + (int64_t)random_below(&seed, 2000));
        accel_tensor *list = accel_variant_list(context, 1, &tensor);
        require(accel_channel_give(held.channel, list, PATIENCE) == ACCEL_OK);
        accel_tensor_release(accel_channel_recv(held.channel, PATIENCE));
        require(accel_variable_assign_add(held.private, one) == ACCEL_OK);
        accel_tensor_release(atomic_exchange(&mailbox, tensor));
        if (i % 64 == 0)
            accel_channel_close(channel_named("scratch", ACCEL_SEND));
    }
    accel_tensor_release(one);
    return NULL;
}

static void use_what_threads_left(void *unused)
{
    (void)unused;
    accel_tensor *latest = atomic_load(&mailbox);
    usleep(2000); /* time for the parent to reuse it, if it could */
    require(!latest || has_pattern(latest));
    accel_tensor_release(latest);
    require(read_number(held.private) >= 5);
    accel_channel_close(channel_named("child", ACCEL_SEND));
    require(has_pattern(patterned(1, 77777)));
}

START_TEST(forking_is_safe_while_other_threads_are_mid_call)
{
    enum { THREADS = 3 };
    pthread_t threads[THREADS];
    uint64_t seeds[THREADS] = {1, 2, 3};
    if (IS_SANITIZED)
        skip_test("a sanitizer's own locks do not survive a fork among busy threads");
    hold_everything();
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, churn, &seeds[i]), 0);
    for (int i = 0; i < 100; i++)
        child_join(child_start(use_what_threads_left, NULL));
    stop = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    accel_tensor_release(mailbox);
    let_everything_go();
}
END_TEST

enum call { ALLOCATE, SEND, GIVE, RECEIVE, READ, RELEASE, CALLS };

/* A thread that makes one call while another forks. */
static struct {
    enum call call;
    sem_t is_ready, may_call;
    atomic_bool is_expected, has_returned;
    bool returned_during_fork;
} latecomer;

/* Returns what the caller then holds instead of `tensor`. */
static accel_tensor *make_call(enum call call, accel_tensor *tensor)
{
    switch (call) {
    case ALLOCATE:
        return accel_tensor_new(cpu, ACCEL_INT64, 0, NULL);
    case SEND:
        require(accel_channel_send(held.channel, tensor, 0) == ACCEL_OK);
        return tensor;
    case GIVE:
        require(accel_channel_give(held.channel, tensor, 0) == ACCEL_OK);
        return NULL;
    case RECEIVE:
        return accel_channel_recv(held.channel, 0);
    case READ:
        return accel_variable_read(held.named, NULL);
    default:
        accel_tensor_release(tensor);
        return NULL;
    }
}

static void *call_during_fork(void *unused)
{
    enum call call = latecomer.call;
    accel_tensor *tensor = call == SEND || call == GIVE || call == RELEASE ? number(cpu, 1) : NULL;
    accel_tensor_release(number(cpu, 2)); /* so that nothing else is in the way of a quick path */
    sem_post(&latecomer.is_ready);
    sem_wait(&latecomer.may_call);
    tensor = make_call(call, tensor);
    latecomer.has_returned = true;
    require(tensor || call == GIVE || call == RELEASE);
    accel_tensor_release(tensor);
    return unused;
}

static void let_latecomer_call(void)
{
    if (!atomic_exchange(&latecomer.is_expected, false))
        return;
    sem_post(&latecomer.may_call);
    sleep_ms(20);
    latecomer.returned_during_fork = latecomer.has_returned;
}

/* Installed before the library's handler, it runs after that has copied the references. */
__attribute__((constructor)) static void install_fork_handler(void)
{
    pthread_atfork(let_latecomer_call, NULL, NULL);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

START_TEST(no_reference_changes_between_its_copy_and_the_fork)
{
    pthread_t thread;
    if (IS_SANITIZED)
        skip_test("a sanitizer's own locks do not survive a fork among busy threads");
    hold_everything();
    assign_number(held.named, 3);
    give_number(held.channel, 4);
    latecomer.call = (enum call)_i;
    sem_init(&latecomer.is_ready, false, 0);
    sem_init(&latecomer.may_call, false, 0);
    ck_assert_int_eq(pthread_create(&thread, NULL, call_during_fork, NULL), 0);
    sem_wait(&latecomer.is_ready);
    latecomer.is_expected = true;
    child_join(child_start(do_nothing, NULL));
    pthread_join(thread, NULL);
    ck_assert(!latecomer.returned_during_fork);
    while (accel_channel_length(held.channel) > 0)
        receive_number(held.channel);
    assert_ok(accel_variable_clear(held.named));
    let_everything_go();
}
END_TEST

START_TEST(threads_come_and_go_without_growth)
{
    enum { THREADS = 40 };
    pthread_t threads[THREADS];
    uint64_t seeds[THREADS];
    hold_everything();
    stop = true;
    for (uint64_t round = 0; round < 20; round++) {
        for (int i = 0; i < THREADS; i++) {
            seeds[i] = round * THREADS + (uint64_t)i;
            ck_assert_int_eq(pthread_create(&threads[i], NULL, churn, &seeds[i]), 0);
        }
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    ck_assert_int_eq(read_number(held.private), 5 + 20 * THREADS * 50);
    ck_assert_uint_le(stats_of(context).bytes_control, 2 << 20);
    accel_tensor_release(mailbox);
    let_everything_go();
}
END_TEST

enum { CROWD = 1100 }; /* more than can have a seat of their own */
static pthread_barrier_t everyone;

static void *hold_until_all_do(void *unused)
{
    (void)unused;
    accel_tensor *tensor = patterned(6, 4);
    pthread_barrier_wait(&everyone);
    require(has_pattern(tensor));
    accel_tensor_release(tensor);
    return NULL;
}

START_TEST(any_number_of_threads_may_hold_tensors)
{
    static pthread_t threads[CROWD];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_barrier_init(&everyone, NULL, CROWD + 1);
    for (int i = 0; i < CROWD; i++)
        if (pthread_create(&threads[i], &small, hold_until_all_do, NULL) != 0)
            skip_test("this process may not have so many threads");
    assert_eventually(stats_of(context).tensors == CROWD);
    pthread_barrier_wait(&everyone);
    for (int i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
    pthread_attr_destroy(&small);
}
END_TEST

enum { RELEASERS = 4, EACH = 500 };

static void *release_all(void *tensors)
{
    for (int i = 0; i < EACH; i++)
        accel_tensor_release(((accel_tensor **)tensors)[i]);
    return NULL;
}

START_TEST(closing_races_safely_with_the_last_releases)
{
    static accel_tensor *tensors[RELEASERS][EACH];
    pthread_t threads[RELEASERS];
    for (int round = 0; round < 30; round++) {
        accel_context *member = accel_context_open(TEST_DOMAIN, NULL);
        for (int i = 0; i < EACH; i++)
            for (int t = 0; t < RELEASERS; t++)
                tensors[t][i] = t % 2 ? accel_tensor_share(tensors[t - 1][i])
                                      : number(accel_device_current(member), i);
        for (int t = 0; t < RELEASERS; t++)
            ck_assert_int_eq(pthread_create(&threads[t], NULL, release_all, tensors[t]), 0);
        accel_context_close(member);
        for (int t = 0; t < RELEASERS; t++)
            pthread_join(threads[t], NULL);
        assert_eventually(stats_of(context).members == 1);
    }
}
END_TEST

static void lock_all_memory(void *was_allowed)
{
    *(bool *)was_allowed = mlockall(MCL_CURRENT | MCL_FUTURE) == 0;
    if (*(bool *)was_allowed) {
        join_domain();
        require(has_pattern(patterned(1, 1 << 20)));
    }
}

START_TEST(mlockall_does_not_fill_the_sparse_file)
{
    if (IS_SANITIZED)
        skip_test("a sanitizer ignores mlockall");
    bool *was_allowed = shared_bytes(sizeof *was_allowed);
    child_join(child_start(lock_all_memory, was_allowed));
    if (!*was_allowed)
        skip_test("mlockall is past this user's limit");
    ck_assert_uint_le(stats_of(context).bytes_control, 4 << 20);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("fork");
    TCase *tests = test_case(suite, "fork");
    tcase_add_test(tests, parent_and_child_each_keep_their_own_handles);
    tcase_add_test(tests, the_parent_may_release_and_reuse_at_once);
    tcase_add_test(tests, a_dead_parent_is_noticed_while_its_child_lives);
    tcase_add_test(tests, exec_leaks_nothing);
    tcase_add_loop_test(tests, only_a_child_that_took_part_is_a_peer_that_died, 0, 2);
    tcase_add_test(tests, a_view_that_was_waiting_to_be_given_stays_a_value);
    tcase_add_test(tests, a_process_that_closes_its_descriptors_keeps_its_tensors);
    tcase_add_test(tests, a_child_that_cannot_join_gets_errors_and_harms_nobody);
    tcase_add_test(tests, forking_is_safe_while_other_threads_are_mid_call);
    tcase_add_loop_test(tests, no_reference_changes_between_its_copy_and_the_fork, 0, CALLS);
    tcase_add_test(tests, threads_come_and_go_without_growth);
    tcase_add_test(tests, any_number_of_threads_may_hold_tensors);
    tcase_add_test(tests, closing_races_safely_with_the_last_releases);
    tcase_add_test(tests, mlockall_does_not_fill_the_sparse_file);
    return suite;
}
