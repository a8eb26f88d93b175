/* Conversions between dtypes, down to the last bit. */
#include "tests/op_support.h"

START_TEST(casts_saturate_from_reals_and_wrap_from_integers)
{
    accel_tensor *x = REALS(-1e30, -1.9, 0, 2.9, 1e30, NAN);
    assert_elements(accel_cast(x, ACCEL_INT8), int8_t, -128, -1, 0, 2, 127, 0);
    assert_elements(accel_cast(x, ACCEL_UINT16), uint16_t, 0, 0, 0, 2, 65535, 0);
    assert_elements(accel_cast(x, ACCEL_INT64), int64_t, INT64_MIN, -1, 0, 2, INT64_MAX, 0);
    assert_elements(accel_cast(x, ACCEL_UINT64), uint64_t, 0, 0, 0, 2, UINT64_MAX, 0);
    assert_elements(accel_cast(x, ACCEL_BOOL), uint8_t, 1, 1, 0, 1, 1, 1);

    accel_tensor *n = INTEGERS(-1, 256, INT64_MAX);
    assert_elements(accel_cast(n, ACCEL_UINT8), uint8_t, 255, 0, 255);
    assert_elements(accel_cast(n, ACCEL_BOOL), uint8_t, 1, 1, 1);
    assert_elements(accel_cast(n, ACCEL_UINT64), uint64_t, UINT64_MAX, 256, INT64_MAX);
    assert_elements(accel_cast(accel_cast(n, ACCEL_UINT64), ACCEL_FLOAT64), double, 0x1p64, 256,
                    0x1p63);
}
END_TEST

START_TEST(small_values_survive_every_pair_of_casts)
{
    use_instruction_set(_i);
    static const accel_dtype dtypes[] = {ACCEL_INT8,    ACCEL_INT16,  ACCEL_INT32,  ACCEL_INT64,
                                         ACCEL_UINT8,   ACCEL_UINT16, ACCEL_UINT32, ACCEL_UINT64,
                                         ACCEL_FLOAT32, ACCEL_FLOAT64};
    accel_tensor *x = accel_random_uniform(test_device(), ACCEL_FLOAT64, SHAPE(1100), 0, 128, 1);
    accel_tensor *drawn = on_host(x);
    for (int pair = 0; pair < 100; pair++) {
        accel_tensor *first = accel_cast(accel_cast(x, ACCEL_INT8), dtypes[pair / 10]);
        accel_tensor *reversed = accel_slice(first, 0, -1, INT64_MIN, -1);
        accel_tensor *back =
            on_host(accel_cast(accel_cast(reversed, dtypes[pair % 10]), ACCEL_FLOAT64));
        for (int i = 0; i < 1100; i++)
            require(flat_at(back, i) == floor(flat_at(drawn, 1099 - i)));
    }
}
END_TEST

/* Each lies just above a tie, which is all that float64 would keep of it. */
START_TEST(large_integers_are_rounded_once)
{
    const int64_t n = ((int64_t)1 << 62) + ((int64_t)1 << 38) + 1;
    assert_elements(accel_cast(INTEGERS(n, -n, n - 1), ACCEL_FLOAT32), float, 0x1.000002p62F,
                    -0x1.000002p62F, 0x1p62F);
    assert_elements(
        accel_cast(VECTOR(ACCEL_UINT64, uint64_t, 0x8080000000000001, UINT64_MAX), ACCEL_BFLOAT16),
        uint16_t, 0x5f01, 0x5f80);
}
END_TEST

static const struct format {
    accel_dtype dtype;
    int exponent_bits, fraction_bits;
    unsigned largest; /* finite code */
} formats[] = {
    {ACCEL_FLOAT16, 5, 10, 0x7bff},
    {ACCEL_BFLOAT16, 8, 7, 0x7f7f},
    {ACCEL_FLOAT8_E5M2, 5, 2, 0x7b},
    {ACCEL_FLOAT8_E4M3FN, 4, 3, 0x7e},
};

enum { FORMATS = sizeof formats / sizeof *formats };

static unsigned sign_bit(const struct format *format)
{
    return 1U << (format->exponent_bits + format->fraction_bits);
}

/* What a code without a sign would mean if none were kept for infinity or NaN. */
static double magnitude_of(const struct format *format, unsigned code)
{
    const int extra_bias = 1 << (format->exponent_bits - 1);
    return ldexp(decode(code, format->exponent_bits + 1, format->fraction_bits), extra_bias);
}

static double meaning_of(const struct format *format, unsigned code)
{
    const double sign = code & sign_bit(format) ? -1 : 1;
    code %= sign_bit(format);
    if (code <= format->largest)
        return sign * magnitude_of(format, code);
    return code == format->largest + 1 && format->dtype != ACCEL_FLOAT8_E4M3FN ? sign * INFINITY
                                                                               : NAN;
}

static unsigned code_at(const accel_tensor *codes, int64_t i)
{
    const void *data = accel_tensor_data(codes);
    return accel_dtype_size(accel_tensor_dtype(codes)) == 1 ? ((const uint8_t *)data)[i]
                                                            : ((const uint16_t *)data)[i];
}

