/* Variants. A variant's block is its items' cells, and never changes once it is built, so no cycle
 * of references can form. */
#include "tensor/variant.h"

#include <stdlib.h>
#include <string.h>

#include "tensor/keys.h"

/* A release nests once for a variable's old value, for each variant, for a view and for its base.
 */
static_assert(ACCEL_VARIANT_MAX_DEPTH + 3 <= ACCEL_SHM_INTENT_LEVELS, "intents must cover nesting");

static accel_shm_cell *cells_of(const accel_tensor *variant)
{
    return variant->data;
}

/* The record of a dict's keys, or 0 for a list. */
static uint32_t keys_record(const accel_tensor *variant)
{
    return cell_load(&tensor_record(variant)->link);
}

static const struct accel_shm_key *keys_of(const accel_tensor *dict)
{
    return record_block(&tensor_context(dict)->region, keys_record(dict));
}

accel_status variant_check(const accel_tensor *tensor)
{
    if (tensor->dtype != ACCEL_VARIANT)
        return fail(ACCEL_INVALID_ARGUMENT, "the tensor's dtype is %s, not variant",
                    accel_dtype_name(tensor->dtype));
    return context_check(tensor_context(tensor));
}

accel_status variant_check_dict(const accel_tensor *tensor)
{
    accel_status status = variant_check(tensor);
    if (status == ACCEL_OK && !keys_record(tensor))
        return fail(ACCEL_INVALID_ARGUMENT, "the variant is a list, which has no keys");
    return status;
}

accel_status variant_check_index(const accel_tensor *tensor, size_t index)
{
    accel_status status = variant_check(tensor);
    if (status == ACCEL_OK && index >= variant_count(tensor))
        return fail(ACCEL_INVALID_ARGUMENT, "index %zu is out of range for %zu items", index,
                    variant_count(tensor));
    return status;
}

bool variant_is_dict(const accel_tensor *variant)
{
    return keys_record(variant) != 0;
}

const char *variant_key(const accel_tensor *dict, size_t index)
{
    return keys_at(keys_of(dict), index);
}

size_t variant_find(const accel_tensor *dict, const char *key)
{
    return keys_find(keys_of(dict), variant_count(dict), key);
}

bool variant_same_outline(const accel_tensor *a, const accel_tensor *b)
{
    if (variant_count(a) != variant_count(b) || variant_is_dict(a) != variant_is_dict(b))
        return false;
    if (!variant_is_dict(a) || keys_of(a) == keys_of(b))
        return true;
    for (size_t i = 0; i < variant_count(a); i++)
        if (strcmp(variant_key(a, i), variant_key(b, i)) != 0)
            return false;
    return true;
}

accel_status variant_check_count(size_t count)
{
    if (count > ACCEL_VARIANT_MAX_ITEMS)
        return fail(ACCEL_INVALID_ARGUMENT, "%zu items are more than a variant's limit of %d",
                    count, ACCEL_VARIANT_MAX_ITEMS);
    return ACCEL_OK;
}

/* Adds to `total`, and stops once that is past the limit. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as variants nest */
static size_t count_items(const struct region *region, uint32_t index, size_t total)
{
    const struct accel_shm_record *record = record_at(region, index);
    size_t count = record->depth > 0 ? record->dims[0] : 0;
    const accel_shm_cell *cells = record_block(region, index);
    for (size_t i = 0; i < count && total <= ACCEL_VARIANT_MAX_ITEMS; i++)
        total = count_items(region, cell_load(&cells[i]), total + 1);
    return total;
}

accel_status variant_check_total(const accel_tensor *tensor)
{
    accel_context *context = tensor_context(tensor);
    accel_status status = context_check(context);
    if (status == ACCEL_OK &&
        count_items(&context->region, tensor->hold->record, 0) > ACCEL_VARIANT_MAX_ITEMS)
        return fail(ACCEL_INVALID_ARGUMENT, "the value has more than %d items in all",
                    ACCEL_VARIANT_MAX_ITEMS);
    return status;
}

/* A variant of `count` empty cells: a dict if it has a record of keys, and otherwise a list. The
 * hooks hear of it once it is full. */
static accel_tensor *begin_variant(accel_context *context, size_t count, uint32_t keys)
{
    if (handle_reserve() != ACCEL_OK)
        return NULL;
    struct hold *hold = hold_allocate(context, ACCEL_SHM_CONTROL_POOL | ACCEL_SHM_BUCKET_CELLS,
                                      count * sizeof(accel_shm_cell));
    if (!hold)
        return NULL;
    struct accel_shm_record *record =
        hold_describe(context, hold, keys ? ACCEL_SHM_DICT : ACCEL_SHM_LIST, ACCEL_VARIANT);
    record->depth = 1;
    record->dims[0] = (uint32_t)count;
    if (keys)
        hold_fill_cell(context, &record->link, keys);
    return tensor_unpack_quietly(context, hold);
}

static accel_tensor *begin_dict(accel_context *context, size_t count, const char *const *keys)
{
    struct hold *hold = keys_create(context, count, keys);
    if (!hold)
        return NULL;
    accel_tensor *dict = begin_variant(context, count, hold->record);
    hold_release(context, hold);
    return dict;
}

static void put_record(accel_tensor *variant, size_t index, uint32_t item)
{
    accel_context *context = tensor_context(variant);
    struct accel_shm_record *record = tensor_record(variant);
    record->depth = (uint8_t)max_u64(record->depth, record_at(&context->region, item)->depth + 1U);
    hold_fill_cell(context, &cells_of(variant)[index], item);
}

