/* The kernels that the later layers call, on whichever device has the output. Each row of the table
 * makes dispatch_NAME(), which calls NAME() for the host or gpu_NAME() for a GPU. The host's header
 * says what both do. A GPU's only queues its work, and can fail as any such work can.
 *
 * The caller sees to it that the operands are together, indices and labels apart. */
#ifndef ACCEL_KERNELS_DISPATCH_H
#define ACCEL_KERNELS_DISPATCH_H

#include "domain/context.h"
#include "kernels/attention.h"
#include "kernels/convert.h"
#include "kernels/index.h"
#include "kernels/lanes.h"
#include "kernels/map.h"
#include "kernels/matmul.h"
#include "kernels/reduce.h"
#include "kernels/sequence.h"
#include "kernels/update.h"

/* The name, whether the host's can fail, the output, the arguments, and their declarations. */
#define KERNEL_TABLE(X)                                                                            \
    X(convert, SURE, out, (out, x), accel_tensor *out, const accel_tensor *x)                      \
    X(convert_part, SURE, out, (out, part, x), accel_tensor *out, const struct array *part,        \
      const accel_tensor *x)                                                                       \
    X(convert_fill, SURE, out, (out, value), accel_tensor *out, double value)                      \
    X(convert_repeat, SURE, out, (out, element), accel_tensor *out, const void *element)           \
    X(sequence_fill, SURE, out, (out, series), accel_tensor *out, struct series series)            \
    X(sequence_permutation, SURE, out, (out, seed), accel_tensor *out, uint64_t seed)              \
    X(map_unary, SURE, out, (map, out, x), enum map map, accel_tensor *out, const accel_tensor *x) \
    X(map_binary, SURE, out, (map, out, a, b), enum map map, accel_tensor *out,                    \
      const accel_tensor *a, const accel_tensor *b)                                                \
    X(map_where, SURE, out, (out, condition, a, b), accel_tensor *out,                             \
      const accel_tensor *condition, const accel_tensor *a, const accel_tensor *b)                 \
    X(reduce, SURE, out, (reduction, out, x, axes), struct reduction reduction, accel_tensor *out, \
      const accel_tensor *x, unsigned axes)                                                        \
    X(lanes_run, FALLIBLE, lanes->operands[0], (lanes), const struct lanes *lanes)                 \
    X(index_gather, FALLIBLE, out, (out, x, indices, axis), accel_tensor *out,                     \
      const accel_tensor *x, const accel_tensor *indices, int axis)                                \
    X(index_scatter, FALLIBLE, out, (how, out, indices, updates, axis), enum scatter how,          \
      accel_tensor *out, const accel_tensor *indices, const accel_tensor *updates, int axis)       \
    X(matmul, FALLIBLE, out, (out, a, b), accel_tensor *out, const accel_tensor *a,                \
      const accel_tensor *b)                                                                       \
    X(matmul_linear, FALLIBLE, out, (out, x, weight, bias), accel_tensor *out,                     \
      const accel_tensor *x, const accel_tensor *weight, const accel_tensor *bias)                 \
    X(attention, FALLIBLE, out, (out, q, k, v), accel_tensor *out, const accel_tensor *q,          \
      const accel_tensor *k, const accel_tensor *v)                                                \
    X(attention_weights, SURE, out, (out, scores), accel_tensor *out, const accel_tensor *scores)  \
    X(update_run, SURE, step->to, (step), const struct update_step *step)

#define STATUS_SURE(call) ((call), ACCEL_OK)
#define STATUS_FALLIBLE(call) (call)

/* NOLINTBEGIN(bugprone-macro-parentheses): `arguments` has its own. */
#define DEFINE_DISPATCH(name, kind, output, arguments, ...)                                        \
    accel_status gpu_##name(__VA_ARGS__);                                                          \
    static ALWAYS_INLINE accel_status dispatch_##name(__VA_ARGS__)                                 \
    {                                                                                              \
        if (unlikely(device_is_gpu((output)->device)))                                             \
            return gpu_##name arguments;                                                           \
        return STATUS_##kind(name arguments);                                                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

KERNEL_TABLE(DEFINE_DISPATCH)

/* Whether one kernel can reach both: they are on the host, on whatever nodes, or on one GPU. */
bool are_together(const accel_tensor *a, const accel_tensor *b);

COLD accel_status refuse_devices(const accel_tensor *a, const accel_tensor *b);

/* INVALID_ARGUMENT unless they are. */
static inline accel_status check_together(const accel_tensor *a, const accel_tensor *b)
{
    return likely(a->device == b->device) || are_together(a, b) ? ACCEL_OK : refuse_devices(a, b);
}

/* As dispatch_convert(), for one dtype and shape, from any device. */
accel_status copy_from_anywhere(accel_tensor *out, const accel_tensor *x);

#endif
