/* Clients, and submitting calls. */
#include "call/client.h"

#include "call/cargo.h"
#include "tensor/weak.h"

accel_client *accel_client_open(accel_context *context, const char *name,
                                const accel_service_options *options)
{
    if (REPORT_IF_NULL(context) || REPORT_IF_NULL(name))
        return NULL;
    return report_pointer(__func__,
                          service_open(sizeof(accel_client), context, name, CLIENTS, options));
}

void accel_client_close(accel_client *client)
{
    if (client)
        service_close(&client->service);
}

void accel_client_interrupt(accel_client *client)
{
    if (!client || service_context(&client->service)->orphaned_because)
        return;
    waiter_interrupt(&client->service.waiter, service_bell(&client->service, FIFO_ANSWERS), 1);
    bell_ring(service_bell(&client->service, FIFO_ROOM));
}

accel_status client_explain_ending(const struct service *service, accel_status status)
{
    if (status == ACCEL_UNAVAILABLE)
        return link_check_running(&service_context(service)->link);
    if (status == ACCEL_NOT_FOUND)
        return fail(status, "nobody serves %s", quoted(service->name).text);
    return fail(status, "the last server of %s has %s", quoted(service->name).text,
                status == ACCEL_CLOSED ? "closed it" : "ended without closing it");
}

/* Cancelled calls leave their tickets behind, and there may be no server to clear those away. */
static bool drop_stale_ticket(const struct service *service)
{
    struct ring_place place;
    if (!ring_find(&service->submissions, SERVERS, &place))
        return true;
    const struct accel_shm_call *call = ticket_call(service, place);
    if (ticket_is_live(call, atomic_load(&call->state), place))
        return false;
    ticket_pop(&service->submissions, place);
    return true;
}

static bool find_slot(const struct service *service, struct ring_place *place)
{
    while (!ring_find(&service->submissions, CLIENTS, place))
        if (!drop_stale_ticket(service))
            return false;
    return true;
}

static ALWAYS_INLINE struct accel_shm_call *find_free(const accel_client *client)
{
    const struct service *service = &client->service;
    uint32_t capacity = service->submissions.capacity;
    uint32_t index = atomic_load_explicit(&client->next_free, memory_order_relaxed);
    for (uint32_t left = capacity; left > 0; left--, index++) {
        if (unlikely(index >= capacity))
            index = 0;
        if (likely(atomic_load(&service->calls[index].state) == 0))
            return &service->calls[index];
    }
    return NULL;
}

static bool has_room(void *argument)
{
    const accel_client *client = argument;
    struct ring_place place;
    return (find_slot(&client->service, &place) && find_free(client)) ||
           client_ending(&client->service) != ACCEL_OK;
}

int accel_client_fd(accel_client *client, unsigned role)
{
    if (REPORT_IF_NULL(client))
        return -1;
    int fd = -1;
    if (role == ACCEL_SEND)
        fd = service_poll(&client->service, FIFO_ROOM, has_room);
    else if (role == ACCEL_RECV)
        fd = service_poll(&client->service, FIFO_ANSWERS, client_has_news);
    else
        error_set(ACCEL_INVALID_ARGUMENT, "role is %u; use ACCEL_SEND or ACCEL_RECV", role);
    if (fd < 0)
        error_report(__func__);
    return fd;
}

static ALWAYS_INLINE struct accel_shm_call *claim(accel_client *client, uint64_t claimed)
{
    struct accel_shm_call *call;
    do
        call = find_free(client);
    while (call && !call_swap(call, 0, claimed));
    if (likely(call))
        atomic_store_explicit(&client->next_free, service_index(&client->service, call) + 1,
                              memory_order_relaxed);
    return call;
}

/* The first place is a guess, as in ring_offer(). False if the ring is full. */
static ALWAYS_INLINE bool push_ticket(const struct service *service, struct accel_shm_call *call,
                                      struct ring_place place)
{
    uint32_t ticket = service_index(service, call) + 1;
    while (unlikely(!ring_commit(&service->submissions, CLIENTS, place, place.slot + ticket))) {
        if (!find_slot(service, &place))
            return false;
        call_set_field(call, position, place.cursor);
    }
    return true;
}

