/* Variants. A variant's block is its items' cells, and never changes once it is built, so no cycle
 * of references can form. */
#include <accel/variant.h>
#include <stdlib.h>

#include "tensor/keys.h"
#include "tensor/pack.h"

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

static accel_status check_variant(const accel_tensor *tensor)
{
    if (tensor->dtype != ACCEL_VARIANT)
        return fail(ACCEL_INVALID_ARGUMENT, "the tensor's dtype is %s, not variant",
                    accel_dtype_name(tensor->dtype));
    return context_check(tensor_context(tensor));
}

static accel_status check_dict(const accel_tensor *tensor)
{
    accel_status status = check_variant(tensor);
    if (status == ACCEL_OK && !keys_record(tensor))
        return fail(ACCEL_INVALID_ARGUMENT, "the variant is a list, which has no keys");
    return status;
}

static accel_status check_index(const accel_tensor *tensor, size_t index)
{
    accel_status status = check_variant(tensor);
    if (status == ACCEL_OK && index >= variant_count(tensor))
        return fail(ACCEL_INVALID_ARGUMENT, "index %zu is out of range for %zu items", index,
                    variant_count(tensor));
    return status;
}

static accel_status check_count(size_t count)
{
    if (count > ACCEL_VARIANT_MAX_ITEMS)
        return fail(ACCEL_INVALID_ARGUMENT, "%zu items are more than a variant's limit of %d",
                    count, ACCEL_VARIANT_MAX_ITEMS);
    return ACCEL_OK;
}

/* A variant of `count` empty cells: a dict if it has a record of keys, and otherwise a list. */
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
    return tensor_unpack(context, hold);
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

/* For the public functions, whose name it reports under. */
static accel_tensor *build(const char *function, accel_context *context, size_t count, bool is_dict,
                           const char *const *keys, accel_tensor *const *items)
{
    if (check_count(count) != ACCEL_OK || context_check(context) != ACCEL_OK)
        return report_pointer(function, NULL);
    for (size_t i = 0; i < count; i++) {
        if (!items || !items[i]) {
            error_report_null(function, items ? "an item" : "items");
            return NULL;
        }
    }
    accel_tensor *variant =
        is_dict ? begin_dict(context, count, keys) : begin_variant(context, count, 0);
    for (size_t i = 0; variant && i < count; i++) {
        if (put_item(variant, i, items[i]) != ACCEL_OK) {
            accel_tensor_release(variant);
            variant = NULL;
        }
    }
    return tensor_return(function, variant);
}

accel_tensor *accel_variant_list(accel_context *context, size_t count, accel_tensor *const *items)
{
    return REPORT_IF_NULL(context) ? NULL : build(__func__, context, count, false, NULL, items);
}

accel_tensor *accel_variant_dict(accel_context *context, size_t count, const char *const *keys,
                                 accel_tensor *const *items)
{
    if (REPORT_IF_NULL(context) || (count > 0 && REPORT_IF_NULL(keys)))
        return NULL;
    return build(__func__, context, count, true, keys, items);
}

size_t accel_variant_count(const accel_tensor *variant)
{
    if (REPORT_IF_NULL(variant) || report(__func__, check_variant(variant)) != ACCEL_OK)
        return 0;
    return variant_count(variant);
}

bool accel_variant_is_dict(const accel_tensor *variant)
{
    if (REPORT_IF_NULL(variant) || report(__func__, check_variant(variant)) != ACCEL_OK)
        return false;
    return keys_record(variant) != 0;
}

const char *accel_variant_key(const accel_tensor *variant, size_t index)
{
    if (REPORT_IF_NULL(variant))
        return NULL;
    if (check_dict(variant) != ACCEL_OK || check_index(variant, index) != ACCEL_OK)
        return report_pointer(__func__, NULL);
    return keys_at(keys_of(variant), index);
}

accel_tensor *variant_item(const accel_tensor *variant, size_t index)
{
    accel_context *context = tensor_context(variant);
    if (handle_reserve() != ACCEL_OK)
        return NULL;
    struct hold *hold = hold_record(context, cell_load(&cells_of(variant)[index]));
    return hold ? tensor_unpack(context, hold) : NULL;
}

accel_tensor *accel_variant_at(const accel_tensor *variant, size_t index)
{
    if (REPORT_IF_NULL(variant) || report(__func__, check_index(variant, index)) != ACCEL_OK)
        return NULL;
    return tensor_return(__func__, variant_item(variant, index));
}

