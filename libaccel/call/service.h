/* What clients and servers have in common: an open service, and waiting on it. */
#ifndef ACCEL_CALL_SERVICE_H
#define ACCEL_CALL_SERVICE_H

#include <accel/call.h>

#include "domain/endpoint.h"
#include "domain/fork.h"
#include "shm/bell.h"
#include "shm/call.h"
#include "tensor/hook.h"

#define CLIENTS ACCEL_SHM_SENDERS
#define SERVERS ACCEL_SHM_RECEIVERS

/* The FIFOs that a handle may have open. The first two are the service's, by side. */
enum service_fifo { FIFO_ROOM = CLIENTS, FIFO_REQUESTS = SERVERS, FIFO_ANSWERS, SERVICE_FIFOS };

struct service {
    /* What process_forks was when the fields up to `port` were set. Its release store pairs with
     * service_has_joined(). */
    _Atomic unsigned forks;
    struct endpoint endpoint;
    struct ring submissions;
    struct accel_shm_call *calls;
    struct accel_shm_port *port;
    /* Each FIFO, or -1 until it is needed, and a bit for those that the user has. The seq_cst
     * writes that set them pair with other threads' loads. */
    _Atomic int fifo[SERVICE_FIFOS];
    _Atomic unsigned polled;
    struct waiter waiter;
    pthread_mutex_t lock; /* a client's; see call/client.h */
    enum accel_shm_side side;
    uint64_t flags;
    char name[ACCEL_SHM_NAME_BYTES];
};

/* A zeroed struct of `size` bytes whose first member is the open service, or NULL. */
void *service_open(size_t size, accel_context *context, const char *name, enum accel_shm_side side,
                   const accel_service_options *options);

/* Frees that struct. */
void service_close(struct service *service);

COLD accel_status service_rejoin(struct service *service);

static inline bool service_has_joined(const struct service *service)
{
    return likely(atomic_load_explicit(&service->forks, memory_order_acquire) == process_forks);
}

/* Must succeed before a handle is used. */
static inline accel_status service_check(struct service *service)
{
    return service_has_joined(service) ? ACCEL_OK : service_rejoin(service);
}

static inline accel_status service_check_wait(struct service *service, int64_t timeout_ns)
{
    accel_status status = service_check(service);
    return likely(status == ACCEL_OK) ? wait_check_timeout(timeout_ns) : status;
}

static inline accel_context *service_context(const struct service *service)
{
    return service->endpoint.context;
}

static inline bool service_is_stopped(const struct service *service)
{
    return link_is_stopped(&service_context(service)->link);
}

static inline struct accel_shm_bell *service_bell(const struct service *service,
                                                  enum service_fifo fifo)
{
    return fifo == FIFO_ANSWERS ? &service->port->bell : &service->endpoint.name->bell[fifo];
}

enum { CALL_INDEX_BITS = 16 };
static_assert(ACCEL_SERVICE_MAX_CAPACITY == 1 << CALL_INDEX_BITS, "an id has the index");

static inline uint32_t service_index(const struct service *service,
                                     const struct accel_shm_call *call)
{
    return (uint32_t)(call - service->calls);
}

static inline accel_call_id service_id(const struct service *service,
                                       const struct accel_shm_call *call)
{
    return call_field(call, serial) << CALL_INDEX_BITS | service_index(service, call);
}

/* The call that an id names, or NULL if there is none or it has been used again. Its state comes
 * from before that check. */
static inline struct accel_shm_call *service_find(const struct service *service, accel_call_id id,
                                                  uint64_t *state)
{
    uint32_t index = (uint16_t)id;
    if (unlikely(index >= service->submissions.capacity))
        return NULL;
    struct accel_shm_call *call = &service->calls[index];
    *state = atomic_load(&call->state);
    return likely(service_id(service, call) == id) ? call : NULL;
}

static inline struct accel_shm_call *ticket_call(const struct service *service,
                                                 struct ring_place place)
{
    return &service->calls[slot_record(place.slot) - 1];
}

/* Whether the ticket at a place in the submission ring stands for a call that awaits a server. */
static inline bool ticket_is_live(const struct accel_shm_call *call, uint64_t state,
                                  struct ring_place place)
{
    return call_phase(state) == ACCEL_SHM_CALL_QUEUED && call_field(call, position) == place.cursor;
}

/* Tells the hooks of one end of a call's way to its server, or of its answer's way back. */
enum call_leg { LEG_THERE, LEG_BACK };

static inline void service_note(const struct service *service, accel_hook_event_kind kind,
                                accel_call_id id, enum call_leg leg)
{
    if (hooks_are_set())
        hooks_tell_message(
            kind, hook_message_id(service_context(service), service->endpoint.index, 2 * id + leg));
}

/* Sets the error for a wait that has ended with TIMED_OUT, INTERRUPTED or UNAVAILABLE. */
COLD accel_status service_explain_wait(const struct service *service, accel_status status,
                                       const char *wanted, int64_t timeout_ns);

/* Makes the descriptors of those who poll for it readable. */
COLD void service_ring_pollers(struct service *service, enum service_fifo fifo);

static inline void service_wake(struct service *service, enum service_fifo fifo)
{
    struct accel_shm_bell *bell = service_bell(service, fifo);
    bell_ring(bell);
    if (unlikely(bell_is_armed(&bell->pollers[0])))
        service_ring_pollers(service, fifo);
}

/* The user's descriptor, or -1. `is_ready` takes the service. */
int service_poll(struct service *service, enum service_fifo fifo, wait_condition *is_ready);

/* After a wait has timed out: if the user has that descriptor, it becomes readable again only when
 * there is something to do. */
void service_rearm(struct service *service, enum service_fifo fifo, wait_condition *is_ready);

#endif
