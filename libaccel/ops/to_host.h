/* Bringing a value to the host, wherever the thread's device scope places ops. */
#ifndef ACCEL_OPS_TO_HOST_H
#define ACCEL_OPS_TO_HOST_H

#include "tensor/tensor.h"

/* As accel_to_host(), except that what is on the host already is returned itself, and that a copy
 * counts as a hidden one. */
accel_tensor *bring_to_host(accel_tensor *x);

#endif
