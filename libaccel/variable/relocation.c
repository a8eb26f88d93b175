#include "variable/relocation.h"

#include <accel/numa.h>
#include <search.h>
#include <string.h>

#include "base/clock.h"
#include "kernels/dispatch.h"
#include "tensor/gpu.h"
#include "tensor/hook.h"
#include "tensor/padded.h"
#include "tensor/placed.h"
#include "tensor/placement.h"
#include "tensor/variant.h"

static int compare_numbers(uintptr_t a, uintptr_t b)
{
    return (a > b) - (a < b);
}

/* Storage that is held cannot be written or reused, so leaves that lie alike have equal elements.
 */
static int compare_leaves(const void *left, const void *right)
{
    const accel_tensor *a = ((const struct leaf *)left)->value;
    const accel_tensor *b = ((const struct leaf *)right)->value;
    int order = compare_numbers((uintptr_t)a->data, (uintptr_t)b->data);
    if (order == 0)
        order = compare_numbers(a->dtype << 8 | a->ndim, b->dtype << 8 | b->ndim);
    if (order == 0)
        order = memcmp(a->shape, b->shape, a->ndim * sizeof *a->shape);
    return order ? order : memcmp(a->strides, b->strides, a->ndim * sizeof *a->strides);
}

bool segment_was_lost(const accel_tensor *tensor)
{
    return tensor_is_on_gpu(tensor) && !tensor_gpu_address(tensor) &&
           error_status() == ACCEL_DATA_LOSS;
}

static accel_status list_old_copies(struct relocation *relocation)
{
    struct leaves *old = &relocation->old_items;
    if (leaves_collect(old, relocation->old_value, relocation->old_result, "the copy") != ACCEL_OK)
        return error_status();
    for (size_t i = 0; i < old->count; i++) {
        struct leaf *leaf = &old->at[i];
        if (!tensor_is_aliased(leaf->value) && !segment_was_lost(leaf->partner) &&
            !tsearch(leaf, &relocation->origins, compare_leaves))
            return fail_no_memory();
    }
    return ACCEL_OK;
}

static bool can_stay(const struct relocation *relocation, const accel_tensor *tensor)
{
    const accel_device *device = relocation->device;
    bool changes_layout = relocation->is_move && tensor->device != device &&
                          (device->is_padded || tensor->device->is_padded);
    return !changes_layout && tensor_is_placed(tensor, device);
}

accel_status relocation_plan(struct relocation *relocation)
{
    struct leaves *items = &relocation->items;
    if (context_check(relocation->device->context) != ACCEL_OK ||
        leaves_collect(items, relocation->value, NULL, NULL) != ACCEL_OK ||
        (relocation->old_value && list_old_copies(relocation) != ACCEL_OK))
        return error_status();
    for (size_t i = 0; i < items->count; i++) {
        struct leaf *leaf = &items->at[i];
        if (can_stay(relocation, leaf->value))
            continue;
        struct leaf **origin = tsearch(leaf, &relocation->origins, compare_leaves);
        if (!origin)
            return fail_no_memory();
        if (*origin == leaf) {
            relocation->copies++;
            relocation->bytes += tensor_bytes(leaf->value);
            relocation->copies_aliased |= tensor_is_aliased(leaf->value);
        }
    }
    return ACCEL_OK;
}

/* On the host, a large one is copied by the threads of the node that it goes to. */
static accel_tensor *copy_over(const struct relocation *relocation, const accel_tensor *tensor)
{
    const accel_device *device = relocation->device;
    if (relocation->is_move &&
        (device_is_driven_remotely(device) || device_is_driven_remotely(tensor->device)))
        return placed_copy(tensor, device);
    accel_tensor *copy = padded_new(device, tensor->dtype, tensor->ndim, tensor->shape);
    return release_unless(copy && copy_from_anywhere(copy, tensor) == ACCEL_OK, copy);
}

/* A handle on the same storage in another context of its domain. */
static accel_tensor *share_with(accel_context *context, const accel_tensor *tensor)
{
    struct hold *hold = tensor_pack(tensor, context);
    if (hold && handle_reserve() == ACCEL_OK)
        return tensor_unpack(context, hold);
    if (hold)
        hold_release(context, hold);
    return NULL;
}

static accel_status replace(struct relocation *relocation, struct leaf *leaf)
{
    accel_context *context = relocation->device->context;
    struct leaf **origin = tfind(leaf, &relocation->origins, compare_leaves);
    if (origin && *origin == leaf)
        leaf->replacement = copy_over(relocation, leaf->value);
    else if (origin)
        leaf->replacement =
            tensor_share((*origin)->partner ? (*origin)->partner : (*origin)->replacement);
    else if (tensor_context(leaf->value) != context)
        leaf->replacement = share_with(context, leaf->value);
    else
        return ACCEL_OK;
    return leaf->replacement ? ACCEL_OK : error_status();
}

static bool changes_nothing(const struct relocation *relocation)
{
    return !relocation->origins && tensor_context(relocation->value) == relocation->device->context;
}

accel_tensor *relocation_run(struct relocation *relocation)
{
    if (changes_nothing(relocation))
        return tensor_share(relocation->value);
    for (size_t i = 0; i < relocation->items.count; i++)
        if (replace(relocation, &relocation->items.at[i]) != ACCEL_OK)
            return NULL;
    return leaves_rebuild(&relocation->items, relocation->value, relocation->device->context);
}

accel_status relocation_finish(const struct relocation *relocation)
{
    for (size_t i = 0; i < relocation->items.count && device_is_gpu(relocation->device); i++) {
        const struct leaf *leaf = &relocation->items.at[i];
        struct leaf **origin = tfind(leaf, &relocation->origins, compare_leaves);
        if (origin && *origin == leaf && tensor_gpu_wait(leaf->replacement, NEVER) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

static void keep_leaf(void *leaf)
{
    (void)leaf;
}

void relocation_free(struct relocation *relocation)
{
    tdestroy(relocation->origins, keep_leaf);
    leaves_free(&relocation->items);
    leaves_free(&relocation->old_items);
}

static accel_status check_can_leave(const struct relocation *relocation)
{
    if (relocation->copies_aliased)
        return fail(ACCEL_FAILED_PRECONDITION,
                    "aliased storage cannot move, since its other holders would go on writing the "
                    "old; accel_tensor_copy takes its present value");
    if (hold_has_writers(relocation->value->hold))
        return fail(ACCEL_FAILED_PRECONDITION,
                    "the tensor has a writable view, which would stay behind; end that first");
    return ACCEL_OK;
}

static accel_status move(accel_tensor *tensor, const accel_device *device)
{
    struct relocation relocation = {.device = device, .value = tensor, .is_move = true};
    accel_tensor *moved = NULL;
    accel_status status = relocation_plan(&relocation);
    if (status == ACCEL_OK && !changes_nothing(&relocation)) {
        moved = check_can_leave(&relocation) == ACCEL_OK ? relocation_run(&relocation) : NULL;
        status = moved ? ACCEL_OK : error_status();
    }
    relocation_free(&relocation);
    if (moved)
        tensor_become(tensor, moved);
    return status;
}

accel_status accel_tensor_move(accel_tensor *tensor, const accel_device *device)
{
    if (REPORT_IF_NULL(tensor) || REPORT_IF_NULL(device))
        return error_status();
    struct span span;
    span_begin(&span, __func__, NULL);
    return report(__func__, span_end(&span, move(tensor, device)));
}
