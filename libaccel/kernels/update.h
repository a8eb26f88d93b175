/* The optimizers' passes over a parameter. */
#ifndef ACCEL_KERNELS_UPDATE_H
#define ACCEL_KERNELS_UPDATE_H

#include "kernels/dtypes.h"
#include "kernels/isa.h"

/* Each one's value is how many moments it keeps. With p the parameter and g its gradient:
 *
 *     descent    g += decay * p
 *                p -= gradient_rate * g
 *     momentum   g += decay * p
 *                mean = kept[0] * mean + gain[0] * g
 *                p -= gradient_rate * g + mean_rate * mean
 *     Adam       mean = kept[0] * mean + gain[0] * g
 *                square = kept[1] * square + gain[1] * g * g
 *                p = (1 - decay) * p - mean_rate * mean / (sqrt(square) + epsilon) */
enum update_rule { UPDATE_DESCENT, UPDATE_MOMENTUM, UPDATE_ADAM };

enum { UPDATE_MAX_MOMENTS = UPDATE_ADAM };

struct update_constants {
    double kept[UPDATE_MAX_MOMENTS], gain[UPDATE_MAX_MOMENTS];
    double decay, gradient_rate, mean_rate, epsilon;
};

/* The arrays are dense, and overlap only in that `to` may be `from`. */
struct update_pass {
    enum update_rule rule;
    accel_dtype dtype; /* of DTYPES_REAL */
    void *to;
    const void *from, *gradient;
    void *moments[UPDATE_MAX_MOMENTS]; /* of dtype_computed() */
    struct update_constants constants;
};

/* Does `count` elements, on the device's threads. Subnormal float32 and float64 count as zero. */
void update_run(const accel_device *device, struct update_pass *pass, int64_t count);

struct update_loops {
    void (*run[DTYPE_LIMIT])(const struct update_pass *pass, int64_t begin, int64_t end);
};

extern const struct update_loops ISA_TABLES(update_loops);

#endif
