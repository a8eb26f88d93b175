/* Loading and saving safetensors files, whole and sharded. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/files.h"

#define FILE_NAME "model.safetensors"
#define INDEX_NAME "model.safetensors.index.json"

/* JSON is easier to read here with single quotes. Valid until the next call. */
static const char *json(const char *text)
{
    static char result[1024];
    snprintf(result, sizeof result, "%s", text);
    for (char *quote; (quote = strchr(result, '\''));)
        *quote = '"';
    return result;
}

/* Its data is the bytes 0, 1, 2 and so on. */
static void write_by_hand(const char *path, const char *header, size_t data_bytes)
{
    char bytes[2048];
    uint64_t length = strlen(header);
    char *end = mempcpy(mempcpy(bytes, &length, sizeof length), json(header), length);
    for (size_t i = 0; i < data_bytes; i++)
        *end++ = (char)i;
    write_file(path, bytes, (size_t)(end - bytes));
}

static void assert_refused(const char *path, accel_status status, const char *words)
{
    uint64_t tensors = stats_of(context).tensors;
    assert_null(accel_safetensors_load(cpu, path), status, words);
    ck_assert_uint_eq(stats_of(context).tensors, tensors);
}

START_TEST(every_dtype_and_shape_keeps_its_bits_and_its_place)
{
    accel_tensor *dict = accel_variant_dict(context, 0, NULL, NULL);
    uint64_t state = 1;
    for (int i = 0; i < 200; i++) {
        int64_t shape[ACCEL_MAX_RANK];
        int ndim = i == 0 ? ACCEL_MAX_RANK : (int)random_below(&state, 6);
        for (int axis = 0; axis < ndim; axis++)
            shape[axis] = i == 0 ? 1 : (int64_t)random_below(&state, 5);
        char key[32];
        snprintf(key, sizeof key, "%u.%d", (unsigned)random_below(&state, 100), i);
        accel_dtype dtype = (accel_dtype)(ACCEL_BOOL + i % ACCEL_COMPLEX64);
        assert_ok(accel_variant_set(dict, key, random_bits(dtype, ndim, shape, state)));
    }
    assert_ok(accel_safetensors_save(FILE_NAME, dict, NULL));
    assert_same_bits(accel_safetensors_load(cpu, FILE_NAME), dict);
}
END_TEST

static const accel_dtype narrow_dtypes[] = {ACCEL_BFLOAT16, ACCEL_FLOAT16, ACCEL_FLOAT8_E4M3FN,
                                            ACCEL_FLOAT8_E5M2};

START_TEST(every_bit_pattern_of_a_narrow_float_survives)
{
    size_t size = accel_dtype_size(narrow_dtypes[_i]);
    int64_t patterns = (int64_t)1 << (8 * size);
    accel_tensor *all = accel_tensor_new(cpu, narrow_dtypes[_i], 1, &patterns);
    char *bytes = accel_tensor_mutable_data(all);
    for (int64_t pattern = 0; pattern < patterns; pattern++)
        memcpy(bytes + (size_t)pattern * size, &pattern, size);
    assert_ok(accel_safetensors_save(FILE_NAME, dict_of("all", all), NULL));
    assert_same_bits(accel_safetensors_load(cpu, FILE_NAME), dict_of("all", all));
}
END_TEST

START_TEST(odd_header_gives_aligned_tensors_that_outlive_the_file)
{
    static const char header[] = "{'wide':{'dtype':'U64','shape':[1],'data_offsets':[3,11]},"
                                 "'odd':{'dtype':'U8','shape':[3],'data_offsets':[0,3],'more':1},"
                                 "'__metadata__':null}";
    ck_assert_uint_eq(strlen(header) % 2, 1);
    write_by_hand(FILE_NAME, header, 11);
    accel_tensor *dict = accel_safetensors_load(cpu, FILE_NAME);
    ck_assert_int_eq(truncate(FILE_NAME, 0), 0);
    ck_assert_uint_eq(accel_variant_count(dict), 2);
    const uint64_t *wide = accel_tensor_data(accel_variant_at(dict, 0));
    ck_assert_uint_eq((uintptr_t)wide % 64, 0);
    ck_assert_uint_eq(*wide, 0x0a09080706050403);
    ck_assert_mem_eq(accel_tensor_data(accel_variant_get(dict, "odd")), "\0\1\2", 3);
}
END_TEST

