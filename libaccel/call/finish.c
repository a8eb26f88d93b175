/* Finishing calls: waiting for one, collecting any, and cancelling. */
#include "call/cargo.h"
#include "call/client.h"

/* What the steps here return when the call has to be looked at again. They set no error for it. */
#define NOT_YET ACCEL_INTERRUPTED

static bool is_clients(const struct service *service, uint64_t state)
{
    return call_client(state) == service->endpoint.port &&
           call_phase(state) >= ACCEL_SHM_CALL_QUEUED;
}

static bool abandon(accel_client *client, struct accel_shm_call *call, uint64_t state)
{
    accel_context *context = service_context(&client->service);
    struct seat *seat = seat_enter_now(context);
    bool is_abandoned = call_abandon(&seat->actor, call, state);
    seat_leave(context, seat);
    if (is_abandoned)
        client_freed(client, call);
    return is_abandoned;
}

static void explain_failure(const struct service *service, uint64_t state)
{
    accel_status status = call_status(state);
    if (call_server(state) != 0)
        error_set(status, "the service %s failed: %s", quoted(service->name).text,
                  cargo_text(service_context(service), state));
    else
        error_set(status, "the server of %s %s before it answered", quoted(service->name).text,
                  status == ACCEL_CLOSED ? "closed it" : "ended without closing it");
}

/* Finishes a call that has failed, or will if the servers have gone. */
static COLD accel_status finish_failure(accel_client *client, struct accel_shm_call *call,
                                        uint64_t state, accel_completion *completion)
{
    const struct service *service = &client->service;
    if (region_sync(&service_context(service)->region) != ACCEL_OK)
        return error_status();
    if (call_phase(state) == ACCEL_SHM_CALL_ANSWERED) {
        explain_failure(service, state);
    } else {
        accel_status ending = client_ending(service);
        if (ending == ACCEL_OK)
            return NOT_YET;
        client_explain_ending(service, ending);
    }
    completion->status = error_status();
    /* Waking others may set an error of its own. */
    struct error_trap failure;
    error_save(&failure);
    bool is_abandoned = abandon(client, call, state);
    error_restore(&failure);
    completion->message = accel_last_error();
    return is_abandoned ? ACCEL_OK : NOT_YET;
}

static ALWAYS_INLINE bool has_ended(const struct service *service, uint64_t state)
{
    return call_phase(state) == ACCEL_SHM_CALL_ANSWERED ||
           (call_phase(state) == ACCEL_SHM_CALL_QUEUED && client_ending(service) != ACCEL_OK);
}

/* Finishes one of this client's calls, if it has ended. */
static ALWAYS_INLINE accel_status finish(accel_client *client, struct accel_shm_call *call,
                                         uint64_t state, accel_completion *completion)
{
    const struct service *service = &client->service;
    if (!has_ended(service, state))
        return NOT_YET;
    *completion = (accel_completion){
        .id = service_id(service, call), .tag = call_field(call, tag), .message = ""};
    if (call_server(state) != 0)
        service_note(service, ACCEL_EVENT_RECEIVED, completion->id, LEG_BACK);
    if (unlikely(call_phase(state) != ACCEL_SHM_CALL_ANSWERED || call_status(state) != ACCEL_OK))
        return finish_failure(client, call, state, completion);
    accel_status status =
        cargo_unload(service_context(service), call, state, 0, &completion->result);
    if (likely(status == ACCEL_OK))
        client_freed(client, call);
    return status;
}

static ALWAYS_INLINE accel_status pause_for_answer(struct service *service, struct wait *wait,
                                                   wait_condition *is_ready, void *argument)
{
    wait->bell = service_bell(service, FIFO_ANSWERS);
    return service_is_stopped(service) ? ACCEL_UNAVAILABLE : wait_pause(wait, is_ready, argument);
}

/* One call, as it was last seen. */
struct watch {
    const struct service *service;
    struct accel_shm_call *call;
    uint64_t state;
};

static bool has_changed(void *argument)
{
    const struct watch *watch = argument;
    return atomic_load(&watch->call->state) != watch->state ||
           has_ended(watch->service, watch->state) || service_is_stopped(watch->service);
}

/* Returns once the call may have ended, with its latest state. */
static ALWAYS_INLINE accel_status await_change(struct service *service, struct watch *watch,
                                               struct wait *wait)
{
    uint64_t seen = watch->state;
    watch->state = waiter_spin(&service->waiter, wait->timeout_ns, &watch->call->state, seen);
    if (likely(watch->state != seen))
        return ACCEL_OK;
    accel_status status = pause_for_answer(service, wait, has_changed, watch);
    watch->state = atomic_load(&watch->call->state);
    return status == ACCEL_OK ? ACCEL_OK
                              : service_explain_wait(service, status, "answer", wait->timeout_ns);
}

