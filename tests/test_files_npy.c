/* Loading and saving .npy files. */
#include <unistd.h>

#include "tests/support/files.h"

#define FILE_NAME "array.npy"

/* Its data is the bytes 0, 1, 2 and so on. */
static void write_by_hand(uint8_t version, const char *dict, size_t data_bytes)
{
    char bytes[1024] = "\x93NUMPY";
    uint32_t length = (uint32_t)strlen(dict);
    bytes[6] = (char)version;
    char *end = mempcpy(mempcpy(bytes + 8, &length, version == 1 ? 2 : 4), dict, length);
    for (size_t i = 0; i < data_bytes; i++)
        *end++ = (char)i;
    write_file(FILE_NAME, bytes, (size_t)(end - bytes));
}

#define DICT(descr, order, shape)                                                                  \
    "{'descr': " descr ", 'fortran_order': " #order ", 'shape': " shape ", }\n"

#define assert_loads_as(dtype, ...)                                                                \
    assert_same_bits(accel_npy_load(cpu, FILE_NAME),                                               \
                     accel_tensor_from_data(cpu, dtype, __VA_ARGS__))

START_TEST(every_dtype_that_numpy_has_keeps_its_bits)
{
    static const int64_t shape[ACCEL_MAX_RANK] = {3, 2, 1, 5, 0, INT32_MAX};
    for (accel_dtype dtype = ACCEL_BOOL; dtype < ACCEL_VARIANT; dtype++) {
        bool is_lacking =
            dtype == ACCEL_BFLOAT16 || dtype == ACCEL_FLOAT8_E4M3FN || dtype == ACCEL_FLOAT8_E5M2;
        accel_tensor *tensor = random_bits(dtype, (int)dtype - 1, shape, dtype);
        if (is_lacking) {
            assert_fails(accel_npy_save(FILE_NAME, tensor), ACCEL_INVALID_ARGUMENT,
                         accel_dtype_name(dtype));
            continue;
        }
        for (int ndim = 0; ndim <= ACCEL_MAX_RANK; ndim += ndim < 5 ? 1 : 11) {
            tensor = random_bits(dtype, ndim, shape, dtype);
            assert_ok(accel_npy_save(FILE_NAME, tensor));
            assert_same_bits(accel_npy_load(cpu, FILE_NAME), tensor);
        }
    }
    assert_fails(accel_npy_save(FILE_NAME, dict_of("a", number(cpu, 1))), ACCEL_INVALID_ARGUMENT,
                 "list or dict");
}
END_TEST

START_TEST(every_version_and_spelling_loads)
{
    static const char *const dicts[] = {
        DICT("'|u1'", False, "(2, 3)"),
        DICT("'<u1'", False, "(2L, 3L)"),
        "{\"shape\":(2,3,),\"fortran_order\":False,\"descr\":\"u1\"}",
        " { u'descr' : u'>u1' ,\t'shape' : ( 2 , 3 ) , 'fortran_order' : False }   \r\n",
    };
    for (uint8_t version = 1; version <= 3; version++) {
        for (size_t i = 0; i < sizeof dicts / sizeof *dicts; i++) {
            write_by_hand(version, dicts[i], 6);
            assert_loads_as(ACCEL_UINT8, SHAPE(2, 3), "\0\1\2\3\4\5");
        }
    }
}
END_TEST

START_TEST(fortran_order_and_big_endian_become_native)
{
    write_by_hand(1, DICT("'|u1'", True, "(2, 2, 2)"), 8);
    assert_loads_as(ACCEL_UINT8, SHAPE(2, 2, 2), "\0\4\2\6\1\5\3\7");
    ck_assert(accel_tensor_is_contiguous(accel_npy_load(cpu, FILE_NAME)));
    write_by_hand(1, DICT("'>i2'", True, "(2, 2)"), 8);
    assert_loads_as(ACCEL_INT16, SHAPE(2, 2), "\1\0\5\4\3\2\7\6");
    write_by_hand(1, DICT("'>f8'", True, "()"), 8);
    assert_loads_as(ACCEL_FLOAT64, 0, NULL, "\7\6\5\4\3\2\1\0");
    write_by_hand(1, DICT("'>c8'", False, "(1,)"), 8);
    assert_loads_as(ACCEL_COMPLEX64, SHAPE(1), "\3\2\1\0\7\6\5\4");
    write_by_hand(1, DICT("'>f4'", True, "(3, 0, 2)"), 0);
    assert_loads_as(ACCEL_FLOAT32, SHAPE(3, 0, 2), "");
}
END_TEST

