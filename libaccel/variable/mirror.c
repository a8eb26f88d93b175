/* Reading a variable into the caller's own tensors. */
#include <accel/variant.h>
#include <stdlib.h>

#include "domain/deferred.h"
#include "kernels/dispatch.h"
#include "tensor/pack.h"
#include "variable/leaves.h"
#include "variable/variable.h"

/* What one call copied, and where. While it holds an item, nobody can write that storage or reuse
 * its address, so an item of a later version that lies in the same place is the same. */
struct mirror {
    uint64_t version;
    accel_tensor *value;
    struct leaves items;
    const void *destinations[];
};

static void mirror_free(struct mirror *mirror)
{
    if (!mirror)
        return;
    leaves_free(&mirror->items);
    accel_tensor_release(mirror->value);
    free(mirror);
}

void variable_forget_mirror(accel_variable *variable)
{
    mirror_free(atomic_exchange(&variable->mirror, NULL));
}

static accel_status check_destination(const struct leaves *items, size_t index,
                                      const accel_tensor *tensor)
{
    if (!tensor)
        return fail(ACCEL_INVALID_ARGUMENT, "tensor %zu is NULL", index);
    if (leaves_check_like(items, index, tensor, "the destination") != ACCEL_OK ||
        tensor_check_dense(tensor) != ACCEL_OK)
        return error_status();
    /* Its other holder may be only a stream that has yet to finish reading it. */
    if (!leaf_is_writable(tensor, tensor_is_exclusive(tensor)))
        deferred_finish(tensor_context(tensor));
    if (!leaf_is_writable(tensor, tensor_is_exclusive(tensor)))
        return fail(
            ACCEL_FAILED_PRECONDITION,
            "tensor %zu cannot be written in place: it has another holder, or its elements overlap",
            index);
    return ACCEL_OK;
}

/* Two items that are held at once, and lie in the same way in the same place, are the same. */
static bool lie_alike(const accel_tensor *a, const accel_tensor *b)
{
    return a->data == b->data && shape_equal(a->ndim, a->shape, b->ndim, b->shape) &&
           shape_equal(a->ndim, a->strides, b->ndim, b->strides);
}

/* Orders pointers into an array of addresses by those, and then by their own. */
static int compare_places(const void *left, const void *right)
{
    const void *const *a = *(const void *const *const *)left;
    const void *const *b = *(const void *const *const *)right;
    const uintptr_t first = (uintptr_t)*a, second = (uintptr_t)*b;
    return first != second ? (first > second) - (first < second) : (a > b) - (a < b);
}

/* Items may share a destination only if they are the same, as tied weights are. */
static accel_status check_distinct(const struct mirror *mirror)
{
    const struct leaves *items = &mirror->items;
    if (items->count < 2)
        return ACCEL_OK;
    const void *const **order = malloc(items->count * sizeof *order);
    if (!order)
        return fail_no_memory();
    size_t count = 0;
    for (size_t i = 0; i < items->count; i++)
        if (items->at[i].value->elements > 0)
            order[count++] = &mirror->destinations[i];
    qsort((void *)order, count, sizeof *order, compare_places);
    accel_status status = ACCEL_OK;
    for (size_t i = 1; i < count && status == ACCEL_OK; i++) {
        const ptrdiff_t earlier = order[i - 1] - mirror->destinations;
        const ptrdiff_t later = order[i] - mirror->destinations;
        if (*order[i] == *order[i - 1] &&
            !lie_alike(items->at[earlier].value, items->at[later].value))
            status = fail(ACCEL_INVALID_ARGUMENT,
                          "tensor %td repeats tensor %td, but their items are not the same", later,
                          earlier);
    }
    free((void *)order);
    return status;
}

/* Reads the variable, and checks that the tensors can take it. */
static accel_status mirror_begin(struct mirror *mirror, accel_variable *variable, size_t count,
                                 accel_tensor *const *tensors)
{
    mirror->value = variable->kind->read(variable, &mirror->version);
    if (!mirror->value || leaves_collect(&mirror->items, mirror->value, NULL, NULL) != ACCEL_OK)
        return error_status();
    if (count != mirror->items.count)
        return fail(ACCEL_INVALID_ARGUMENT, "the variable %s has %zu dense tensors, not %zu",
                    variable->label.text, mirror->items.count, count);
    for (size_t i = 0; i < count; i++) {
        if (check_destination(&mirror->items, i, tensors[i]) != ACCEL_OK)
            return error_status();
        mirror->destinations[i] = tensors[i]->data;
    }
    return check_distinct(mirror);
}

static bool is_unchanged(const struct mirror *before, const struct mirror *now, size_t index)
{
    if (index >= before->items.count || before->destinations[index] != now->destinations[index])
        return false;
    const accel_tensor *old = before->items.at[index].value, *item = now->items.at[index].value;
    return lie_alike(old, item) && !tensor_is_aliased(item);
}

static accel_status copy_changes(const struct mirror *before, const struct mirror *now,
                                 accel_tensor *const *tensors)
{
    for (size_t i = 0; i < now->items.count; i++) {
        if (before && is_unchanged(before, now, i))
            continue;
        handle_detach_identity(tensors[i]);
        const accel_tensor *item = now->items.at[i].value;
        /* An aliased item can be its own destination. */
        if (tensors[i]->data != item->data && copy_from_anywhere(tensors[i], item) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

static accel_status read_into(accel_variable *variable, size_t count, accel_tensor *const *tensors,
                              uint64_t *version)
{
    /* A count past the limit is refused before any destination is stored. */
    size_t room = min_u64(count, ACCEL_VARIANT_MAX_ITEMS);
    struct mirror *now = calloc(1, sizeof *now + room * sizeof *now->destinations);
    if (!now)
        return fail_no_memory();
    if (mirror_begin(now, variable, count, tensors) != ACCEL_OK) {
        mirror_free(now);
        return error_status();
    }
    struct mirror *before = atomic_exchange(&variable->mirror, NULL);
    const accel_status status = copy_changes(
        before && version && *version == before->version ? before : NULL, now, tensors);
    mirror_free(before);
    if (status != ACCEL_OK) {
        mirror_free(now);
        return status;
    }
    if (version)
        *version = now->version;
    mirror_free(version ? atomic_exchange(&variable->mirror, now) : now);
    return ACCEL_OK;
}

accel_status accel_variable_read_into(accel_variable *variable, size_t count,
                                      accel_tensor *const *tensors, uint64_t *version)
{
    if (REPORT_IF_UNUSABLE(variable) || (count > 0 && REPORT_IF_NULL(tensors)))
        return error_status();
    struct span span;
    span_begin(&span, __func__, variable->name);
    return report(__func__, span_end(&span, read_into(variable, count, tensors, version)));
}
