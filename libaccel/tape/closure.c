#include "tape/closure.h"

#include "tape/notes.h"

THREAD_LOCAL struct closure *closures_due;
static THREAD_LOCAL bool deleting;

static size_t total_rank(size_t count, accel_tensor *const *tensors)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += tensors[i]->ndim;
    return total;
}

/* Copies the shapes to `room`, and returns what is left of it. */
static inline int64_t *describe(struct form *forms, int64_t *room, size_t count,
                                accel_tensor *const *tensors)
{
    for (size_t i = 0; i < count; i++) {
        forms[i] = (struct form){tensors[i]->dtype, tensors[i]->ndim, room};
        for (int axis = 0; axis < tensors[i]->ndim; axis++)
            *room++ = tensors[i]->shape[axis];
    }
    return room;
}

struct closure *closure_new(const char *op, size_t input_count, accel_tensor *const *inputs,
                            size_t output_count, accel_tensor *const *outputs,
                            accel_backward_fn *backward, size_t state_bytes)
{
    size_t form_count = input_count + output_count;
    size_t rank = total_rank(input_count, inputs) + total_rank(output_count, outputs);
    size_t units = note_units(sizeof(struct closure) + form_count * sizeof(struct form) +
                              rank * sizeof(int64_t) + state_bytes);
    struct closure *closure = note_new(units);
    if (!closure)
        return NULL;
    int64_t *room = (int64_t *)(closure->forms + form_count);
    room = describe(closure->forms, room, input_count, inputs);
    room = describe(closure->forms + input_count, room, output_count, outputs);
    closure->units = units;
    closure->op = op;
    closure->backward = backward;
    closure->accumulate = NULL;
    closure->state = room;
    closure->deleter = NULL;
    closure->item = NULL;
    closure->input_count = input_count;
    closure->output_count = output_count;
    atomic_init(&closure->references, 1);
    return closure;
}

void closure_drop(struct closure *closure)
{
    if (atomic_load_explicit(&closure->references, memory_order_acquire) == 1 ||
        atomic_fetch_sub_explicit(&closure->references, 1, memory_order_acq_rel) == 1) {
        closure->next_due = closures_due;
        closures_due = closure;
    }
}

void closure_delete_each_due(void)
{
    if (deleting)
        return;
    deleting = true;
    while (closures_due) {
        struct closure *closure = closures_due;
        closures_due = closure->next_due;
        if (closure->deleter) {
            struct scope_pause paused = scope_pause();
            closure->deleter(closure->state);
            scope_resume(paused);
        }
        note_free(closure, closure->units);
    }
    deleting = false;
}

/* Queues a deleter on a closure of its own. False if there is no memory for one. */
static bool postpone(void (*deleter)(void *state), void *state)
{
    struct closure *closure = closure_new("", 0, NULL, 0, NULL, NULL, 0);
    if (!closure)
        return false;
    closure->deleter = deleter;
    closure->state = state;
    closure_drop(closure);
    return true;
}

void closure_delete_state(void (*deleter)(void *state), void *state)
{
    bool nested = deleting;
    if (nested && postpone(deleter, state))
        return; /* without memory, nesting is better than never running it */
    struct scope_pause paused = scope_pause();
    deleting = true;
    deleter(state);
    deleting = nested;
    scope_resume(paused);
    closure_delete_due();
}
