/* The inner loops that copy and convert elements. */
#ifndef ACCEL_KERNELS_CONVERSIONS_H
#define ACCEL_KERNELS_CONVERSIONS_H

#include "kernels/dtypes.h"
#include "kernels/isa.h"

enum { SIZE_LIMIT = 17 }; /* the length of an array indexed by an element's size */

/* Steps are in elements. */
typedef void copy_loop(void *out, int64_t out_step, const void *x, int64_t x_step, int64_t count);

/* out[row * out_pitch + column] = x[column * x_pitch + row], for elements of four bytes. Both
 * counts are multiples of four. */
typedef void turn_loop(void *out, int64_t out_pitch, const void *x, int64_t x_pitch, int64_t rows,
                       int64_t columns);

/* out[i] = x[indices[i] * x_step] */
typedef void pick_loop(void *out, const void *x, int64_t x_step, const int64_t *indices,
                       int64_t count);

/* Both sides are dense. */
typedef void conversion_loop(void *out, const void *x, int64_t count);

/* Every conversion passes through one of three dtypes. */
enum hub { HUB_FLOAT32, HUB_INT64, HUB_FLOAT64, HUB_LIMIT };

struct conversions {
    /* NULL for a hub that does not suit the dtype, or that is the dtype. */
    conversion_loop *to[HUB_LIMIT], *from[HUB_LIMIT];
    /* Where float64 cannot hold every value: gives one that rounds on as the value itself would. */
    conversion_loop *to_odd_float64;
};

struct conversion_loops {
    copy_loop *copy[SIZE_LIMIT];
    pick_loop *pick[SIZE_LIMIT];
    turn_loop *turn;
    struct conversions of[DTYPE_LIMIT]; /* for DTYPES_CONVERTIBLE */
};

extern const struct conversion_loops ISA_TABLES(conversion_loops);

#endif
