/* What ops say of arguments that do not fit. */
#include "tests/op_support.h"

#define assert_invalid(call, words) assert_null(call, ACCEL_INVALID_ARGUMENT, words)

START_TEST(bad_shapes_are_named)
{
    accel_tensor *x = accel_fill(test_device(), ACCEL_FLOAT64, SHAPE(2, 3), 1), *pair = REALS(1, 2);
    assert_invalid(accel_add(x, pair), "accel_add: shapes [2, 3] and [2] do not broadcast");
    assert_invalid(accel_matmul(x, x), "accel_matmul: shapes [2, 3] and [2, 3]");
    assert_invalid(accel_matmul(real(1), x), "shapes [] and [2, 3]");
    assert_invalid(
        accel_matmul(accel_broadcast(pair, SHAPE(4, 1, 2)), accel_broadcast(x, SHAPE(5, 2, 3))),
        "[4, 1, 2] and [5, 2, 3]");
    assert_invalid(accel_reshape(x, SHAPE(4, -1)), "[2, 3] cannot become [4, -1]");
    assert_invalid(accel_reshape(x, SHAPE(0, -1)), "cannot become");
    assert_invalid(accel_reshape(x, SHAPE(5)), "cannot become [5]");
    assert_invalid(accel_reshape(x, SHAPE(-1, -1)), "accel_reshape: ");
    assert_invalid(accel_reshape(x, 17, NULL), "accel_reshape: ");
    assert_invalid(accel_reshape(x, 2, NULL), "accel_reshape: ");
    assert_invalid(accel_broadcast(x, SHAPE(3)), "[2, 3] does not broadcast to [3]");
    assert_invalid(accel_broadcast(x, SHAPE(4, 3)), "does not broadcast to [4, 3]");
    assert_invalid(accel_broadcast(x, SHAPE(INT64_MAX, 2, 3)), "accel_broadcast: ");
    assert_invalid(accel_fill(test_device(), ACCEL_INT32, SHAPE(-1), 0), "accel_fill: ");
    assert_invalid(accel_random_permutation(test_device(), -1, 0), "accel_random_permutation: ");
    assert_invalid(accel_cross_entropy(x, INTEGERS(0, 0, 0)), "[2, 3] must have the labels' shape");
    assert_invalid(accel_cross_entropy(real(1), number(test_device(), 0)), "axis of classes");
    assert_invalid(accel_scatter_add(x, INTEGERS(0), pair, 0), "shape [2], but the indices pick");
    assert_null(accel_neg(accel_broadcast(real(1), SHAPE((int64_t)1 << 50))),
                ACCEL_RESOURCE_EXHAUSTED, "accel_neg: ");
}
END_TEST

START_TEST(ops_of_several_inputs_name_the_one_that_does_not_fit)
{
    accel_tensor *x = accel_fill(test_device(), ACCEL_FLOAT64, SHAPE(2, 3), 1), *pair = REALS(1, 2);
    accel_tensor *three = REALS(1, 2, 3), *condition = accel_less(x, x), *n = INTEGERS(1, 2, 3);
    assert_invalid(accel_where(condition, three, pair),
                   "accel_where: shapes [2, 3], [3] and [2] do not broadcast");
    assert_invalid(accel_where(condition, pair, pair), "[2, 3], [2] and [2]");
    assert_invalid(accel_where(x, x, x), "float64 is not supported for the condition");
    assert_invalid(accel_where(condition, x, n), "float64 and int64 differ");

    assert_invalid(
        accel_layer_norm(x, pair, three, 0),
        "accel_layer_norm: a weight of shape [2] does not fit the last axis of shape [2, 3]");
    assert_invalid(accel_layer_norm(x, three, x, 0), "a bias of shape [2, 3]");
    assert_invalid(accel_layer_norm(x, NULL, pair, 0), "a bias of shape [2]");
    assert_invalid(accel_rms_norm(x, n, 0), "accel_rms_norm: dtypes float64 and int64 differ");
    assert_invalid(accel_rms_norm(real(1), NULL, 0), "shape [] has no axis");
    assert_invalid(accel_rms_norm(x, NULL, -1), "epsilon -1");
    assert_invalid(accel_layer_norm(x, NULL, NULL, NAN), "epsilon nan");

    accel_tensor *row = accel_reshape(three, SHAPE(1, 3));
    accel_tensor *vast =
        accel_broadcast(accel_scalar(test_device(), ACCEL_BOOL, 1), SHAPE(INT64_MAX));
    assert_invalid(accel_concat(3, (accel_tensor *[]){x, x, row}, 1),
                   "accel_concat: shapes [2, 3] and [1, 3] (input 2) do not join along axis 1");
    assert_invalid(accel_concat(2, (accel_tensor *[]){x, three}, 0), "[2, 3] and [3]");
    assert_invalid(accel_concat(2, (accel_tensor *[]){three, n}, 0), "float64 and int64 differ");
    assert_invalid(accel_concat(2, (accel_tensor *[]){vast, vast}, 0), "axis 0 is too long");
    assert_invalid(accel_concat(1, &x, 2), "shape [2, 3] has no axis 2");
    assert_invalid(accel_concat(0, NULL, 0), "accel_concat: there is nothing to join");
}
END_TEST

