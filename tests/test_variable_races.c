/* Updates that race. Named variables are shared by processes and threads, private ones by threads.
 * On a GPU, each thread has a stream of its own. */
#include <pthread.h>

#include "tests/variables.h"

enum { RACERS = 3, LENGTH = 512 };
#define ROUNDS SCALED(2000, 100)

struct racer {
    accel_variable *variable, *other;
    unsigned number;
    bool follows_gpu_work; /* after which a forked child could not use the GPU */
    void (*run)(const struct racer *racer);
};

static void run_racer(void *racer)
{
    accel_scope *scope = accel_scope_begin();
    ((struct racer *)racer)->run(racer);
    require(accel_scope_end(scope) == ACCEL_OK);
}

static void run_process(void *racer)
{
    run_racer(racer);
    finish_streams();
}

static void *run_thread(void *racer)
{
    accel_stream *stream = on_gpu ? accel_stream_open(test_device(), NULL) : NULL;
    accel_stream_select(stream);
    run_racer(racer);
    accel_stream_close(stream);
    return NULL;
}

/* Returns how many racers there were. */
static int race(struct racer model)
{
    const int processes =
        accel_variable_name(model.variable) && !model.follows_gpu_work ? RACERS : 0;
    struct racer racers[2 * RACERS];
    pid_t children[RACERS];
    pthread_t threads[RACERS];
    for (int i = 0; i < 2 * RACERS; i++, model.number++)
        racers[i] = model;
    for (int i = 0; i < processes; i++)
        children[i] = child_start(run_process, &racers[RACERS + i]);
    for (int i = 0; i < RACERS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_thread, &racers[i]), 0);
    for (int i = 0; i < RACERS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < processes; i++)
        child_join(children[i]);
    return RACERS + processes;
}

static accel_tensor *all_of(double x)
{
    return accel_fill(test_device(), ACCEL_FLOAT64, SHAPE(LENGTH), x);
}

/* The element that all of the value's are equal to. */
static double read_uniform(accel_variable *variable, uint64_t *version)
{
    accel_tensor *read = accel_variable_read(variable, version);
    double elements[LENGTH];
    require(accel_tensor_to_data(read, elements, sizeof elements) == ACCEL_OK);
    require(elements[0] == elements[LENGTH / 2] && elements[0] == elements[LENGTH - 1]);
    double first = elements[0];
    accel_tensor_release(read);
    return first;
}

static void add_one_by_comparing(accel_variable *variable)
{
    for (bool assigned = false; !assigned;) {
        uint64_t version = 0;
        accel_tensor *next = all_of(read_uniform(variable, &version) + 1);
        require(accel_variable_compare_assign(variable, version, next, &assigned) == ACCEL_OK);
        accel_tensor_release(next);
    }
}

static void add_ones_in_every_way(const struct racer *racer)
{
    accel_variable *variable = racer->variable;
    accel_tensor *up = all_of(1), *down = all_of(-1),
                 *all = accel_random_permutation(test_device(), LENGTH, 1);
    for (int round = 0; round < ROUNDS; round += 5) {
        accel_variable_assign_add(variable, up);
        accel_variable_assign_sub(variable, down);
        accel_variable_scatter_add(variable, all, up, 0);
        accel_variable_scatter_sub(variable, all, down, 0);
        add_one_by_comparing(variable);
        uint64_t version = 0;
        double count = read_uniform(variable, &version);
        require(count == (double)version - 1);
    }
}

static void start_at_zero(void *variable)
{
    hand_over(variable, all_of(0));
    finish_streams();
}

START_TEST(racing_updates_all_count_and_reads_are_whole)
{
    accel_variable *variable = open_kind(_i);
    if (_i == NAMED)
        child_join(child_start(start_at_zero, variable));
    else
        start_at_zero(variable);
    int racers = race((struct racer){variable, .run = add_ones_in_every_way});
    ck_assert_double_eq(read_uniform(variable, NULL), racers * ROUNDS);
    discard(variable);
}
END_TEST

static void count_in_own_item(const struct racer *racer)
{
    const char key[] = {(char)('c' + racer->number), '\0'};
    for (int round = 0; round < ROUNDS; round++) {
        accel_scope *scope = accel_scope_begin();
        accel_variable_assign_item(racer->variable, key, real(round));
        require(value(accel_variant_get(accel_variable_read(racer->variable, NULL), key)) == round);
        require(accel_scope_end(scope) == ACCEL_OK);
    }
}

