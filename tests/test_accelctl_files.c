/* accelctl put and get. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/files.h"
#include "tests/support/members.h"

static accel_tensor *value_of(const char *name, uint64_t expected_version)
{
    uint64_t version = 0;
    accel_variable *variable = accel_variable_open(context, name);
    accel_tensor *value = accel_variable_read(variable, &version);
    accel_variable_close(variable);
    ck_assert_uint_eq(version, expected_version);
    return value;
}

START_TEST(dict_goes_in_and_comes_out)
{
    accel_tensor *dict = dict_of("b", random_bits(ACCEL_BFLOAT16, SHAPE(32, 32), 1));
    assert_ok(accel_variant_set(dict, "a", number(cpu, 7)));
    assert_ok(accel_safetensors_save("in.safetensors", dict, NULL));
    assert_prints(0, "w: version 1, 2 tensors, 2 KiB\n", "put", TEST_DOMAIN, "w", "in.safetensors");
    assert_prints(0, "{\"name\": \"w\", \"version\": 2, \"tensors\": 2, \"bytes\": 2056}\n", "put",
                  TEST_DOMAIN, "w", ".", "--json", "--device", accel_device_name(cpu));
    assert_same_bits(value_of("w", 2), dict);

    assert_prints(0, "\"version\": 2", "get", TEST_DOMAIN, "w", "out", "--json", "--metadata",
                  "format=pt", "--metadata=note=a=b");
    assert_same_bits(accel_safetensors_load(cpu, "out"), dict);
    char **pairs = accel_safetensors_metadata("out");
    ck_assert_str_eq(pairs[1], "pt");
    ck_assert_str_eq(pairs[3], "a=b");
    free(pairs);
    assert_prints(1, ".npy holds one tensor", "get", TEST_DOMAIN, "w", "out.npy");
    assert_prints(0, "", "rm", TEST_DOMAIN, "w");
}
END_TEST

START_TEST(tensor_goes_in_and_comes_out_in_either_format)
{
    accel_tensor *tensor = random_bits(ACCEL_FLOAT32, SHAPE(2, 3), 1);
    assert_ok(accel_npy_save("no suffix", tensor));
    assert_prints(0, "1 tensor, 24 bytes", "put", TEST_DOMAIN, "x", "no suffix");
    assert_same_bits(value_of("x", 1), tensor);
    assert_prints(0, "version 1", "get", TEST_DOMAIN, "x", "out.NPY");
    assert_same_bits(accel_npy_load(cpu, "out.NPY"), tensor);
    assert_prints(0, "version 1", "get", TEST_DOMAIN, "x", "out.safetensors");
    assert_same_bits(accel_safetensors_load(cpu, "out.safetensors"), dict_of("x", tensor));
    assert_prints(1, "no place for metadata", "get", TEST_DOMAIN, "x", "x.npy", "--metadata=a=b");
    assert_prints(0, "", "rm", TEST_DOMAIN, "x");
}
END_TEST

START_TEST(failure_publishes_nothing_and_writes_nothing)
{
    accel_tensor *dict = dict_of("a", number(cpu, 1));
    assert_ok(accel_safetensors_save("file", dict, NULL));
    assert_prints(0, "version 1", "put", TEST_DOMAIN, "w", "file");
    ck_assert_int_eq(truncate("file", 30), 0);
    assert_prints(1, "accelctl: \"file\": the file is truncated", "put", TEST_DOMAIN, "w", "file");
    assert_prints(1, "truncated", "put", TEST_DOMAIN, "new", "file");
    assert_prints(1, "No such file", "put", TEST_DOMAIN, "w", "absent.npy");
    assert_ok(accel_npy_save("file", number(cpu, 2)));
    assert_prints(1, "dtype", "put", TEST_DOMAIN, "w", "file");
    assert_prints(1, "CPU:999", "put", TEST_DOMAIN, "new", "file", "--device=CPU:999");
    assert_prints(1, "name is empty", "put", TEST_DOMAIN, "", "file");
    assert_same_bits(value_of("w", 1), dict);

    assert_prints(1, "\"new\"", "get", TEST_DOMAIN, "new", "out");
    assert_prints(1, "no daemon", "get", "absent", "w", "out");
    assert_prints(2, "usage: accelctl get DOMAIN NAME FILE", "get", TEST_DOMAIN, "w");
    assert_prints(2, "KEY=VALUE", "get", TEST_DOMAIN, "w", "out", "--metadata", "key");
    assert_prints(2, "only get", "put", TEST_DOMAIN, "w", "file", "--metadata=a=b");
    ck_assert_int_eq(folder_entries("."), 1);
    ck_assert_uint_eq(stats_of(context).variables, 1);
    assert_prints(0, "", "rm", TEST_DOMAIN, "w");
}
END_TEST

START_TEST(put_starts_a_domain_that_outlives_it)
{
    assert_ok(accel_npy_save("in.npy", number(cpu, 7)));
    assert_prints(0, "version 1", "put", "fresh", "x", "in.npy", "--runtime-dir", "sockets");
    assert_prints(0, "version 1", "get", "fresh", "x", "out.npy", "--runtime-dir", "sockets");
    assert_prints(1, "no daemon", "stat", "fresh");
    ck_assert_int_eq(number_in(accel_npy_load(cpu, "out.npy")), 7);
}
END_TEST

START_TEST(put_packs_a_large_model_and_fits_a_tight_quota)
{
    enum { MIB = 1 << 20, COUNT = 8 };
    accel_tensor *dict = accel_variant_dict(context, 0, NULL, NULL);
    accel_tensor *item = accel_tensor_zeros(cpu, ACCEL_UINT8, SHAPE(5 * MIB / 2));
    for (char key[] = "a"; key[0] < 'a' + COUNT; key[0]++)
        assert_ok(accel_variant_set(dict, key, item));
    assert_ok(accel_safetensors_save("file", dict, NULL));
    /* Singly, each would take two huge pages. The domain's tables take one more. */
    accel_context_options options = {.size = sizeof options, .quota_bytes = 22 * MIB};
    accel_context *tight = accel_context_open("tight", &options);
    assert_prints(0, "8 tensors, 20 MiB", "put", "tight", "w", "file");
    assert_prints(1, "quota", "put", "tight", "w", "file");
    accel_context_close(tight);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("accelctl put and get");
    TCase *tests = test_case_in_folder(suite, "files");
    tcase_add_test(tests, dict_goes_in_and_comes_out);
    tcase_add_test(tests, tensor_goes_in_and_comes_out_in_either_format);
    tcase_add_test(tests, failure_publishes_nothing_and_writes_nothing);
    tcase_add_test(tests, put_starts_a_domain_that_outlives_it);
    tcase_add_test(tests, put_packs_a_large_model_and_fits_a_tight_quota);
    return suite;
}
