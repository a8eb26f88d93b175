/* Kernels that move elements about. Indices are DTYPES_INDEX, and one out of range is
 * INVALID_ARGUMENT, which leaves the output partly written. */
#ifndef ACCEL_KERNELS_INDEX_H
#define ACCEL_KERNELS_INDEX_H

#include "kernels/walk.h"

/* Reads one index into that axis of `indexed`. Each is checked as it is used, since an aliased
 * tensor could change after an earlier check. */
accel_status index_read(const void *element, accel_dtype dtype, const accel_tensor *indexed,
                        int axis, int64_t *index);

/* Copies `x` to `out`, which has its shape and dtype. Both have any strides. */
void index_copy(accel_tensor *out, const accel_tensor *x);

/* out[.., i.., ..] = x[.., indices[i..], ..] */
accel_status index_gather(accel_tensor *out, const accel_tensor *x, const accel_tensor *indices,
                          int axis);

/* out[.., indices[i..], ..] += updates[.., i.., ..] */
accel_status index_scatter_add(accel_tensor *out, const accel_tensor *indices,
                               const accel_tensor *updates, int axis);

/* out[i.., j] = (j == indices[i..]), where `out` is dense and of DTYPES_CONVERTIBLE. */
accel_status index_one_hot(accel_tensor *out, const accel_tensor *indices);

#endif
