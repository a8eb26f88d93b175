#include "domain/fork.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "domain/gpu_memory.h"
#include "domain/seat.h"

unsigned process_forks;

static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static accel_context *contexts;

/* Under contexts_lock. */
static int saved_cancel_state;
static struct error_trap failure; /* why the latest child could not join */

static char no_memory_for_cause[] = "out of memory";

void fork_forbid(void)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&contexts_lock);
    saved_cancel_state = cancel_state;
}

void fork_allow(void)
{
    int cancel_state = saved_cancel_state;
    pthread_mutex_unlock(&contexts_lock);
    pthread_setcancelstate(cancel_state, NULL);
}

void fork_add_context(accel_context *context)
{
    context->next = contexts;
    contexts = context;
}

void fork_remove_context(accel_context *context)
{
    accel_context **place = &contexts;
    while (*place != context)
        place = &(*place)->next;
    *place = context->next;
}

void fork_visit_contexts(void (*visit)(accel_context *context))
{
    fork_forbid();
    for (accel_context *context = contexts; context; context = context->next)
        visit(context);
    fork_allow();
}

void fork_free_cause(char *cause)
{
    if (cause != no_memory_for_cause)
        free(cause);
}

static accel_status copy_page(accel_context *context, struct actor *child, struct hold_page *page)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_PAGE);
    call.request.page.use = ACCEL_SHM_OWNER_CELLS;
    accel_status status = link_call_as(&context->link, &context->child, &call);
    if (status == ACCEL_OK)
        status = region_sync(&context->region);
    if (status != ACCEL_OK)
        return status;
    page->child_cells = region_page(&context->region, call.reply.index)->cells;
    for (size_t i = 0; i < ACCEL_SHM_PAGE_CELLS; i++) {
        uint32_t index = cell_load(page->holds[i].cell);
        if (index)
            cell_fill(child, &page->child_cells[i], index);
    }
    return ACCEL_OK;
}

/* The parent fills the child's cells, since afterwards it could release a tensor before the child
 * had run. It uses the child's intents, so that a death here is repaired when the child is reaped.
 */
static accel_status copy_references(accel_context *context)
{
    accel_status status = region_sync(&context->region);
    struct actor child = {.region = &context->region,
                          .intents =
                              region_page(&context->region, context->child.intent_page)->stacks};
    for (struct hold_page *page = context->hold_pages; page && status == ACCEL_OK;
         page = page->next)
        status = copy_page(context, &child, page);
    return status;
}

static void prepare_context(accel_context *context)
{
    pthread_mutex_lock(&context->link.lock);
    accel_status status = context_check(context);
    if (status == ACCEL_OK)
        status = link_join_child(&context->link, &context->child);
    pthread_mutex_lock(&context->deferred.lock);
    seats_pause(context);
    constants_clear(context); /* or the child would hold blocks that it knows nothing of */
    if (status == ACCEL_OK)
        status = copy_references(context);
    if (status != ACCEL_OK) {
        error_save(&failure);
        membership_close(&context->child);
    }
}

static void before_fork(void)
{
    struct error_trap last;
    error_save(&last);
    fork_forbid();
    for (accel_context *context = contexts; context; context = context->next)
        prepare_context(context);
    error_restore(&last);
}

static void unlock_context(accel_context *context)
{
    seats_resume(context);
    pthread_mutex_unlock(&context->deferred.lock);
    pthread_mutex_unlock(&context->link.lock);
}

static void after_fork_in_parent(void)
{
    int saved_errno = errno;
    for (accel_context *context = contexts; context; context = context->next) {
        membership_close(&context->child);
        unlock_context(context);
    }
    fork_allow();
    errno = saved_errno;
}

/* The inherited mapping keeps the parent's membership alive, so it goes in either case. */
static bool become_member(accel_context *context)
{
    if (context->link.self.memory < 0)
        return false;
    if (region_remap(&context->region, context->link.self.memory) != ACCEL_OK) {
        error_save(&failure);
        return false;
    }
    for (struct hold_page *page = context->hold_pages; page; page = page->next)
        for (size_t i = 0; i < ACCEL_SHM_PAGE_CELLS; i++)
            page->holds[i].cell = &page->child_cells[i];
    context_begin_membership(context);
    context->is_dormant = true;
    return true;
}

static void become_orphan(accel_context *context)
{
    region_revoke(&context->region);
    context->is_dormant = false;
    membership_close(&context->link.self);
    /* A thread that did not come along may have been about to find the context diverted. */
    seats_reset(context, region_page(&context->region, 0));
    if (!context->orphaned_because)
        context->orphaned_because = strdup(failure.text);
    if (!context->orphaned_because)
        context->orphaned_because = no_memory_for_cause;
}

static void after_fork_in_child(void)
{
    process_forks++;
    thread_numbers_after_fork();
    for (accel_context *context = contexts; context; context = context->next) {
        gpu_memory_forget(context);
        link_forget_windows(&context->link);
        link_forget_keeper(&context->link);
        membership_close(&context->link.self);
        context->link.self = context->child;
        context->child = NO_MEMBERSHIP;
        if (become_member(context))
            link_start_keeper(&context->link); /* without one, the next call replaces the daemon */
        else
            become_orphan(context);
        deferred_after_fork(context);
        unlock_context(context);
    }
    fork_allow();
}

static int install_error;

static void install(void)
{
    install_error = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

accel_status fork_install_handlers(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    return install_error == 0 ? ACCEL_OK : fail_no_memory();
}