START_TEST(saved_elements_are_aligned_in_the_file)
{
    accel_tensor *dict = dict_of("b", accel_tensor_from_data(cpu, ACCEL_UINT8, SHAPE(1), "x"));
    assert_ok(
        accel_variant_set(dict, "a", accel_tensor_from_data(cpu, ACCEL_INT16, 0, NULL, "yz")));
    assert_ok(accel_safetensors_save(FILE_NAME, dict, NULL));
    const char *expected = json("{'b':{'dtype':'U8','shape':[1],'data_offsets':[2,3]},"
                                "'a':{'dtype':'I16','shape':[],'data_offsets':[0,2]}}       yzx");
    accel_tensor *file = read_file(FILE_NAME);
    ck_assert_int_eq(accel_tensor_elements(file), 8 + 112 + 3);
    ck_assert_int_eq(number_in(file), 112);
    ck_assert_mem_eq((const char *)accel_tensor_data(file) + 8, expected, 112 + 3);
}
END_TEST

START_TEST(truncation_at_any_byte_is_named)
{
    accel_tensor *dict = dict_of("a", random_bits(ACCEL_FLOAT32, SHAPE(2, 3), 1));
    assert_ok(accel_variant_set(dict, "b", random_bits(ACCEL_INT8, SHAPE(5), 2)));
    assert_ok(accel_safetensors_save(FILE_NAME, dict, NULL));
    for (off_t size = accel_tensor_elements(read_file(FILE_NAME)); size-- > 0;) {
        ck_assert_int_eq(truncate(FILE_NAME, size), 0);
        assert_refused(FILE_NAME, ACCEL_DATA_LOSS, size ? "is truncated" : "is empty");
        assert_error(ACCEL_DATA_LOSS, "accel_safetensors_load: \"" FILE_NAME "\": ");
    }
}
END_TEST

#define ENTRY(name, dtype, shape, offsets)                                                         \
    "'" name "':{'dtype':'" dtype "','shape':" shape ",'data_offsets':" offsets "}"
#define ONLY(dtype, shape, offsets) "{" ENTRY("a", dtype, shape, offsets) "}"
#define BYTES(name, count, offsets) ENTRY(name, "U8", "[" #count "]", offsets)

