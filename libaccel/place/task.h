/* Asking another task to do something. In each, `fields` name the task, and what they leave unset
 * is the context's own. Errors are set but not reported. */
#ifndef ACCEL_PLACE_TASK_H
#define ACCEL_PLACE_TASK_H

#include "place/scope.h"
#include "tensor/tensor.h"
#include "uapi/placement.h"

struct service_name {
    char text[sizeof ACCEL_PLACE_SERVICE + ACCEL_DEVICE_NAME_BYTES];
};

struct service_name task_service(const struct accel_shm_address_space *task);

struct accel_shm_address_space task_of(const accel_context *context,
                                       const accel_device_fields *fields);

/* NOT_FOUND unless the task is a member. */
accel_status task_check_present(accel_context *context, const accel_device_fields *fields);

/* Sends the request with its inputs, and waits as the thread's scope says. Gives the answer, which
 * no scope has adopted, or NULL. */
accel_tensor *task_ask(accel_context *context, const accel_device_fields *fields,
                       const struct accel_place_request *request, size_t input_count,
                       accel_tensor *const *inputs);

/* Frees a scope's list, which may be NULL. It keeps the last error. */
void task_links_close(struct task_link *links);

#endif
