#include "variable/leaves.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensor/pack.h"
#include "tensor/variant.h"
#include "tensor/weak.h"

static bool is_variant(const accel_tensor *tensor)
{
    return tensor->dtype == ACCEL_VARIANT;
}

static bool is_empty_list(const accel_tensor *tensor)
{
    return is_variant(tensor) && !variant_is_dict(tensor) && variant_count(tensor) == 0;
}

static struct short_text structure_text(const accel_tensor *tensor)
{
    struct short_text text = {"a dense tensor"};
    if (is_variant(tensor))
        snprintf(text.text, sizeof text.text, "a %s of %zu",
                 variant_is_dict(tensor) ? "dict" : "list", variant_count(tensor));
    return text;
}

static accel_status check_structure(const accel_tensor *value, const accel_tensor *partner,
                                    const char *role)
{
    if (!is_variant(value) && !is_variant(partner))
        return ACCEL_OK;
    if (is_variant(value) != is_variant(partner) ||
        variant_is_dict(value) != variant_is_dict(partner) ||
        variant_count(value) != variant_count(partner))
        return fail(ACCEL_INVALID_ARGUMENT, "%s has %s in place of %s", role,
                    structure_text(partner).text, structure_text(value).text);
    for (size_t i = 0; variant_is_dict(value) && i < variant_count(value); i++)
        if (strcmp(variant_key(value, i), variant_key(partner, i)) != 0)
            return fail(ACCEL_INVALID_ARGUMENT, "%s has the key %s in place of %s", role,
                        quoted(variant_key(partner, i)).text, quoted(variant_key(value, i)).text);
    return ACCEL_OK;
}

/* Whether the variant's cell is the only way to the item's storage. A handle on the item would be
 * another, so this comes first. */
static bool has_item_alone(const accel_tensor *variant, size_t index)
{
    const struct region *region = &tensor_context(variant)->region;
    uint32_t item = cell_load((const accel_shm_cell *)variant->data + index);
    const struct accel_shm_record *record = record_at(region, item);
    return record_has_one_holder(region, item) &&
           (record->kind != ACCEL_SHM_VIEW ||
            record_has_one_holder(region, cell_load(&record->link)));
}

static accel_status append(struct leaves *leaves, struct leaf leaf)
{
    if (leaves->count == leaves->room) {
        size_t room = 2 * leaves->room + 1;
        struct leaf *at = reallocarray(leaves->at, room, sizeof *at);
        if (!at)
            return fail_no_memory();
        leaves->at = at;
        leaves->room = room;
    }
    const accel_tensor *value = leaf.value;
    leaf.is_exclusive &=
        value->contiguous || !shape_may_overlap(value->ndim, value->shape, value->strides);
    leaves->at[leaves->count++] = leaf;
    return ACCEL_OK;
}

static accel_status visit(struct leaves *leaves, struct leaf node, const char *role);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as variants nest */
static accel_status visit_item(struct leaves *leaves, const struct leaf *parent, size_t index,
                               const char *role)
{
    struct leaf item = {.is_exclusive =
                            parent->is_exclusive && has_item_alone(parent->value, index)};
    item.value = variant_item(parent->value, index);
    item.partner = item.value && parent->partner ? variant_item(parent->partner, index) : NULL;
    accel_status status = item.value && (item.partner || !parent->partner)
                              ? visit(leaves, item, role)
                              : error_status();
    bool is_listed = status == ACCEL_OK && !is_variant(item.value);
    if (!is_listed)
        accel_tensor_release(item.value);
    if (!is_listed || !leaves->at[leaves->count - 1].partner)
        accel_tensor_release(item.partner);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): as above */
static accel_status visit(struct leaves *leaves, struct leaf node, const char *role)
{
    if (node.partner && is_empty_list(node.partner)) {
        leaves->has_gaps |= !is_empty_list(node.value);
        node.partner = NULL;
    }
    accel_status status = node.partner ? check_structure(node.value, node.partner, role) : ACCEL_OK;
    if (!is_variant(node.value))
        return status == ACCEL_OK ? append(leaves, node) : status;
    for (size_t i = 0; status == ACCEL_OK && i < variant_count(node.value); i++)
        status = visit_item(leaves, &node, i, role);
    return status;
}