static const struct {
    const char *header;
    size_t data_bytes;
    accel_status status;
    const char *words;
} bad_headers[] = {
    {"{" BYTES("a", 4, "[0,4]") "," BYTES("b", 4, "[2,6]") "}", 6, ACCEL_DATA_LOSS,
     "\"a\" and \"b\" overlap"},
    {"{" BYTES("a", 4, "[0,4]") "," BYTES("b", 4, "[0,4]") "}", 4, ACCEL_DATA_LOSS, "overlap"},
    {"{" BYTES("a", 2, "[0,2]") "," BYTES("a", 2, "[2,4]") "}", 4, ACCEL_DATA_LOSS, "duplicate"},
    {ONLY("U8", "[4]", "[2,6]"), 6, ACCEL_DATA_LOSS, "gap of 2 bytes before tensor \"a\""},
    {ONLY("U8", "[4]", "[0,4]"), 7, ACCEL_DATA_LOSS, "last 3 bytes belong to no tensor"},
    {ONLY("F32", "[2,3]", "[0,20]"), 20, ACCEL_DATA_LOSS, "F32 [2, 3] takes 24 bytes"},
    {ONLY("U8", "[1099511627776]", "[0,1099511627776]"), 4, ACCEL_DATA_LOSS, "truncated"},
    {ONLY("U8", "[4294967296,4294967296]", "[0,0]"), 0, ACCEL_DATA_LOSS, "4294967296]"},
    {ONLY("U8", "[1]", "[0,18446744073709551617]"), 1, ACCEL_DATA_LOSS, "too big"},
    {ONLY("U8", "[0]", "[4,0]"), 4, ACCEL_DATA_LOSS, "data_offsets"},
    {ONLY("U8", "[4]", "[-4,0]"), 4, ACCEL_DATA_LOSS, "data_offsets"},
    {ONLY("U8", "[-1]", "[0,1]"), 1, ACCEL_DATA_LOSS, "shape"},
    {ONLY("U8", "[1.0]", "[0,1]"), 1, ACCEL_DATA_LOSS, "shape"},
    {ONLY("U8", "1", "[0,1]"), 1, ACCEL_DATA_LOSS, "shape"},
    {ONLY("U8\\u0000", "[1]", "[0,1]"), 1, ACCEL_DATA_LOSS, "dtype"},
    {"{'a':7}", 0, ACCEL_DATA_LOSS, "tensor \"a\""},
    {"{'__metadata__':{'step':7}}", 0, ACCEL_DATA_LOSS, "\"step\" is no string"},
    {"{'a\\u0000b':{}}", 0, ACCEL_DATA_LOSS, "NUL"},
    {"{'\xff':{}}", 0, ACCEL_DATA_LOSS, "not valid JSON"},
    {"[]", 0, ACCEL_DATA_LOSS, "not an object"},
    {"", 0, ACCEL_DATA_LOSS, "not valid JSON"},
    {ONLY("F4", "[3]", "[0,2]"), 2, ACCEL_INVALID_ARGUMENT, "\"a\": accel has no dtype for \"F4\""},
    {ONLY("F4", "[4]", "[0,2]"), 2, ACCEL_INVALID_ARGUMENT, "no dtype for \"F4\""},
    {ONLY("F8_E8M0", "[1]", "[0,1]"), 1, ACCEL_INVALID_ARGUMENT, "F8_E8M0"},
    {ONLY("F8_E4M3FNUZ", "[1]", "[0,1]"), 1, ACCEL_INVALID_ARGUMENT, "F8_E4M3FNUZ"},
    {ONLY("U8", "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "[0,1]"), 1, ACCEL_INVALID_ARGUMENT,
     "rank is 17"},
};

START_TEST(bad_header_is_refused_by_name_before_any_allocation)
{
    for (size_t i = 0; i < sizeof bad_headers / sizeof *bad_headers; i++) {
        write_by_hand(FILE_NAME, bad_headers[i].header, bad_headers[i].data_bytes);
        assert_refused(FILE_NAME, bad_headers[i].status, bad_headers[i].words);
        assert_null(accel_safetensors_metadata(FILE_NAME), bad_headers[i].status,
                    bad_headers[i].words);
    }
    static const uint64_t lengths[] = {100000001, (uint64_t)1 << 63, UINT64_MAX - 7, UINT64_MAX};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        write_file(FILE_NAME, &lengths[i], sizeof *lengths);
        ck_assert_int_eq(truncate(FILE_NAME, 200 * MIB), 0);
        assert_refused(FILE_NAME, ACCEL_DATA_LOSS, "the header is oversized");
    }
    ck_assert_uint_eq(stats_of(context).bytes_reserved, 0);
}
END_TEST

START_TEST(header_with_too_many_entries_is_refused_unparsed)
{
    enum { BRACKETS = 3 * ACCEL_VARIANT_MAX_ITEMS + 3 };
    static struct {
        uint64_t length;
        char text[BRACKETS];
    } file;
    file.length = BRACKETS;
    memset(file.text, '[', BRACKETS);
    write_file(FILE_NAME, &file, sizeof file);
    assert_refused(FILE_NAME, ACCEL_INVALID_ARGUMENT, "limit of 1048576 tensors");
    /* Within a string they are only text, even after a quote. */
    file.text[0] = '"';
    file.text[BRACKETS - 1] = '\0';
    accel_tensor *dict = dict_of(file.text, number(cpu, 1));
    assert_ok(accel_safetensors_save(FILE_NAME, dict, NULL));
    assert_same_bits(accel_safetensors_load(cpu, FILE_NAME), dict);
}
END_TEST

