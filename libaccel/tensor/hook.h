/* Telling the hooks what happens. Each inline function is one branch while there are none, and
 * none of them fails or changes the last error. */
#ifndef ACCEL_TENSOR_HOOK_H
#define ACCEL_TENSOR_HOOK_H

#include <accel/hook.h>

#include "tensor/tensor.h"

/* The list changes and is followed only under the hooks' lock, so a look without it is relaxed. */
extern __attribute__((visibility("hidden"))) _Atomic(accel_hook *) first_hook;

static inline bool hooks_are_set(void)
{
    return unlikely(atomic_load_explicit(&first_hook, memory_order_relaxed));
}

/* Between these two no hook runs, and no thread forks. No other lock may be taken meanwhile. */
void hooks_lock(void);
void hooks_unlock(void);

/* As accel_hook_add(), unreported; and as accel_hook_remove(), under that lock. */
accel_hook *hook_add(accel_hook_fn *function, void *state);
void hook_remove_locked(accel_hook *hook);

/* How many forks lie between the program's start and this process, and the time of the last. They
 * change only while a child has one thread. */
extern unsigned hooks_fork_count;
extern int64_t hooks_forked_ns;

/* `origin` stands for the op where no span is open. */
COLD void hooks_tell_created(accel_tensor *tensor, const char *origin, bool is_allocation);
COLD void hooks_tell_ended(accel_tensor *tensor);
COLD void hooks_tell_copied(const accel_tensor *copy, const char *reason);
COLD void hooks_tell_message(accel_hook_event_kind kind, uint64_t message);

/* For a handle on existing storage that has just been filled in, or NULL. Returns it. */
static inline accel_tensor *tensor_announce(accel_tensor *tensor, const char *origin)
{
    if (hooks_are_set())
        hooks_tell_created(tensor, origin, false);
    return tensor;
}

/* The same for one on new storage. */
static inline accel_tensor *tensor_announce_new(accel_tensor *tensor, const char *origin)
{
    if (hooks_are_set())
        hooks_tell_created(tensor, origin, true);
    return tensor;
}

/* For a tensor, or NULL, that takes a copy which the program did not ask for. docs/profiler.md
 * lists the reasons. */
static inline void hook_note_copy(const accel_tensor *copy, const char *reason)
{
    if (hooks_are_set())
        hooks_tell_copied(copy, reason);
}

/* tensor_copy(), timed and noted as such a copy. */
accel_tensor *tensor_copy_unasked(const accel_tensor *tensor, const accel_device *device,
                                  const char *reason);

/* A call that takes time, on its thread's stack. Spans nest, and the innermost is the op of
 * whatever happens meanwhile. */
struct span {
    const char *op; /* NULL if there was no hook when it began */
    const char *detail;
    struct span *outer;
    bool runs_program;
    accel_hook_site site;
    int64_t begin_ns;
    int64_t inner_ns; /* the time of the spans directly inside */
};

COLD void span_open(struct span *span, const char *op, const char *detail, bool runs_program);
COLD void span_close(struct span *span, accel_status status);

/* The texts last until span_end(). `detail` may be NULL. */
static inline void span_begin(struct span *span, const char *op, const char *detail)
{
    span->op = NULL;
    if (hooks_are_set())
        span_open(span, op, detail, false);
}

/* The same around a function of the program's, whose calls have sites of their own. */
static inline void span_begin_callback(struct span *span, const char *op, const char *detail)
{
    span->op = NULL;
    if (hooks_are_set())
        span_open(span, op, detail, true);
}

/* Returns `status`. */
static inline accel_status span_end(struct span *span, accel_status status)
{
    if (unlikely(span->op))
        span_close(span, status);
    return status;
}

/* The same for a call that has that result, which is NULL after a failure. */
static inline accel_tensor *span_end_with(struct span *span, accel_tensor *result)
{
    if (unlikely(span->op))
        span_close(span, result ? ACCEL_OK : error_status());
    return result;
}

/* A number for one message of one of the domain's objects, on which all members agree. */
uint64_t hook_message_id(const accel_context *context, uint64_t object, uint64_t sequence);

/* In a span, which becomes one end of an arrow. One send may have many receives. */
static inline void hook_note_sent(uint64_t message)
{
    if (hooks_are_set())
        hooks_tell_message(ACCEL_EVENT_SENT, message);
}

static inline void hook_note_received(uint64_t message)
{
    if (hooks_are_set())
        hooks_tell_message(ACCEL_EVENT_RECEIVED, message);
}

#endif