START_TEST(racing_items_all_stay)
{
    accel_variable *variable = open_kind(_i);
    hand_over(variable, DICT_AB(real(0), real(0)));
    int racers =
        race((struct racer){variable, .run = count_in_own_item, .follows_gpu_work = on_gpu});
    accel_tensor *dict = accel_variable_read(variable, NULL);
    ck_assert_uint_eq(accel_variant_count(dict), 2 + racers);
    for (int i = 0; i < racers; i++)
        assert_elements(accel_variant_at(dict, 2 + i), ROUNDS - 1);
    discard(variable);
}
END_TEST

static accel_optimizer *new_optimizer(bool is_adam)
{
    accel_sgd_options sgd = {sizeof sgd, .momentum = 0.999, .flags = ACCEL_SGD_NESTEROV};
    return is_adam ? accel_optimizer_new_adam(2, NULL) : accel_optimizer_new_sgd(2, &sgd);
}

/* The gradient keeps changing, so a moment that took a step twice would show in the sum. */
static void take_steps(const struct racer *racer)
{
    accel_variable *both[] = {racer->variable, racer->other, racer->variable};
    accel_tensor *gradients[] = {all_of(-3), all_of(1)};
    for (int is_adam = 0; is_adam < 2; is_adam++) {
        accel_optimizer *optimizer = new_optimizer(is_adam);
        for (int round = 0; round < ROUNDS / 2; round++)
            accel_optimizer_step_variables(optimizer, 2, both + racer->number % 2,
                                           LIST(gradients[round % 2], gradients[round % 2]));
        accel_optimizer_free(optimizer);
    }
}

START_TEST(racing_steps_all_count_whatever_the_order_of_their_variables)
{
    accel_variable *variable = open_kind(_i);
    accel_variable *other = accel_variable_open(context, _i == NAMED ? "other" : NULL);
    struct racer model = {variable, other, .run = take_steps, .follows_gpu_work = on_gpu};
    hand_over(variable, all_of(0));
    hand_over(other, all_of(0));
    run_racer(&model);
    double alone = read_uniform(variable, NULL);
    ck_assert_double_gt(alone, SCALED(1, 0.01));
    int racers = race(model);
    ck_assert_double_eq_tol(read_uniform(variable, NULL), alone * (1 + racers), 1e-7);
    ck_assert_double_eq_tol(read_uniform(other, NULL), alone * (1 + racers), 1e-7);
    discard(other);
    discard(variable);
}
END_TEST

static void read_both(void *argument)
{
    const struct racer *racer = argument;
    require(read_uniform(racer->variable, NULL) == read_uniform(racer->other, NULL));
}

static void *fork_readers(void *racer)
{
    require(accel_variable_wait(((struct racer *)racer)->variable, 1, PATIENCE) == ACCEL_OK);
    for (int i = 0; i < 10; i++)
        child_join(child_start(read_both, racer));
    return NULL;
}

START_TEST(a_fork_falls_between_steps_on_private_variables)
{
    struct racer racer = {open_kind(PRIVATE), open_kind(PRIVATE), .run = take_steps};
    hand_over(racer.variable, all_of(0));
    hand_over(racer.other, all_of(0));
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, fork_readers, &racer), 0);
    run_racer(&racer);
    pthread_join(thread, NULL);
    assert_eventually(stats_of(context).members == 1);
    discard(racer.other);
    discard(racer.variable);
}
END_TEST

static void add_until_removed(void *variable)
{
    accel_tensor *one = real(1);
    while (accel_variable_assign_add(variable, one) == ACCEL_OK)
        continue;
    require(accel_last_status() == ACCEL_FAILED_PRECONDITION);
}

START_TEST(no_racing_update_survives_a_removal)
{
    accel_variable *variable = open_kind(NAMED);
    for (int round = 0; round < 20; round++) {
        hand_over(variable, real(0));
        uint64_t version = accel_variable_version(variable);
        pid_t adder = child_start(add_until_removed, variable);
        assert_ok(accel_variable_wait(variable, version, PATIENCE));
        if (round % 2)
            assert_ok(accel_variable_remove(context, "v", 0));
        else
            ck_assert_int_eq(run_program("accelctl", "rm", TEST_DOMAIN, "v", NULL), 0);
        ck_assert(!accel_variable_is_assigned(variable));
        child_join(adder);
    }
    assert_eventually(stats_of(context).members == 1);
    discard(variable);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("variable races");
    TCase *tests = test_case_scoped(suite, "races");
    tcase_add_loop_test(tests, racing_updates_all_count_and_reads_are_whole, 0, KINDS);
    tcase_add_loop_test(tests, racing_items_all_stay, 0, KINDS);
    tcase_add_loop_test(tests, racing_steps_all_count_whatever_the_order_of_their_variables, 0,
                        KINDS);
    if (on_gpu) /* the rest are about forks */
        return suite;
    tcase_add_test(tests, a_fork_falls_between_steps_on_private_variables);
    tcase_add_test(tests, no_racing_update_survives_a_removal);
    return suite;
}