/* What goes into the call. */
struct parcel {
    struct hold *hold; /* or NULL */
    bool moves;        /* the hold has one handle, and is freed; else the call gets a reference */
    struct hold *storage; /* as a channel's parcel has, for a view that is given */
};

/* Undoes a queueing that found no room for its ticket. False if a server that had an old ticket has
 * taken the call all the same. */
static COLD bool withdraw(struct seat *seat, struct accel_shm_call *call, uint64_t queued,
                          struct parcel parcel)
{
    if (!parcel.hold)
        return call_swap(call, queued, 0);
    return call_swap_out(&seat->actor, call, queued + parcel.hold->record, 0,
                         parcel.moves ? parcel.hold->cell : NULL);
}

static bool queue_parcel(const struct service *service, struct accel_shm_call *call,
                         uint64_t claimed, struct ring_place place, struct parcel parcel)
{
    accel_context *context = service_context(service);
    uint64_t queued = call_advanced(claimed, ACCEL_SHM_CALL_QUEUED, 0);
    struct seat *seat = seat_enter(context);
    if (parcel.storage)
        cell_release(&seat->actor, 0, parcel.storage->cell, parcel.storage->record);
    call_swap_in(&seat->actor, call, claimed, queued, parcel.hold->record,
                 parcel.moves ? parcel.hold->cell : NULL);
    bool is_queued = push_ticket(service, call, place) || !withdraw(seat, call, queued, parcel);
    if (is_queued && parcel.moves)
        seat_put_hold(seat, parcel.hold);
    if (parcel.storage && is_queued)
        seat_put_hold(seat, parcel.storage);
    else if (parcel.storage)
        cell_fill(&seat->actor, parcel.storage->cell, parcel.storage->record);
    seat_leave(context, seat);
    return is_queued;
}

static ALWAYS_INLINE bool queue_nothing(const struct service *service, struct accel_shm_call *call,
                                        uint64_t claimed, struct ring_place place)
{
    uint64_t queued = call_advanced(claimed, ACCEL_SHM_CALL_QUEUED, 0);
    atomic_store_explicit(&call->state, queued, memory_order_release); /* pairs with take() */
    return push_ticket(service, call, place) || !withdraw(NULL, call, queued, (struct parcel){0});
}

/* TIMED_OUT if there is no room. It sets no error. */
static ALWAYS_INLINE accel_status try_queue(accel_client *client, struct submission *submission,
                                            struct parcel parcel)
{
    const struct service *service = &client->service;
    uint64_t cursor = ring_cursor(&service->submissions, CLIENTS);
    prefetch_for_write(ring_slot(&service->submissions, cursor));
    accel_status ending = client_ending(service);
    if (unlikely(ending != ACCEL_OK))
        return ending;
    uint64_t claimed =
        call_claimed_by(service->endpoint.port, !(submission->flags & ACCEL_CALL_UNLISTED));
    struct accel_shm_call *call = claim(client, claimed);
    if (unlikely(!call))
        return ACCEL_TIMED_OUT;
    call_set_field(call, serial, call_field(call, serial) + 1);
    call_set_field(call, tag, submission->tag);
    call_set_field(call, position, cursor);
    submission->call = call;
    submission->id = service_id(service, call);
    struct ring_place place = {cursor, ring_lap(cursor)};
    bool is_queued = parcel.hold ? queue_parcel(service, call, claimed, place, parcel)
                                 : queue_nothing(service, call, claimed, place);
    /* Whoever saw this call in use meanwhile would have found the ring full too, and whoever next
     * makes room there wakes them. */
    return likely(is_queued) ? ACCEL_OK : ACCEL_TIMED_OUT;
}

static ALWAYS_INLINE accel_status try_submit(accel_client *client, struct submission *submission,
                                             struct parcel parcel)
{
    if (submission->is_blocking)
        return try_queue(client, submission, parcel);
    pthread_mutex_lock(&client->service.lock);
    accel_status status = try_queue(client, submission, parcel);
    pthread_mutex_unlock(&client->service.lock);
    return status;
}

