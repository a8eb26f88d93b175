#include "tensor/keys.h"

#include <stdlib.h>
#include <string.h>

#include "tensor/pack.h"

static accel_status measure(size_t count, const char *const *keys, uint64_t *bytes)
{
    *bytes = count * sizeof(struct accel_shm_key);
    for (size_t i = 0; i < count; i++) {
        if (!keys[i])
            return fail(ACCEL_INVALID_ARGUMENT, "keys[%zu] is NULL", i);
        *bytes += strlen(keys[i]) + 1;
        if (*bytes > GIB)
            return fail(ACCEL_INVALID_ARGUMENT, "the keys take more than the limit of 1 GiB");
    }
    return ACCEL_OK;
}

static int compare_items(const void *a, const void *b, void *keys)
{
    const char *const *text = keys;
    return strcmp(text[((const struct accel_shm_key *)a)->sorted_item],
                  text[((const struct accel_shm_key *)b)->sorted_item]);
}

static accel_status fill(struct accel_shm_key *block, size_t count, const char *const *keys)
{
    for (size_t i = 0; i < count; i++)
        block[i].sorted_item = (uint32_t)i;
    qsort_r(block, count, sizeof *block, compare_items, (void *)keys);

    char *text = (char *)(block + count);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && compare_items(&block[i - 1], &block[i], (void *)keys) == 0)
            return fail(ACCEL_INVALID_ARGUMENT, "the key %s is repeated",
                        quoted(keys[block[i].sorted_item]).text);
        block[i].text_offset = (uint32_t)(text - (char *)block);
        text = stpcpy(text, keys[i]) + 1;
    }
    return ACCEL_OK;
}

struct hold *keys_create(accel_context *context, size_t count, const char *const *keys)
{
    uint64_t bytes;
    if (measure(count, keys, &bytes) != ACCEL_OK)
        return NULL;
    struct hold *hold = hold_allocate(context, ACCEL_SHM_CONTROL_POOL, bytes);
    if (!hold)
        return NULL;
    hold_describe(context, hold, ACCEL_SHM_KEYS, 0)->dims[0] = (uint32_t)count;
    if (fill(record_block(&context->region, hold->record), count, keys) == ACCEL_OK)
        return hold;
    hold_release(context, hold);
    return NULL;
}

size_t keys_find(const struct accel_shm_key *block, size_t count, const char *key)
{
    size_t low = 0;
    size_t high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(key, keys_at(block, block[middle].sorted_item));
        if (order == 0)
            return block[middle].sorted_item;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return count;
}