START_TEST(bad_axes_and_indices_are_named)
{
    accel_tensor *x = accel_fill(test_device(), ACCEL_FLOAT64, SHAPE(2, 3), 1);
    assert_invalid(accel_softmax(x, 2), "accel_softmax: shape [2, 3] has no axis 2");
    assert_invalid(accel_slice(x, -3, 0, 1, 1), "no axis -3");
    assert_invalid(accel_slice(x, 0, 0, 1, 0), "the step is 0");
    assert_invalid(accel_sum(x, 2, (int[]){1, -1}, false), "axis 1 of shape [2, 3] is repeated");
    assert_invalid(accel_sum(x, 1, NULL, false), "NULL");
    assert_invalid(accel_mean(x, -2, NULL, false), "does not have -2 axes");
    assert_invalid(accel_transpose(x, 1, (int[]){0}), "does not fit shape [2, 3]");
    assert_invalid(accel_argmax(accel_slice(x, 1, 0, 0, 1), 1, (int[]){1}, false),
                   "[2, 0] is empty");
    assert_invalid(accel_min(accel_slice(x, 0, 0, 0, 1), ACCEL_ALL_AXES, NULL, false),
                   "accel_min: axis 0 of shape [0, 3] is empty");
    assert_invalid(accel_gather(x, INTEGERS(0, 3), 1), "index 3 is out of range for axis 1");
    assert_invalid(accel_gather(accel_slice(x, 1, 0, 0, 1), INTEGERS(2), 0), "index 2");
    assert_invalid(accel_scatter_add(x, INTEGERS(0, -1), x, 0), "index -1");
    assert_invalid(accel_cross_entropy(x, INTEGERS(0, 3)), "accel_cross_entropy: index 3");
}
END_TEST

START_TEST(bad_dtypes_and_parameters_are_named)
{
    accel_tensor *x = REALS(1, 2), *n = INTEGERS(1, 2);
    accel_tensor *list = accel_variant_list(context, 1, &x);
    assert_invalid(accel_mul(x, n), "accel_mul: dtypes float64 and int64 differ");
    assert_invalid(accel_div(n, n), "int64 is not supported for the input; use one of float16, ");
    assert_invalid(accel_add(x, list), "float64 and variant differ");
    assert_invalid(accel_reshape(list, SHAPE(1)), "variant is not supported");
    assert_invalid(accel_relu(accel_tensor_zeros(test_device(), ACCEL_UINT8, 0, NULL)), "uint8");
    assert_invalid(accel_cast(x, (accel_dtype)99), "unknown is not supported for the result");
    assert_invalid(accel_scalar(test_device(), ACCEL_COMPLEX64, 1),
                   "accel_scalar: dtype complex64");
    assert_invalid(accel_gather(x, x, 0), "not supported for the indices");
    assert_invalid(accel_cross_entropy(x, real(0)), "not supported for the labels");
    assert_invalid(accel_random_uniform(test_device(), ACCEL_FLOAT32, 0, NULL, 1, 1, 0),
                   "[1, 1) is empty");
    assert_invalid(accel_random_uniform(test_device(), ACCEL_FLOAT32, 0, NULL, 0, 1e300, 0),
                   "not finite");
    assert_invalid(accel_random_normal(test_device(), ACCEL_FLOAT32, 0, NULL, 0, -1, 0),
                   "deviation -1");
    assert_invalid(accel_random_uniform(test_device(), ACCEL_FLOAT16, 0, NULL, 0, 1e5, 0),
                   "not finite");
    assert_invalid(accel_arange(test_device(), ACCEL_INT32, 0, 1, 0),
                   "accel_arange: there is no counting");
    assert_invalid(accel_arange(test_device(), ACCEL_INT32, 0, INFINITY, 1),
                   "from 0 to inf in steps of 1");
    assert_invalid(accel_arange(test_device(), ACCEL_INT32, -1e308, 1e308, 1), "too many steps");
    ck_assert_uint_eq(accel_variant_count(accel_stop_gradient(list)), 1);
    ck_assert_uint_eq(accel_variant_count(accel_identity(list)), 1);
}
END_TEST

START_TEST(null_passes_through_and_the_first_error_stays)
{
    assert_invalid(accel_relu(NULL), "accel_relu: the first input is NULL");
    assert_invalid(accel_concat(1, NULL, 0), "accel_concat: inputs is NULL");
    assert_invalid(accel_concat(1, (accel_tensor *[]){NULL}, 0), "the first input is NULL");
    assert_invalid(accel_scalar(NULL, ACCEL_INT32, 0), "accel_scalar: device is NULL");

    accel_scope *scope = accel_scope_begin();
    accel_tensor *x = REALS(1, 2);
    assert_invalid(accel_mul(x, accel_relu(accel_add(x, REALS(1, 2, 3)))), "accel_add: shapes");
    assert_fails(accel_scope_end(scope), ACCEL_INVALID_ARGUMENT, "accel_add: shapes");
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("errors");
    TCase *tests = test_case_scoped(suite, "errors");
    tcase_add_test(tests, bad_shapes_are_named);
    tcase_add_test(tests, ops_of_several_inputs_name_the_one_that_does_not_fit);
    tcase_add_test(tests, bad_axes_and_indices_are_named);
    tcase_add_test(tests, bad_dtypes_and_parameters_are_named);
    tcase_add_test(test_case(suite, "unscoped"), null_passes_through_and_the_first_error_stays);
    return suite;
}
