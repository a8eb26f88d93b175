/* Servers, and taking calls. */
#include "call/server.h"

#include "base/clock.h"
#include "call/cargo.h"

accel_server *accel_server_open(accel_context *context, const char *name,
                                const accel_service_options *options)
{
    if (REPORT_IF_NULL(context) || REPORT_IF_NULL(name))
        return NULL;
    return report_pointer(__func__,
                          service_open(sizeof(accel_server), context, name, SERVERS, options));
}

void accel_server_close(accel_server *server)
{
    if (!server)
        return;
    server_close_client_fifos(server);
    service_close(&server->service);
}

void accel_server_interrupt(accel_server *server)
{
    if (server && !service_context(&server->service)->orphaned_because)
        waiter_interrupt(&server->service.waiter, service_bell(&server->service, FIFO_REQUESTS), 1);
}

static bool has_ticket(void *argument)
{
    const struct service *service = argument;
    struct ring_place place;
    return ring_find(&service->submissions, SERVERS, &place) || service_is_stopped(service);
}

int accel_server_fd(accel_server *server)
{
    if (REPORT_IF_NULL(server))
        return -1;
    int fd = service_poll(&server->service, FIFO_REQUESTS, has_ticket);
    if (fd < 0)
        error_report(__func__);
    return fd;
}

/* Takes the call whose ticket is at that place. INTERRUPTED, with no error set, if it has gone.
 *
 * The call is taken before its ticket is, so at no moment does it depend on a server that its state
 * does not name. If this one dies in between, the next finds the ticket stale. */
static ALWAYS_INLINE accel_status take(struct service *service, struct ring_place place,
                                       accel_request *request)
{
    struct accel_shm_call *call = ticket_call(service, place);
    prefetch_for_write(call);
    prefetch_for_write(ring_slot(&service->submissions, place.cursor));
    accel_status status = ACCEL_INTERRUPTED;
    uint64_t state = atomic_load(&call->state);
    if (likely(ticket_is_live(call, state, place))) {
        uint64_t taken = call_advanced(state, ACCEL_SHM_CALL_TAKEN, service->endpoint.port);
        status = cargo_unload(service_context(service), call, state, taken, &request->argument);
        if (unlikely(status != ACCEL_OK))
            return status;
        *request = (accel_request){.id = service_id(service, call), .argument = request->argument};
        service_note(service, ACCEL_EVENT_RECEIVED, request->id, LEG_THERE);
    }
    ticket_pop(&service->submissions, place);
    service_wake(service, FIFO_ROOM);
    return status;
}

static ALWAYS_INLINE bool find_soon(struct service *service, int64_t timeout_ns,
                                    struct ring_place *place)
{
    const struct ring *ring = &service->submissions;
    if (ring_find(ring, SERVERS, place))
        return true;
    place->slot =
        waiter_spin(&service->waiter, timeout_ns, ring_slot(ring, place->cursor), place->slot);
    return ring_is_ready(SERVERS, *place);
}

/* Sets no error for TIMED_OUT, INTERRUPTED or UNAVAILABLE, which *has_ended tells from the rest. */
static ALWAYS_INLINE accel_status receive(struct service *service, struct wait *wait,
                                          accel_request *request, bool *has_ended)
{
    for (;;) {
        struct ring_place place;
        *has_ended = !find_soon(service, wait->timeout_ns, &place);
        if (*has_ended) {
            accel_status status = service_is_stopped(service)
                                      ? ACCEL_UNAVAILABLE
                                      : wait_pause(wait, has_ticket, service);
            if (status != ACCEL_OK)
                return status;
            continue;
        }
        accel_status status = take(service, place, request);
        if (likely(status != ACCEL_INTERRUPTED))
            return status;
    }
}

static struct wait begin_wait(struct service *service, int64_t timeout_ns)
{
    return wait_begin(service_bell(service, FIFO_REQUESTS), &service->waiter, timeout_ns);
}

static accel_status receive_first(struct service *service, accel_request *request,
                                  int64_t timeout_ns)
{
    accel_status status = service_check_wait(service, timeout_ns);
    if (unlikely(status != ACCEL_OK))
        return status;
    struct wait wait = begin_wait(service, timeout_ns);
    bool has_ended;
    status = receive(service, &wait, request, &has_ended);
    if (likely(status == ACCEL_OK) || !has_ended)
        return status;
    if (status == ACCEL_TIMED_OUT)
        service_rearm(service, FIFO_REQUESTS, has_ticket);
    return service_explain_wait(service, status, "call", timeout_ns);
}

accel_status accel_server_recv(accel_server *server, accel_request *request, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(server) || REPORT_IF_NULL(request))
        return error_status();
    struct span span;
    span_begin(&span, "recv", server->service.name);
    return report(__func__, span_end(&span, receive_first(&server->service, request, timeout_ns)));
}

/* Whatever stops it, the requests that it has are the server's to answer, so it cannot fail. */
static size_t receive_more(accel_server *server, accel_request *requests, size_t most,
                           int64_t linger_ns)
{
    struct wait wait = begin_wait(&server->service, linger_ns);
    wait.started = linger_ns > 0 ? clock_now() : 0;
    accel_status status = ACCEL_OK;
    size_t count = 0;
    bool has_ended;
    while (count < most &&
           (status = receive(&server->service, &wait, &requests[count], &has_ended)) == ACCEL_OK)
        count++;
    if (status == ACCEL_INTERRUPTED)
        accel_server_interrupt(server); /* for the next wait, which can say so */
    return count;
}

size_t accel_server_recv_batch(accel_server *server, size_t most, accel_request *requests,
                               int64_t linger_ns, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(server) || REPORT_IF_NULL(requests))
        return 0;
    struct span span;
    span_begin(&span, "recv", server->service.name);
    accel_status status =
        most == 0 || linger_ns < ACCEL_FOREVER
            ? fail(ACCEL_INVALID_ARGUMENT,
                   "most is %zu and linger_ns is %lld; use 1 or more, and 0 or more", most,
                   (long long)linger_ns)
            : receive_first(&server->service, requests, timeout_ns);
    size_t count =
        status == ACCEL_OK ? 1 + receive_more(server, requests + 1, most - 1, linger_ns) : 0;
    report(__func__, span_end(&span, status));
    return count;
}
