#include "tape/primitives.h"

#include <string.h>

#include "base/text.h"
#include "kernels/dispatch.h"
#include "tape/tape.h"
#include "tensor/hook.h"
#include "tensor/padded.h"

/* A backward function's errors count only once they are reported. */
static accel_status fail_backward(void)
{
    return report("accel_tape_gradient", error_status());
}

static accel_status copy_backward(void *state, accel_tensor *const *output_gradients,
                                  const bool *needed, accel_tensor **input_gradients)
{
    (void)state;
    if (*needed && !(*input_gradients = recorded_share(*output_gradients)))
        return fail_backward();
    return ACCEL_OK;
}

static accel_status add_backward(void *state, accel_tensor *const *output_gradients,
                                 const bool *needed, accel_tensor **input_gradients)
{
    accel_status status = copy_backward(state, output_gradients, needed, input_gradients);
    if (status != ACCEL_OK)
        return status;
    return copy_backward(state, output_gradients, needed + 1, input_gradients + 1);
}

/* What a variant's gradient must match. Keeping the variant itself would keep its items. */
struct outline {
    size_t count;
    bool is_dict;
    char keys[]; /* end to end */
};

static accel_status check_outline(const struct outline *outline, const accel_tensor *gradient)
{
    if (variant_count(gradient) != outline->count)
        return fail(ACCEL_INVALID_ARGUMENT, "a variant of %zu items got a gradient of %zu",
                    outline->count, variant_count(gradient));
    if (variant_is_dict(gradient) != outline->is_dict)
        return fail(ACCEL_INVALID_ARGUMENT, "%s as its gradient",
                    outline->is_dict ? "a dict got a list" : "a list got a dict");
    const char *key = outline->keys;
    for (size_t i = 0; outline->is_dict && i < outline->count; i++, key += strlen(key) + 1)
        if (strcmp(variant_key(gradient, i), key) != 0)
            return fail(ACCEL_INVALID_ARGUMENT, "a dict's gradient has the key %s in place of %s",
                        quoted(variant_key(gradient, i)).text, quoted(key).text);
    return ACCEL_OK;
}

static accel_status variant_backward(void *state, accel_tensor *const *output_gradients,
                                     const bool *needed, accel_tensor **input_gradients)
{
    const struct outline *outline = state;
    accel_tensor *gradient = *output_gradients;
    if (check_outline(outline, gradient) != ACCEL_OK)
        return fail_backward();
    for (size_t i = 0; i < outline->count; i++) {
        if (!needed[i])
            continue;
        accel_tensor *item = recorded_item(gradient, i);
        if (!item)
            return fail_backward();
        if (gradient_is_none(item))
            accel_tensor_release(item);
        else
            input_gradients[i] = item;
    }
    return ACCEL_OK;
}

/* Records an op that saves nothing. */
static accel_status record(const char *op, accel_backward_fn *backward, size_t count,
                           accel_tensor *const *inputs, accel_tensor *output)
{
    if (!tape_any_is_recorded(count, inputs))
        return ACCEL_OK;
    struct closure *closure = closure_new(op, count, inputs, 1, &output, backward, 0);
    return closure ? tape_record_new(closure, inputs, output) : error_status();
}

accel_status record_copy(const char *op, accel_tensor *original, accel_tensor *copy)
{
    return record(op, copy_backward, 1, &original, copy);
}

static accel_tensor *recorded_copy(accel_tensor *original, accel_tensor *copy)
{
    return release_unless(copy && record_copy("gradient copy", original, copy) == ACCEL_OK, copy);
}

accel_tensor *recorded_share(accel_tensor *tensor)
{
    return recorded_copy(tensor, tensor_share(tensor));
}

accel_tensor *recorded_dense(accel_tensor *tensor)
{
    bool is_as_new = padded_is_as_new(tensor);
    if (is_as_new && !tensor_is_aliased(tensor))
        return recorded_share(tensor);
    return recorded_copy(tensor, padded_copy_unasked(tensor, is_as_new ? "aliased" : "strides"));
}

accel_tensor *recorded_add(accel_tensor *a, accel_tensor *b)
{
    accel_tensor *sum = padded_new(a->device, a->dtype, a->ndim, a->shape);
    accel_tensor *terms[] = {a, b};
    return release_unless(sum && dispatch_map_binary(MAP_ADD, sum, a, b) == ACCEL_OK &&
                              record("gradient sum", add_backward, 2, terms, sum) == ACCEL_OK,
                          sum);
}

static accel_status record_variant(accel_tensor *variant, accel_tensor *const *items)
{
    const size_t count = variant_count(variant);
    if (!tape_any_is_recorded(count, items))
        return ACCEL_OK;
    const bool is_dict = variant_is_dict(variant);
    size_t bytes = sizeof(struct outline);
    for (size_t i = 0; is_dict && i < count; i++)
        bytes += strlen(variant_key(variant, i)) + 1;
    struct closure *closure =
        closure_new("variant", count, items, 1, &variant, variant_backward, bytes);
    if (!closure)
        return error_status();
    struct outline *outline = closure->state;
    *outline = (struct outline){count, is_dict};
    char *key = outline->keys;
    for (size_t i = 0; is_dict && i < count; i++)
        key = stpcpy(key, variant_key(variant, i)) + 1;
    return tape_record_new(closure, items, variant);
}

accel_tensor *recorded_variant(accel_tensor *variant, accel_tensor *const *items)
{
    return release_unless(variant && record_variant(variant, items) == ACCEL_OK, variant);
}

static void release_place(void *state)
{
    const struct item_place *place = state;
    accel_tensor_release(place->variant);
}

/* A gradient shaped like the whole variant for each item taken would cost quadratic time. So this
 * op passes the item's own on, and the backward pass files it by its place. */
static accel_status record_item(accel_tensor *variant, size_t index, accel_tensor *item)
{
    if (!tape_is_recorded(variant) || !tape_can_track(item->dtype))
        return ACCEL_OK;
    struct item_place place = {tensor_share(variant), index};
    struct closure *closure = place.variant ? closure_new("variant item", 1, &variant, 1, &item,
                                                          copy_backward, sizeof place)
                                            : NULL;
    if (!closure) {
        release_place(&place);
        return error_status();
    }
    *(struct item_place *)closure->state = place;
    closure->item = closure->state;
    closure->deleter = release_place;
    return tape_record_new(closure, &variant, item);
}

accel_tensor *recorded_item(accel_tensor *variant, size_t index)
{
    accel_tensor *item = variant_item(variant, index);
    return release_unless(item && record_item(variant, index, item) == ACCEL_OK, item);
}
