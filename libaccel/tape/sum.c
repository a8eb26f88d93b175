/* The recursion here follows a variant's nesting, which is limited. */
#include "tape/sum.h"

#include <stdlib.h>

#include "kernels/dispatch.h"
#include "tape/handles.h"
#include "tape/primitives.h"
#include "tape/tape.h"
#include "tensor/padded.h"

accel_tensor *gradient_ones(const accel_tensor *like)
{
    static const union {
        uint8_t bits8;
        uint16_t bits16;
        float floats[2];
        double doubles[2];
    } ones[DTYPE_LIMIT] = {
        [ACCEL_FLOAT8_E4M3FN] = {.bits8 = 0x38}, [ACCEL_FLOAT8_E5M2] = {.bits8 = 0x3c},
        [ACCEL_FLOAT16] = {.bits16 = 0x3c00},    [ACCEL_BFLOAT16] = {.bits16 = 0x3f80},
        [ACCEL_FLOAT32] = {.floats = {1}},       [ACCEL_FLOAT64] = {.doubles = {1}},
        [ACCEL_COMPLEX64] = {.floats = {1, 0}},  [ACCEL_COMPLEX128] = {.doubles = {1, 0}},
    };
    accel_tensor *seed = tensor_new(like->device, like->dtype, like->ndim, like->shape);
    return release_unless(seed && dispatch_convert_repeat(seed, &ones[like->dtype]) == ACCEL_OK,
                          seed);
}

void sum_clear(struct sum *sum)
{
    if (sum->items) {
        for (size_t i = 0; i < sum->count; i++)
            sum_clear(&sum->items[i]);
        free(sum->items);
    }
    accel_tensor_release(sum->value);
    *sum = (struct sum){0};
}

/* Adding. */

/* Two reads of a variable can differ in shape, and a backward function can give any variant. */
static accel_status fail_mismatch(const accel_tensor *a, const accel_tensor *b)
{
    if (a->dtype == ACCEL_VARIANT && b->dtype == ACCEL_VARIANT)
        return fail(
            ACCEL_INVALID_ARGUMENT,
            "one variant has gradients of %zu and %zu items, which differ in number or keys",
            variant_count(a), variant_count(b));
    return fail(ACCEL_INVALID_ARGUMENT, "one tensor has gradients of %s %s and of %s %s",
                accel_dtype_name(a->dtype), shape_text(a->ndim, a->shape).text,
                accel_dtype_name(b->dtype), shape_text(b->ndim, b->shape).text);
}

static bool can_add_in_place(const accel_tensor *sum, const accel_tensor *term)
{
    return !identity_of(sum) && tensor_is_exclusive(sum) && !tensor_is_aliased(sum) &&
           !tape_is_recorded(term);
}

bool sum_takes_part(const struct sum *sum, const struct form *form, const accel_tensor *term)
{
    const accel_tensor *value = sum->value;
    return value && value->device == term->device && value->dtype == form->dtype &&
           dtype_in(form->dtype, DTYPES_NUMBER) &&
           shape_equal(value->ndim, value->shape, form->ndim, form->shape) &&
           can_add_in_place(value, term) &&
           !hold_was_lent(value->hold); /* or a view of the part might be a snapshot */
}

static accel_status add_dense(struct sum *sum, accel_tensor *term)
{
    accel_tensor *value = sum->value;
    if (value->dtype != term->dtype ||
        !shape_equal(value->ndim, value->shape, term->ndim, term->shape))
        return fail_mismatch(value, term);
    if (!dtype_in(term->dtype, DTYPES_NUMBER))
        return fail(ACCEL_INVALID_ARGUMENT, "two gradients of dtype %s cannot be added",
                    accel_dtype_name(term->dtype));
    if (check_together(value, term) != ACCEL_OK)
        return error_status();
    if (can_add_in_place(value, term))
        return dispatch_map_binary(MAP_ADD, value, value, term);
    accel_tensor *total = recorded_add(value, term);
    if (!total)
        return error_status();
    sum->value = total;
    accel_tensor_release(value);
    return ACCEL_OK;
}

