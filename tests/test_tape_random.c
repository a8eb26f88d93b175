/* Seeded random programs on two nested tapes, checked against Taylor series carried forwards; and
 * the same programs with each allocation failing in turn. */
#include <pthread.h>
#include <stdlib.h>

#include "tests/tape_probes.h"

enum { REGISTERS = 5, STEPS = 40, PROGRAMS = 300 };

/* A tensor, with its value and its first two derivatives with respect to x. */
struct term {
    accel_tensor *tensor;
    double f, df, ddf;
};

struct program {
    uint64_t seed;
    struct term registers[REGISTERS];
    int custom_ops, deletions[STEPS];
    bool failed;
};

static accel_status pass_through(void *deletions, accel_tensor *const *output_gradients,
                                 const bool *needed, accel_tensor **input_gradients)
{
    require(*(int *)deletions == 0 && needed[0]);
    input_gradients[0] = accel_identity(output_gradients[0]);
    return ACCEL_OK;
}

static void count_deletion(void *deletions)
{
    ++*(int *)deletions;
}

static accel_tensor *custom_identity(struct program *program, accel_tensor *x)
{
    accel_tensor *y = accel_tensor_share(x);
    if (accel_tape_record("custom", 1, &x, 1, &y, pass_through,
                          &program->deletions[program->custom_ops++], count_deletion) == ACCEL_OK)
        return y;
    accel_tensor_release(y);
    return NULL;
}

/* a + b, by way of a list that holds both. */
static accel_tensor *add_through_list(accel_tensor *a, accel_tensor *b)
{
    accel_tensor *list = accel_variant_list(context, 3, LIST(a, b, a));
    accel_tensor *first = accel_variant_at(list, 0), *second = accel_variant_at(list, 1);
    accel_tensor *sum = accel_add(first, second);
    accel_tensor_release(list);
    accel_tensor_release(first);
    accel_tensor_release(second);
    return sum;
}

static struct term random_op(struct program *program, struct term a, struct term b)
{
    double tanh_a = tanh(a.f), slope = 1 - tanh_a * tanh_a;
    switch (random_below(&program->seed, 7)) {
    case 0:
        return (struct term){accel_sub(a.tensor, b.tensor), a.f - b.f, a.df - b.df, a.ddf - b.ddf};
    case 1:
        return (struct term){add_through_list(a.tensor, b.tensor), a.f + b.f, a.df + b.df,
                             a.ddf + b.ddf};
    case 2:
        return (struct term){accel_mul(a.tensor, b.tensor), a.f * b.f, a.df * b.f + a.f * b.df,
                             a.ddf * b.f + 2 * a.df * b.df + a.f * b.ddf};
    case 3:
        return (struct term){custom_identity(program, a.tensor), a.f, a.df, a.ddf};
    case 4:
        if (random_below(&program->seed, 4) == 0)
            return (struct term){accel_stop_gradient(a.tensor), a.f, 0, 0};
        /* fall through */
    default:
        return (struct term){accel_tanh(a.tensor), tanh_a, slope * a.df,
                             slope * (a.ddf - 2 * tanh_a * a.df * a.df)};
    }
}

static struct term *random_register(struct program *program)
{
    return &program->registers[random_below(&program->seed, REGISTERS)];
}

static void run_forwards(struct program *program, accel_tensor *x)
{
    for (int i = 0; i < REGISTERS; i++)
        program->registers[i] = (struct term){accel_identity(x), 0.5, 1, 0};
    for (int step = 0; step < STEPS; step++) {
        struct term a = *random_register(program), b = *random_register(program);
        struct term result = random_op(program, a, b), *destination = random_register(program);
        accel_tensor_release(destination->tensor);
        *destination = result;
    }
}

/* The derivative of the targets' sum, which must be right unless the call fails. */
static accel_tensor *check_derivative(struct program *program, accel_tape *tape, size_t count,
                                      accel_tensor **targets, accel_tensor *x, double expected)
{
    accel_tensor *result;
    if (accel_tape_gradients(tape, count, targets, NULL, 1, &x, ACCEL_UNCONNECTED_ZEROS, &result) !=
        ACCEL_OK)
        program->failed = true;
    require(program->failed || is_close(value(result), expected, 1e-9));
    return result;
}

static void *run_program_once(void *argument)
{
    struct program *program = argument;
    unsigned flags = program->seed % 2 ? ACCEL_TAPE_PERSISTENT : 0;
    accel_tensor *x = real(0.5);
    accel_tape *outer = accel_tape_begin(context, 0), *inner = accel_tape_begin(context, flags);
    program->failed = accel_tape_watch(outer, x) || accel_tape_watch(inner, x);
    run_forwards(program, x);
    struct term *a = &program->registers[0], *b = &program->registers[1];
    accel_tensor *first =
        check_derivative(program, inner, 2, LIST(a->tensor, b->tensor), x, a->df + b->df);
    accel_tape_free(inner);
    accel_tensor_release(check_derivative(program, outer, 1, &first, x, a->ddf + b->ddf));
    accel_tape_free(outer);
    for (int i = 0; i < program->custom_ops; i++)
        require(program->deletions[i] == 1);
    for (int i = 0; i < REGISTERS; i++)
        accel_tensor_release(program->registers[i].tensor);
    accel_tensor_release(first);
    accel_tensor_release(x);
    return NULL;
}

START_TEST(random_programs_have_the_right_derivatives)
{
    for (uint64_t seed = 1; seed <= SCALED(PROGRAMS, 40); seed++) {
        struct program program = {.seed = seed};
        run_program_once(&program);
        ck_assert_msg(!program.failed, "seed %d: %s", (int)seed, accel_last_error());
    }
}
END_TEST

/* The allocation that finds this at 1 fails. */
static _Thread_local int allocations_left;
static int allocations_allowed;

#if !IS_SANITIZED
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent-*): glibc's names */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

static bool must_fail(void)
{
    return allocations_left > 0 && --allocations_left == 0;
}

void *malloc(size_t size)
{
    return must_fail() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : __libc_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent-*) */
#endif

/* On a new thread, which has no memory of its own to recycle. Says whether an allocation failed. */
static void *run_short_of_memory(void *program)
{
    allocations_left = allocations_allowed + 1;
    run_program_once(program);
    bool one_failed = allocations_left == 0;
    allocations_left = 0;
    return one_failed ? program : NULL;
}

START_TEST(whichever_allocation_fails_each_deleter_runs_once)
{
    if (IS_SANITIZED)
        skip_test("a sanitizer has its own malloc");
    int failures = 0;
    for (void *one_failed = &failures; one_failed; allocations_allowed++) {
        struct program program = {.seed = (uint64_t)_i};
        pthread_t thread;
        ck_assert_int_eq(pthread_create(&thread, NULL, run_short_of_memory, &program), 0);
        ck_assert_int_eq(pthread_join(thread, &one_failed), 0);
        failures += program.failed;
    }
    ck_assert_int_gt(failures, 50);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("tape random");
    TCase *tests = test_case(suite, "random");
    tcase_add_test(tests, random_programs_have_the_right_derivatives);
    tcase_add_loop_test(test_case_host(suite, "allocation"),
                        whichever_allocation_fails_each_deleter_runs_once, 1, 5);
    return suite;
}
