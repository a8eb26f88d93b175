/* Seeded random numbers, into dense outputs. Draw n depends on the seed and n alone, so threads
 * could share the work without changing the result. Not for cryptography. */
#ifndef ACCEL_KERNELS_RANDOM_H
#define ACCEL_KERNELS_RANDOM_H

#include <accel/tensor.h>

/* For DTYPES_REAL. Uniform values lie in [low, high), once both are rounded to the dtype. */
void random_uniform(accel_tensor *out, double low, double high, uint64_t seed);
void random_normal(accel_tensor *out, double mean, double deviation, uint64_t seed);

/* For int64. */
void random_permutation(accel_tensor *out, uint64_t seed);

#endif