/* If the memory cannot be mapped, the call stays until the client is closed. */
static accel_status cancel(accel_client *client, struct accel_shm_call *call)
{
    for (;;) {
        uint64_t state = atomic_load(&call->state);
        if (region_sync(&service_context(&client->service)->region) != ACCEL_OK)
            return error_status();
        if (abandon(client, call, state))
            return ACCEL_OK;
    }
}

static COLD accel_status give_up(accel_client *client, struct accel_shm_call *call)
{
    struct error_trap cause;
    error_save(&cause);
    cancel(client, call);
    error_restore(&cause);
    return error_status();
}

static ALWAYS_INLINE accel_status call_and_wait(accel_client *client, accel_tensor *argument,
                                                accel_completion *completion, int64_t timeout_ns)
{
    struct service *service = &client->service;
    struct submission submission = {
        .argument = argument, .flags = ACCEL_CALL_UNLISTED, .is_blocking = true};
    struct wait wait = wait_begin(NULL, &service->waiter, timeout_ns);
    if (unlikely(service_check_wait(service, timeout_ns) != ACCEL_OK ||
                 client_submit(client, &submission, &wait) != ACCEL_OK))
        return error_status();
    struct watch watch = {service, submission.call, atomic_load(&submission.call->state)};
    accel_status status;
    while ((status = finish(client, watch.call, watch.state, completion)) == NOT_YET) {
        if (unlikely(await_change(service, &watch, &wait) != ACCEL_OK))
            break;
        /* The server has changed its count, and the caller is likely to release it next. */
        if (argument && call_phase(watch.state) == ACCEL_SHM_CALL_ANSWERED)
            prefetch_for_write(tensor_record(argument));
    }
    return likely(status == ACCEL_OK) ? completion->status : give_up(client, watch.call);
}

accel_status accel_client_call(accel_client *client, accel_tensor *argument, accel_tensor **result,
                               int64_t timeout_ns)
{
    if (REPORT_IF_NULL(client))
        return error_status();
    accel_completion completion = {0};
    struct span span;
    span_begin(&span, "call", client->service.name);
    accel_status status = span_end(&span, call_and_wait(client, argument, &completion, timeout_ns));
    if (result && status == ACCEL_OK)
        *result = completion.result;
    else if (completion.result)
        accel_tensor_release(completion.result);
    return report(__func__, status);
}

/* Under the lock: the submitted call of that id, or NULL. */
static struct accel_shm_call *find_submitted(const struct service *service, accel_call_id id,
                                             uint64_t *state)
{
    struct accel_shm_call *call = service_find(service, id, state);
    if (call && is_clients(service, *state))
        return call;
    error_set(ACCEL_NOT_FOUND, "this client of %s has no unfinished call %#llx",
              quoted(service->name).text, (unsigned long long)id);
    return NULL;
}

static accel_status wait_for(accel_client *client, accel_call_id id, accel_completion *completion,
                             int64_t timeout_ns)
{
    struct service *service = &client->service;
    struct wait wait = wait_begin(NULL, &service->waiter, timeout_ns);
    struct watch watch = {.service = service};
    for (;;) {
        pthread_mutex_lock(&service->lock);
        watch.call = find_submitted(service, id, &watch.state);
        accel_status status =
            watch.call ? finish(client, watch.call, watch.state, completion) : ACCEL_NOT_FOUND;
        pthread_mutex_unlock(&service->lock);
        if (status != NOT_YET)
            return status;
        if (await_change(service, &watch, &wait) != ACCEL_OK)
            return error_status();
    }
}

accel_status accel_client_wait(accel_client *client, accel_call_id id, accel_completion *completion,
                               int64_t timeout_ns)
{
    if (REPORT_IF_NULL(client) || REPORT_IF_NULL(completion))
        return error_status();
    struct span span;
    span_begin(&span, "collect", client->service.name);
    accel_status status = service_check_wait(&client->service, timeout_ns);
    if (status == ACCEL_OK)
        status = wait_for(client, id, completion, timeout_ns);
    return report(__func__, span_end(&span, status));
}

accel_status accel_client_cancel(accel_client *client, accel_call_id id)
{
    if (REPORT_IF_NULL(client) || report(__func__, service_check(&client->service)) != ACCEL_OK)
        return error_status();
    uint64_t state;
    pthread_mutex_lock(&client->service.lock);
    struct accel_shm_call *call = find_submitted(&client->service, id, &state);
    accel_status status = call ? cancel(client, call) : ACCEL_NOT_FOUND;
    pthread_mutex_unlock(&client->service.lock);
    bell_ring(service_bell(&client->service, FIFO_ANSWERS)); /* another thread may wait for it */
    return report(__func__, status);
}

