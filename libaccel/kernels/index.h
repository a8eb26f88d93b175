/* Kernels that take indices, which are DTYPES_INDEX. One out of range is INVALID_ARGUMENT. A kernel
 * that fails has written nothing. */
#ifndef ACCEL_KERNELS_INDEX_H
#define ACCEL_KERNELS_INDEX_H

#include "kernels/functions.h"
#include "kernels/walk.h"

/* Indices that have been checked, in row-major order. They are a private copy, since an aliased
 * tensor could change after the check. */
struct index_list {
    int64_t *values;
    int64_t few[256]; /* the values, if they fit */
};

/* Reads indices, on any device, into that axis of `indexed`. On success, the caller frees the list.
 */
accel_status index_list_read(struct index_list *list, const accel_tensor *indices,
                             const accel_tensor *indexed, int axis);
void index_list_free(struct index_list *list);

/* out[.., i.., ..] = x[.., indices[i..], ..], where `out` is dense. */
accel_status index_gather(accel_tensor *out, const accel_tensor *x, const accel_tensor *indices,
                          int axis);

/* out[.., indices[i..], ..] += updates[.., i.., ..], or -= or =, in the order of the indices. All
 * have any strides. Arithmetic is for DTYPES_NUMBER. */
accel_status index_scatter(enum scatter how, accel_tensor *out, const accel_tensor *indices,
                           const accel_tensor *updates, int axis);

#endif