accel_status leaves_collect(struct leaves *leaves, accel_tensor *value, accel_tensor *partner,
                            const char *role)
{
    if (variant_check_total(value) != ACCEL_OK ||
        (partner && context_check(tensor_context(partner)) != ACCEL_OK))
        return error_status();
    leaves->is_dense = !is_variant(value);
    /* Asking would end its weak references, and the caller may only be reading. */
    bool is_exclusive = !weak_exists(value) && tensor_is_exclusive(value);
    return visit(leaves, (struct leaf){value, partner, .is_exclusive = is_exclusive}, role);
}

accel_status leaves_check_like(const struct leaves *leaves, size_t index, const accel_tensor *other,
                               const char *role)
{
    const accel_tensor *value = leaves->at[index].value;
    if (other->dtype == value->dtype &&
        shape_equal(other->ndim, other->shape, value->ndim, value->shape))
        return ACCEL_OK;
    struct short_text place = {""};
    if (!leaves->is_dense)
        snprintf(place.text, sizeof place.text, ", at dense item %zu", index);
    return fail(ACCEL_INVALID_ARGUMENT, "%s has %s %s in place of %s %s%s", role,
                accel_dtype_name(other->dtype), shape_text(other->ndim, other->shape).text,
                accel_dtype_name(value->dtype), shape_text(value->ndim, value->shape).text,
                place.text);
}

accel_status leaves_collect_alike(struct leaves *leaves, accel_tensor *value, accel_tensor *partner,
                                  const char *role)
{
    accel_status status = leaves_collect(leaves, value, partner, role);
    if (status == ACCEL_OK && leaves->has_gaps)
        return fail(ACCEL_INVALID_ARGUMENT, "%s has an empty list in place of something else",
                    role);
    for (size_t i = 0; status == ACCEL_OK && i < leaves->count; i++)
        status = leaves_check_like(leaves, i, leaves->at[i].partner, role);
    return status;
}

/* Uses up leaves from *next on. NOLINTNEXTLINE(misc-no-recursion): as visit() */
static accel_tensor *rebuild(const struct leaf **next, const accel_tensor *node,
                             accel_context *context)
{
    if (!is_variant(node)) {
        const struct leaf *leaf = (*next)++;
        return tensor_share(leaf->replacement ? leaf->replacement : leaf->value);
    }
    size_t count = variant_count(node), made = 0;
    accel_tensor **items = calloc(count + 1, sizeof(accel_tensor *) + sizeof(char *));
    if (!items) {
        (void)fail_no_memory();
        return NULL;
    }
    const char **keys = variant_is_dict(node) ? (const char **)(items + count) : NULL;
    for (; made < count; made++) {
        if (keys)
            keys[made] = variant_key(node, made);
        accel_tensor *old = variant_item(node, made);
        items[made] = old ? rebuild(next, old, context) : NULL;
        accel_tensor_release(old);
        if (!items[made])
            break;
    }
    accel_tensor *variant = made == count ? variant_new(context, count, keys, items) : NULL;
    while (made > 0)
        accel_tensor_release(items[--made]);
    free(items);
    return variant;
}

accel_tensor *leaves_rebuild(const struct leaves *leaves, const accel_tensor *value,
                             accel_context *context)
{
    const struct leaf *next = leaves->at;
    return rebuild(&next, value, context);
}

bool leaf_is_writable(const accel_tensor *tensor, bool is_exclusive)
{
    return is_exclusive || (tensor_is_aliased(tensor) &&
                            !shape_may_overlap(tensor->ndim, tensor->shape, tensor->strides));
}

void leaves_clear(struct leaves *leaves)
{
    for (size_t i = 0; i < leaves->count; i++) {
        accel_tensor_release(leaves->at[i].replacement);
        if (!leaves->is_dense) {
            accel_tensor_release(leaves->at[i].value);
            accel_tensor_release(leaves->at[i].partner);
        }
    }
    *leaves = (struct leaves){.at = leaves->at, .room = leaves->room};
}

void leaves_free(struct leaves *leaves)
{
    leaves_clear(leaves);
    free(leaves->at);
    *leaves = (struct leaves){0};
}