accel_tensor *accel_variant_get(const accel_tensor *variant, const char *key)
{
    if (REPORT_IF_NULL(variant) || REPORT_IF_NULL(key) ||
        report(__func__, check_dict(variant)) != ACCEL_OK)
        return NULL;
    size_t count = variant_count(variant);
    size_t index = keys_find(keys_of(variant), count, key);
    if (index < count)
        return tensor_return(__func__, variant_item(variant, index));
    error_set(ACCEL_NOT_FOUND, "the key %s is not among the dict's %zu", quoted(key).text, count);
    return report_pointer(__func__, NULL);
}

/* Fills `next` with the variant's items, but `item` at `index`, and makes the variant that. */
static accel_status change_item(accel_tensor *variant, accel_tensor *next, size_t index,
                                const accel_tensor *item)
{
    accel_status status = next ? put_item(next, index, item) : error_status();
    if (status != ACCEL_OK) {
        accel_tensor_release(next);
        return status;
    }
    for (size_t i = 0; i < variant_count(variant); i++)
        if (i != index)
            put_record(next, i, cell_load(&cells_of(variant)[i]));
    tensor_become(variant, next);
    return ACCEL_OK;
}

static accel_tensor *begin_like(const accel_tensor *variant)
{
    return begin_variant(tensor_context(variant), variant_count(variant), keys_record(variant));
}

static accel_tensor *begin_with_key(const accel_tensor *dict, const char *key)
{
    size_t count = variant_count(dict);
    if (check_count(count + 1) != ACCEL_OK)
        return NULL;
    const char **keys = malloc((count + 1) * sizeof *keys);
    if (!keys) {
        (void)fail_no_memory();
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        keys[i] = keys_at(keys_of(dict), i);
    keys[count] = key;
    accel_tensor *next = begin_dict(tensor_context(dict), count + 1, keys);
    free(keys);
    return next;
}

accel_status accel_variant_set(accel_tensor *variant, const char *key, accel_tensor *item)
{
    if (REPORT_IF_NULL(variant) || REPORT_IF_NULL(key) || REPORT_IF_NULL(item) ||
        report(__func__, check_dict(variant)) != ACCEL_OK)
        return error_status();
    size_t count = variant_count(variant);
    size_t index = keys_find(keys_of(variant), count, key);
    accel_tensor *next = index < count ? begin_like(variant) : begin_with_key(variant, key);
    return report(__func__, change_item(variant, next, index, item));
}

accel_status accel_variant_set_at(accel_tensor *variant, size_t index, accel_tensor *item)
{
    if (REPORT_IF_NULL(variant) || REPORT_IF_NULL(item) ||
        report(__func__, check_index(variant, index)) != ACCEL_OK)
        return error_status();
    return report(__func__, change_item(variant, begin_like(variant), index, item));
}

/* All of the items, each adopted by the open scope, or none. */
static bool share_items(const accel_tensor *variant, size_t count, accel_tensor **items)
{
    for (size_t i = 0; i < count; i++) {
        items[i] = variant_item(variant, i);
        if (items[i] && (!scope_current || scope_adopt(scope_current, items[i]) == ACCEL_OK))
            continue;
        for (size_t taken = 0; taken <= i; taken++) {
            accel_tensor_release(items[taken]);
            items[taken] = NULL;
        }
        return false;
    }
    return true;
}

static accel_status take(accel_tensor *variant, size_t count, accel_tensor **items)
{
    accel_context *context = tensor_context(variant);
    if (count != variant_count(variant))
        return fail(ACCEL_INVALID_ARGUMENT, "count is %zu, but the variant has %zu items", count,
                    variant_count(variant));
    static const char *const no_keys[1];
    accel_tensor *empty =
        keys_record(variant) ? begin_dict(context, 0, no_keys) : begin_variant(context, 0, 0);
    if (!empty || !share_items(variant, count, items)) {
        accel_tensor_release(empty);
        return error_status();
    }
    tensor_become(variant, empty);
    return ACCEL_OK;
}

accel_status accel_variant_take(accel_tensor *variant, size_t count, accel_tensor **items)
{
    if (REPORT_IF_NULL(variant) || (count > 0 && REPORT_IF_NULL(items)) ||
        report(__func__, check_variant(variant)) != ACCEL_OK)
        return error_status();
    return report(__func__, take(variant, count, items));
}
