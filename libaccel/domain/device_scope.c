#include "domain/device_scope.h"

THREAD_LOCAL struct device_scope *device_scope;

bool fields_are_remote(const accel_device_fields *fields, const accel_context *context)
{
    return numbers_conflict(fields->task, context->space.task) ||
           numbers_conflict(fields->replica, context->space.replica) ||
           words_conflict(fields->job, context->space.job);
}
