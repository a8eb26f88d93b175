/* What the suites of ops share, beyond values.h. */
#ifndef TESTS_OP_SUPPORT_H
#define TESTS_OP_SUPPORT_H

#include <inttypes.h>
#include <stdlib.h>

#include "tests/values.h"

enum { INSTRUCTION_SETS = 3, REAL_DTYPES = 4, NUMBER_DTYPES = 6 };

/* The reals, and then the integers. */
static inline accel_dtype number_dtype(int n)
{
    static const accel_dtype dtypes[NUMBER_DTYPES] = {ACCEL_FLOAT32,  ACCEL_FLOAT64, ACCEL_FLOAT16,
                                                      ACCEL_BFLOAT16, ACCEL_INT32,   ACCEL_INT64};
    return dtypes[n];
}

/* How many there are to try in this run. */
static inline int instruction_sets(void)
{
    return SCALED(INSTRUCTION_SETS, 1);
}

/* Comes before the test's first op. Skips the test if this processor lacks the set. */
static inline void use_instruction_set(int n)
{
    static const char *const names[INSTRUCTION_SETS] = {"baseline", "avx2", "avx512"};
#if defined(__x86_64__)
    const bool has[] = {true, __builtin_cpu_supports("avx2"), __builtin_cpu_supports("avx512vl")};
#else
    const bool has[] = {true, false, false};
#endif
    if (!has[n])
        skip_test("this processor lacks the instruction set");
    setenv("ACCEL_ISA", names[n], 1);
}

#define assert_elements(tensor, type, ...)                                                         \
    do {                                                                                           \
        const type expected_[] = {__VA_ARGS__};                                                    \
        accel_tensor *dense_ = accel_tensor_copy(tensor, cpu);                                     \
        ck_assert_msg(dense_, "%s", accel_last_error());                                           \
        ck_assert_int_eq(accel_tensor_elements(dense_), sizeof expected_ / sizeof(type));          \
        ck_assert_msg(                                                                             \
            !memcmp(accel_tensor_data(dense_), (const void *)expected_, sizeof expected_),         \
            "%s differs", #tensor);                                                                \
    } while (0)

#endif
