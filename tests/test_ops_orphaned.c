/* A child that could not join its parent's domain has handles whose memory is gone. It may open a
 * context of its own, and computing with old and new tensors together must fail, not crash. */
#include <sys/resource.h>

#include "tests/support/members.h"
#include "tests/tape_probes.h"

static accel_tensor *old_reals, *old_indices, *new_reals, *new_indices;
static struct rlimit usual_files;

static bool was_refused(void)
{
    return accel_last_status() == ACCEL_FAILED_PRECONDITION &&
           strstr(accel_last_error(), "could not join");
}

#define require_no_result(call) require(!(call) && was_refused())
#define require_refusal(call) require((call) == ACCEL_FAILED_PRECONDITION && was_refused())

static void run_ops(void)
{
    accel_tensor *(*const binary[])(accel_tensor *, accel_tensor *) = {
        accel_add, accel_sub, accel_mul, accel_div, accel_equal, accel_matmul};
    for (size_t i = 0; i < sizeof binary / sizeof *binary; i++) {
        require_no_result(binary[i](new_reals, old_reals));
        require_no_result(binary[i](old_reals, new_reals));
    }
    require_no_result(accel_gather(new_reals, old_indices, 0));
    require_no_result(accel_scatter_add(new_reals, old_indices, new_reals, 0));
    require_no_result(accel_scatter_add(new_reals, new_indices, old_reals, 0));
    require_no_result(accel_cross_entropy(accel_broadcast(new_reals, SHAPE(2, 2)), old_indices));
    require_no_result(accel_concat(4, LIST(new_reals, new_reals, new_reals, old_reals), 0));
    require_no_result(accel_layer_norm(new_reals, NULL, old_reals, 0));
    require_no_result(accel_identity(old_reals));
    require_no_result(accel_slice(old_reals, 0, 0, 1, 1));
    require_no_result(accel_tape_save(old_reals));
    require(value(accel_matmul(new_reals, new_reals)) == 25);
}

static void take_steps(void)
{
    accel_optimizer *adam = accel_optimizer_new_adam(2, NULL);
    accel_tensor *other = REALS(5, 6), *slope = REALS(1, 1);
    require_refusal(accel_optimizer_step(adam, 2, LIST(other, new_reals), LIST(slope, old_reals)));
    require_refusal(accel_optimizer_step(adam, 2, LIST(other, old_reals), LIST(slope, slope)));
    require(flat_at(other, 0) == 5);
    accel_optimizer_free(adam);
}

static accel_status pass_on(void *state, accel_tensor *const *output_gradients, const bool *needed,
                            accel_tensor **input_gradients)
{
    (void)output_gradients, (void)needed;
    memcpy(input_gradients, state, sizeof(accel_tensor *[2]));
    return ACCEL_OK;
}

/* Both inputs are the same tensor, so the tape must add the two gradients up. */
static void add_gradients(accel_tensor *first, accel_tensor *second)
{
    accel_tensor *x = new_reals, *y = real(0), *result;
    accel_tensor *terms[] = {accel_scope_keep(first), accel_scope_keep(second)};
    accel_tape *tape = accel_tape_begin(context, 0);
    require(accel_tape_watch(tape, x) == ACCEL_OK);
    require(accel_tape_record("op", 2, LIST(x, x), 1, &y, pass_on, terms, NULL) == ACCEL_OK);
    require_refusal(accel_tape_gradient(tape, y, 1, &x, &result));
    accel_tape_free(tape);
}

static void add_an_old_gradient_first(void)
{
    add_gradients(old_reals, REALS(1, 1));
}

static void add_an_old_gradient_second(void)
{
    add_gradients(REALS(1, 1), old_reals);
}

static void (*const uses[])(void) = {run_ops, take_steps, add_an_old_gradient_first,
                                     add_an_old_gradient_second};

static void join_anew_and_use(void *which)
{
    require(setrlimit(RLIMIT_NOFILE, &usual_files) == 0);
    join_domain();
    new_reals = REALS(3, 4);
    new_indices = INTEGERS(0, 1);
    uses[*(int *)which]();
}

START_TEST(an_inherited_tensor_is_refused_in_any_position)
{
    old_reals = REALS(1, 2);
    old_indices = INTEGERS(1, 0);
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual_files), 0);
    /* With no descriptor to spare, the fork cannot make the child a member. */
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, usual_files.rlim_max}) == 0);
    pid_t child = child_start(join_anew_and_use, &_i);
    require(setrlimit(RLIMIT_NOFILE, &usual_files) == 0);
    child_join(child);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("orphaned ops");
    TCase *tests = test_case_scoped(suite, "orphaned ops");
    tcase_add_loop_test(tests, an_inherited_tensor_is_refused_in_any_position, 0,
                        sizeof uses / sizeof *uses);
    return suite;
}
