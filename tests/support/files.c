#include "tests/support/files.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/confine.h"

static accel_scope *scope;

static void enter_folder(void)
{
    const char *folder = runtime_path("files");
    ck_assert(mkdir(folder, 0755) == 0 && chdir(folder) == 0);
    scope = accel_scope_begin();
}

/* The scope has seen the errors that the test expected. */
static void end_scope(void)
{
    accel_scope_end(scope);
}

TCase *test_case_in_folder(Suite *suite, const char *name)
{
    TCase *tests = test_case(suite, name);
    tcase_add_checked_fixture(tests, enter_folder, end_scope);
    return tests;
}

void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "we");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

accel_tensor *read_file(const char *path)
{
    struct stat info;
    FILE *file = fopen(path, "re");
    require(file && fstat(fileno(file), &info) == 0);
    accel_tensor *bytes = bytes_on(context, info.st_size);
    size_t size = (size_t)info.st_size;
    require(bytes && fread(accel_tensor_mutable_data(bytes), 1, size, file) == size);
    fclose(file);
    return bytes;
}

static size_t size_of(const accel_tensor *tensor)
{
    return (size_t)accel_tensor_elements(tensor) * accel_dtype_size(accel_tensor_dtype(tensor));
}

accel_tensor *random_bits(accel_dtype dtype, int ndim, const int64_t *shape, uint64_t seed)
{
    accel_tensor *tensor = accel_tensor_new(cpu, dtype, ndim, shape);
    char *bytes = accel_tensor_mutable_data(tensor);
    require(bytes);
    for (size_t at = 0, size = size_of(tensor); at < size; at += sizeof seed) {
        uint64_t bits = random_next(&seed);
        memcpy(bytes + at, &bits, size - at < sizeof bits ? size - at : sizeof bits);
    }
    return tensor;
}

static bool same_elements(accel_tensor *a, accel_tensor *b)
{
    size_t shape_bytes = (size_t)accel_tensor_ndim(a) * sizeof(int64_t);
    return accel_tensor_ndim(a) == accel_tensor_ndim(b) &&
           memcmp(accel_tensor_shape(a), accel_tensor_shape(b), shape_bytes) == 0 &&
           memcmp(accel_tensor_data(accel_tensor_copy(a, NULL)),
                  accel_tensor_data(accel_tensor_copy(b, NULL)), size_of(a)) == 0;
}

static bool same_items(accel_tensor *a, accel_tensor *b)
{
    bool same = accel_variant_count(a) == accel_variant_count(b);
    for (size_t i = 0; same && i < accel_variant_count(a); i++)
        same = strcmp(accel_variant_key(a, i), accel_variant_key(b, i)) == 0 &&
               same_bits(accel_variant_at(a, i), accel_variant_at(b, i));
    return same;
}

bool same_bits(accel_tensor *a, accel_tensor *b)
{
    if (!a || !b || accel_tensor_dtype(a) != accel_tensor_dtype(b))
        return false;
    accel_scope *temporaries = accel_scope_begin();
    bool same = accel_tensor_dtype(a) == ACCEL_VARIANT ? same_items(a, b) : same_elements(a, b);
    accel_scope_end(temporaries);
    return same;
}

accel_tensor *dict_of(const char *key, accel_tensor *item)
{
    return accel_variant_dict(context, 1, &key, &item);
}
