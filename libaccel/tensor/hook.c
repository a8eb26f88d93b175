#include "tensor/hook.h"

#include <accel/private/binding.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "domain/context.h"
#include "tensor/caller.h"
#include "tensor/handle.h"

struct accel_hook {
    accel_hook_fn *function;
    void *state;
    _Atomic(accel_hook *) next;
};

_Atomic(accel_hook *) first_hook;
unsigned hooks_fork_count;
int64_t hooks_forked_ns;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int install_error;
static _Atomic(accel_locate_fn *) locator; /* its seq_cst store pairs with find_site() */
static THREAD_LOCAL struct span *innermost;
static THREAD_LOCAL bool is_in_hook;

void hooks_lock(void)
{
    pthread_mutex_lock(&lock);
}

void hooks_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void unlock_in_child(void)
{
    hooks_fork_count++;
    hooks_forked_ns = clock_now();
    hooks_unlock();
}

/* The first handlers to be registered are the last to run before a fork. These must be, since a
 * thread that has any other lock may be about to tell the hooks something. */
__attribute__((constructor(101))) static void install_fork_handlers(void)
{
    install_error = pthread_atfork(hooks_lock, hooks_unlock, unlock_in_child);
}

accel_hook *hook_add(accel_hook_fn *function, void *state)
{
    accel_hook *hook = install_error ? NULL : malloc(sizeof *hook);
    if (!hook) {
        (void)fail_no_memory();
        return NULL;
    }
    caller_prepare();
    hooks_lock();
    *hook = (accel_hook){function, state, first_hook};
    first_hook = hook;
    hooks_unlock();
    return hook;
}

accel_hook *accel_hook_add(accel_hook_fn *function, void *state)
{
    return REPORT_IF_NULL(function) ? NULL : report_pointer(__func__, hook_add(function, state));
}

void hook_remove_locked(accel_hook *hook)
{
    _Atomic(accel_hook *) *place = &first_hook;
    while (*place != hook)
        place = &(*place)->next;
    *place = hook->next;
    free(hook);
}

void accel_hook_remove(accel_hook *hook)
{
    if (!hook)
        return;
    hooks_lock();
    hook_remove_locked(hook);
    hooks_unlock();
}

void accel_hook_set_locator(accel_locate_fn *locate)
{
    atomic_store(&locator, locate);
}

/* A hook that breaks its rules and makes tensors is not told of them, instead of hanging. */
static void tell(const accel_hook_event *event)
{
    if (is_in_hook)
        return;
    is_in_hook = true;
    hooks_lock();
    for (const accel_hook *hook = first_hook; hook; hook = hook->next)
        hook->function(hook->state, event);
    hooks_unlock();
    is_in_hook = false;
}

static bool is_in_library_span(void)
{
    return innermost && !innermost->runs_program;
}

/* Finding one costs more than all the rest, so whatever happens inside a span has that span's. */
static ALWAYS_INLINE accel_hook_site find_site(void)
{
    if (is_in_library_span())
        return innermost->site;
    accel_hook_site site = {0};
    accel_locate_fn *locate = atomic_load(&locator);
    return locate && locate(&site) ? site : (accel_hook_site){.address = caller_address()};
}

static const char *current_op(const char *otherwise)
{
    return is_in_library_span() ? innermost->op : otherwise;
}

void hooks_tell_created(accel_tensor *tensor, const char *origin, bool is_allocation)
{
    if (!tensor)
        return;
    handle_mark(tensor, HANDLE_ANNOUNCED);
    tell(&(accel_hook_event){.kind = ACCEL_EVENT_CREATED,
                             .tensor = tensor,
                             .op = current_op(origin),
                             .site = find_site(),
                             .is_allocation = is_allocation});
}

void hooks_tell_ended(accel_tensor *tensor)
{
    handle_unmark(tensor, HANDLE_ANNOUNCED);
    tell(&(accel_hook_event){.kind = ACCEL_EVENT_ENDED, .tensor = tensor});
}

void hooks_tell_copied(const accel_tensor *copy, const char *reason)
{
    if (copy)
        tell(&(accel_hook_event){.kind = ACCEL_EVENT_COPIED,
                                 .tensor = copy,
                                 .op = current_op("copy"),
                                 .site = find_site(),
                                 .detail = reason});
}

accel_tensor *accel_hook_note_copy(accel_tensor *copy, const char *reason)
{
    hook_note_copy(copy, reason ? reason : "");
    return copy;
}

accel_status accel_hook_run(const char *op, const char *detail,
                            accel_status (*function)(void *state), void *state)
{
    if (REPORT_IF_NULL(op) || REPORT_IF_NULL(function))
        return error_status();
    struct span span;
    span_begin_callback(&span, op, detail);
    return span_end(&span, function(state));
}

accel_tensor *tensor_copy_unasked(const accel_tensor *tensor, const accel_device *device,
                                  const char *reason)
{
    struct span span;
    span_begin(&span, "copy", reason);
    accel_tensor *copy = span_end_with(&span, tensor_copy(tensor, device));
    hook_note_copy(copy, reason);
    return copy;
}

void hooks_tell_message(accel_hook_event_kind kind, uint64_t message)
{
    if (!innermost)
        return;
    /* The receiver may have it already, so the send counts from the beginning of its call. */
    tell(&(accel_hook_event){.kind = kind,
                             .op = innermost->op,
                             .site = innermost->site,
                             .message = message,
                             .begin_ns = kind == ACCEL_EVENT_SENT ? innermost->begin_ns : 0,
                             .end_ns = kind == ACCEL_EVENT_SENT ? 0 : clock_now()});
}

uint64_t hook_message_id(const accel_context *context, uint64_t object, uint64_t sequence)
{
    return hash_word(hash_word(context->region.header->id, object), sequence);
}

void span_open(struct span *span, const char *op, const char *detail, bool runs_program)
{
    static const char prefix[] = "accel_";
    bool has_prefix = strncmp(op, prefix, sizeof prefix - 1) == 0;
    *span = (struct span){.op = has_prefix ? op + sizeof prefix - 1 : op,
                          .detail = detail,
                          .outer = innermost,
                          .runs_program = runs_program,
                          .site = find_site()};
    innermost = span;
    span->begin_ns = clock_now();
}

void span_close(struct span *span, accel_status status)
{
    int64_t end_ns = clock_now();
    innermost = span->outer;
    if (innermost)
        innermost->inner_ns += end_ns - span->begin_ns;
    tell(&(accel_hook_event){.kind = ACCEL_EVENT_RAN,
                             .op = span->op,
                             .site = span->site,
                             .detail = span->detail,
                             .status = status,
                             .begin_ns = span->begin_ns,
                             .end_ns = end_ns,
                             .own_ns = end_ns - span->begin_ns - span->inner_ns});
}
