/* Fills dense outputs with even steps, or with seeded random numbers that are not for cryptography.
 * Value n depends on the arguments and n alone, so threads share the work without changing it. */
#ifndef ACCEL_KERNELS_SEQUENCE_H
#define ACCEL_KERNELS_SEQUENCE_H

#include <accel/tensor.h>

#include "kernels/draws.h"

/* Steps are for DTYPES_CONVERTIBLE, and random values for DTYPES_REAL. */
void sequence_fill(accel_tensor *out, struct series series);

/* The series whose values lie in [low, high), once both are rounded to the dtype. */
struct series sequence_uniform(accel_dtype dtype, double low, double high, uint64_t seed);

/* For int64, on one thread: into a tensor, or into plain memory. */
void sequence_permutation(accel_tensor *out, uint64_t seed);
void sequence_shuffle(int64_t *order, int64_t count, uint64_t seed);

#endif
