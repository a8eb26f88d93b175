/* What ops do only on a GPU: the kernels' paths for large layouts, mixing devices, and not waiting.
 */
#include "tests/op_support.h"

#define LIST(...) ((accel_tensor *[]){__VA_ARGS__})
#define assert_refused(call, words) assert_null(call, ACCEL_INVALID_ARGUMENT, words)

static accel_tensor *on_gpu_0(accel_tensor *x)
{
    return accel_to_device(x, test_device());
}

static accel_tensor *turned(accel_tensor *x)
{
    return accel_transpose(x, 2, (int[]){1, 0});
}

static void check_close(const char *what, accel_tensor *from_gpu, accel_tensor *from_host,
                        double tolerance)
{
    ck_assert_msg(from_gpu && from_host, "%s: %s", what, accel_last_error());
    ck_assert_ptr_eq(accel_tensor_device(from_gpu), test_device());
    const struct shape shape = shape_of(from_host);
    ck_assert(has_shape(from_gpu, shape.ndim, shape.lengths));
    const double *actual = host_data(accel_cast(on_host(from_gpu), ACCEL_FLOAT64));
    const double *expected = host_data(accel_cast(from_host, ACCEL_FLOAT64));
    for (int64_t i = 0; i < count_of(&shape); i++)
        if (!is_close(actual[i], expected[i], tolerance))
            ck_abort_msg("%s: element %" PRId64 " is %g, not %g", what, i, actual[i], expected[i]);
}

