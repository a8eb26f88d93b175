/* Each kind of hidden copy, and the reason that the profiler gives for it. */
#include <accel/private/dlpack_layout.h>

#include "tests/profiles.h"

const bool suite_runs_on_gpu = true;

static accel_tensor *transposed(const accel_device *device)
{
    return accel_transpose(accel_tensor_zeros(device, ACCEL_FLOAT32, SHAPE(4, 8)), 2,
                           (int[]){1, 0});
}

static void reshape_a_transpose(void)
{
    accel_reshape(transposed(test_device()), SHAPE(32));
}

static void write_a_broadcast(void)
{
    accel_tensor *row = floats(8), *rows = accel_broadcast(row, SHAPE(4, 8));
    accel_tensor_release(row);
    accel_tensor_mutable_data(rows);
}

static void share_while_lent(void)
{
    accel_tensor *x = floats(32);
    struct DLManagedTensorVersioned *view = accel_dlpack_export(x, ACCEL_DLPACK_WRITE);
    accel_tensor_share(x);
    ((accel_dl_versioned *)view)->deleter(view);
}

static void lend_while_shared(void)
{
    accel_tensor *x = accel_tensor_share(floats(32));
    struct DLManagedTensorVersioned *view = accel_dlpack_export(x, ACCEL_DLPACK_WRITE);
    ((accel_dl_versioned *)view)->deleter(view);
}

static void scatter_into_a_named_variable(void)
{
    accel_variable *variable = accel_variable_open(context, "v");
    accel_variable_assign(variable, floats(32));
    accel_variable_scatter_add(variable, accel_tensor_zeros(cpu, ACCEL_INT64, SHAPE(1)), floats(1),
                               0);
    accel_variable_close(variable);
    ck_assert_int_eq(run_program("accelctl", "rm", TEST_DOMAIN, "v", NULL), 0);
}

static void save_aliased_storage(void)
{
    accel_tensor_release(
        accel_tape_save(accel_tensor_new_aliased(test_device(), ACCEL_FLOAT32, SHAPE(32))));
}

static void step_with_a_strided_gradient(void)
{
    accel_tensor *value = accel_tensor_zeros(test_device(), ACCEL_FLOAT32, SHAPE(8, 4));
    accel_tensor *gradient = transposed(test_device());
    accel_optimizer *adam = accel_optimizer_new_adam(1, NULL);
    accel_optimizer_step(adam, 1, &value, &gradient);
    accel_optimizer_free(adam);
}

static void upload_a_transpose(void)
{
    accel_to_device(transposed(cpu), test_device());
}

static void softmax_on_a_padded_device(void)
{
    const accel_device *device = accel_device_pitched(test_device(), 64);
    accel_softmax(accel_tensor_zeros(device, ACCEL_FLOAT32, SHAPE(8, 4)), 1);
}

/* The table and the updates are each widened. */
static void scatter_half_precision(void)
{
    accel_tensor *x = accel_tensor_zeros(cpu, ACCEL_FLOAT16, SHAPE(32));
    accel_scatter_add(x, accel_tensor_zeros(cpu, ACCEL_INT64, SHAPE(32)), x, 0);
}

static void compute_elsewhere(void)
{
    accel_tensor *x = floats(32);
    accel_device_scope *scope = accel_device_scope_begin("CPU:0", NULL);
    accel_neg(x);
    assert_ok(accel_device_scope_end(scope));
}

static accel_status ignore(void *state, const accel_host_call *call, accel_tensor **outputs)
{
    (void)state, (void)call, (void)outputs;
    return ACCEL_OK;
}

static void call_a_host_function(void)
{
    accel_tensor *x = floats(32);
    accel_to_host(x);
    accel_host_function *function = accel_host_function_new("f", ignore, NULL, NULL);
    accel_host_function_call(function, 1, &x, 0, NULL);
    accel_host_function_free(function);
}

/* Each copy has 128 bytes. */
static const struct {
    void (*cause)(void);
    const char *reason, *op;
    int count;
} copies[] = {{reshape_a_transpose, "strides", "reshape", 1},
              {write_a_broadcast, "strides", "copy", 1},
              {share_while_lent, "writable view", "copy", 1},
              {lend_while_shared, "copy-on-write", "copy", 1},
              {scatter_into_a_named_variable, "variable update", "variable_write", 1},
              {save_aliased_storage, "aliased", "copy", 1},
              {step_with_a_strided_gradient, "strides", "optimizer_step", 1},
              {softmax_on_a_padded_device, "padding", "softmax", 1},
              {scatter_half_precision, "dtype", "scatter_add", 2},
              {upload_a_transpose, "staging", "to_device", 1},
              {compute_elsewhere, "device", "neg", 1},
              {call_a_host_function, "device", NULL, 1}};

enum { LAST_THAT_NEED_A_GPU = 3 };

START_TEST(each_hidden_copy_has_its_reason)
{
    accel_scope *scope = accel_scope_begin();
    copies[_i].cause();
    assert_ok(accel_scope_end(scope));
    ck_assert_int_eq(look()->live_bytes, 0);
    const accel_snapshot_row *row = row_of(copies[_i].op, copies[_i].reason);
    ck_assert_int_eq(row->copies, copies[_i].count);
    ck_assert_int_eq(row->copied_bytes, 128 * row->copies);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("profile copies");
    TCase *both = test_case(suite, "copies");
    tcase_add_checked_fixture(both, start, finish);
    tcase_add_loop_test(both, each_hidden_copy_has_its_reason, 0,
                        (int)(sizeof copies / sizeof *copies) -
                            (on_gpu ? 0 : LAST_THAT_NEED_A_GPU));
    return suite;
}
