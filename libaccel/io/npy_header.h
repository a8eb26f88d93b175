/* The header of a .npy file: a magic string, a version, a length, and then a Python dict such as
 *
 *     {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#ifndef ACCEL_IO_NPY_HEADER_H
#define ACCEL_IO_NPY_HEADER_H

#include "io/input.h"
#include "io/stored.h"

struct npy_header {
    struct stored stored;
    bool is_big_endian;
    bool is_column_major;
};

/* Whether the file starts as a .npy file does. */
bool npy_has_magic(const struct input *input);

/* Reads the header and checks all of it against the file. */
accel_status npy_header_read(struct npy_header *header, const struct input *input);

/* All that comes before the data. */
struct npy_preamble {
    size_t length;
    char bytes[512];
};

/* For a little-endian, row-major array. INVALID_ARGUMENT for a dtype that NumPy lacks. */
accel_status npy_header_print(struct npy_preamble *preamble, accel_dtype dtype, int ndim,
                              const int64_t *shape);

#endif
