/* Ops that change only the layout. */
#include "ops/common.h"
#include "tensor/hook.h"

static void start_view(struct op_result *result, const accel_tensor *x)
{
    result->kind = RESULT_VIEW;
    result->offset = 0;
    result_set_shape(result, x->ndim, x->shape);
    for (int axis = 0; axis < x->ndim; axis++)
        result->strides[axis] = x->strides[axis];
}

accel_status identity_shape(const struct op_call *call, struct op_result *result)
{
    (void)call;
    result->kind = RESULT_SAME;
    return ACCEL_OK;
}

accel_tensor *accel_identity(accel_tensor *x)
{
    return op_run(OP_IDENTITY, &x, NULL);
}

accel_tensor *identity_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)op, (void)input;
    return g;
}

accel_tensor *accel_stop_gradient(accel_tensor *x)
{
    return op_run(OP_STOP_GRADIENT, &x, NULL);
}

/* Finds strides that give the elements of `x` the result's shape. There are some if each new axis
 * lies within one of the evenly spaced runs that a walk finds. */
static bool find_strides(struct op_result *result, const accel_tensor *x)
{
    shape_dense_strides(result->ndim, result->shape, result->strides);
    if (x->contiguous || x->elements == 0)
        return true;
    struct array array;
    struct walk walk;
    array_init(&array, x);
    walk_elements(&walk, 1, &array);
    const struct walk_axis *run = walk.axes;
    int64_t used = 1; /* of the run's length, as a factor */
    for (int axis = result->ndim - 1; axis >= 0; axis--) {
        if (result->shape[axis] == 1)
            continue;
        result->strides[axis] = run->step_bytes[0] / array.element_bytes * used;
        used *= result->shape[axis];
        if (run->length % used != 0)
            return false;
        if (run->length == used) {
            run++;
            used = 1;
        }
    }
    return true;
}

accel_status reshape_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *x = call->inputs[0];
    const int ndim = call->with->count;
    const int64_t *asked = call->with->shape;
    int64_t elements;
    if (ndim < 0 || ndim > ACCEL_MAX_RANK || (ndim > 0 && !asked))
        return shape_check(x->dtype, ndim, asked, &elements); /* which says what is wrong */

    int64_t *inferred = NULL;
    result_set_shape(result, ndim, asked);
    for (int axis = 0; axis < ndim && !inferred; axis++) {
        if (asked[axis] == -1) {
            inferred = &result->shape[axis];
            *inferred = 1;
        }
    }
    if (shape_check(x->dtype, ndim, result->shape, &elements) != ACCEL_OK)
        return error_status();
    if (inferred ? elements == 0 || x->elements % elements != 0 : elements != x->elements)
        return fail(ACCEL_INVALID_ARGUMENT, "shape %s cannot become %s", SHAPE_OF(x),
                    shape_text(ndim, asked).text);
    if (inferred)
        *inferred = x->elements / elements;

    if (find_strides(result, x)) {
        result->kind = RESULT_VIEW;
        result->offset = 0;
    }
    return ACCEL_OK;
}

accel_status reshape_kernel(const struct op_call *call, accel_tensor *out)
{
    hook_note_copy(out, "strides");
    return dispatch_convert(out, call->inputs[0]);
}

accel_tensor *accel_reshape(accel_tensor *x, int ndim, const int64_t *shape)
{
    return op_run(OP_RESHAPE, &x, &(struct op_attributes){.count = ndim, .shape = shape});
}

accel_tensor *reshape_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return accel_reshape(g, op->forms[input].ndim, op->forms[input].shape);
}

accel_status transpose_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *x = call->inputs[0];
    struct op_attributes *with = call->with;
    if (with->count != x->ndim)
        return fail(ACCEL_INVALID_ARGUMENT, "an order of %d axes does not fit shape %s",
                    with->count, SHAPE_OF(x));
    if (check_axes(x, with->count, with->axis_list, with->order) != ACCEL_OK)
        return error_status();
    start_view(result, x);
    for (int axis = 0; axis < x->ndim; axis++) {
        result->shape[axis] = x->shape[with->order[axis]];
        result->strides[axis] = x->strides[with->order[axis]];
    }
    return ACCEL_OK;
}

accel_tensor *accel_transpose(accel_tensor *x, int ndim, const int *order)
{
    return op_run(OP_TRANSPOSE, &x, &(struct op_attributes){.count = ndim, .axis_list = order});
}