static NOINLINE accel_status await_room(accel_client *client, struct wait *wait)
{
    struct service *service = &client->service;
    wait->bell = service_bell(service, FIFO_ROOM);
    accel_status status;
    do
        status = wait_pause(wait, has_room, client);
    while (status == ACCEL_OK && !has_room(client));
    if (status == ACCEL_TIMED_OUT)
        service_rearm(service, FIFO_ROOM, has_room);
    return status == ACCEL_OK
               ? ACCEL_OK
               : service_explain_wait(service, status, "room for a call", wait->timeout_ns);
}

static ALWAYS_INLINE accel_status submit_parcel(accel_client *client, struct submission *submission,
                                                struct parcel parcel, struct wait *wait)
{
    accel_status status;
    while (unlikely((status = try_submit(client, submission, parcel)) == ACCEL_TIMED_OUT))
        if (await_room(client, wait) != ACCEL_OK)
            return error_status();
    if (unlikely(status != ACCEL_OK))
        return client_explain_ending(&client->service, status);
    service_wake(&client->service, FIFO_REQUESTS);
    service_note(&client->service, ACCEL_EVENT_SENT, submission->id, LEG_THERE);
    return ACCEL_OK;
}

static NOINLINE accel_status submit_tensor(accel_client *client, struct submission *submission,
                                           struct wait *wait)
{
    accel_context *context = service_context(&client->service);
    accel_tensor *tensor = submission->argument;
    bool gives = submission->flags & ACCEL_CALL_GIVE;
    bool hands_over =
        gives && tensor_context(tensor) == context && cargo_can_move(context, tensor->hold);
    bool is_temporary = !tensor_is_packed(tensor, context);
    struct parcel parcel = {is_temporary ? tensor_pack(tensor, context) : tensor->hold,
                            is_temporary || hands_over,
                            is_temporary && hands_over ? tensor->hold : NULL};
    if (!parcel.hold)
        return error_status();
    accel_status status = submit_parcel(client, submission, parcel, wait);
    if (status != ACCEL_OK && is_temporary)
        hold_release(context, parcel.hold);
    else if (status == ACCEL_OK && hands_over)
        handle_free(tensor);
    else if (status == ACCEL_OK && gives)
        accel_tensor_release(tensor);
    return status;
}

/* A gift's weak references must not keep the server from being the only holder. */
static COLD accel_status submit_weakly_held(accel_client *client, struct submission *submission,
                                            struct wait *wait)
{
    bool is_suspended = submission->flags & ACCEL_CALL_GIVE && weak_suspend(submission->argument);
    accel_status status = submit_tensor(client, submission, wait);
    if (status != ACCEL_OK && is_suspended)
        weak_resume(submission->argument);
    return status;
}

accel_status client_submit(accel_client *client, struct submission *submission, struct wait *wait)
{
    if (!submission->argument)
        return submit_parcel(client, submission, (struct parcel){0}, wait);
    return unlikely(weak_exists(submission->argument))
               ? submit_weakly_held(client, submission, wait)
               : submit_tensor(client, submission, wait);
}

accel_call_id accel_client_submit(accel_client *client, accel_tensor *argument, uint64_t tag,
                                  unsigned flags, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(client))
        return 0;
    struct submission submission = {.argument = argument, .tag = tag, .flags = flags};
    struct span span;
    span_begin(&span, "submit", client->service.name);
    struct wait wait = wait_begin(NULL, &client->service.waiter, timeout_ns);
    accel_status status = flags > (ACCEL_CALL_GIVE | ACCEL_CALL_UNLISTED)
                              ? fail(ACCEL_INVALID_ARGUMENT, "unknown flags in %#x", flags)
                              : service_check_wait(&client->service, timeout_ns);
    if (likely(status == ACCEL_OK))
        status = client_submit(client, &submission, &wait);
    return report(__func__, span_end(&span, status)) == ACCEL_OK ? submission.id : 0;
}
