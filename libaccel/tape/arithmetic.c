#include "tape/arithmetic.h"

#include "kernels/accumulate.h"
#include "kernels/convert.h"
#include "tape/tape.h"
#include "tensor/pack.h"

accel_tensor *gradient_seed(const accel_tensor *target)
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
    accel_tensor *seed = tensor_new(target->device, target->dtype, target->ndim, target->shape);
    if (seed)
        convert_repeat(seed, &ones[target->dtype]);
    return seed;
}

static accel_tensor *record_sum(size_t count, accel_tensor *const *terms, accel_tensor *sum);

/* Every term of a sum gets the sum's gradient. */
static accel_status sum_backward(void *state, accel_tensor *const *output_gradients,
                                 const bool *needed, accel_tensor **input_gradients)
{
    const size_t *count = state;
    for (size_t i = 0; i < *count; i++) {
        if (!needed[i])
            continue;
        input_gradients[i] = record_sum(1, output_gradients, tensor_share(output_gradients[0]));
        if (!input_gradients[i])
            return report("accel_tape_gradient", error_status());
    }
    return ACCEL_OK;
}

/* Records that `sum` is the sum of one or two terms, and returns it. On failure, which a NULL sum
 * stands for too, it is released. */
static accel_tensor *record_sum(size_t count, accel_tensor *const *terms, accel_tensor *sum)
{
    if (!sum || !(tape_is_recorded(terms[0]) || (count > 1 && tape_is_recorded(terms[1]))))
        return sum;
    struct closure *closure =
        closure_new("gradient sum", count, terms, 1, &sum, sum_backward, sizeof count);
    if (closure) {
        *(size_t *)closure->state = count;
        if (tape_record(closure, terms, &sum) == ACCEL_OK)
            return sum;
    }
    accel_tensor_release(sum);
    return NULL;
}

static bool can_add_in_place(const accel_tensor *sum, const accel_tensor *term)
{
    /* Relaxed, with no partner: no other thread has this handle. */
    return !atomic_load_explicit(&sum->identity, memory_order_relaxed) &&
           tensor_is_exclusive(sum) && !tensor_is_aliased(sum) && !tape_is_recorded(term);
}

static accel_status add_to(accel_tensor **sum, accel_tensor *term)
{
    if (!accumulate_supports(term->dtype))
        return fail(ACCEL_INVALID_ARGUMENT, "two gradients of dtype %s cannot be added",
                    accel_dtype_name(term->dtype));
    if (context_check(tensor_context(term)) != ACCEL_OK)
        return error_status();
    if (can_add_in_place(*sum, term)) {
        accumulate(*sum, *sum, term);
        return ACCEL_OK;
    }
    accel_tensor *total = tensor_new((*sum)->device, term->dtype, term->ndim, term->shape);
    if (total)
        accumulate(total, *sum, term);
    total = record_sum(2, (accel_tensor *[]){*sum, term}, total);
    if (!total)
        return error_status();
    accel_tensor_release(*sum);
    *sum = total;
    return ACCEL_OK;
}

accel_status gradient_add(accel_tensor **sum, accel_tensor *term)
{
    if (!*sum) {
        *sum = term;
        return ACCEL_OK;
    }
    accel_status status = add_to(sum, term);
    accel_tensor_release(term);
    return status;
}

accel_tensor *gradient_dense(accel_tensor *gradient)
{
    bool shareable = gradient->contiguous || gradient->dtype == ACCEL_VARIANT;
    return record_sum(1, &gradient,
                      shareable ? tensor_share(gradient) : tensor_copy(gradient, NULL));
}
