#include "collective/request.h"

#include <accel/group.h>
#include <stdio.h>
#include <string.h>

#include "tensor/variant.h"

/* Each step is a bijection of the hash, so values that differ in one word never collide. */
static void mix(uint64_t *hash, uint64_t word)
{
    *hash = (*hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    *hash ^= *hash >> 29;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as variants nest */
static accel_status mix_value(uint64_t *hash, const accel_tensor *value)
{
    mix(hash, (uint64_t)value->dtype << 8 | value->ndim);
    for (int axis = 0; axis < value->ndim; axis++)
        mix(hash, (uint64_t)value->shape[axis]);
    if (value->dtype != ACCEL_VARIANT)
        return ACCEL_OK;
    const bool is_dict = variant_is_dict(value);
    mix(hash, variant_count(value) << 1 | is_dict);
    accel_status status = ACCEL_OK;
    for (size_t i = 0; status == ACCEL_OK && i < variant_count(value); i++) {
        const char *key = is_dict ? variant_key(value, i) : "";
        do
            mix(hash, (unsigned char)*key);
        while (*key++);
        accel_tensor *item = variant_item(value, i);
        status = item ? mix_value(hash, item) : error_status();
        accel_tensor_release(item);
    }
    return status;
}

accel_status request_describe(struct accel_shm_request *request, const accel_tensor *value,
                              const struct leaves *leaves)
{
    request->dtype = (uint16_t)value->dtype;
    request->leaves = (uint32_t)leaves->count;
    request->ndim = value->ndim;
    memcpy(request->shape, value->shape, value->ndim * sizeof(int64_t));
    return mix_value(&request->fingerprint, value);
}

struct request_text {
    char text[160];
};

static struct request_text reduction_text(const struct accel_shm_request *request)
{
    static const char *const nouns[] = {[ACCEL_REDUCE_SUM] = "sum",
                                        [ACCEL_REDUCE_MEAN] = "mean",
                                        [ACCEL_REDUCE_MIN] = "minimum",
                                        [ACCEL_REDUCE_MAX] = "maximum",
                                        [ACCEL_REDUCE_PRODUCT] = "product"};
    const char *noun = nouns[request->argument];
    struct request_text text;
    if (request->dtype == ACCEL_VARIANT)
        snprintf(text.text, sizeof text.text, "the %s of a variant of %u dense items", noun,
                 (unsigned)request->leaves);
    else
        snprintf(text.text, sizeof text.text, "the %s of %s %.100s", noun,
                 accel_dtype_name(request->dtype),
                 shape_text((int)request->ndim, request->shape).text);
    return text;
}

static struct request_text request_text(const struct accel_shm_request *request)
{
    if (request->collective == ACCEL_SHM_ALL_REDUCE)
        return reduction_text(request);
    struct request_text text;
    if (request->collective == ACCEL_SHM_BROADCAST)
        snprintf(text.text, sizeof text.text, "a broadcast from rank %d", (int)request->argument);
    else
        snprintf(text.text, sizeof text.text, "%s",
                 request->collective == ACCEL_SHM_BARRIER ? "a barrier" : "an all-gather");
    return text;
}

static COLD accel_status refuse(const struct accel_shm_request *request, int rank,
                                const struct accel_shm_request *first, int first_rank)
{
    const struct request_text text = request_text(request), first_text = request_text(first);
    if (strcmp(text.text, first_text.text) == 0)
        return fail(
            ACCEL_INVALID_ARGUMENT,
            "ranks %d and %d ask for %s, but their structure, keys, dtypes or shapes differ",
            first_rank, rank, text.text);
    return fail(ACCEL_INVALID_ARGUMENT, "rank %d asks for %s, but rank %d for %s", first_rank,
                first_text.text, rank, text.text);
}

accel_status request_check(const struct accel_shm_request *request, int rank,
                           const struct accel_shm_request *first, int first_rank)
{
    if (unlikely(request->status != ACCEL_OK))
        return fail(request->status, "rank %d could not take part, and has the cause", rank);
    if (unlikely(request->collective != first->collective || request->argument != first->argument ||
                 request->fingerprint != first->fingerprint))
        return refuse(request, rank, first, first_rank);
    return ACCEL_OK;
}
