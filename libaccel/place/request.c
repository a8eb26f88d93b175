#include "place/request.h"

#include <stdio.h>

#include "base/text.h"
#include "domain/gpu_device.h"

enum { POOL_PLACE = ACCEL_SHM_POOL_GPU | ACCEL_SHM_POOL_NODE_MASK };

void request_set_scope(struct accel_place_request *request, const accel_device_fields *fields)
{
    request->id = fields->id;
    if (strcmp(fields->type, "GPU") == 0)
        request->type = ACCEL_PLACE_GPU;
    else if (fields->type[0] || fields->id != FIELD_UNSET)
        request->type = ACCEL_PLACE_CPU;
}

accel_status request_get_scope(const struct accel_place_request *request,
                               accel_device_fields *fields)
{
    if (request->type > ACCEL_PLACE_GPU || request->id < FIELD_UNSET)
        return fail(ACCEL_INVALID_ARGUMENT, "the request's device is malformed");
    *fields = NO_DEVICE_FIELDS;
    if (request->type != ACCEL_PLACE_ANYWHERE) {
        memcpy(fields->type, request->type == ACCEL_PLACE_GPU ? "GPU" : "CPU", sizeof "CPU");
        fields->id = request->id;
    }
    return ACCEL_OK;
}

accel_status request_set_op_scope(struct accel_place_request *request, accel_context *context,
                                  const accel_device_scope *scope)
{
    if (!scope->uuid) {
        request_set_scope(request, &scope->base.fields);
        return ACCEL_OK;
    }
    const accel_device *gpu = device_of_uuid(context, scope->uuid);
    if (!gpu)
        return error_status();
    request->type = ACCEL_PLACE_POOL;
    request->id = (int32_t)(gpu->pool & POOL_PLACE);
    return ACCEL_OK;
}

accel_status request_get_op_scope(const struct accel_place_request *request, accel_context *context,
                                  accel_device_scope *scope)
{
    if (request->type != ACCEL_PLACE_POOL)
        return request_get_scope(request, &scope->base.fields);
    const accel_device *gpu = device_of_pool(context, (uint32_t)request->id);
    if (!gpu || !device_is_gpu(gpu))
        return fail(ACCEL_INVALID_ARGUMENT, "the request's device is malformed");
    scope->uuid = accel_device_uuid(gpu);
    return fields_parse("/device:GPU", &scope->base.fields);
}

void request_set_device(struct accel_place_request *request, const accel_device *device)
{
    request->pool = device->pool & POOL_PLACE;
}

const accel_device *device_of_pool(accel_context *context, uint32_t pool)
{
    const accel_device *device = device_of_bucket(context, pool & POOL_PLACE);
    /* Pairs with the daemon's store, which follows the GPU's entry. */
    uint32_t gpus = atomic_load(&context->region.header->gpu_count);
    if ((device->pool & POOL_PLACE) == pool &&
        (!device_is_gpu(device) || (pool & ACCEL_SHM_POOL_NODE_MASK) < gpus))
        return device;
    error_set(ACCEL_INVALID_ARGUMENT, "this process has no device for pool %#x", (unsigned)pool);
    return NULL;
}

void request_set_shape(struct accel_place_request *request, int ndim, const int64_t *shape)
{
    request->count = ndim;
    for (int axis = 0; axis < ndim; axis++)
        request->list[axis] = shape[axis];
}

/* Which members of the unions in op_attributes an op uses. */
enum attribute_form { PLAIN, SOURCE, SHAPE, AXES, RANGE, NORM, DESTINATION };

static enum attribute_form form_of(const struct op *op)
{
    if (op->input_count == 0)
        return SOURCE;
    if (op->shape == reshape_shape || op->shape == broadcast_shape)
        return SHAPE;
    if (op->shape == reduction_shape || op->shape == extreme_shape || op->shape == transpose_shape)
        return AXES;
    if (op->shape == slice_shape)
        return RANGE;
    if (op->shape == norm_shape)
        return NORM;
    return op->shape == to_device_shape ? DESTINATION : PLAIN;
}

