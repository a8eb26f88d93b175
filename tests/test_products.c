/* The edges of the products' fast paths: tiles, blocks and layouts, on every instruction set. */
#include <stdlib.h>

#include "tests/values.h"

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PICK(array) (array)[random_below(&state, LENGTH(array))]

static const char *const instruction_sets[] = {"baseline", "avx2", "avx512"};
static const accel_dtype dtypes[] = {ACCEL_FLOAT32, ACCEL_FLOAT64, ACCEL_FLOAT16, ACCEL_BFLOAT16};
static uint64_t state;

/* Each test has its own process, and the library chooses at the first op. */
static void use_instruction_set(int which)
{
    setenv("ACCEL_ISA", instruction_sets[which], 1);
    state = (uint64_t)which;
#if defined(__x86_64__)
    const bool runs[] = {true, __builtin_cpu_supports("avx2"), __builtin_cpu_supports("avx512vl")};
#else
    const bool runs[] = {true, false, false};
#endif
    if (!runs[which])
        skip_test("this processor lacks the instruction set");
}

static accel_tensor *transposed(accel_tensor *x)
{
    return accel_transpose(x, 2, (int[]){1, 0});
}

static const double *doubles(accel_tensor *dense)
{
    const double *data = host_data(accel_cast(dense, ACCEL_FLOAT64));
    ck_assert_msg(data || accel_tensor_elements(dense) == 0, "%s", accel_last_error());
    return data;
}

enum layout { BY_ROWS, BY_COLUMNS, BACKWARDS_WITH_GAPS, LAYOUTS };

/* A matrix of these values, with NaN all round it, which shows any reading past its edges. */
static accel_tensor *lay_out(const double *values, int64_t rows, int64_t columns, accel_dtype dtype,
                             enum layout layout)
{
    const int64_t row_step = layout == BY_ROWS      ? columns + 1
                             : layout == BY_COLUMNS ? 1
                                                    : -2 * columns - 1;
    const int64_t column_step = layout == BY_ROWS ? 1 : layout == BY_COLUMNS ? rows + 1 : -2;
    const int64_t length = rows * llabs(row_step) + columns * llabs(column_step) + 2;
    const int64_t first = layout == BACKWARDS_WITH_GAPS ? length - 2 : 1;
    accel_tensor *storage = accel_fill(cpu, ACCEL_FLOAT64, SHAPE(length), NAN);
    double *data = accel_tensor_mutable_data(storage);
    require(data);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            data[first + i * row_step + j * column_step] = values[i * columns + j];
    return accel_tensor_view(accel_to_device(accel_cast(storage, dtype), test_device()),
                             SHAPE(rows, columns), (int64_t[]){row_step, column_step}, first);
}

