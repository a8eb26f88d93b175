#include "domain/gpu_device.h"

#include <stdio.h>

#include "domain/device_scope.h"
#include "domain/padded_device.h"

/* The daemon stored it before any pool could have its number. */
static const struct accel_shm_uuid *uuid_of(const accel_device *device)
{
    return &device->context->region.header->gpus[device->pool & ACCEL_SHM_POOL_NODE_MASK];
}

/* These two texts never change once they are set, and the lock shows them to every thread that has
 * passed here. The first needs no driver. */
static const char *device_uuid(const accel_device *device)
{
    accel_device *own = (accel_device *)device;
    pthread_mutex_lock(&device->context->lock);
    if (!own->uuid[0])
        snprintf(own->uuid, sizeof own->uuid, "%.40s",
                 device->context->orphaned_because ? "GPU-unknown"
                                                   : uuid_text(uuid_of(device)).text);
    pthread_mutex_unlock(&device->context->lock);
    return device->uuid;
}

static void set_names(const accel_device *device, const struct gpu *gpu)
{
    accel_device *own = (accel_device *)device;
    device_uuid(device);
    pthread_mutex_lock(&device->context->lock);
    if (!own->name[0] && gpu)
        snprintf(own->name, sizeof own->name, "GPU:%d", gpu->ordinal);
    else if (!own->name[0])
        memcpy(own->name, own->uuid, sizeof own->name);
    pthread_mutex_unlock(&device->context->lock);
}

/* Names the device, and finds its GPU. Even on failure, a fork's child has its parent's. */
static accel_status identify(const accel_device *device, struct gpu **gpu)
{
    struct gpu *gpus;
    size_t count;
    accel_status status = context_check(device->context);
    *gpu = NULL;
    if (status == ACCEL_OK) {
        status = gpu_list(&gpus, &count);
        *gpu = gpu_find(uuid_of(device));
    }
    set_names(device, *gpu);
    if (status == ACCEL_OK && !*gpu)
        return fail(ACCEL_UNAVAILABLE,
                    "this process cannot see that GPU; see CUDA_VISIBLE_DEVICES");
    return status;
}

const char *device_name(const accel_device *device)
{
    /* There, this process's number for it could mean another GPU. */
    if (device_is_driven_remotely(device) && !device->is_padded)
        return device_uuid(device);
    if (device_is_gpu(device) && !atomic_load_explicit(&device->gpu, memory_order_acquire)) {
        struct error_trap last;
        struct gpu *gpu;
        error_save(&last);
        identify(device, &gpu);
        error_restore(&last);
    }
    return device->name;
}

struct gpu *device_gpu_first(const accel_device *device)
{
    struct gpu *gpu;
    if (identify(device, &gpu) != ACCEL_OK || gpu_open(gpu) != ACCEL_OK) {
        error_set(error_status(), "%s is unavailable: %s", device->name, accel_last_error());
        return NULL;
    }
    atomic_store_explicit(&((accel_device *)device)->gpu, gpu, memory_order_release);
    return gpu;
}

static const accel_device *enrol(accel_context *context, const struct gpu *gpu)
{
    for (uint32_t i = 0; i < ACCEL_SHM_MAX_GPUS; i++) {
        const accel_device *device = device_of_bucket(context, ACCEL_SHM_POOL_GPU | i);
        if (atomic_load_explicit(&device->gpu, memory_order_acquire) == gpu)
            return device;
    }
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_GPU);
    call.request.gpu = gpu->uuid;
    if (context_call(context, &call) != ACCEL_OK)
        return NULL;
    const accel_device *device = device_of_bucket(context, ACCEL_SHM_POOL_GPU | call.reply.index);
    return device_gpu(device) ? device : NULL;
}

const accel_device *device_of_ordinal(accel_context *context, unsigned long ordinal)
{
    struct gpu *gpus;
    size_t count = 0;
    accel_status status = gpu_list(&gpus, &count);
    if (status == ACCEL_OK && ordinal >= count) {
        error_set(ACCEL_NOT_FOUND,
                  "there is no device GPU:%lu; the last that this process sees is GPU:%zu", ordinal,
                  count - 1);
        return NULL;
    }
    if (status == ACCEL_OK && gpu_open(&gpus[ordinal]) == ACCEL_OK)
        return enrol(context, &gpus[ordinal]);
    error_set(error_status(), "GPU:%lu is unavailable: %s", ordinal, accel_last_error());
    return NULL;
}

const accel_device *device_of_uuid(accel_context *context, const char *text)
{
    if (context_check(context) != ACCEL_OK)
        return NULL;
    /* Pairs with the daemon's store, which follows the GPU's entry. */
    uint32_t known = atomic_load(&context->region.header->gpu_count);
    for (uint32_t i = 0; i < known && i < ACCEL_SHM_MAX_GPUS; i++) {
        const accel_device *device = device_of_bucket(context, ACCEL_SHM_POOL_GPU | i);
        if (strcmp(device_uuid(device), text) == 0)
            return device;
    }
    struct gpu *gpus;
    size_t count = 0;
    bool is_listed = gpu_list(&gpus, &count) == ACCEL_OK;
    for (size_t i = 0; is_listed && i < count; i++)
        if (strcmp(uuid_text(&gpus[i].uuid).text, text) == 0)
            return device_of_ordinal(context, i);
    error_set(ACCEL_NOT_FOUND, "neither the domain nor this process has the device %s",
              quoted(text).text);
    return NULL;
}

size_t accel_gpu_count(void)
{
    struct gpu *gpus;
    size_t count = 0;
    return gpu_list(&gpus, &count) == ACCEL_OK ? count : 0;
}

bool accel_device_is_gpu(const accel_device *device)
{
    return !REPORT_IF_NULL(device) && device_is_gpu(device);
}

const char *accel_device_uuid(const accel_device *device)
{
    if (REPORT_IF_NULL(device))
        return NULL;
    bool is_set =
        !device_is_gpu(device) || atomic_load_explicit(&device->gpu, memory_order_acquire);
    return is_set ? device->uuid : device_uuid(device);
}

const accel_device *device_nearest(const accel_device *device)
{
    if (!device_is_gpu(device))
        return device_base(device);
    struct gpu *gpu = device_gpu(device);
    size_t position = 0;
    if (!gpu || gpu_nearest_node(gpu, &position) != ACCEL_OK)
        return NULL;
    return &device->context->devices[position];
}

const accel_device *accel_device_nearest(const accel_device *device)
{
    return REPORT_IF_NULL(device) ? NULL : report_pointer(__func__, (void *)device_nearest(device));
}