void request_set_op(struct accel_place_request *request, const struct op_call *call)
{
    const struct op_attributes *with = call->with;
    strncpy(request->op, call->op->name, sizeof request->op - 1);
    if (!with)
        return;
    request->dtype = with->dtype;
    request->axis = with->axis;
    request->keep_dims = with->keep_dims;
    request->has_weight = with->has_weight;
    switch (form_of(call->op)) {
    case SOURCE:
        request_set_device(request, with->source.device);
        request_set_shape(request, with->count, with->shape);
        memcpy(request->numbers, with->source.parameters, sizeof request->numbers);
        request->seed = with->source.seed;
        break;
    case SHAPE:
        request_set_shape(request, with->count, with->shape);
        break;
    case AXES:
        request->count = with->count;
        for (int i = 0; i < with->count; i++)
            request->list[i] = with->axis_list[i];
        break;
    case RANGE:
        request_set_shape(request, 3,
                          (int64_t[]){with->range.start, with->range.stop, with->range.step});
        break;
    case NORM:
        request->numbers[0] = with->norm.epsilon;
        break;
    case DESTINATION:
        request_set_device(request, with->destination);
        break;
    case PLAIN:
        break;
    }
}

/* The ops that exist only for gradients trust their arguments, and no backward pass is placed. */
static accel_status find_op(const struct accel_place_request *request, enum op_id *id)
{
    char name[sizeof request->op + 1] = "";
    memcpy(name, request->op, sizeof request->op);
    size_t prefix = strlen("accel_");
    for (*id = 0; strncmp(name, "accel_", prefix) == 0 && *id < OP_LIMIT; ++*id) {
        const char *known = op_table[*id].name;
        if (known[0] == 'a' && known[prefix] == name[prefix] && strcmp(known, name) == 0)
            return ACCEL_OK;
    }
    return fail(ACCEL_INVALID_ARGUMENT, "accel " ACCEL_VERSION " has no op %s", quoted(name).text);
}

static bool takes_count(enum op_id id, size_t count)
{
    const struct op *op = &op_table[id];
    return count >= (size_t)(op->input_count - op->optional_inputs) &&
           (count <= (size_t)op->input_count || id == OP_CONCAT);
}

/* What the public functions make true by construction, and so the shape rules do not check. */
static bool is_well_formed(const struct accel_place_request *request, enum op_id id, size_t count)
{
    if (request->count < ACCEL_ALL_AXES || request->count > ACCEL_MAX_RANK)
        return false;
    if (id == OP_RANDOM_PERMUTATION)
        return request->count == 1;
    if (form_of(&op_table[id]) != NORM)
        return true;
    return request->has_weight ? count > 1 : count < (size_t)op_table[id].input_count;
}

static void get_axes(const struct accel_place_request *request, struct requested_op *op)
{
    for (int i = 0; i < request->count; i++) {
        int64_t axis = request->list[i];
        op->axes[i] = axis >= -ACCEL_MAX_RANK && axis < ACCEL_MAX_RANK ? (int)axis : ACCEL_MAX_RANK;
    }
    op->with.axis_list = op->axes;
}

accel_status request_get_op(const struct accel_place_request *request, accel_context *context,
                            size_t input_count, struct requested_op *op)
{
    if (find_op(request, &op->id) != ACCEL_OK)
        return error_status();
    if (!takes_count(op->id, input_count) || !is_well_formed(request, op->id, input_count))
        return fail(ACCEL_INVALID_ARGUMENT, "the request for %s with %zu inputs is malformed",
                    op_table[op->id].name, input_count);
    struct op_attributes *with = &op->with;
    *with = (struct op_attributes){.dtype = (accel_dtype)request->dtype,
                                   .axis = request->axis,
                                   .keep_dims = request->keep_dims,
                                   .has_weight = request->has_weight,
                                   .count = request->count,
                                   .shape = request->list};
    switch (form_of(&op_table[op->id])) {
    case SOURCE:
        memcpy(with->source.parameters, request->numbers, sizeof request->numbers);
        with->source.seed = request->seed;
        with->source.device = device_of_pool(context, request->pool);
        return with->source.device ? ACCEL_OK : error_status();
    case DESTINATION:
        with->destination = device_of_pool(context, request->pool);
        return with->destination ? ACCEL_OK : error_status();
    case AXES:
        get_axes(request, op);
        break;
    case RANGE:
        with->range = (struct range){request->list[0], request->list[1], request->list[2]};
        break;
    case NORM:
        with->norm = (struct norm){request->numbers[0], op->id == OP_LAYER_NORM};
        break;
    case SHAPE:
    case PLAIN:
        break;
    }
    return ACCEL_OK;
}