START_TEST(bad_header_is_refused_by_name_before_any_allocation)
{
    static const struct {
        const char *dict;
        accel_status status;
        const char *words;
    } cases[] = {
        {DICT("'|O'", False, "(1,)"), ACCEL_INVALID_ARGUMENT, "no dtype for NumPy's \"|O\""},
        {DICT("'<V2'", False, "(2,)"), ACCEL_INVALID_ARGUMENT, "<V2"},
        {DICT("'<f16'", False, "()"), ACCEL_INVALID_ARGUMENT, "<f16"},
        {DICT("[('x', '<f4')]", False, "()"), ACCEL_INVALID_ARGUMENT, "structured"},
        {DICT("'<f4'", False, "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"), ACCEL_INVALID_ARGUMENT,
         "rank"},
        {DICT("'<f4'", False, "(1099511627776,)"), ACCEL_DATA_LOSS, "truncated"},
        {DICT("'<f4'", False, "(4294967296, 4294967296)"), ACCEL_DATA_LOSS, "4294967296]"},
        {DICT("'<f4'", False, "(18446744073709551617,)"), ACCEL_DATA_LOSS, "expected a length"},
        {DICT("'<f4'", False, "(-1,)"), ACCEL_DATA_LOSS, "expected a length"},
        {DICT("'<f4'", False, "(1 1)"), ACCEL_DATA_LOSS, "expected ','"},
        {DICT("'<f4'", 0, "()"), ACCEL_DATA_LOSS, "True or False"},
        {DICT("'|u1'", False, "(3,)"), ACCEL_DATA_LOSS, "1 bytes follow the array"},
        {DICT("'<f4'", False, "()") "x", ACCEL_DATA_LOSS, "only spaces"},
        {DICT("'<f4', 'descr': '<i4'", False, "()"), ACCEL_DATA_LOSS, "repeated"},
        {"{'descr': '<f4', 'shape': ()}", ACCEL_DATA_LOSS, "lacks the key \"fortran_order\""},
        {"{'descr': '<f4", ACCEL_DATA_LOSS, "at its end"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_by_hand(1, cases[i].dict, 4);
        assert_null(accel_npy_load(cpu, FILE_NAME), cases[i].status, cases[i].words);
    }
    write_by_hand(4, DICT("'<f4'", False, "()"), 4);
    assert_null(accel_npy_load(cpu, FILE_NAME), ACCEL_INVALID_ARGUMENT, "version is 4.0");
    write_file(FILE_NAME, "\x93NUMPY\2\0\xff\xff\xff\xff", 12);
    assert_null(accel_npy_load(cpu, FILE_NAME), ACCEL_DATA_LOSS, "oversized");
    write_file(FILE_NAME, "PK\3\4 and so on", 14);
    assert_null(accel_npy_load(cpu, FILE_NAME), ACCEL_DATA_LOSS, ".npz");
    assert_null(accel_npy_load(cpu, "."), ACCEL_INVALID_ARGUMENT, "it is a folder");
    ck_assert_uint_eq(stats_of(context).bytes_reserved, 0);
}
END_TEST

START_TEST(truncation_at_any_byte_is_named)
{
    assert_ok(accel_npy_save(FILE_NAME, random_bits(ACCEL_INT16, SHAPE(5), 1)));
    for (off_t size = accel_tensor_elements(read_file(FILE_NAME)); size-- > 1;) {
        ck_assert_int_eq(truncate(FILE_NAME, size), 0);
        assert_null(accel_npy_load(cpu, FILE_NAME), ACCEL_DATA_LOSS,
                    size < 6 ? "magic string" : "\"" FILE_NAME "\": the file is truncated");
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("npy");
    TCase *tests = test_case_in_folder(suite, "npy");
    tcase_add_test(tests, every_dtype_that_numpy_has_keeps_its_bits);
    tcase_add_test(tests, every_version_and_spelling_loads);
    tcase_add_test(tests, fortran_order_and_big_endian_become_native);
    tcase_add_test(tests, bad_header_is_refused_by_name_before_any_allocation);
    tcase_add_test(tests, truncation_at_any_byte_is_named);
    return suite;
}
