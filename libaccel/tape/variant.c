/* The variant functions that tapes record: those that put items in and take them out. */
#include "tape/handles.h"
#include "tape/primitives.h"

static const char *const no_keys[1];

/* For the public functions, whose name it reports under. */
static accel_tensor *build(const char *function, accel_context *context, size_t count,
                           const char *const *keys, accel_tensor *const *items)
{
    if (variant_check_count(count) != ACCEL_OK)
        return report_pointer(function, NULL);
    if (handles_have_null(count, items)) {
        error_report_null(function, items ? "an item" : "items");
        return NULL;
    }
    return tensor_return(function,
                         recorded_variant(variant_new(context, count, keys, items), items));
}

accel_tensor *accel_variant_list(accel_context *context, size_t count, accel_tensor *const *items)
{
    return REPORT_IF_NULL(context) ? NULL : build(__func__, context, count, NULL, items);
}

accel_tensor *accel_variant_dict(accel_context *context, size_t count, const char *const *keys,
                                 accel_tensor *const *items)
{
    if (REPORT_IF_NULL(context) || (count > 0 && REPORT_IF_NULL(keys)))
        return NULL;
    return build(__func__, context, count, keys ? keys : no_keys, items);
}

/* Recording attaches bookkeeping to a handle, and changes nothing that its user can see. */
static accel_tensor *item_of(const accel_tensor *variant, size_t index)
{
    return recorded_item((accel_tensor *)variant, index);
}

accel_tensor *accel_variant_at(const accel_tensor *variant, size_t index)
{
    if (REPORT_IF_NULL(variant) ||
        report(__func__, variant_check_index(variant, index)) != ACCEL_OK)
        return NULL;
    return tensor_return(__func__, item_of(variant, index));
}

accel_tensor *accel_variant_get(const accel_tensor *variant, const char *key)
{
    if (REPORT_IF_NULL(variant) || REPORT_IF_NULL(key) ||
        report(__func__, variant_check_dict(variant)) != ACCEL_OK)
        return NULL;
    size_t count = variant_count(variant);
    size_t index = variant_find(variant, key);
    if (index < count)
        return tensor_return(__func__, item_of(variant, index));
    error_set(ACCEL_NOT_FOUND, "the key %s is not among the dict's %zu", quoted(key).text, count);
    return report_pointer(__func__, NULL);
}

/* All of the items, each adopted by the open scope, or none. */
static accel_status share_items(accel_tensor *variant, size_t count, accel_tensor **items)
{
    for (size_t i = 0; i < count; i++) {
        items[i] = recorded_item(variant, i);
        if (!items[i]) {
            handles_release(i, items);
            return error_status();
        }
    }
    return handles_adopt(scope_current, count, items);
}

static accel_status take(accel_tensor *variant, size_t count, accel_tensor **items)
{
    if (count != variant_count(variant))
        return fail(ACCEL_INVALID_ARGUMENT, "count is %zu, but the variant has %zu items", count,
                    variant_count(variant));
    accel_tensor *empty =
        variant_new(tensor_context(variant), 0, variant_is_dict(variant) ? no_keys : NULL, NULL);
    if (!empty || share_items(variant, count, items) != ACCEL_OK) {
        accel_tensor_release(empty);
        return error_status();
    }
    tensor_become(variant, empty);
    return ACCEL_OK;
}

accel_status accel_variant_take(accel_tensor *variant, size_t count, accel_tensor **items)
{
    if (REPORT_IF_NULL(variant) || (count > 0 && REPORT_IF_NULL(items)) ||
        report(__func__, variant_check(variant)) != ACCEL_OK)
        return error_status();
    return report(__func__, take(variant, count, items));
}
