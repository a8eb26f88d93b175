#include "daemon/acceld/ports.h"

#include "daemon/acceld/names.h"
#include "shm/bell.h"

accel_status ports_find(struct names *names, uint32_t *port)
{
    if (!ids_find(&names->ports.ids, 1, port))
        return fail(ACCEL_RESOURCE_EXHAUSTED, "the domain has its limit of %d clients and servers",
                    ACCEL_SHM_MAX_PORTS - 1);
    return store_add_entry(names->store, ACCEL_SHM_PORTS, *port, sizeof(struct accel_shm_port));
}

bool ports_can_adopt(const struct names *names, uint32_t port)
{
    uint32_t count = store_entries(names->store, ACCEL_SHM_PORTS, sizeof(struct accel_shm_port),
                                   ACCEL_SHM_MAX_PORTS);
    return port != 0 && port < count && !ids_has(&names->ports.ids, port);
}

void ports_add(struct names *names, struct name *service, uint32_t port, bool is_client)
{
    struct port *entry = &names->ports.table[port];
    entry->is_client = is_client;
    entry->has_fifos = is_client && home_has_fifos(names->home, port_fifo_owner(port));
    if (is_client)
        LIST_INSERT_HEAD(&service->clients, entry, of_service);
    ids_take(&names->ports.ids, port);
}

/* These two say whether the call needs no more tries. */
static bool settle_client(struct actor *actor, struct accel_shm_call *call, uint32_t port)
{
    uint64_t state = atomic_load(&call->state);
    return call_client(state) != port || call_abandon(actor, call, state);
}

static bool settle_server(struct accel_shm_call *call, uint32_t port, accel_status how)
{
    uint64_t state = atomic_load(&call->state);
    return call_phase(state) != ACCEL_SHM_CALL_TAKEN || call_server(state) != port ||
           call_swap(call, state, call_client(state) ? call_answered(state, 0, how) : 0);
}

void ports_remove(struct names *names, struct name *service, uint32_t port, accel_status how)
{
    /* The other party changes a call twice at most, unless it has damaged the memory. */
    enum { MOST_TRIES = 3 };
    struct port *entry = &names->ports.table[port];
    struct accel_shm_call *calls = calls_after(&service->ring);
    for (uint32_t i = 0; i < service->ring.capacity; i++)
        for (int tries = 0; tries < MOST_TRIES; tries++)
            if (entry->is_client ? settle_client(&names->store->actor, &calls[i], port)
                                 : settle_server(&calls[i], port, how))
                break;
    /* Or servers would go on looking for the FIFO on behalf of the port's next client. */
    _Atomic uint32_t *pollers = &region_port(&names->store->region, port)->bell.pollers[0];
    if (bell_is_armed(pollers))
        atomic_store(pollers, (atomic_load(pollers) | 1) + 1);
    if (entry->has_fifos)
        home_remove_fifos(names->home, port_fifo_owner(port));
    if (entry->is_client)
        LIST_REMOVE(entry, of_service);
    ids_give(&names->ports.ids, port);
}

accel_status ports_make_fifos(struct names *names, uint32_t port)
{
    if (!names->ports.table[port].is_client)
        return ACCEL_OK;
    /* Before the client can arm its bell; pairs with the load of a server that finds it armed. */
    atomic_fetch_add(&region_port(&names->store->region, port)->generation, 1);
    names->ports.table[port].has_fifos = true;
    return home_make_fifos(names->home, port_fifo_owner(port));
}

void ports_alert(const struct names *names, const struct name *service)
{
    const struct port *entry;
    LIST_FOREACH(entry, &service->clients, of_service)
    {
        uint32_t port = (uint32_t)(entry - names->ports.table);
        struct accel_shm_port *shared = region_port(&names->store->region, port);
        atomic_store(&shared->rescan, 1);
        bell_ring(&shared->bell);
        if (entry->has_fifos)
            names_ring_fifo(names, &shared->bell.pollers[0], port_fifo_owner(port), 0);
    }
}

uint32_t ports_count_calls(const struct name *service)
{
    const struct accel_shm_call *calls = calls_after(&service->ring);
    uint32_t count = 0;
    for (uint32_t i = 0; i < service->ring.capacity; i++)
        count += call_field(&calls[i], state) != 0;
    return count;
}