START_TEST(header_that_is_denser_than_any_model_is_refused_unparsed)
{
    enum { COUNT = 20000 };
    static struct {
        uint64_t length;
        char text[64 * COUNT];
    } file;
    char *next = stpcpy(file.text, "{\"a\":[");
    for (int i = 0; i < COUNT; i++)
        next = stpcpy(next, i % 2 ? "{}," : "[],");
    file.length = (uint64_t)(stpcpy(next, "0]}") - file.text);
    write_file(FILE_NAME, &file, sizeof file.length + file.length);
    assert_refused(FILE_NAME, ACCEL_DATA_LOSS, "more objects and arrays");
    /* Tensors cannot be described more tightly than this. */
    next = file.text;
    for (int i = 0; i < COUNT; i++)
        next += sprintf(next, "%c\"%x\":{\"dtype\":\"U8\",\"shape\":[0],\"data_offsets\":[0,0]}",
                        i ? ',' : '{', i);
    file.length = (uint64_t)(stpcpy(next, "}") - file.text);
    write_file(FILE_NAME, &file, sizeof file.length + file.length);
    ck_assert_uint_eq(accel_variant_count(accel_safetensors_load(cpu, FILE_NAME)), COUNT);
}
END_TEST

START_TEST(other_kinds_of_file_are_named)
{
    ck_assert(write_text(FILE_NAME, "version https://git-lfs.github.com/spec/v1\n"));
    assert_refused(FILE_NAME, ACCEL_DATA_LOSS, "Git LFS pointer");
    ck_assert(write_text(FILE_NAME, "PK\3\4 and so on"));
    assert_refused(FILE_NAME, ACCEL_DATA_LOSS, "zip archive");
    assert_ok(accel_npy_save(FILE_NAME, number(cpu, 1)));
    assert_refused(FILE_NAME, ACCEL_DATA_LOSS, "it is a .npy file");
    ck_assert_int_eq(mkfifo("fifo", 0600), 0);
    assert_refused("fifo", ACCEL_INVALID_ARGUMENT, "not a regular file");
    assert_refused("absent\x1b", ACCEL_NOT_FOUND, "\"absent\\x1b\": cannot open it");
    assert_refused("", ACCEL_NOT_FOUND, "cannot open it");
    char path[8192];
    snprintf(path, sizeof path, "%08000d/the-end", 0);
    assert_refused(path, ACCEL_INVALID_ARGUMENT, "0/the-end\": the path is longer");
}
END_TEST

START_TEST(load_that_runs_out_of_room_keeps_nothing)
{
    accel_tensor *large = accel_tensor_zeros(cpu, ACCEL_UINT8, SHAPE(3 * MIB));
    accel_tensor *dict = dict_of("fits", large);
    assert_ok(accel_variant_set(dict, "too much", large));
    assert_ok(accel_safetensors_save(FILE_NAME, dict, NULL));
    accel_context_options options = {.size = sizeof options, .quota_bytes = 4 * MIB};
    accel_context *small = accel_context_open(NULL, &options);
    assert_null(accel_safetensors_load(accel_device_current(small), FILE_NAME),
                ACCEL_RESOURCE_EXHAUSTED, "tensor \"too much\"");
    ck_assert_uint_eq(stats_of(small).tensors, 0);
    accel_context_close(small);
}
END_TEST

static accel_status save_with(const char *path, accel_tensor *dict, const char *const *metadata)
{
    accel_safetensors_save_options options = {.size = sizeof options, .metadata = metadata};
    return accel_safetensors_save(path, dict, &options);
}

