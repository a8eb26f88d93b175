/* A call's steps from client to server and back.
 *
 * Each is one seq_cst CAS on the call's state, which moves the reference and names whoever is now
 * responsible. So the daemon can always tell what a dead member owed. Each CAS pairs with the other
 * party's loads of the state, and with the arming of a bell. The call's other fields are written
 * before the store that queues it, or the CAS that publishes its ticket, and so can be relaxed. */
#ifndef ACCEL_SHM_CALL_H
#define ACCEL_SHM_CALL_H

#include "shm/ring.h"
#include "uapi/calls.h"

#define call_field(call, field) atomic_load_explicit(&(call)->field, memory_order_relaxed)
#define call_set_field(call, field, value)                                                         \
    atomic_store_explicit(&(call)->field, value, memory_order_relaxed)

static inline struct accel_shm_call *calls_after(const struct ring *submissions)
{
    return (struct accel_shm_call *)((char *)submissions->slots +
                                     accel_shm_calls_offset(submissions->capacity));
}

static inline enum accel_shm_call_phase call_phase(uint64_t state)
{
    return state >> ACCEL_SHM_CALL_PHASE_SHIFT & 7;
}

static inline uint32_t call_client(uint64_t state)
{
    return (uint16_t)(state >> ACCEL_SHM_CALL_CLIENT_SHIFT);
}

static inline uint32_t call_server(uint64_t state)
{
    return (uint16_t)(state >> ACCEL_SHM_CALL_SERVER_SHIFT);
}

static inline accel_status call_status(uint64_t state)
{
    return state >> ACCEL_SHM_CALL_STATUS_SHIFT & 15;
}

static inline uint64_t call_claimed_by(uint32_t client, bool is_listed)
{
    return (uint64_t)ACCEL_SHM_CALL_CLAIMED << ACCEL_SHM_CALL_PHASE_SHIFT |
           (uint64_t)client << ACCEL_SHM_CALL_CLIENT_SHIFT |
           (is_listed ? ACCEL_SHM_CALL_LISTED : 0);
}

/* The same client's call in another phase, with an empty cell. */
static inline uint64_t call_advanced(uint64_t state, enum accel_shm_call_phase phase,
                                     uint32_t server)
{
    uint64_t kept = ACCEL_SHM_CALL_LISTED | (uint64_t)UINT16_MAX << ACCEL_SHM_CALL_CLIENT_SHIFT;
    return (state & kept) | (uint64_t)phase << ACCEL_SHM_CALL_PHASE_SHIFT |
           (uint64_t)server << ACCEL_SHM_CALL_SERVER_SHIFT;
}

static inline uint64_t call_answered(uint64_t state, uint32_t server, accel_status status)
{
    return call_advanced(state, ACCEL_SHM_CALL_ANSWERED, server) |
           (uint64_t)status << ACCEL_SHM_CALL_STATUS_SHIFT;
}

/* Changes a state whose cell is empty. */
static inline bool call_swap(struct accel_shm_call *call, uint64_t seen, uint64_t next)
{
    return atomic_compare_exchange_strong(&call->state, &seen, next);
}

/* As call_swap(), and fills the call's cell with a record that the caller holds. With `from`, that
 * cell's reference moves; with NULL, the call gets a new one. */
bool call_swap_in(struct actor *actor, struct accel_shm_call *call, uint64_t seen, uint64_t next,
                  uint32_t index, accel_shm_cell *from);

/* Changes a state whose cell is full to one whose cell is empty, and moves the reference into an
 * empty cell, or releases it for NULL. The caller has synced its region. */
bool call_swap_out(struct actor *actor, struct accel_shm_call *call, uint64_t seen, uint64_t next,
                   accel_shm_cell *into);

/* Takes a call from its client: frees it or, if a server has it, leaves that to the answer. False
 * if the state has changed. The caller has synced its region. */
bool call_abandon(struct actor *actor, struct accel_shm_call *call, uint64_t seen);

static inline struct accel_shm_port *region_port(const struct region *region, uint32_t port)
{
    return (struct accel_shm_port *)region_table(region, ACCEL_SHM_PORTS) + port;
}

static inline struct ring port_completions(struct accel_shm_port *port)
{
    return (struct ring){port->completions, port->cursor, ACCEL_SHM_PORT_SLOTS};
}

/* The number that a port's FIFOs have in place of a name's. */
static inline uint32_t port_fifo_owner(uint32_t port)
{
    return ACCEL_SHM_MAX_NAMES + port;
}

/* Passes over the ticket at a place that ring_find() gave, unless somebody else has. */
static inline void ticket_pop(const struct ring *ring, struct ring_place place)
{
    ring_commit(ring, ACCEL_SHM_RECEIVERS, place, ring_lap(place.slot) + ACCEL_SHM_SLOT_STEP);
}

#endif