/* Every dtype holds these exactly, and float32 their sums in any order. */
static double *small_integers(int64_t count)
{
    double *values =
        accel_tensor_mutable_data(accel_tensor_new(cpu, ACCEL_FLOAT64, SHAPE(count + 1)));
    require(values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (double)random_below(&state, 9) - 4;
    return values;
}

struct sizes {
    int64_t rows, columns, depth;
};

static accel_tensor *plain_product(struct sizes size, const double *a, const double *b,
                                   const double *bias)
{
    accel_tensor *product = accel_tensor_new(cpu, ACCEL_FLOAT64, SHAPE(size.rows, size.columns));
    double *c = accel_tensor_mutable_data(product);
    require(c);
    for (int64_t i = 0; i < size.rows; i++) {
        for (int64_t j = 0; j < size.columns; j++) {
            double sum = bias ? bias[j] : 0;
            for (int64_t k = 0; k < size.depth; k++)
                sum += a[i * size.depth + k] * b[k * size.columns + j];
            c[i * size.columns + j] = sum;
        }
    }
    return product;
}

static void check_product(struct sizes size, accel_dtype dtype, enum layout b_layout)
{
    accel_scope *scope = accel_scope_begin();
    const double *a = small_integers(size.rows * size.depth);
    const double *b = small_integers(size.depth * size.columns);
    const double *bias = random_below(&state, 2) ? small_integers(size.columns) : NULL;
    accel_tensor *left = lay_out(a, size.rows, size.depth, dtype, random_below(&state, LAYOUTS));
    accel_tensor *right = lay_out(b, size.depth, size.columns, dtype, b_layout);
    accel_tensor *result = NULL;
    if (bias) {
        accel_tensor *row = lay_out(bias, 1, size.columns, dtype, random_below(&state, LAYOUTS));
        row = accel_tensor_view(row, SHAPE(size.columns), accel_tensor_strides(row) + 1, 0);
        result = accel_linear(left, transposed(right), row);
    } else {
        result = accel_matmul(left, right);
    }
    const double *actual = doubles(result);
    const double *expected = doubles(accel_cast(plain_product(size, a, b, bias), dtype));
    for (int64_t i = 0; i < size.rows * size.columns; i++)
        if (actual[i] != expected[i])
            ck_abort_msg("%s [%ld, %ld] by %ld deep, layout %d: element %ld is %g, not %g",
                         accel_dtype_name(dtype), size.rows, size.columns, size.depth, b_layout, i,
                         actual[i], expected[i]);
    assert_ok(accel_scope_end(scope));
}

START_TEST(every_remainder_of_a_tile_is_exact)
{
    static const int64_t lengths[] = {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 83};
    use_instruction_set(_i);
    for (int64_t rows = 1; rows <= 24; rows++)
        for (int i = 0; i < LENGTH(dtypes); i++)
            for (enum layout layout = 0; layout < LAYOUTS; layout++)
                check_product((struct sizes){rows, PICK(lengths), PICK(lengths) - (rows % 5 == 0)},
                              dtypes[i], layout);
}
END_TEST

START_TEST(products_that_span_blocks_are_exact)
{
    static const struct sizes sizes[] = {{601, 18, 5}, {18, 1100, 3}, {17, 65, 523},
                                         {2, 8300, 3}, {2, 5, 8300},  {1, 67, 600},
                                         {8300, 1, 3}, {1, 700, 199}, {3, 250, 590}};
    use_instruction_set(_i);
    for (int size = 0; size < LENGTH(sizes); size++)
        for (int i = 0; i < LENGTH(dtypes); i++)
            for (enum layout layout = BY_ROWS; layout <= BY_COLUMNS; layout++)
                check_product(sizes[size], dtypes[i], layout);
}
END_TEST

/* Each value times one, which takes it through the vector loads of both methods for few rows. */
START_TEST(every_16_bit_value_is_widened_exactly)
{
    enum { CODES = 1 << 16 };
    use_instruction_set(_i);
    for (accel_dtype dtype = ACCEL_FLOAT16; dtype <= ACCEL_BFLOAT16; dtype++) {
        accel_tensor *all = accel_tensor_new(cpu, dtype, SHAPE(1, CODES));
        uint16_t *codes = accel_tensor_mutable_data(all);
        for (int code = 0; code < CODES; code++)
            codes[code] = (uint16_t)code;
        const double *expected = doubles(all);
        const double *actual = doubles(accel_matmul(
            accel_fill(test_device(), dtype, SHAPE(1, 1), 1), accel_to_device(all, test_device())));
        for (int code = 0; code < CODES; code++)
            if (!is_close(actual[code], expected[code], 0))
                ck_abort_msg("code %#x became %g, not %g", code, actual[code], expected[code]);
    }
}
END_TEST

START_TEST(members_of_a_batch_that_share_a_matrix_stay_apart)
{
    accel_tensor *x = accel_tensor_from_data(test_device(), ACCEL_FLOAT64, SHAPE(3, 4, 6, 5),
                                             small_integers(360));
    accel_tensor *w =
        accel_tensor_from_data(test_device(), ACCEL_FLOAT64, SHAPE(5, 7), small_integers(35));
    accel_tensor *whole = on_host(accel_matmul(x, w));
    const struct {
        int axis;
        int64_t start, stop, step;
    } cuts[] = {{2, 5, 6, 1}, {2, 0, 6, 2}, {2, 1, 4, 1}, {1, 3, INT64_MIN, -1}, {1, 0, 3, 1}};
    for (int i = 0; i < LENGTH(cuts); i++) {
        accel_tensor *part = on_host(accel_matmul(
            accel_slice(x, cuts[i].axis, cuts[i].start, cuts[i].stop, cuts[i].step), w));
        accel_tensor *expected =
            accel_slice(whole, cuts[i].axis, cuts[i].start, cuts[i].stop, cuts[i].step);
        for (int64_t j = 0; j < accel_tensor_elements(expected); j++)
            ck_assert_double_eq(flat_at(part, j), flat_at(expected, j));
    }
}
END_TEST

struct attention {
    int64_t queries, keys, key_length, value_length;
    const double *q, *k, *v;
};

static void plain_attention(const struct attention *in, int64_t query, double *out)
{
    double total = 0;
    memset(out, 0, (size_t)in->value_length * sizeof *out);
    for (int64_t key = 0; key <= in->keys - in->queries + query; key++) {
        double score = 0;
        for (int64_t i = 0; i < in->key_length; i++)
            score += in->q[query * in->key_length + i] * in->k[key * in->key_length + i];
        const double weight = exp(score / sqrt((double)in->key_length));
        total += weight;
        for (int64_t i = 0; i < in->value_length; i++)
            out[i] += weight * in->v[key * in->value_length + i];
    }
    for (int64_t i = 0; i < in->value_length; i++)
        out[i] /= total;
}

static void check_attention(struct attention in, accel_dtype dtype)
{
    const double tolerance = dtype == ACCEL_FLOAT64   ? 1e-12
                             : dtype == ACCEL_FLOAT32 ? 2e-5
                             : dtype == ACCEL_FLOAT16 ? 0x1p-11
                                                      : 0x1p-8;
    accel_scope *scope = accel_scope_begin();
    in.q = small_integers(in.queries * in.key_length);
    in.k = small_integers(in.keys * in.key_length);
    in.v = small_integers(in.keys * in.value_length);
    const double *actual = doubles(accel_causal_attention(
        lay_out(in.q, in.queries, in.key_length, dtype, random_below(&state, LAYOUTS)),
        lay_out(in.k, in.keys, in.key_length, dtype, random_below(&state, LAYOUTS)),
        lay_out(in.v, in.keys, in.value_length, dtype, random_below(&state, LAYOUTS))));
    double *expected = small_integers(in.value_length);
    for (int64_t query = 0; query < in.queries; query++, actual += in.value_length) {
        plain_attention(&in, query, expected);
        for (int64_t i = 0; i < in.value_length; i++)
            if (!is_close(actual[i], expected[i], tolerance))
                ck_abort_msg("%s, query %ld of %ld with %ld keys: %g, not %g",
                             accel_dtype_name(dtype), query, in.queries, in.keys, actual[i],
                             expected[i]);
    }
    assert_ok(accel_scope_end(scope));
}

START_TEST(attention_is_right_across_blocks_of_queries)
{
    static const int64_t queries[] = {1, 2, 16, 17, 48, 49, 101, 131}, cached[] = {0, 1, 70};
    static const int64_t lengths[] = {1, 5, 16, 64, 67};
    use_instruction_set(_i);
    for (int count = 0; count < LENGTH(queries); count++)
        for (int i = 0; i < LENGTH(dtypes); i++)
            check_attention((struct attention){.queries = queries[count],
                                               .keys = queries[count] + PICK(cached),
                                               .key_length = PICK(lengths),
                                               .value_length = PICK(lengths)},
                            dtypes[i]);
}
END_TEST

START_TEST(a_later_nan_reaches_no_earlier_query)
{
    enum { POSITIONS = 160, LENGTH = 8, SPOILT = 153 };
    accel_tensor *x = accel_fill(cpu, ACCEL_FLOAT32, SHAPE(POSITIONS, LENGTH), 2);
    float *data = accel_tensor_mutable_data(x);
    data[SPOILT * LENGTH] = NAN;
    x = accel_to_device(x, test_device());
    accel_tensor *out = on_host(accel_causal_attention(x, x, x));
    for (int64_t i = 0; i < POSITIONS * LENGTH; i++)
        ck_assert(is_close(flat_at(out, i), i < SPOILT * LENGTH ? 2 : NAN, 1e-5));
}
END_TEST

START_TEST(a_cache_and_transposed_weights_are_not_copied)
{
    enum { HEADS = 4, POSITIONS = 4096, LENGTH = 64, CACHE_BYTES = POSITIONS * HEADS * LENGTH * 4 };
    accel_context *tight =
        accel_context_open(NULL, &(accel_context_options){.size = sizeof(accel_context_options),
                                                          .quota_bytes = 2 * CACHE_BYTES});
    const accel_device *device = device_in(tight);
    accel_scope *scope = accel_scope_begin();
    accel_tensor *q = accel_fill(device, ACCEL_FLOAT32, SHAPE(HEADS, 1, LENGTH), 1);
    accel_tensor *cache = accel_fill(device, ACCEL_FLOAT32, SHAPE(POSITIONS, HEADS, LENGTH), 3);
    accel_tensor *by_head = accel_transpose(cache, 3, (int[]){1, 0, 2});
    ck_assert_double_eq(flat_at(accel_causal_attention(q, by_head, by_head), 0), 3);

    accel_tensor *weight = accel_reshape(cache, SHAPE(-1, LENGTH));
    accel_tape *tape = accel_tape_begin(tight, 0);
    accel_tape_watch(tape, q);
    accel_tensor *total = accel_sum(accel_linear(q, weight, NULL), ACCEL_ALL_AXES, NULL, false);
    accel_tensor *gradient = NULL;
    assert_ok(accel_tape_gradient(tape, total, 1, &q, &gradient));
    accel_tape_free(tape);
    ck_assert_double_eq(flat_at(gradient, 0), 3 * POSITIONS * HEADS);

    if (on_gpu) /* which has no quota; the small tensors take as much again as the cache */
        ck_assert_uint_lt(stats_of(tight).gpu_bytes_reserved, 3 * CACHE_BYTES);
    else
        assert_null(accel_tensor_copy(cache, device), ACCEL_RESOURCE_EXHAUSTED, "quota");
    accel_scope_end(scope);
    accel_context_close(tight);
}
END_TEST

START_TEST(a_weight_that_is_used_transposed_has_a_dense_gradient)
{
    accel_tensor *x = accel_reshape(REALS(1, 2, 3), SHAPE(1, 3));
    accel_tensor *weights[] = {accel_fill(test_device(), ACCEL_FLOAT64, SHAPE(2, 3), 1),
                               accel_fill(test_device(), ACCEL_FLOAT64, SHAPE(3, 2), 1)};
    accel_tape *tape = accel_tape_begin(context, 0);
    accel_tape_watch(tape, weights[0]);
    accel_tape_watch(tape, weights[1]);
    accel_tensor *y = accel_add(accel_matmul(x, transposed(weights[0])),
                                accel_linear(x, transposed(weights[1]), NULL));
    accel_tensor *total = accel_sum(accel_mul(y, REALS(1, 10)), ACCEL_ALL_AXES, NULL, false);
    accel_tensor *gradients[2];
    assert_ok(accel_tape_gradient(tape, total, 2, weights, gradients));
    accel_tape_free(tape);
    const double expected[2][6] = {{1, 2, 3, 10, 20, 30}, {1, 10, 2, 20, 3, 30}};
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 6; j++)
            ck_assert_double_eq(((const double *)host_data(gradients[i]))[j], expected[i][j]);
}
END_TEST

