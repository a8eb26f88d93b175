/* From a name, within the thread's scopes, to a device.
 *
 * Another task's device is a place in the domain's memory, which this context has a device for
 * already. Only the numbers of GPUs differ between processes, so only for those is the task asked.
 */
#include "base/text.h"
#include "domain/gpu_device.h"
#include "place/request.h"
#include "place/task.h"

static bool names_gpu(const accel_device_fields *fields)
{
    return strcmp(fields->type, "GPU") == 0;
}

accel_status check_device_type(const accel_device_fields *fields)
{
    if (!fields->type[0] || names_gpu(fields) || strcmp(fields->type, "CPU") == 0)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "there is no device type %s; the types are CPU and GPU",
                quoted(fields->type).text);
}

const accel_device *device_of_fields(accel_context *context, const accel_device_fields *fields)
{
    if (names_gpu(fields))
        return device_of_ordinal(context, fields->id == FIELD_UNSET ? 0 : (unsigned)fields->id);
    return fields->id == FIELD_UNSET ? device_here(context)
                                     : device_of_node_number(context, (unsigned)fields->id);
}

const char *scope_uuid_for(const accel_device_scope *scope, const accel_device_fields *fields)
{
    return scope && names_gpu(fields) && fields->id == FIELD_UNSET ? scope->uuid : NULL;
}

static const accel_device *ask_for_gpu(accel_context *context, const accel_device_fields *fields)
{
    struct accel_place_request request = request_new(ACCEL_PLACE_FIND);
    request_set_scope(&request, fields);
    accel_tensor *answer = task_ask(context, fields, &request, 0, NULL);
    if (!answer)
        return NULL;
    bool is_pool =
        answer->dtype == ACCEL_UINT32 && answer->elements == 1 && !device_is_gpu(answer->device);
    uint32_t pool = is_pool ? *(const uint32_t *)answer->data : UINT32_MAX;
    accel_tensor_release(answer);
    return device_of_pool(context, pool);
}

static const accel_device *resolve(accel_context *context, const accel_device_fields *fields)
{
    const char *uuid = scope_uuid_for(innermost_scope(), fields);
    if (uuid)
        return device_of_uuid(context, uuid);
    if (!fields_are_remote(fields, context))
        return device_of_fields(context, fields);
    if (names_gpu(fields))
        return ask_for_gpu(context, fields);
    return task_check_present(context, fields) == ACCEL_OK ? device_of_fields(context, fields)
                                                           : NULL;
}

static const accel_device *find(accel_context *context, const char *name)
{
    accel_device_fields fields;
    /* Of local names, only a plain GPU's can mean something else in another task. */
    if (name[0] != '/' &&
        !(device_scope && fields_parse_local(name, &fields) == ACCEL_OK && names_gpu(&fields)))
        return device_find_local(context, name);
    if (fields_parse(name, &fields) != ACCEL_OK || check_device_type(&fields) != ACCEL_OK)
        return NULL;
    if (device_scope)
        fields_fill(&fields, &device_scope->fields);
    return resolve(context, &fields);
}

const accel_device *accel_device_find(accel_context *context, const char *name)
{
    if (REPORT_IF_NULL(context) || REPORT_IF_NULL(name))
        return NULL;
    return report_pointer(__func__, (void *)find(context, name));
}

const accel_device *accel_device_current(accel_context *context)
{
    if (REPORT_IF_NULL(context))
        return NULL;
    if (likely(!device_scope))
        return device_here(context);
    return report_pointer(__func__, (void *)resolve(context, &device_scope->fields));
}
