/* Answering calls. */
#include <errno.h>
#include <unistd.h>

#include "call/cargo.h"
#include "call/server.h"

/* A cached FIFO is its descriptor plus 1, below this. A port's FIFO is made anew for each client.
 */
static uint64_t fifo_key(uint32_t client, const struct accel_shm_port *port)
{
    return (uint64_t)(uint16_t)atomic_load(&port->generation) << 48 | (uint64_t)client << 32;
}

static int cached_fd(uint64_t cached)
{
    return (int)((uint32_t)cached - 1);
}

static void close_cached(uint64_t cached)
{
    if (cached != 0)
        close(cached_fd(cached));
}

void server_close_client_fifos(accel_server *server)
{
    for (size_t i = 0; i < SERVER_CACHED_FIFOS; i++)
        close_cached(atomic_load(&server->client_fifos[i]));
}

static COLD void ring_poller(accel_server *server, uint32_t client, struct accel_shm_port *port)
{
    _Atomic uint64_t *place = &server->client_fifos[client % SERVER_CACHED_FIFOS];
    uint32_t armed = atomic_load(&port->bell.pollers[0]);
    uint64_t key = fifo_key(client, port);
    uint64_t cached = atomic_exchange(place, 0);
    if (cached >> 32 != key >> 32) {
        close_cached(cached);
        int fd = endpoint_open_fifo(&server->service.endpoint, port_fifo_owner(client), 0);
        /* Unless the client has gone, descriptors may have run out: let the daemon ring. */
        if (fd < 0 && errno != ENOENT)
            endpoint_call(&server->service.endpoint, ACCEL_MSG_RING);
        if (fd < 0)
            return;
        cached = key + (uint32_t)fd + 1;
    }
    /* The port may have a new client by now, whose bell must not be disarmed unrung. */
    bell_ring_fifo_as(&port->bell.pollers[0], armed, cached_fd(cached));
    close_cached(atomic_exchange(place, cached));
}

static void push_ticket(struct accel_shm_port *port, uint32_t index)
{
    struct ring ring = port_completions(port);
    if (unlikely(!ring_push_further(&ring, index + 1, &(uint64_t){0})))
        atomic_store(&port->rescan, 1);
}

/* If the server dies before it is through, the daemon has the clients look at all their calls. */
static ALWAYS_INLINE void tell_client(accel_server *server, const struct accel_shm_call *call,
                                      uint64_t state)
{
    struct service *service = &server->service;
    struct accel_shm_port *port =
        region_port(&service_context(service)->region, call_client(state));
    bool is_listed = state & ACCEL_SHM_CALL_LISTED;
    if (is_listed)
        push_ticket(port, service_index(service, call));
    bell_ring(&port->bell);
    if (is_listed && bell_is_armed(&port->bell.pollers[0]))
        ring_poller(server, call_client(state), port);
}

static bool is_taken_by(const struct service *service, uint64_t state)
{
    return call_phase(state) == ACCEL_SHM_CALL_TAKEN &&
           call_server(state) == service->endpoint.port;
}

/* The call that this server is to answer, or NULL. */
static ALWAYS_INLINE struct accel_shm_call *find_taken(struct service *service, accel_call_id id,
                                                       uint64_t *state)
{
    /* A fork's child has taken nothing until it has joined, and trying to answer does not join. */
    struct accel_shm_call *call =
        service_has_joined(service) ? service_find(service, id, state) : NULL;
    /* The sync is for the client's port, which may be newer than anything else that was seen. */
    if (likely(call && is_taken_by(service, *state)))
        return likely(region_sync(&service_context(service)->region) == ACCEL_OK) ? call : NULL;
    error_set(ACCEL_NOT_FOUND, "this server of %s has no call %#llx to answer",
              quoted(service->name).text, (unsigned long long)id);
    return NULL;
}

/* Takes over the hold, which may be NULL. */
static ALWAYS_INLINE void answer(accel_server *server, struct accel_shm_call *call, uint64_t state,
                                 accel_status status, struct hold *hold)
{
    struct service *service = &server->service;
    accel_context *context = service_context(service);
    struct span span;
    span_begin(&span, "reply", service->name);
    service_note(service, ACCEL_EVENT_SENT, service_id(service, call), LEG_BACK);
    bool moves = hold && cargo_can_move(context, hold);
    uint64_t answered = call_answered(state, service->endpoint.port, status);
    /* Only the client's giving up can change the state. */
    bool is_delivered =
        call_client(state) != 0 && (hold ? cargo_load(context, call, state, answered, hold, moves)
                                         : call_swap(call, state, answered));
    if (likely(is_delivered))
        tell_client(server, call, state);
    else if (call_swap(call, call_advanced(0, ACCEL_SHM_CALL_TAKEN, service->endpoint.port), 0))
        service_wake(service, FIFO_ROOM);
    if (hold && !(is_delivered && moves))
        hold_release(context, hold);
    span_end(&span, status);
}

static ALWAYS_INLINE accel_status reply(accel_server *server, accel_call_id id,
                                        accel_tensor *result, bool gives)
{
    uint64_t state;
    struct accel_shm_call *call = find_taken(&server->service, id, &state);
    if (unlikely(!call))
        return error_status();
    struct hold *hold = result ? tensor_pack(result, service_context(&server->service)) : NULL;
    if (unlikely(result && !hold))
        return error_status();
    if (gives && result)
        accel_tensor_release(result);
    answer(server, call, state, ACCEL_OK, hold);
    return ACCEL_OK;
}

accel_status accel_server_reply(accel_server *server, accel_call_id id, accel_tensor *result)
{
    if (REPORT_IF_NULL(server))
        return error_status();
    return report(__func__, reply(server, id, result, false));
}

accel_status accel_server_give(accel_server *server, accel_call_id id, accel_tensor *result)
{
    if (REPORT_IF_NULL(server))
        return error_status();
    return report(__func__, reply(server, id, result, true));
}

accel_status accel_server_fail(accel_server *server, accel_call_id id, accel_status status,
                               const char *message)
{
    if (REPORT_IF_NULL(server) || REPORT_IF_NULL(message))
        return error_status();
    if (status <= ACCEL_OK || status > ACCEL_INTERNAL)
        return report(__func__, fail(ACCEL_INVALID_ARGUMENT,
                                     "the status %d is not that of a failure", (int)status));
    uint64_t state;
    struct accel_shm_call *call = find_taken(&server->service, id, &state);
    if (!call)
        return report(__func__, error_status());
    answer(server, call, state, status,
           cargo_pack_text(service_context(&server->service), message));
    return ACCEL_OK;
}

bool accel_server_is_awaited(accel_server *server, accel_call_id id)
{
    uint64_t state;
    return !REPORT_IF_NULL(server) &&
           report_pointer(__func__, find_taken(&server->service, id, &state)) &&
           call_client(state) != 0;
}