START_TEST(shapes_that_do_not_fit_are_named)
{
    accel_tensor *x = accel_fill(test_device(), ACCEL_FLOAT32, SHAPE(2, 3), 1);
    accel_tensor *tall = accel_fill(test_device(), ACCEL_FLOAT32, SHAPE(4, 3), 1);
    accel_tensor *pair = accel_fill(test_device(), ACCEL_FLOAT32, SHAPE(2), 1);
    assert_null(accel_linear(x, transposed(tall), NULL), ACCEL_INVALID_ARGUMENT,
                "accel_linear: an input of shape [2, 3] and a weight of shape [3, 4]");
    assert_null(accel_linear(pair, pair, NULL), ACCEL_INVALID_ARGUMENT, "weight of shape [2]");
    assert_null(accel_linear(x, tall, pair), ACCEL_INVALID_ARGUMENT, "bias of shape [2]");
    assert_null(accel_linear(x, x, REALS(1, 2)), ACCEL_INVALID_ARGUMENT, "float32 and float64");
    assert_null(accel_causal_attention(tall, x, x), ACCEL_INVALID_ARGUMENT,
                "accel_causal_attention: queries of shape [4, 3] outnumber keys of shape [2, 3]");
    assert_null(accel_causal_attention(x, tall, x), ACCEL_INVALID_ARGUMENT,
                "shapes [2, 3], [4, 3] and [2, 3]");
    assert_null(accel_causal_attention(pair, x, x), ACCEL_INVALID_ARGUMENT, "shapes [2], [2, 3]");
    assert_null(accel_causal_attention(accel_broadcast(x, SHAPE(2, 2, 3)), x,
                                       accel_broadcast(x, SHAPE(3, 2, 3))),
                ACCEL_INVALID_ARGUMENT, "shapes [2, 2, 3], [2, 3] and [3, 2, 3]");
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("products");
    TCase *tests = test_case_scoped(suite, "products");
    const int sets = on_gpu ? 1 : LENGTH(instruction_sets);
    tcase_add_loop_test(tests, every_remainder_of_a_tile_is_exact, 0, sets);
    tcase_add_loop_test(tests, products_that_span_blocks_are_exact, 0, sets);
    tcase_add_loop_test(tests, every_16_bit_value_is_widened_exactly, 0, sets);
    tcase_add_loop_test(tests, attention_is_right_across_blocks_of_queries, 0, sets);
    tcase_add_test(tests, members_of_a_batch_that_share_a_matrix_stay_apart);
    tcase_add_test(tests, a_later_nan_reaches_no_earlier_query);
    tcase_add_test(tests, a_cache_and_transposed_weights_are_not_copied);
    tcase_add_test(tests, a_weight_that_is_used_transposed_has_a_dense_gradient);
    tcase_add_test(tests, shapes_that_do_not_fit_are_named);
    return suite;
}