bool client_has_news(void *argument)
{
    const accel_client *client = argument;
    struct accel_shm_port *port = client->service.port;
    struct ring completions = port_completions(port);
    struct ring_place place;
    /* In the order in which next_candidate() moves the news along. */
    return atomic_load(&port->rescan) || atomic_load(&client->unscanned) > 0 ||
           ring_find(&completions, ACCEL_SHM_RECEIVERS, &place) ||
           service_is_stopped(&client->service);
}

/* The tickets so far are dropped, since the rescan covers them, and the ring may be full. */
static COLD void begin_rescan(accel_client *client, const struct ring *completions)
{
    atomic_store(&client->unscanned, client->service.submissions.capacity);
    atomic_store(&client->service.port->rescan, 0);
    struct ring_place place;
    for (uint32_t left = completions->capacity;
         left > 0 && ring_find(completions, ACCEL_SHM_RECEIVERS, &place); left--)
        ticket_pop(completions, place);
}

/* Under the lock: the index of the next call that may have ended. False if there is none. */
static bool next_candidate(accel_client *client, uint32_t *index)
{
    struct accel_shm_port *port = client->service.port;
    struct ring completions = port_completions(port);
    if (unlikely(atomic_load(&port->rescan)) && atomic_load(&client->unscanned) == 0)
        begin_rescan(client, &completions);
    uint32_t unscanned = atomic_load(&client->unscanned);
    if (unlikely(unscanned > 0)) {
        /* A stale count only makes a waiter look once more. */
        atomic_store_explicit(&client->unscanned, unscanned - 1, memory_order_relaxed);
        *index = client->service.submissions.capacity - unscanned;
        return true;
    }
    struct ring_place place;
    if (!ring_find(&completions, ACCEL_SHM_RECEIVERS, &place))
        return false;
    ticket_pop(&completions, place);
    *index = slot_record(place.slot) - 1;
    return true;
}

static accel_status try_collect(accel_client *client, accel_completion *completion)
{
    struct service *service = &client->service;
    accel_status status = NOT_YET;
    uint32_t index;
    pthread_mutex_lock(&service->lock);
    while (status == NOT_YET && next_candidate(client, &index)) {
        if (index >= service->submissions.capacity)
            continue; /* for the port's last client */
        struct accel_shm_call *call = &service->calls[index];
        uint64_t state = atomic_load(&call->state);
        if (is_clients(service, state) && (state & ACCEL_SHM_CALL_LISTED))
            status = finish(client, call, state, completion);
    }
    if (unlikely(status != ACCEL_OK && status != NOT_YET))
        atomic_store(&service->port->rescan, 1); /* the call is still there, but not its ticket */
    pthread_mutex_unlock(&service->lock);
    return status;
}

static accel_status await_news(accel_client *client, struct wait *wait)
{
    struct service *service = &client->service;
    struct ring completions = port_completions(service->port);
    do {
        struct ring_place place;
        if (ring_find(&completions, ACCEL_SHM_RECEIVERS, &place) ||
            waiter_spin(&service->waiter, wait->timeout_ns, ring_slot(&completions, place.cursor),
                        place.slot) != place.slot)
            return ACCEL_OK;
        accel_status status = pause_for_answer(service, wait, client_has_news, client);
        if (status == ACCEL_TIMED_OUT)
            service_rearm(service, FIFO_ANSWERS, client_has_news);
        if (status != ACCEL_OK)
            return service_explain_wait(service, status, "answer", wait->timeout_ns);
    } while (!client_has_news(client));
    return ACCEL_OK;
}

static accel_status collect(accel_client *client, accel_completion *completion, int64_t timeout_ns)
{
    struct wait wait = wait_begin(NULL, &client->service.waiter, timeout_ns);
    accel_status status;
    while ((status = try_collect(client, completion)) == NOT_YET)
        if (await_news(client, &wait) != ACCEL_OK)
            return error_status();
    return status;
}

accel_status accel_client_collect(accel_client *client, accel_completion *completion,
                                  int64_t timeout_ns)
{
    if (REPORT_IF_NULL(client) || REPORT_IF_NULL(completion) ||
        report(__func__, service_check_wait(&client->service, timeout_ns)) != ACCEL_OK)
        return error_status();
    struct span span;
    span_begin(&span, "collect", client->service.name);
    return report(__func__, span_end(&span, collect(client, completion, timeout_ns)));
}
