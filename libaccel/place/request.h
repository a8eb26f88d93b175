/* Between an op's arguments and the request that carries them to another task. */
#ifndef ACCEL_PLACE_REQUEST_H
#define ACCEL_PLACE_REQUEST_H

#include "ops/op.h"
#include "place/scope.h"
#include "uapi/placement.h"

static inline struct accel_place_request request_new(enum accel_place_kind kind)
{
    return (struct accel_place_request){.version = ACCEL_PLACE_VERSION, .kind = kind};
}

/* For the caller, whose arguments have passed the op's shape rule, or shape_check(). */
void request_set_scope(struct accel_place_request *request, const accel_device_fields *fields);
void request_set_device(struct accel_place_request *request, const accel_device *device);
void request_set_shape(struct accel_place_request *request, int ndim, const int64_t *shape);
void request_set_op(struct accel_place_request *request, const struct op_call *call);

/* As request_set_scope(), with the scope's UUID. NOT_FOUND if no GPU has that. */
accel_status request_set_op_scope(struct accel_place_request *request, accel_context *context,
                                  const accel_device_scope *scope);

/* The rest is for a request that may hold anything. Each fails with INVALID_ARGUMENT. */

accel_status request_get_scope(const struct accel_place_request *request,
                               accel_device_fields *fields);

/* The same for an op. The context owns the scope's UUID. */
accel_status request_get_op_scope(const struct accel_place_request *request, accel_context *context,
                                  accel_device_scope *scope);

/* The context's device for a request's pool. NULL if the domain has none. */
const accel_device *device_of_pool(accel_context *context, uint32_t pool);

/* An op as its public function could have been given it. It points into the request. */
struct requested_op {
    enum op_id id;
    struct op_attributes with;
    int axes[ACCEL_MAX_RANK];
};

accel_status request_get_op(const struct accel_place_request *request, accel_context *context,
                            size_t input_count, struct requested_op *op);

#endif