accel_tensor *transpose_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    int inverse[ACCEL_MAX_RANK];
    for (int axis = 0; axis < g->ndim; axis++)
        inverse[op->with.order[axis]] = axis;
    return accel_transpose(g, g->ndim, inverse);
}

/* A backward slice stops at -1, just before the first element. */
static int64_t clamp_bound(int64_t bound, int64_t length, bool backward)
{
    int64_t lowest = backward ? -1 : 0, highest = lowest + length;
    if (bound < 0)
        bound += length;
    return bound < lowest ? lowest : bound > highest ? highest : bound;
}

static void describe_slice(struct op_result *view, const accel_tensor *x, int axis,
                           struct range range)
{
    bool backward = range.step < 0;
    int64_t start = clamp_bound(range.start, x->shape[axis], backward);
    int64_t stop = clamp_bound(range.stop, x->shape[axis], backward);
    bool empty = backward ? start <= stop : start >= stop;
    start_view(view, x);
    view->shape[axis] = empty ? 0 : (stop - start + (backward ? 1 : -1)) / range.step + 1;
    if (empty || x->elements == 0)
        return;
    view->offset = start * x->strides[axis];
    if (view->shape[axis] > 1) /* otherwise the step may be large enough to overflow */
        view->strides[axis] *= range.step;
}

accel_status slice_shape(const struct op_call *call, struct op_result *result)
{
    if (check_axis(call->inputs[0], &call->with->axis) != ACCEL_OK)
        return error_status();
    if (call->with->range.step == 0)
        return fail(ACCEL_INVALID_ARGUMENT, "the step is 0");
    describe_slice(result, call->inputs[0], call->with->axis, call->with->range);
    return ACCEL_OK;
}

accel_tensor *accel_slice(accel_tensor *x, int axis, int64_t start, int64_t stop, int64_t step)
{
    return op_run(OP_SLICE, &x,
                  &(struct op_attributes){.axis = axis, .range = {start, stop, step}});
}

/* Unslicing puts a slice back in its place, among zeros. */
accel_tensor *slice_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    struct op_attributes with = op->with;
    with.count = op->forms[input].ndim;
    with.shape = op->forms[input].shape;
    return op_run(OP_UNSLICE, &g, &with);
}

accel_status slice_accumulate(const struct op_backward *op, const accel_tensor *g,
                              accel_tensor *total)
{
    struct op_result layout;
    describe_slice(&layout, total, op->with.axis, op->with.range);
    accel_tensor *place =
        tensor_view(total, layout.ndim, layout.shape, layout.strides, layout.offset);
    if (!place)
        return error_status();
    const accel_status status = dispatch_map_binary(MAP_ADD, place, place, g);
    accel_tensor_release(place);
    return status;
}

accel_status unslice_kernel(const struct op_call *call, accel_tensor *out)
{
    struct op_result layout;
    describe_slice(&layout, out, call->with->axis, call->with->range);
    struct array place;
    array_init(&place, out);
    place.data += layout.offset * place.element_bytes;
    place.shape[call->with->axis] = layout.shape[call->with->axis];
    place.strides[call->with->axis] = layout.strides[call->with->axis];
    if (dispatch_convert_repeat(out, (const char[SIZE_LIMIT]){0}) != ACCEL_OK)
        return error_status();
    return dispatch_convert_part(out, &place, call->inputs[0]);
}

accel_tensor *unslice_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    const struct range *range = &op->with.range;
    return accel_slice(g, op->with.axis, range->start, range->stop, range->step);
}

accel_status broadcast_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *x = call->inputs[0];
    if (given_shape(call, result) != ACCEL_OK)
        return error_status();
    int added = result->ndim - x->ndim;
    bool fits = added >= 0;
    for (int axis = 0; fits && axis < result->ndim; axis++) {
        bool repeated = axis < added || x->shape[axis - added] == 1;
        fits = repeated || x->shape[axis - added] == result->shape[axis];
        result->strides[axis] = repeated ? 0 : x->strides[axis - added];
    }
    if (!fits)
        return fail(ACCEL_INVALID_ARGUMENT, "shape %s does not broadcast to %s", SHAPE_OF(x),
                    SHAPE_OF(result));
    result->kind = RESULT_VIEW;
    result->offset = 0;
    return ACCEL_OK;
}

accel_tensor *accel_broadcast(accel_tensor *x, int ndim, const int64_t *shape)
{
    return op_run(OP_BROADCAST, &x, &(struct op_attributes){.count = ndim, .shape = shape});
}
