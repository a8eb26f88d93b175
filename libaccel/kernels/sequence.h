/* Fills dense outputs with even steps, or with seeded random numbers that are not for cryptography.
 * Value n depends on the arguments and n alone, so threads share the work without changing it. */
#ifndef ACCEL_KERNELS_SEQUENCE_H
#define ACCEL_KERNELS_SEQUENCE_H

#include <accel/tensor.h>

/* For DTYPES_CONVERTIBLE. */
void sequence_steps(accel_tensor *out, double start, double step);

/* For DTYPES_REAL. Uniform values lie in [low, high), once both are rounded to the dtype. */
void sequence_uniform(accel_tensor *out, double low, double high, uint64_t seed);
void sequence_normal(accel_tensor *out, double mean, double deviation, uint64_t seed);

/* For int64, on one thread. */
void sequence_permutation(accel_tensor *out, uint64_t seed);

#endif
