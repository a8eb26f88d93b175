#include "tensor/scope.h"

#include <stdlib.h>

#include "domain/device_scope.h"
#include "tensor/tensor.h"

enum { CHUNK_SLOTS = 32 };

/* Slots never move, since handles point at them. */
struct chunk {
    struct chunk *next; /* in a ring */
    unsigned used;      /* the slots from here on have never been written */
    scope_slot slots[CHUNK_SLOTS];
};

struct accel_scope {
    accel_scope *outer;
    struct error_trap *outer_trap;
    struct chunk *chunk; /* the one being filled */
    unsigned position;   /* its next slot to try */
    struct chunk first;
    struct error_trap trap;
};

THREAD_LOCAL accel_scope *scope_current;

static accel_tensor *slot_tensor(scope_slot *slot)
{
    return atomic_load_explicit(slot, memory_order_acquire);
}

static bool is_half_empty(struct chunk *chunk)
{
    unsigned held = 0;
    for (unsigned i = 0; i < chunk->used; i++)
        held += slot_tensor(&chunk->slots[i]) != NULL;
    return held <= CHUNK_SLOTS / 2;
}

/* Reuses slots that early releases have emptied, so that a long loop inside one scope takes no more
 * room than the tensors that it keeps. */
static accel_status next_chunk(accel_scope *scope)
{
    struct chunk *current = scope->chunk;
    if (is_half_empty(current)) {
        scope->chunk = current;
    } else if (is_half_empty(current->next)) {
        scope->chunk = current->next;
    } else {
        struct chunk *added = malloc(sizeof *added);
        if (!added)
            return fail_no_memory();
        /* Behind the full one, so that the search moves on round the ring. */
        added->used = 0;
        added->next = current->next->next;
        current->next->next = added;
        scope->chunk = added;
    }
    scope->position = 0;
    return ACCEL_OK;
}

accel_status scope_reserve(accel_scope *scope)
{
    for (;; scope->position++) {
        if (scope->position == CHUNK_SLOTS && next_chunk(scope) != ACCEL_OK)
            return error_status();
        struct chunk *chunk = scope->chunk;
        if (scope->position == chunk->used || !slot_tensor(&chunk->slots[scope->position]))
            return ACCEL_OK;
    }
}

accel_status scope_adopt(accel_scope *scope, accel_tensor *tensor)
{
    accel_status status = scope_reserve(scope);
    if (status != ACCEL_OK)
        return status;
    struct chunk *chunk = scope->chunk;
    tensor->adopted = &chunk->slots[scope->position++];
    atomic_store_explicit(tensor->adopted, tensor, memory_order_relaxed);
    if (chunk->used < scope->position)
        chunk->used = scope->position;
    return ACCEL_OK;
}

accel_scope *accel_scope_begin(void)
{
    accel_scope *scope = malloc(sizeof *scope);
    if (!scope) {
        (void)fail_no_memory();
        return report_pointer(__func__, NULL);
    }
    scope->outer = scope_current;
    scope->outer_trap = error_trap_swap(&scope->trap);
    scope->chunk = &scope->first;
    scope->position = 0;
    scope->first.next = &scope->first;
    scope->first.used = 0;
    scope->trap.status = ACCEL_OK;
    scope_current = scope;
    return scope;
}

accel_tensor *accel_scope_keep(accel_tensor *tensor)
{
    if (tensor && tensor->adopted) {
        atomic_store_explicit(tensor->adopted, NULL, memory_order_release);
        tensor->adopted = NULL;
    }
    return tensor;
}

accel_tensor *accel_scope_escape(accel_tensor *tensor)
{
    accel_scope *outer = scope_current ? scope_current->outer : NULL;
    if (!accel_scope_keep(tensor) || !outer || scope_adopt(outer, tensor) == ACCEL_OK)
        return tensor;
    accel_tensor_release(tensor);
    return report_pointer(__func__, NULL);
}

bool accel_scope_clear_error(accel_status expected)
{
    if (!scope_current || expected == ACCEL_OK || scope_current->trap.status != expected)
        return false;
    scope_current->trap.status = ACCEL_OK;
    return true;
}

static void release_adopted(accel_scope *scope)
{
    struct chunk *chunk = &scope->first;
    do {
        for (unsigned i = 0; i < chunk->used; i++)
            accel_tensor_release(slot_tensor(&chunk->slots[i]));
        struct chunk *done = chunk;
        chunk = chunk->next;
        if (done != &scope->first)
            free(done);
    } while (chunk != &scope->first);
}

accel_status accel_scope_end(accel_scope *scope)
{
    if (REPORT_IF_NULL(scope))
        return error_status();
    if (scope != scope_current)
        return report(__func__,
                      fail(ACCEL_FAILED_PRECONDITION,
                           "this is not the thread's innermost scope; end that one first"));
    scope_current = scope->outer;
    error_trap_swap(scope->outer_trap);
    release_adopted(scope);
    accel_status status = scope->trap.status == ACCEL_OK ? ACCEL_OK : error_raise(&scope->trap);
    free(scope);
    return status;
}

struct scope_pause scope_pause(void)
{
    struct scope_pause paused = {scope_current, error_trap_swap(NULL), device_scope};
    device_scope = NULL;
    scope_current = NULL;
    return paused;
}

void scope_resume(struct scope_pause paused)
{
    scope_current = paused.scope;
    device_scope = paused.device_scope;
    error_trap_swap(paused.trap);
}