/* `expression` gives the same whether x is the host's tensor or a copy of it on the GPU. */
#define assert_as_on_host(tensor, expression, tolerance)                                           \
    do {                                                                                           \
        accel_tensor *x = (tensor), *expected_ = (expression);                                     \
        x = on_gpu_0(x);                                                                           \
        check_close(#expression, expression, expected_, tolerance);                                \
    } while (0)

/* Of few values, so that there are ties, and sums are exact. */
static accel_tensor *digits(accel_dtype dtype, int ndim, const int64_t *shape)
{
    accel_tensor *x = accel_random_uniform(cpu, ACCEL_FLOAT32, ndim, shape, -10, 10, 1);
    return accel_cast(accel_cast(x, ACCEL_INT32), dtype);
}

START_TEST(long_reductions_are_cut_into_segments)
{
    static const int64_t shapes[][2] = {{2, 40001}, {3001, 35}, {50000, 2}};
    for (int i = 0; i < 3; i++) {
        accel_tensor *terms = digits(number_dtype(_i), 2, shapes[i]);
        const int *axis = (int[]){i == 0};
        assert_as_on_host(terms, accel_sum(x, 1, axis, false), 0);
        assert_as_on_host(terms, accel_argmax(x, 1, axis, false), 0);
        assert_as_on_host(terms, accel_min(x, ACCEL_ALL_AXES, NULL, false), 0);
        if (_i < REAL_DTYPES)
            assert_as_on_host(terms, accel_mean(x, 1, axis, false), 0);
    }
}
END_TEST

START_TEST(the_first_nan_wins_from_any_segment)
{
    accel_tensor *terms = accel_arange(cpu, ACCEL_FLOAT32, 0, 70000, 1);
    float *data = accel_tensor_mutable_data(terms);
    data[40003] = data[40004] = data[69999] = NAN;
    assert_elements(accel_argmin(on_gpu_0(terms), 1, (int[]){0}, false), int64_t, 40003);
}
END_TEST

START_TEST(transposes_go_by_tiles_for_any_element_size)
{
    static const accel_dtype dtypes[] = {ACCEL_INT8, ACCEL_FLOAT16, ACCEL_INT32, ACCEL_FLOAT64};
    for (int i = 0; i < 4; i++) {
        accel_tensor *cube = digits(dtypes[i], SHAPE(33, 5, 70));
        assert_as_on_host(cube, accel_reshape(accel_transpose(x, 3, (int[]){2, 1, 0}), SHAPE(-1)),
                          0);
        accel_tensor *matrix = digits(dtypes[i], SHAPE(290, 301));
        assert_as_on_host(matrix, accel_concat(2, LIST(turned(x), turned(x)), 1), 0);
    }
}
END_TEST

START_TEST(a_lane_may_take_several_warps_or_share_one)
{
    static const int64_t shapes[][2] = {{3, 9001}, {7, 700}, {300, 5}, {200, 37}};
    for (int i = 0; i < 4; i++) {
        accel_tensor *lanes = digits(_i ? ACCEL_FLOAT64 : ACCEL_FLOAT32, 2, shapes[i]);
        assert_as_on_host(lanes, accel_log_softmax(x, 1), 1e-6);
        assert_as_on_host(lanes, accel_softmax(x, 0), 1e-6);
        assert_as_on_host(lanes, accel_layer_norm(x, NULL, NULL, 1e-5), 1e-6);
    }
}
END_TEST

START_TEST(positions_pass_32_bits)
{
    if (sim)
        skip_test("it would take the simulator many minutes");
    const int64_t length = ((int64_t)1 << 31) + 5;
    accel_tensor *rows =
        accel_broadcast(accel_reshape(INTEGERS(1, 2, 3), SHAPE(3, 1)), SHAPE(3, length));
    assert_elements(accel_sum(rows, ACCEL_ALL_AXES, NULL, false), int64_t, 6 * length);
    assert_elements(accel_argmax(rows, ACCEL_ALL_AXES, NULL, false), int64_t, 2 * length);
}
END_TEST

START_TEST(a_seed_gives_the_values_that_it_gives_on_the_host)
{
    for (int n = 0; n < REAL_DTYPES; n++) {
        const accel_dtype dtype = number_dtype(n);
        check_close("uniform", accel_random_uniform(test_device(), dtype, SHAPE(1001), -1, 3, 7),
                    accel_random_uniform(cpu, dtype, SHAPE(1001), -1, 3, 7), 0);
        check_close("normal", accel_random_normal(test_device(), dtype, SHAPE(1001), -1, 3, 7),
                    accel_random_normal(cpu, dtype, SHAPE(1001), -1, 3, 7), 1e-14);
    }
    check_close("permutation", accel_random_permutation(test_device(), 1001, 7),
                accel_random_permutation(cpu, 1001, 7), 0);
}
END_TEST

START_TEST(a_scatter_adds_in_the_order_that_the_host_does)
{
    accel_tensor *updates = accel_random_normal(cpu, number_dtype(_i), SHAPE(999, 7), 0, 100, 1);
    accel_tensor *indices = accel_abs(digits(ACCEL_INT32, SHAPE(999)));
    assert_as_on_host(updates, accel_scatter_add(accel_slice(x, 0, 0, 10, 1), indices, x, 0), 0);
}
END_TEST

START_TEST(inputs_on_different_devices_are_refused_by_name)
{
    accel_tensor *here = accel_scalar(cpu, ACCEL_FLOAT64, 1), *there = real(1);
    assert_refused(accel_add(there, here), "accel_add: devices GPU:0 and CPU:");
    assert_refused(accel_add(here, there), "and GPU:0 differ; move one with accel_to_device()");
    assert_refused(accel_where(accel_equal(here, here), there, there), "and GPU:0 differ");

    accel_variable *variable = accel_variable_open(context, NULL);
    assert_ok(accel_variable_assign(variable, there));
    assert_fails(accel_variable_assign_add(variable, here), ACCEL_INVALID_ARGUMENT, "GPU:0 and");
    accel_variable_close(variable);
    accel_optimizer *adam = accel_optimizer_new_adam(1, NULL);
    assert_fails(accel_optimizer_step(adam, 1, &there, &here), ACCEL_INVALID_ARGUMENT,
                 "parameter 0: devices GPU:0 and");
    accel_optimizer_free(adam);
    ck_assert_double_eq(value(there), 1);
}
END_TEST

/* The second case has enough indices to be checked by the GPU. */
START_TEST(indices_may_be_anywhere_and_are_always_checked)
{
    const int64_t count = _i ? 20000 : 20;
    accel_tensor *table = accel_arange(cpu, ACCEL_FLOAT32, 0, 10, 1);
    accel_tensor *good = accel_abs(digits(ACCEL_INT32, 1, &count));
    accel_tensor *expected = accel_gather(table, good, 0);
    check_close("host indices", accel_gather(on_gpu_0(table), good, 0), expected, 0);
    check_close("GPU indices", accel_gather(on_gpu_0(table), on_gpu_0(good), 0), expected, 0);
    check_close("host table", on_gpu_0(accel_gather(table, on_gpu_0(good), 0)), expected, 0);
    for (int bad = -1; bad <= 10; bad += 11) {
        accel_tensor *last = accel_fill(cpu, ACCEL_INT32, SHAPE(1), bad);
        assert_refused(
            accel_gather(on_gpu_0(table), on_gpu_0(accel_concat(2, LIST(good, last), 0)), 0),
            bad < 0 ? "index -1 is out of range" : "index 10 is out of range");
    }
}
END_TEST

START_TEST(gradients_go_back_across_devices)
{
    const accel_device *last = accel_gpu_count() > 1 ? accel_device_find(context, "GPU:1") : cpu;
    accel_tensor *x = on_host(REALS(1, 2)), *slope, *curvature;
    accel_tape *outer = accel_tape_begin(context, 0), *inner = accel_tape_begin(context, 0);
    assert_ok(accel_tape_watch(outer, x));
    assert_ok(accel_tape_watch(inner, x));
    accel_tensor *first = on_gpu_0(x), *square = accel_to_device(accel_mul(first, first), last);
    assert_ok(
        accel_tape_gradient(inner, accel_mul(square, accel_to_device(x, last)), 1, &x, &slope));
    assert_ok(accel_tape_gradient(outer, slope, 1, &x, &curvature));
    accel_tape_free(inner);
    accel_tape_free(outer);
    ck_assert(accel_tensor_device(slope) == cpu && accel_tensor_device(curvature) == cpu);
    assert_elements(slope, double, 3, 12);
    assert_elements(curvature, double, 6, 12);
    assert_refused(accel_add(first, square), "differ");
}
END_TEST

static void train(accel_optimizer *adam, accel_variable *weights, accel_tensor *table,
                  accel_tensor *labels)
{
    accel_tape *tape = accel_tape_begin(context, 0);
    accel_tensor *w = accel_variable_read(weights, NULL), *gradient;
    assert_ok(accel_tape_watch(tape, w));
    accel_tensor *x = accel_rms_norm(accel_gather(table, labels, 0), NULL, 1e-6);
    accel_tensor *logits = accel_linear(accel_causal_attention(x, x, x), w, NULL);
    accel_tensor *loss = accel_mean(accel_cross_entropy(logits, labels), 1, (int[]){0}, false);
    assert_ok(accel_tape_gradient(tape, loss, 1, &w, &gradient));
    accel_tape_free(tape);
    accel_tensor_release(w);
    assert_ok(accel_optimizer_step_variables(adam, 1, &weights, &gradient));
}

/* Any wait for the held stream would never end. */
START_TEST(a_training_step_waits_for_nothing_but_its_labels)
{
    need_simulator();
    accel_tensor *table = accel_random_normal(test_device(), ACCEL_FLOAT32, SHAPE(3, 4), 0, 1, 1);
    accel_tensor *labels = _i ? INTEGERS(2, 0, 1) : on_host(INTEGERS(2, 0, 1));
    accel_variable *weights = accel_variable_open(context, NULL);
    accel_optimizer *adam = accel_optimizer_new_adam(1, NULL);
    assert_ok(accel_variable_assign_copy(weights, table));
    train(adam, weights, table, labels);
    assert_ok(accel_context_synchronize(context, 60 * SECONDS));

    void *stream = accel_stream_handle(accel_stream_current(test_device()));
    sim->hold(stream);
    train(adam, weights, table, labels);
    accel_tensor *next = accel_variable_read(weights, NULL);
    assert_fails(accel_tensor_wait(next, 0), ACCEL_TIMED_OUT, "");
    sim->release(stream);
    ck_assert_double_eq_tol(fabs(flat_at(next, 0) - flat_at(table, 0)), 2e-3, 1e-4);
    accel_write_counters counters = {.size = sizeof counters};
    assert_ok(accel_variable_counters(weights, &counters));
    ck_assert_uint_eq(counters.reused, 2);
    accel_optimizer_free(adam);
    accel_variable_close(weights);
}
END_TEST

/* As for a captured graph, which keeps the addresses that it was given. The version may be on the
 * host, and the destination strided. */
START_TEST(reading_into_gpu_tensors_keeps_their_addresses)
{
    accel_variable *variable = accel_variable_open(context, "weights");
    accel_tensor *storage = REALS(0, 0),
                 *own = accel_slice(storage, 0, _i ? 1 : 0, _i ? -3 : 2, _i ? -1 : 1);
    accel_tensor_release(storage);
    const void *address = accel_tensor_data(own);
    uint64_t version = 0;
    for (int round = 1; round <= 4; round++) {
        accel_tensor *before = accel_neg(own), *next = REALS(round, 2 * round);
        assert_ok(accel_variable_assign(variable, round % 2 ? on_host(next) : next));
        assert_ok(accel_variable_read_into(variable, 1, &own, &version));
        assert_elements(own, double, round, 2 * round);
        ck_assert_double_eq(flat_at(before, 0), 1 - round);
        ck_assert_ptr_eq(accel_tensor_data(own), address);
    }
    assert_ok(accel_variable_clear(variable));
    accel_variable_close(variable);
}
END_TEST

START_TEST(products_follow_the_selected_stream)
{
    accel_tensor *x = REALS(1, 2);
    for (int round = 0; round < 3; round++) {
        accel_stream *stream = accel_stream_open(test_device(), NULL);
        accel_stream_select(stream);
        x = accel_mul(x, accel_matmul(x, x));
        accel_stream_close(stream);
    }
    assert_elements(x, double, 1220703125, 2441406250);
}
END_TEST

START_TEST(a_failed_launch_is_reported_and_spoils_nothing)
{
    enum { OUT_OF_MEMORY = 2 };
    need_simulator();
    accel_tensor *x = REALS(1, 2);
    sim->fail_call("cuModuleGetFunction", 3, OUT_OF_MEMORY);
    assert_null(accel_neg(x), ACCEL_RESOURCE_EXHAUSTED, "accel_neg: cuModuleGetFunction gave");
    sim->fail_call("cuLaunchKernel", 1, OUT_OF_MEMORY);
    assert_null(accel_scalar(test_device(), ACCEL_FLOAT64, 7), ACCEL_RESOURCE_EXHAUSTED,
                "cuLaunch");
    sim->fail_call("cublasCreate_v2", 1, OUT_OF_MEMORY);
    assert_null(accel_matmul(x, x), ACCEL_RESOURCE_EXHAUSTED, "CUBLAS_STATUS_ALLOC_FAILED");
    ck_assert_double_eq(
        value(accel_mul(accel_matmul(x, x), accel_scalar(test_device(), ACCEL_FLOAT64, 7))), 35);
    ck_assert_uint_eq(sim->calls("cuModuleLoadData"), 1);
}
END_TEST

/* The last two have no cubin, and even the oldest driver can compile the PTX for the newer. */
START_TEST(kernels_load_on_any_gpu_from_sm_80)
{
    static const char *const capabilities[] = {"80", "86", "120", "75"};
    need_simulator();
    setenv("CUSIM_VERSION", "12000", 1);
    setenv("CUSIM_CAPABILITY", capabilities[_i], 1);
    if (_i < 3)
        ck_assert_double_eq(value(accel_neg(real(2))), -2);
    else
        assert_null(accel_neg(real(2)), ACCEL_UNAVAILABLE, "need compute capability 8.0");
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("GPU ops");
    TCase *tests = test_case_gpu(suite, "GPU ops");
    tcase_add_checked_fixture(tests, begin_test_scope, end_test_scope);
    tcase_add_loop_test(tests, long_reductions_are_cut_into_segments, 0, NUMBER_DTYPES);
    tcase_add_test(tests, the_first_nan_wins_from_any_segment);
    tcase_add_test(tests, transposes_go_by_tiles_for_any_element_size);
    tcase_add_loop_test(tests, a_lane_may_take_several_warps_or_share_one, 0, 2);
    tcase_add_test(tests, positions_pass_32_bits);
    tcase_add_test(tests, a_seed_gives_the_values_that_it_gives_on_the_host);
    tcase_add_loop_test(tests, a_scatter_adds_in_the_order_that_the_host_does, 0,
                        NUMBER_DTYPES / 2);
    tcase_add_test(tests, inputs_on_different_devices_are_refused_by_name);
    tcase_add_loop_test(tests, indices_may_be_anywhere_and_are_always_checked, 0, 2);
    tcase_add_test(tests, gradients_go_back_across_devices);
    tcase_add_loop_test(tests, a_training_step_waits_for_nothing_but_its_labels, 0, 2);
    tcase_add_loop_test(tests, reading_into_gpu_tensors_keeps_their_addresses, 0, 2);
    tcase_add_test(tests, products_follow_the_selected_stream);
    tcase_add_test(tests, a_failed_launch_is_reported_and_spoils_nothing);
    tcase_add_loop_test(tests, kernels_load_on_any_gpu_from_sm_80, 0, 4);
    return suite;
}
