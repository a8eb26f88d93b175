#include "ops/to_host.h"

#include <accel/ops.h>
#include <stdlib.h>

#include "ops/placed.h"
#include "tape/handles.h"
#include "tape/primitives.h"
#include "tape/tape.h"
#include "tensor/hook.h"
#include "tensor/placed.h"

static accel_tensor *bring(accel_tensor *x, bool was_asked);

static accel_tensor *bring_item(accel_tensor *variant, size_t index, bool was_asked,
                                bool *has_moved)
{
    accel_tensor *item = recorded_item(variant, index);
    accel_tensor *brought = item ? bring(item, was_asked) : NULL;
    if (brought != item) {
        *has_moved = true;
        accel_tensor_release(item);
    }
    return brought;
}

static accel_tensor *bring_items(accel_tensor *variant, bool was_asked)
{
    size_t count = variant_count(variant), ready = 0;
    accel_tensor **items = calloc(count + 1, sizeof(accel_tensor *));
    if (!items) {
        (void)fail_no_memory();
        return NULL;
    }
    bool has_moved = false;
    while (ready < count && (items[ready] = bring_item(variant, ready, was_asked, &has_moved)))
        ready++;
    accel_tensor *result = NULL;
    if (ready == count)
        result = has_moved ? recorded_variant(variant_like(variant, items), items) : variant;
    handles_release(ready, items);
    free(items);
    return result;
}

/* No tape can record another task's copy, and the gradient's way back needs CUDA here anyway. */
static accel_tensor *bring(accel_tensor *x, bool was_asked)
{
    if (x->dtype == ACCEL_VARIANT)
        return bring_items(x, was_asked);
    if (!device_is_gpu(x->device))
        return x;
    const accel_device *host = device_here(tensor_context(x));
    accel_tensor *copy = tape_is_recorded(x) ? op_move(x, host) : placed_copy(x, host);
    if (!was_asked)
        hook_note_copy(copy, "device");
    return copy;
}

static accel_tensor *check_and_bring(accel_tensor *x, bool was_asked)
{
    if (context_check(tensor_context(x)) != ACCEL_OK || variant_check_total(x) != ACCEL_OK)
        return NULL;
    return bring(x, was_asked);
}

accel_tensor *bring_to_host(accel_tensor *x)
{
    return check_and_bring(x, false);
}

accel_tensor *accel_to_host(accel_tensor *x)
{
    if (REPORT_IF_NULL(x))
        return NULL;
    struct span span;
    span_begin(&span, __func__, NULL);
    accel_tensor *brought = check_and_bring(x, true);
    return tensor_return(__func__,
                         span_end_with(&span, brought == x ? recorded_share(x) : brought));
}
