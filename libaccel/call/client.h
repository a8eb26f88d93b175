/* A client handle, shared by the files of this layer.
 *
 * Any thread may finish a submitted call, and the next may claim it at once. So submitting and
 * finishing hold the service's lock, though never while they wait. A blocking call is known to no
 * other thread, and takes no lock. */
#ifndef ACCEL_CALL_CLIENT_H
#define ACCEL_CALL_CLIENT_H

#include "call/service.h"

struct accel_client {
    struct service service;
    _Atomic uint32_t next_free; /* where to look first; a hint, so relaxed */
    /* How many calls a rescan has yet to look at. Written under the lock, and by seq_cst stores
     * that pair with the loads of threads that wait. */
    _Atomic uint32_t unscanned;
};

/* The status with which calls that no server has taken fail, or ACCEL_OK. The load pairs with the
 * daemon's store, which comes before it alerts the clients. */
static inline accel_status client_ending(const struct service *service)
{
    if (unlikely(service_is_stopped(service)))
        return ACCEL_UNAVAILABLE;
    accel_status gone = atomic_load(&service->endpoint.name->gone[SERVERS]);
    if (likely(gone == ACCEL_OK))
        return ACCEL_OK;
    bool fails = gone == ACCEL_NOT_FOUND ? service->flags & ACCEL_SERVICE_MUST_EXIST
                                         : !(service->flags & ACCEL_SERVICE_KEEP_OPEN);
    return fails ? gone : ACCEL_OK;
}

/* Sets the error for that status. */
COLD accel_status client_explain_ending(const struct service *service, accel_status status);

/* For a call that this client has just freed. */
static inline void client_freed(accel_client *client, const struct accel_shm_call *call)
{
    atomic_store_explicit(&client->next_free, service_index(&client->service, call),
                          memory_order_relaxed);
    service_wake(&client->service, FIFO_ROOM);
}

struct submission {
    accel_tensor *argument;
    uint64_t tag;
    unsigned flags; /* ACCEL_CALL_* */
    bool is_blocking;
    /* Set on success. */
    struct accel_shm_call *call;
    accel_call_id id;
};

/* Queues a call. It waits for room under `wait`, whose bell it sets. */
accel_status client_submit(accel_client *client, struct submission *submission, struct wait *wait);

/* A wait_condition, which takes the client. */
bool client_has_news(void *argument);

#endif
