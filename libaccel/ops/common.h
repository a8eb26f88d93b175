/* What several shape rules or gradients share. */
#ifndef ACCEL_OPS_COMMON_H
#define ACCEL_OPS_COMMON_H

#include "ops/op.h"
#include "tensor/axes.h"

static inline void result_set_shape(struct op_result *result, int ndim, const int64_t *shape)
{
    result->ndim = ndim;
    for (int axis = 0; axis < ndim; axis++)
        result->shape[axis] = shape[axis];
}

/* NULL if the call has fewer. */
static inline const accel_tensor *optional_input(const struct op_call *call, size_t input)
{
    return input < call->input_count ? call->inputs[input] : NULL;
}

/* Sets the shape to which both broadcast. False, with no error set, if there is none. */
static inline bool result_broadcast(struct op_result *result, int a_ndim, const int64_t *a,
                                    int b_ndim, const int64_t *b)
{
    const int64_t *deep = a_ndim >= b_ndim ? a : b, *shallow = a_ndim >= b_ndim ? b : a;
    const int64_t added = a_ndim >= b_ndim ? a_ndim - b_ndim : b_ndim - a_ndim;
    result->ndim = a_ndim >= b_ndim ? a_ndim : b_ndim;
    for (int64_t axis = result->ndim - 1; axis >= 0; axis--) {
        int64_t length = deep[axis];
        if (axis >= added && shallow[axis - added] != length && shallow[axis - added] != 1) {
            if (length != 1)
                return false;
            length = shallow[axis - added];
        }
        result->shape[axis] = length;
    }
    return true;
}

/* Each check fails with INVALID_ARGUMENT. `role` says whose dtype it is, as in "the labels". */
COLD accel_status refuse_dtype(const char *role, accel_dtype dtype, unsigned allowed);

static inline accel_status check_dtype(const char *role, accel_dtype dtype, unsigned allowed)
{
    return likely(dtype_in(dtype, allowed)) ? ACCEL_OK : refuse_dtype(role, dtype, allowed);
}

COLD accel_status refuse_mixed_dtypes(const accel_tensor *a, const accel_tensor *b);

static inline accel_status check_same_dtype(const accel_tensor *a, const accel_tensor *b)
{
    return likely(a->dtype == b->dtype) ? ACCEL_OK : refuse_mixed_dtypes(a, b);
}

/* Whether a tape will record what a gradient computes from `g` and the saved values. If none will,
 * the gradient may use a fused op that has no gradient of its own. */
bool backward_is_recorded(const struct op_backward *op, const accel_tensor *g);

/* The rest are ops: they pass NULL through, and leave their temporaries to the scope. */

static inline accel_tensor *run_binary(enum op_id id, accel_tensor *a, accel_tensor *b)
{
    return op_run_list(id, 2, (accel_tensor *[]){a, b}, NULL);
}

/* A scalar with the device and dtype of `like`. */
accel_tensor *constant(const accel_tensor *like, double value);

/* x * factor, and x + term. */
accel_tensor *scaled(accel_tensor *x, double factor);
accel_tensor *shifted(accel_tensor *x, double term);

/* `x` in the dtype that it computes in, for the steps of a gradient that half precision cannot
 * hold, or in any other. Each may return `x` itself. */
accel_tensor *widened(accel_tensor *x);
accel_tensor *in_dtype(accel_tensor *x, accel_dtype dtype);

/* Undoes broadcasting: sums `g` down to the form's shape. It may return `g` itself. */
accel_tensor *sum_to(accel_tensor *g, const struct form *form);

/* Gives `x` an axis of length 1 wherever a bit of `axes` is set. */
accel_tensor *insert_axes(accel_tensor *x, unsigned axes);

/* Zeros of the form's dtype and shape, as a view of one element. */
accel_tensor *zeros_of(const accel_device *device, const struct form *form);

#endif