static accel_status put_item(accel_tensor *variant, size_t index, const accel_tensor *item)
{
    accel_context *context = tensor_context(variant);
    struct hold *hold = tensor_pack(item, context);
    if (!hold)
        return error_status();
    accel_status status = ACCEL_OK;
    if (record_at(&context->region, hold->record)->depth < ACCEL_VARIANT_MAX_DEPTH)
        put_record(variant, index, hold->record);
    else
        status = fail(ACCEL_INVALID_ARGUMENT, "variants would nest deeper than the limit of %d",
                      ACCEL_VARIANT_MAX_DEPTH);
    hold_release(context, hold);
    return status;
}

static accel_tensor *begin_like(const accel_tensor *variant)
{
    return begin_variant(tensor_context(variant), variant_count(variant), keys_record(variant));
}

/* Fills a variant that has just been begun, or is NULL. On failure it is released. */
static accel_tensor *put_items(accel_tensor *variant, accel_tensor *const *items)
{
    for (size_t i = 0; variant && i < variant_count(variant); i++) {
        if (put_item(variant, i, items[i]) != ACCEL_OK) {
            accel_tensor_release(variant);
            variant = NULL;
        }
    }
    return tensor_announce_new(variant, "variant");
}

accel_tensor *variant_new(accel_context *context, size_t count, const char *const *keys,
                          accel_tensor *const *items)
{
    if (variant_check_count(count) != ACCEL_OK || context_check(context) != ACCEL_OK)
        return NULL;
    return put_items(keys ? begin_dict(context, count, keys) : begin_variant(context, count, 0),
                     items);
}

accel_tensor *variant_like(const accel_tensor *variant, accel_tensor *const *items)
{
    return put_items(begin_like(variant), items);
}

size_t accel_variant_count(const accel_tensor *variant)
{
    if (REPORT_IF_NULL(variant) || report(__func__, variant_check(variant)) != ACCEL_OK)
        return 0;
    return variant_count(variant);
}

bool accel_variant_is_dict(const accel_tensor *variant)
{
    if (REPORT_IF_NULL(variant) || report(__func__, variant_check(variant)) != ACCEL_OK)
        return false;
    return variant_is_dict(variant);
}

const char *accel_variant_key(const accel_tensor *variant, size_t index)
{
    if (REPORT_IF_NULL(variant))
        return NULL;
    if (variant_check_dict(variant) != ACCEL_OK || variant_check_index(variant, index) != ACCEL_OK)
        return report_pointer(__func__, NULL);
    return variant_key(variant, index);
}

accel_tensor *variant_item(const accel_tensor *variant, size_t index)
{
    accel_context *context = tensor_context(variant);
    if (handle_reserve() != ACCEL_OK)
        return NULL;
    struct hold *hold = hold_record(context, cell_load(&cells_of(variant)[index]));
    return hold ? tensor_announce(tensor_unpack_quietly(context, hold), "variant_item") : NULL;
}

/* Fills `next`, which is as for put_items(), with the variant's items, but `item` at `index`. */
static accel_tensor *put_changed(accel_tensor *next, const accel_tensor *variant, size_t index,
                                 const accel_tensor *item)
{
    if (!next || put_item(next, index, item) != ACCEL_OK) {
        accel_tensor_release(next);
        return NULL;
    }
    for (size_t i = 0; i < variant_count(variant); i++)
        if (i != index)
            put_record(next, i, cell_load(&cells_of(variant)[i]));
    return tensor_announce_new(next, "variant");
}

static accel_tensor *begin_with_key(const accel_tensor *dict, const char *key)
{
    size_t count = variant_count(dict);
    if (variant_check_count(count + 1) != ACCEL_OK)
        return NULL;
    const char **keys = malloc((count + 1) * sizeof *keys);
    if (!keys) {
        (void)fail_no_memory();
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        keys[i] = variant_key(dict, i);
    keys[count] = key;
    accel_tensor *next = begin_dict(tensor_context(dict), count + 1, keys);
    free(keys);
    return next;
}

accel_tensor *variant_with(const accel_tensor *dict, const char *key, const accel_tensor *item)
{
    size_t index = variant_find(dict, key);
    accel_tensor *next = index < variant_count(dict) ? begin_like(dict) : begin_with_key(dict, key);
    return put_changed(next, dict, index, item);
}

static accel_status become(accel_tensor *variant, accel_tensor *next)
{
    if (!next)
        return error_status();
    tensor_become(variant, next);
    return ACCEL_OK;
}

accel_status accel_variant_set(accel_tensor *variant, const char *key, accel_tensor *item)
{
    if (REPORT_IF_NULL(variant) || REPORT_IF_NULL(key) || REPORT_IF_NULL(item) ||
        report(__func__, variant_check_dict(variant)) != ACCEL_OK)
        return error_status();
    return report(__func__, become(variant, variant_with(variant, key, item)));
}

accel_status accel_variant_set_at(accel_tensor *variant, size_t index, accel_tensor *item)
{
    if (REPORT_IF_NULL(variant) || REPORT_IF_NULL(item) ||
        report(__func__, variant_check_index(variant, index)) != ACCEL_OK)
        return error_status();
    return report(__func__,
                  become(variant, put_changed(begin_like(variant), variant, index, item)));
}
