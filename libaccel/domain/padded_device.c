#include "domain/padded_device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/text.h"
#include "domain/gpu_device.h"

static struct padded_device *first_device(const accel_context *context)
{
    return atomic_load_explicit(&context->padded_devices, memory_order_acquire);
}

static const accel_device *find_key(const struct padded_device *list, const accel_device *base,
                                    uint64_t key)
{
    while (list && (list->key != key || list->base != base))
        list = list->next;
    return list ? &list->device : NULL;
}

const accel_device *padded_device_by_key(const accel_device *base, uint64_t key)
{
    const accel_device *found = find_key(first_device(base->context), base, key);
    return found ? found : base;
}

/* Gives `made` its number and name, as the successor of `made->next`. */
static accel_status christen(struct padded_device *made)
{
    made->number = made->next ? made->next->number + 1 : 1;
    if (made->number > ACCEL_MAX_PADDED_DEVICES)
        return fail(ACCEL_RESOURCE_EXHAUSTED, "the context has its limit of %d padded devices",
                    ACCEL_MAX_PADDED_DEVICES);
    snprintf(made->device.name, sizeof made->device.name, "%.24s+%s%u", made->base->name,
             made->pitch ? "pitch" : "padded", made->pitch ? made->pitch : made->number);
    return ACCEL_OK;
}

/* Adds a device like `model`, unless one has its key. Threads may race to do so. */
static const accel_device *add(struct padded_device model)
{
    const accel_device *base = model.base;
    accel_context *context = base->context;
    struct padded_device *made = malloc(sizeof *made);
    if (!made) {
        (void)fail_no_memory();
        return NULL;
    }
    *made = model;
    made->device = (accel_device){
        .context = context, .pool = base->pool, .is_padded = true, .gpu = atomic_load(&base->gpu)};
    memcpy(made->device.uuid, base->uuid, sizeof base->uuid);
    made->next = first_device(context);
    do {
        const accel_device *twin = find_key(made->next, base, made->key);
        if (twin || christen(made) != ACCEL_OK) {
            free(made);
            return twin;
        }
    } while (!atomic_compare_exchange_weak(&context->padded_devices, &made->next, made));
    return &made->device;
}

static accel_status check_base(const accel_device *base)
{
    if (base->is_padded)
        return fail(ACCEL_INVALID_ARGUMENT, "%s is padded already; start from %s", base->name,
                    device_base(base)->name);
    return !device_is_gpu(base) || device_gpu(base) ? ACCEL_OK : error_status();
}

const accel_device *accel_device_padded(const accel_device *base, accel_padded_shape_fn *function,
                                        void *state, void (*deleter)(void *state))
{
    if (REPORT_IF_NULL(base) || REPORT_IF_NULL(function) ||
        report(__func__, check_base(base)) != ACCEL_OK)
        return NULL;
    struct padded_device model = {
        .base = base, .function = function, .state = state, .deleter = deleter};
    if (getrandom(&model.key, sizeof model.key, 0) != sizeof model.key) {
        error_set_errno("cannot get a random number");
        return report_pointer(__func__, NULL);
    }
    model.key |= UINT64_C(1) << 63; /* and so no pitch */
    return report_pointer(__func__, (void *)add(model));
}

/* A row grows by whole elements, and their sizes are powers of two. */
static accel_status pad_to_pitch(void *state, accel_dtype dtype, int ndim, const int64_t *shape,
                                 int64_t *padded)
{
    uint64_t pitch = (uintptr_t)state;
    uint64_t step = pitch / min_u64(accel_dtype_size(dtype), pitch & -pitch);
    uint64_t length = ((uint64_t)shape[ndim - 1] + step - 1) / step * step;
    padded[ndim - 1] = (int64_t)min_u64(length, INT64_MAX);
    return ACCEL_OK;
}

static const accel_device *pitched(const accel_device *base, size_t pitch)
{
    if (pitch == 0 || pitch > ACCEL_MAX_PITCH) {
        error_set(ACCEL_INVALID_ARGUMENT, "the pitch is %zu bytes, and must be 1 to %d", pitch,
                  ACCEL_MAX_PITCH);
        return NULL;
    }
    if (check_base(base) != ACCEL_OK)
        return NULL;
    return add((struct padded_device){.base = base,
                                      .pitch = (uint32_t)pitch,
                                      .key = pitch,
                                      .function = pad_to_pitch,
                                      /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
                                      .state = (void *)pitch});
}

const accel_device *accel_device_pitched(const accel_device *base, size_t pitch)
{
    return REPORT_IF_NULL(base) ? NULL : report_pointer(__func__, (void *)pitched(base, pitch));
}

const accel_device *padded_device_by_name(const accel_device *base, const char *suffix)
{
    for (const struct padded_device *each = first_device(base->context); each; each = each->next)
        if (each->base == base && strcmp(strchr(each->device.name, '+') + 1, suffix) == 0)
            return &each->device;
    const char *digits = strncmp(suffix, "pitch", 5) == 0 ? suffix + 5 : "";
    if (*digits && digits[strspn(digits, "0123456789")] == '\0')
        return pitched(base, strtoul(digits, NULL, 10));
    error_set(ACCEL_NOT_FOUND,
              "this context has made no device %s from %s; only \"pitchN\" is always there",
              quoted(suffix).text, device_name(base));
    return NULL;
}

const accel_device *accel_device_base(const accel_device *device)
{
    return REPORT_IF_NULL(device) ? NULL : device_base(device);
}

void padded_devices_free(struct padded_device *newest)
{
    for (struct padded_device *each = newest, *next; each; each = next) {
        next = each->next;
        if (each->deleter)
            each->deleter(each->state);
        free(each);
    }
}
