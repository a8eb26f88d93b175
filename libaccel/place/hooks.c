/* What ops, creations and copies do inside a device scope. */
#include "domain/gpu_device.h"
#include "ops/placed.h"
#include "place/request.h"
#include "place/task.h"
#include "tape/tape.h"
#include "tensor/shape.h"

/* The device that the op is given as an argument, if any. */
static const accel_device *device_argument(const struct op_call *call)
{
    if (call->input_count == 0)
        return call->with->source.device;
    return call->op == &op_table[OP_TO_DEVICE] ? call->with->destination : NULL;
}

/* An answer arrives in the context that asked for it. */
static accel_status check_same_context(const accel_context *context, const accel_device *device)
{
    if (!device || device->context == context)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "another task cannot copy to a device of another context");
}

/* The shape rule runs here too, so a bad argument fails as it always does, and is never sent. */
static accel_tensor *run_remotely(accel_context *context, const struct op_call *call)
{
    const accel_device_fields *fields = &device_scope->fields;
    struct op_result result;
    if (op_plan(call, &result) != ACCEL_OK ||
        check_same_context(context, device_argument(call)) != ACCEL_OK)
        return NULL;
    if ((call->op->gradient || call->op->gradients) && tape_can_track(result.dtype) &&
        tape_any_is_recorded(call->input_count, call->inputs)) {
        struct accel_shm_address_space task = task_of(context, fields);
        error_set(ACCEL_FAILED_PRECONDITION,
                  "a tape tracks an input, but cannot record an op that runs in task %s; pause the "
                  "tape, or run the op outside the device scope",
                  address_space_text(&task).text);
        return NULL;
    }
    struct accel_place_request request = request_new(ACCEL_PLACE_OP);
    if (request_set_op_scope(&request, context, innermost_scope()) != ACCEL_OK)
        return NULL;
    request_set_op(&request, call);
    return task_ask(context, fields, &request, call->input_count, call->inputs);
}

static accel_tensor *run_op(const struct op_call *call)
{
    const accel_device_fields *fields = &device_scope->fields;
    const accel_device *own = call->input_count ? call->inputs[0]->device : device_argument(call);
    if (context_check(own->context) != ACCEL_OK)
        return NULL;
    if (fields_are_remote(fields, own->context))
        return run_remotely(own->context, call);
    if ((!fields->type[0] && fields->id == FIELD_UNSET) || !op_follows_scope(call->op))
        return op_evaluate(call, NULL);
    const char *uuid = innermost_scope()->uuid;
    const accel_device *device =
        uuid ? device_of_uuid(own->context, uuid) : device_of_fields(own->context, fields);
    return device ? op_evaluate_on(call, device) : NULL;
}

static accel_tensor *create(const accel_device *device, accel_dtype dtype, int ndim,
                            const int64_t *shape, bool zeroed)
{
    int64_t elements;
    if (shape_check(dtype, ndim, shape, &elements) != ACCEL_OK)
        return NULL;
    struct accel_place_request request = request_new(zeroed ? ACCEL_PLACE_ZEROS : ACCEL_PLACE_NEW);
    request.dtype = dtype;
    request_set_device(&request, device);
    request_set_shape(&request, ndim, shape);
    return task_ask(device->context, &device_scope->fields, &request, 0, NULL);
}

static accel_tensor *copy(const accel_tensor *tensor, const accel_device *device)
{
    accel_context *context = tensor->device->context;
    if (check_same_context(context, device) != ACCEL_OK)
        return NULL;
    struct accel_place_request request = request_new(ACCEL_PLACE_COPY);
    request_set_device(&request, device);
    return task_ask(context, &device_scope->fields, &request, 1, (accel_tensor *const *)&tensor);
}

const struct placement_hooks placement_hooks = {run_op, create, copy};
