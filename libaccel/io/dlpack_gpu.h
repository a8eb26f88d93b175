/* Ordering a borrower's or a lender's GPU work with accel's. A `handle` is a CUstream, or one of
 * the values that <accel/dlpack.h> gives a meaning. */
#ifndef ACCEL_IO_DLPACK_GPU_H
#define ACCEL_IO_DLPACK_GPU_H

#include <accel/dlpack.h>
#include <accel/private/dlpack_layout.h>

#include "tensor/loan.h"

/* Orders the borrower after the work on a new loan's elements. Sets *stream for the next function,
 * to NULL if the borrower named none. */
accel_status dlpack_gpu_begin(const struct loan *loan, void *handle, accel_stream **stream);

/* Just before the loan ends: keeps its block from reuse until the borrower's work is done. */
void dlpack_gpu_end(const struct loan *loan, accel_stream *stream);

/* A copy on `device` of elements that are on a GPU, at `data`. NULL on failure. */
accel_tensor *dlpack_gpu_copy(const accel_device *device, const accel_dl_tensor *foreign,
                              accel_dtype dtype, const void *data, void *handle);

#endif
