/* A tensor as a file's header describes it. */
#ifndef ACCEL_IO_STORED_H
#define ACCEL_IO_STORED_H

#include <accel/tensor.h>

/* Once a header has been accepted, the shape has passed shape_check() and fills exactly these
 * bytes, which lie within the file. */
struct stored {
    accel_dtype dtype;
    int ndim;
    int64_t shape[ACCEL_MAX_RANK];
    uint64_t offset; /* from the start of the file */
    uint64_t bytes;
};

#endif
