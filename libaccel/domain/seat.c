#include "domain/seat.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

static void move_holds(struct seat *to, struct seat *from, int64_t count)
{
    for (; count > 0 && from->free_holds; count--) {
        struct hold *hold = from->free_holds;
        from->free_holds = hold->next_free;
        from->free_count--;
        from->charge--;
        hold->next_free = to->free_holds;
        to->free_holds = hold;
        to->free_count++;
        to->charge++;
    }
}

/* With the lock held, which it drops meanwhile. NULL on failure. */
static union accel_shm_page *fetch_page(accel_context *context, uint32_t use)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_PAGE);
    call.request.page.use = use;
    pthread_mutex_unlock(&context->lock);
    accel_status status = context_call(context, &call);
    pthread_mutex_lock(&context->lock);
    return status == ACCEL_OK ? region_page(&context->region, call.reply.index) : NULL;
}

static void stock_stacks(accel_context *context, union accel_shm_page *page)
{
    context->spare_stacks = page->stacks;
    context->spare_stack_count = ACCEL_SHM_PAGE_STACKS;
}

static struct accel_shm_intents *take_stack(accel_context *context)
{
    context->spare_stack_count--;
    return context->spare_stacks++;
}

static accel_status stock_holds(accel_context *context)
{
    union accel_shm_page *cells = fetch_page(context, ACCEL_SHM_OWNER_CELLS);
    if (!cells)
        return error_status();
    struct hold_page *page = malloc(sizeof *page);
    if (!page)
        return fail_no_memory();
    page->next = context->hold_pages;
    context->hold_pages = page;
    struct seat *shared = &context->shared_seat;
    for (size_t i = ACCEL_SHM_PAGE_CELLS; i-- > 0;) {
        page->holds[i] = (struct hold){.cell = &cells->cells[i], .next_free = shared->free_holds};
        shared->free_holds = &page->holds[i];
    }
    shared->free_count += ACCEL_SHM_PAGE_CELLS;
    shared->charge += ACCEL_SHM_PAGE_CELLS;
    return ACCEL_OK;
}

/* With the lock held. Failure is no error, since the shared seat serves too. */
static void create_own_seat(accel_context *context, bool may_call_daemon)
{
    enum { CACHE_LINE = 64 };
    if (context->spare_stack_count == 0 && may_call_daemon) {
        union accel_shm_page *page = fetch_page(context, ACCEL_SHM_OWNER_INTENTS);
        if (page)
            stock_stacks(context, page);
    }
    if (context->spare_stack_count == 0)
        return;
    struct seat *seat = aligned_alloc(CACHE_LINE, align_up(sizeof *seat, CACHE_LINE));
    if (!seat)
        return;
    *seat = (struct seat){.actor = {.region = &context->region, .intents = take_stack(context)}};
    context->seats[thread_number] = seat;
}

struct seat *seat_enter_shared(accel_context *context, bool may_call_daemon)
{
    uint32_t number = thread_number_claim();
    pthread_mutex_lock(&context->lock);
    if (context->is_dormant) {
        /* The daemon reads this only after the process has gone. */
        atomic_store(&region_member(&context->region, context->link.self.member)->dormant, 0);
        context->is_dormant = false;
    }
    if (number && !context->seats[number] && !context->closed && !context->orphaned_because)
        create_own_seat(context, may_call_daemon);
    return &context->shared_seat;
}

struct seat *seat_enter_shared_with_hold(accel_context *context)
{
    struct seat *shared = seat_enter_shared(context, true);
    if (!shared->free_holds && stock_holds(context) != ACCEL_OK) {
        seat_leave_shared(context);
        return NULL;
    }
    struct seat *own = context->seats[thread_number];
    if (own && !own->free_holds && !context->closed)
        move_holds(own, shared,
                   shared->free_count > SEAT_STOCK ? SEAT_STOCK : shared->free_count - 1);
    return shared;
}

void seat_leave_shared(accel_context *context)
{
    bool is_over =
        context->closed && context->shared_seat.charge == context->shared_seat.free_count;
    pthread_mutex_unlock(&context->lock);
    if (is_over)
        context_destroy(context);
}

/* A thread that releases what others allocate would otherwise collect every hold. */
void seat_return_stock(accel_context *context, struct seat *seat)
{
    /* Only a try, from inside the seat: whoever has the lock may be waiting for this seat, and once
     * it is left, the context may be gone. */
    if (pthread_mutex_trylock(&context->lock) == 0) {
        move_holds(&context->shared_seat, seat, seat->free_count - 2 * (int64_t)SEAT_STOCK);
        pthread_mutex_unlock(&context->lock);
    }
    seat_leave_own(seat);
}

void seats_pause(accel_context *context)
{
    pthread_mutex_lock(&context->lock);
    atomic_store(&context->diverted, true);
    for (size_t i = 0; i < THREAD_NUMBERS; i++)
        while (context->seats[i] && atomic_load(&context->seats[i]->busy))
            sched_yield();
}

void seats_resume(accel_context *context)
{
    atomic_store(&context->diverted, context->closed);
    pthread_mutex_unlock(&context->lock);
}

void seats_merge(accel_context *context)
{
    for (size_t i = 0; i < THREAD_NUMBERS; i++) {
        struct seat *seat = context->seats[i];
        if (!seat)
            continue;
        move_holds(&context->shared_seat, seat, seat->free_count);
        context->shared_seat.charge += seat->charge;
        seat->charge = 0;
    }
}

static void free_own_seats(accel_context *context)
{
    for (size_t i = 0; i < THREAD_NUMBERS; i++) {
        free(context->seats[i]);
        context->seats[i] = NULL;
    }
}

void seats_reset(accel_context *context, union accel_shm_page *intents)
{
    seats_merge(context);
    free_own_seats(context);
    stock_stacks(context, intents);
    context->shared_seat.actor.intents = take_stack(context);
}

void seats_free(accel_context *context)
{
    free_own_seats(context);
    while (context->hold_pages) {
        struct hold_page *page = context->hold_pages;
        context->hold_pages = page->next;
        free(page);
    }
}
