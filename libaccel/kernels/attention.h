/* Causal attention, on the device's threads. Outputs are dense, and of the right shape. */
#ifndef ACCEL_KERNELS_ATTENTION_H
#define ACCEL_KERNELS_ATTENTION_H

#include <accel/tensor.h>

/* What the scores are multiplied by, for queries and keys of this length. */
double attention_scale(int64_t length);

/* As accel_causal_attention(). It fails only for want of memory. */
accel_status attention(accel_tensor *out, const accel_tensor *q, const accel_tensor *k,
                       const accel_tensor *v);

/* The softmax of dense float32 or float64 scores [..., tq, tk] over the keys that each query sees,
 * and zero for the others. */
void attention_weights(accel_tensor *out, const accel_tensor *scores);

#endif
