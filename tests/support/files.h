/* For tests that read and write files. */
#ifndef TESTS_SUPPORT_FILES_H
#define TESTS_SUPPORT_FILES_H

#include "tests/support/support.h"

/* Adds a case as test_case() does, whose tests start in an empty folder and inside a scope. */
TCase *test_case_in_folder(Suite *suite, const char *name);

void write_file(const char *path, const void *bytes, size_t size);

/* The file's bytes, as a uint8 vector on `cpu`. */
accel_tensor *read_file(const char *path);

/* A tensor on `cpu` of seeded random bits. */
accel_tensor *random_bits(accel_dtype dtype, int ndim, const int64_t *shape, uint64_t seed);

/* Whether two tensors, or dicts of them, agree in keys, dtypes, shapes and bits. */
bool same_bits(accel_tensor *a, accel_tensor *b);
#define assert_same_bits(a, b)                                                                     \
    ck_assert_msg(same_bits(a, b), "%s differs from %s; last error: %s", #a, #b, accel_last_error())

accel_tensor *dict_of(const char *key, accel_tensor *item);

#endif