START_TEST(text_stays_text)
{
    static const char odd[] = "\"},\\\n\x01 \xc3\xa9 \xf0\x9f\x98\x80";
    static const char *const metadata[] = {"format", "pt", odd, "", "", odd, NULL};
    accel_tensor *dict = dict_of(odd, number(cpu, 1));
    assert_ok(accel_variant_set(dict, "", number(cpu, 2)));
    assert_ok(save_with(FILE_NAME, dict, metadata));
    assert_same_bits(accel_safetensors_load(cpu, FILE_NAME), dict);
    char **pairs = accel_safetensors_metadata(".");
    for (size_t i = 0; i < sizeof metadata / sizeof *metadata; i++)
        ck_assert_pstr_eq(pairs[i], metadata[i]);
    free(pairs);

    dict = accel_variant_dict(context, 0, NULL, NULL);
    assert_ok(accel_safetensors_save(FILE_NAME, dict, NULL));
    assert_same_bits(accel_safetensors_load(cpu, FILE_NAME), dict);
    pairs = accel_safetensors_metadata(FILE_NAME);
    ck_assert_ptr_null(pairs[0]);
    free(pairs);
}
END_TEST

#define assert_not_saved(value, words, ...)                                                        \
    assert_fails(save_with(FILE_NAME, value, (const char *[]){__VA_ARGS__}),                       \
                 ACCEL_INVALID_ARGUMENT, words)

START_TEST(what_the_format_cannot_hold_is_not_saved)
{
    accel_tensor *one = number(cpu, 1);
    accel_tensor *dict = dict_of("a", one);
    assert_not_saved(one, "one tensor", NULL);
    assert_not_saved(accel_variant_list(context, 1, &one), "a list", NULL);
    assert_not_saved(dict_of("inner", dict), "\"inner\", which is a list or dict", NULL);
    assert_not_saved(dict_of("z", random_bits(ACCEL_COMPLEX128, 0, NULL, 1)), "complex128", NULL);
    assert_not_saved(dict_of("__metadata__", one), "reserves", NULL);
    assert_not_saved(dict_of("\xff", one), "not UTF-8", NULL);
    assert_not_saved(dict, "not UTF-8", "key", "\xff", NULL);
    assert_not_saved(dict, "has no value", "key", NULL);
    assert_not_saved(dict, "is repeated", "key", "1", "key", "2", NULL);
    ck_assert_int_ne(access(FILE_NAME, F_OK), 0);
}
END_TEST

/* As in Hugging Face's cache, a shard is a link that leads out of the folder. */
static accel_tensor *write_shards(void)
{
    static const char *const keys[] = {"c", "a", "b"};
    accel_tensor *items[] = {number(cpu, 3), number(cpu, 1), number(cpu, 2)};
    accel_tensor *first = accel_variant_dict(context, 2, keys + 1, items + 1);
    accel_tensor *second = dict_of("c", items[0]);
    assert_ok(accel_variant_set(second, "a", number(cpu, -1))); /* not listed for this shard */
    ck_assert(write_text("model/" INDEX_NAME,
                         json("\xef\xbb\xbf{'metadata': {'total_size': 24},\r\n'weight_map': "
                              "{'c': 'two', 'a': 'one', 'b': './one'}}\r\n")));
    assert_ok(save_with("blob", first, (const char *[]){"format", "pt", NULL}));
    assert_ok(accel_safetensors_save("model/two", second, NULL));
    ck_assert_int_eq(symlink("../blob", "model/one"), 0);
    return accel_variant_dict(context, 3, keys, items);
}

START_TEST(shards_load_as_their_index_lists_them)
{
    accel_tensor *expected = write_shards();
    assert_same_bits(accel_safetensors_load(cpu, "model/" INDEX_NAME), expected);
    assert_same_bits(accel_safetensors_load(cpu, "model/"), expected);
    char **pairs = accel_safetensors_metadata("model");
    ck_assert_str_eq(pairs[1], "pt");
    free(pairs);
    ck_assert_int_eq(chdir("model"), 0);
    assert_same_bits(accel_safetensors_load(cpu, INDEX_NAME), expected);

    ck_assert_int_eq(truncate("two", 20), 0);
    assert_refused(".", ACCEL_DATA_LOSS, "\"./two\": the file is truncated");
    ck_assert_int_eq(unlink("two"), 0);
    assert_refused(".", ACCEL_NOT_FOUND, "\"./two\": cannot open it");
}
END_TEST