static bool is_same(double a, double b)
{
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

START_TEST(every_narrow_code_widens_exactly)
{
    use_instruction_set(_i);
    for (const struct format *format = formats; format < formats + FORMATS; format++) {
        const int64_t count = 2 * sign_bit(format);
        accel_tensor *numbers = accel_arange(
            test_device(), count > 256 ? ACCEL_UINT16 : ACCEL_UINT8, 0, (double)count, 1);
        accel_tensor *codes =
            accel_tensor_from_data(test_device(), format->dtype, 1, &count, host_data(numbers));
        const float *floats = host_data(accel_cast(codes, ACCEL_FLOAT32));
        const double *doubles = host_data(accel_cast(codes, ACCEL_FLOAT64));
        for (unsigned code = 0; code < count; code++) {
            const double meaning = meaning_of(format, code);
            if (!is_same(floats[code], meaning) || !is_same(doubles[code], meaning))
                ck_abort_msg("%s code %#x", accel_dtype_name(format->dtype), code);
        }
    }
}
END_TEST

enum { PROBES = 4 };

/* For each finite code: itself, and the tie with the next, and the nearest values either side. */
static accel_tensor *make_probes(const struct format *format, accel_dtype wide)
{
    accel_tensor *probes = accel_tensor_new(cpu, ACCEL_FLOAT64, SHAPE(format->largest + 1, PROBES));
    double *next = accel_tensor_mutable_data(probes);
    require(next);
    for (unsigned code = 0; code <= format->largest; code++) {
        const double tie = (magnitude_of(format, code) + magnitude_of(format, code + 1)) / 2;
        *next++ = magnitude_of(format, code);
        *next++ = wide == ACCEL_FLOAT32 ? nextafterf((float)tie, 0) : nextafter(tie, 0);
        *next++ = tie;
        *next++ =
            wide == ACCEL_FLOAT32 ? nextafterf((float)tie, INFINITY) : nextafter(tie, INFINITY);
    }
    return accel_cast(accel_to_device(probes, test_device()), wide);
}

static void check_narrowing(const struct format *format, accel_dtype wide)
{
    accel_tensor *probes = make_probes(format, wide);
    accel_tensor *above = on_host(accel_cast(probes, format->dtype)),
                 *below = on_host(accel_cast(accel_neg(probes), format->dtype));
    for (unsigned code = 0; code <= format->largest; code++) {
        const unsigned expected[PROBES] = {code, code, code + code % 2, code + 1};
        for (int i = 0; i < PROBES; i++)
            if (code_at(above, code * PROBES + i) != expected[i] ||
                code_at(below, code * PROBES + i) != (expected[i] | sign_bit(format)))
                ck_abort_msg("%s to %s code %#x, probe %d", accel_dtype_name(wide),
                             accel_dtype_name(format->dtype), code, i);
    }

    accel_tensor *far =
        on_host(accel_cast(accel_cast(REALS(1e300, INFINITY, 1e-300, NAN), wide), format->dtype));
    ck_assert_uint_eq(code_at(far, 0), format->largest + 1);
    ck_assert_uint_eq(code_at(far, 1), format->largest + 1);
    ck_assert_uint_eq(code_at(far, 2), 0);
    ck_assert(isnan(meaning_of(format, code_at(far, 3))));
}

START_TEST(narrowing_rounds_to_nearest_and_ties_to_even)
{
    use_instruction_set(_i);
    for (const struct format *format = formats; format < formats + FORMATS; format++) {
        check_narrowing(format, ACCEL_FLOAT32);
        check_narrowing(format, ACCEL_FLOAT64);
    }
}
END_TEST

START_TEST(narrow_formats_convert_to_integers_and_one_another)
{
    for (int pair = 0; pair < FORMATS * FORMATS; pair++) {
        accel_tensor *x = accel_cast(INTEGERS(-12, 0, 1, 3, 448), formats[pair / FORMATS].dtype);
        x = accel_cast(accel_slice(x, 0, -1, INT64_MIN, -1), formats[pair % FORMATS].dtype);
        assert_elements(accel_cast(x, ACCEL_INT8), int8_t, 127, 3, 1, 0, -12);
        assert_elements(accel_cast(x, ACCEL_BOOL), uint8_t, 1, 1, 1, 0, 1);
    }
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("casts");
    TCase *tests = test_case_scoped(suite, "casts");
    tcase_add_test(tests, casts_saturate_from_reals_and_wrap_from_integers);
    tcase_add_loop_test(tests, small_values_survive_every_pair_of_casts, 0, instruction_sets());
    tcase_add_test(tests, large_integers_are_rounded_once);
    tcase_add_loop_test(tests, every_narrow_code_widens_exactly, 0, instruction_sets());
    tcase_add_loop_test(tests, narrowing_rounds_to_nearest_and_ties_to_even, 0, instruction_sets());
    tcase_add_test(tests, narrow_formats_convert_to_integers_and_one_another);
    return suite;
}
