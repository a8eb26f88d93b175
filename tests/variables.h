/* What the suites that test variables share. */
#ifndef TESTS_VARIABLES_H
#define TESTS_VARIABLES_H

#include "tests/support/members.h"
#include "tests/values.h"

enum { NAMED, PRIVATE, KINDS };

static inline accel_variable *open_kind(int kind)
{
    accel_variable *variable = accel_variable_open(context, kind == NAMED ? "v" : NULL);
    ck_assert_msg(variable, "%s", accel_last_error());
    return variable;
}

static inline void discard(accel_variable *variable)
{
    assert_ok(accel_variable_clear(variable));
    accel_variable_close(variable);
}

/* A list, or with keys a dict, that takes over its items. */
static inline accel_tensor *gather_items(size_t count, const char *const *keys,
                                         accel_tensor *const *items)
{
    accel_tensor *variant = keys ? accel_variant_dict(context, count, keys, items)
                                 : accel_variant_list(context, count, items);
    require(variant);
    for (size_t i = 0; i < count; i++)
        accel_tensor_release(items[i]);
    return variant;
}

#define LIST(...) ((accel_tensor *[]){__VA_ARGS__})
#define LIST_OF(...)                                                                               \
    gather_items(sizeof LIST(__VA_ARGS__) / sizeof(accel_tensor *), NULL, LIST(__VA_ARGS__))
#define DICT_AB(a, b) gather_items(2, (const char *[]){"a", "b"}, LIST(a, b))

static inline const void *storage_of(accel_variable *variable)
{
    accel_tensor *tensor = accel_variable_read(variable, NULL);
    const void *storage = accel_tensor_data(tensor);
    accel_tensor_release(tensor);
    return storage;
}

static inline bool has_elements(accel_tensor *tensor, size_t count, const double *expected)
{
    accel_tensor *copy = accel_tensor_copy(tensor, cpu);
    bool same = copy && accel_tensor_elements(copy) == (int64_t)count;
    for (size_t i = 0; same && i < count; i++)
        same = flat_at(copy, (int64_t)i) == expected[i];
    accel_tensor_release(copy);
    return same;
}

#define assert_elements(tensor, ...)                                                               \
    ck_assert(has_elements(tensor, sizeof((double[]){__VA_ARGS__}) / sizeof(double),               \
                           (double[]){__VA_ARGS__}))

#define assert_holds(variable, ...)                                                                \
    do {                                                                                           \
        accel_tensor *held_ = accel_variable_read(variable, NULL);                                 \
        assert_elements(held_, __VA_ARGS__);                                                       \
        accel_tensor_release(held_);                                                               \
    } while (0)

static inline accel_write_counters counters_of(const accel_variable *variable)
{
    accel_write_counters counters = {.size = sizeof counters};
    require(accel_variable_counters(variable, &counters) == ACCEL_OK);
    return counters;
}

#define assert_writes(variable, adopted_, reused_, allocated_)                                     \
    do {                                                                                           \
        ck_assert_uint_eq(counters_of(variable).adopted, adopted_);                                \
        ck_assert_uint_eq(counters_of(variable).reused, reused_);                                  \
        ck_assert_uint_eq(counters_of(variable).allocated, allocated_);                            \
    } while (0)

#define assert_invalid(call, words) assert_fails(call, ACCEL_INVALID_ARGUMENT, words)
#define assert_unassigned(call) assert_fails(call, ACCEL_FAILED_PRECONDITION, "not been assigned")

#endif