START_TEST(bad_index_is_refused_by_name)
{
    static const char *const cases[][2] = {
        {"{'weight_map': {'a': '../blob'}}", "no plain path"},
        {"{'weight_map': {'a': 'x/../../blob'}}", "no plain path"},
        {"{'weight_map': {'a': '\\u002e./blob'}}", "no plain path"},
        {"{'weight_map': {'a': '/blob'}}", "no plain path"},
        {"{'weight_map': {'a': './/blob'}}", "no plain path"},
        {"{'weight_map': {'a': ''}}", "no plain path"},
        {"{'weight_map': {'a': 'one\\u0000'}}", "no file name"},
        {"{'weight_map': {'a': 1}}", "no file name"},
        {"{'weight_map': {'a': 'one', 'z': 'one'}}", "lacks the tensor \"z\""},
        {"{'weight_map': {'__metadata__': 'one'}}", "lacks the tensor"},
        {"{'weight_map': {'a': 'one', 'a': 'two'}}", "duplicate"},
        {"{'weight_map':\n{'a': 'one',}}", "not valid JSON at line 2"},
        {"{'n_embd': 768}", "lacks a \"weight_map\""},
        {"\xff\xfe{", "UTF-16"},
    };
    write_shards();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ck_assert(write_text("model/" INDEX_NAME, json(cases[i][0])));
        assert_refused("model", ACCEL_DATA_LOSS, cases[i][1]);
    }
}
END_TEST

START_TEST(folder_must_have_one_whole_model)
{
    accel_tensor *dict = dict_of("a", number(cpu, 1));
    assert_refused(".", ACCEL_NOT_FOUND, "has no .safetensors");
    assert_ok(accel_safetensors_save("model-00001-of-00002.safetensors", dict, NULL));
    assert_refused(".", ACCEL_NOT_FOUND, "but not its index");
    ck_assert_int_eq(rename("model-00001-of-00002.safetensors", "adapter.safetensors"), 0);
    ck_assert(write_text("._adapter.safetensors", "what macOS adds"));
    assert_same_bits(accel_safetensors_load(cpu, "."), dict);
    assert_ok(accel_safetensors_save("other.safetensors", dict, NULL));
    assert_refused(".", ACCEL_INVALID_ARGUMENT, "name the file to load");
    dict = dict_of("b", number(cpu, 2));
    assert_ok(accel_safetensors_save(FILE_NAME, dict, NULL));
    assert_same_bits(accel_safetensors_load(cpu, "."), dict);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("safetensors");
    TCase *tests = test_case_in_folder(suite, "one file");
    tcase_add_test(tests, every_dtype_and_shape_keeps_its_bits_and_its_place);
    tcase_add_loop_test(tests, every_bit_pattern_of_a_narrow_float_survives, 0,
                        sizeof narrow_dtypes / sizeof *narrow_dtypes);
    tcase_add_test(tests, odd_header_gives_aligned_tensors_that_outlive_the_file);
    tcase_add_test(tests, saved_elements_are_aligned_in_the_file);
    tcase_add_test(tests, truncation_at_any_byte_is_named);
    tcase_add_test(tests, bad_header_is_refused_by_name_before_any_allocation);
    tcase_add_test(tests, header_with_too_many_entries_is_refused_unparsed);
    tcase_add_test(tests, header_that_is_denser_than_any_model_is_refused_unparsed);
    tcase_add_test(tests, other_kinds_of_file_are_named);
    tcase_add_test(tests, load_that_runs_out_of_room_keeps_nothing);
    tcase_add_test(tests, text_stays_text);
    tcase_add_test(tests, what_the_format_cannot_hold_is_not_saved);

    tests = test_case_in_folder(suite, "shards");
    tcase_add_test(tests, shards_load_as_their_index_lists_them);
    tcase_add_test(tests, bad_index_is_refused_by_name);
    tcase_add_test(tests, folder_must_have_one_whole_model);
    return suite;
}