/* For a sum that is split, and a variant of its outline. */
static accel_status add_items(struct sum *sum, accel_tensor *variant)
{
    for (size_t i = 0; i < sum->count; i++) {
        accel_tensor *item = recorded_item(variant, i);
        if (!item || sum_add(&sum->items[i], item) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

/* Makes sure that the sum has one for each item of a variant like this one, which has some. */
static accel_status split(struct sum *sum, const accel_tensor *like)
{
    accel_tensor *whole = sum->value;
    if (whole && (whole->dtype != ACCEL_VARIANT || !variant_same_outline(whole, like)))
        return fail_mismatch(whole, like);
    if (sum->items)
        return ACCEL_OK;
    struct sum parts = {.value = tensor_share(like), .count = variant_count(like)};
    if (!parts.value)
        return error_status();
    parts.items = calloc(parts.count, sizeof *parts.items);
    accel_status status = parts.items ? ACCEL_OK : fail_no_memory();
    if (status == ACCEL_OK && whole)
        status = add_items(&parts, whole);
    *sum = parts;
    accel_tensor_release(whole);
    return status;
}

static accel_status add_variant(struct sum *sum, accel_tensor *term)
{
    accel_status status = split(sum, term);
    return status == ACCEL_OK ? add_items(sum, term) : status;
}

accel_status sum_add(struct sum *sum, accel_tensor *term)
{
    accel_status status = context_check(tensor_context(term));
    if (status == ACCEL_OK && !gradient_is_none(term)) {
        if (!sum->value) {
            sum->value = term;
            return ACCEL_OK;
        }
        status = term->dtype == ACCEL_VARIANT ? add_variant(sum, term) : add_dense(sum, term);
    }
    accel_tensor_release(term);
    return status;
}

accel_status sum_add_item(struct sum *sum, const struct item_place *place, accel_tensor *term)
{
    if (variant_check(place->variant) == ACCEL_OK && split(sum, place->variant) == ACCEL_OK)
        return sum_add(&sum->items[place->index], term);
    accel_tensor_release(term);
    return error_status();
}

/* Results. */

/* The result for one item, where `zeros_like` is a variant of the same outline, or NULL. */
static accel_tensor *item_result(struct sum *sum, size_t index, const accel_tensor *zeros_like)
{
    struct sum *part = &sum->items[index];
    if (!zeros_like)
        return part->value ? sum_result(part, NULL)
                           : variant_new(tensor_context(sum->value), 0, NULL, NULL);
    accel_tensor *like = variant_item(zeros_like, index);
    accel_tensor *result = like ? sum_result(part, like) : NULL;
    accel_tensor_release(like);
    return result;
}

static accel_tensor *variant_result(struct sum *sum, const accel_tensor *zeros_like)
{
    if (split(sum, zeros_like ? zeros_like : sum->value) != ACCEL_OK)
        return NULL;
    accel_tensor **items = calloc(sum->count, sizeof(accel_tensor *));
    if (!items) {
        (void)fail_no_memory();
        return NULL;
    }
    size_t done = 0;
    while (done < sum->count && (items[done] = item_result(sum, done, zeros_like)))
        done++;
    accel_tensor *result =
        done == sum->count ? recorded_variant(variant_like(sum->value, items), items) : NULL;
    handles_release(done, items);
    free(items);
    return result;
}

accel_tensor *sum_result(struct sum *sum, const accel_tensor *zeros_like)
{
    const accel_tensor *like = sum->value ? sum->value : zeros_like;
    if (zeros_like && context_check(tensor_context(zeros_like)) != ACCEL_OK)
        return NULL;
    if (like->dtype != ACCEL_VARIANT)
        return sum->value ? recorded_dense(sum->value)
                          : padded_zeros(like->device, like->dtype, like->ndim, like->shape);
    if (zeros_like && zeros_like->dtype != ACCEL_VARIANT) {
        (void)fail_mismatch(like, zeros_like);
        return NULL;
    }
    return variant_count(like) > 0 ? variant_result(sum, zeros_like) : tensor_share(like);
}

accel_status sum_join(struct sum *sum)
{
    if (!sum->items)
        return ACCEL_OK;
    accel_tensor *whole = variant_result(sum, NULL);
    if (!whole)
        return error_status();
    sum_clear(sum);
    sum->value = whole;
    return ACCEL_OK;
}
