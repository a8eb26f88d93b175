/* Finding who holds a tensor's storage, by reading every cell in the domain. */
#ifndef ACCEL_TENSOR_HOLDERS_H
#define ACCEL_TENSOR_HOLDERS_H

#include <accel/debug.h>

#include "tensor/tensor.h"

/* It owns their names. */
struct holders {
    accel_holder *at;
    size_t count;
};

/* In the order of accel_debug_info_holder(). The tensor's context has passed context_check(). */
accel_status holders_find(struct holders *holders, const accel_tensor *tensor);

void holders_free(struct holders *holders);

#endif
