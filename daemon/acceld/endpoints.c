#include "daemon/acceld/endpoints.h"

#include <search.h>
#include <stdlib.h>

#include "daemon/acceld/groups.h"

static int compare_handles(const void *a, const void *b)
{
    const struct endpoint *left = a;
    const struct endpoint *right = b;
    if (left->member != right->member)
        return left->member < right->member ? -1 : 1;
    return (left->handle > right->handle) - (left->handle < right->handle);
}

static struct accel_shm_endpoint *shared_entry(const struct endpoints *endpoints, uint32_t id)
{
    const struct region *region = &endpoints->names->store->region;
    return (struct accel_shm_endpoint *)region_table(region, ACCEL_SHM_ENDPOINTS) + id;
}

struct endpoint *endpoints_find(const struct endpoints *endpoints, uint32_t member, uint32_t handle)
{
    struct endpoint key = {.member = member, .handle = handle};
    void *const *node = tfind(&key, &endpoints->by_handle, compare_handles);
    return node ? *node : NULL;
}

static bool is_client(const struct endpoint *endpoint)
{
    return endpoint->port != 0 && endpoint->roles == 1U << ACCEL_SHM_SENDERS;
}

static accel_status insert(struct endpoints *endpoints, uint32_t id, struct endpoint endpoint)
{
    endpoints->table[id] = endpoint;
    if (!tsearch(&endpoints->table[id], &endpoints->by_handle, compare_handles))
        return fail_no_memory();
    ids_take(&endpoints->ids, id);
    struct accel_shm_endpoint *entry = shared_entry(endpoints, id);
    entry->name = endpoint.name->index;
    entry->roles = endpoint.roles;
    entry->handle = endpoint.handle;
    entry->port = endpoint.port;
    atomic_store(&entry->member, endpoint.member);

    endpoint.name->handles++;
    endpoint.name->roster.member = endpoint.member;
    if (endpoint.port != 0)
        ports_add(endpoints->names, endpoint.name, endpoint.port, is_client(&endpoint));
    if (endpoint.name->kind == ACCEL_SHM_GROUP)
        group_note_arrival(endpoint.name, endpoint.roles, endpoint.member);
    for (unsigned side = 0; side < ACCEL_SHM_SIDES; side++) {
        if (endpoint.roles & 1U << side) {
            endpoint.name->open[side]++;
            atomic_store(&endpoint.name->shared->gone[side], ACCEL_OK);
        }
    }
    return ACCEL_OK;
}

static accel_status adopt(struct endpoints *endpoints, uint32_t id)
{
    struct accel_shm_endpoint *entry = shared_entry(endpoints, id);
    struct endpoint endpoint = {atomic_load(&entry->member), entry->handle, entry->roles, NULL, 0};
    uint32_t name = entry->name;
    if (endpoint.member == 0)
        return ACCEL_OK;
    if (!ids_has(&endpoints->names->ids, name) ||
        endpoints_find(endpoints, endpoint.member, endpoint.handle)) {
        atomic_store(&entry->member, 0);
        return ACCEL_OK;
    }
    endpoint.name = endpoints->names->by_index[name];
    uint32_t port = entry->port;
    if (endpoint.name->kind == ACCEL_SHM_SERVICE && ports_can_adopt(endpoints->names, port))
        endpoint.port = port;
    return insert(endpoints, id, endpoint);
}

accel_status endpoints_open(struct endpoints *endpoints, struct names *names,
                            const struct members *members)
{
    endpoints->names = names;
    endpoints->table = calloc(ACCEL_SHM_MAX_ENDPOINTS, sizeof *endpoints->table);
    if (!endpoints->table || !ids_init(&endpoints->ids, ACCEL_SHM_MAX_ENDPOINTS))
        return fail_no_memory();
    uint32_t count = store_entries(names->store, ACCEL_SHM_ENDPOINTS,
                                   sizeof(struct accel_shm_endpoint), ACCEL_SHM_MAX_ENDPOINTS);
    for (uint32_t id = 0; id < count; id++)
        if (adopt(endpoints, id) != ACCEL_OK)
            return error_status();
    /* The daemon before may have died while it reaped a member, or before it rang. */
    FOR_EACH_ID (id, &endpoints->ids)
        if (!ids_has(&members->ids, endpoints->table[id].member))
            endpoints_remove(endpoints, &endpoints->table[id], ACCEL_PEER_DIED);
    FOR_EACH_ID (index, &names->ids) {
        names_ring(names, names->by_index[index]);
        names_tidy(names, names->by_index[index]);
    }
    return ACCEL_OK;
}

static void keep_node(void *endpoint)
{
    (void)endpoint;
}

void endpoints_close(struct endpoints *endpoints)
{
    tdestroy(endpoints->by_handle, keep_node);
    ids_free(&endpoints->ids);
    free(endpoints->table);
}

accel_status endpoints_add(struct endpoints *endpoints, struct endpoint endpoint)
{
    uint32_t id;
    if (!ids_find(&endpoints->ids, 0, &id))
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "the domain has its limit of %d open channels and variables",
                    ACCEL_SHM_MAX_ENDPOINTS);
    accel_status status = store_add_entry(endpoints->names->store, ACCEL_SHM_ENDPOINTS, id,
                                          sizeof(struct accel_shm_endpoint));
    if (status == ACCEL_OK && endpoint.name->kind == ACCEL_SHM_SERVICE)
        status = ports_find(endpoints->names, &endpoint.port);
    return status == ACCEL_OK ? insert(endpoints, id, endpoint) : status;
}

void endpoints_remove(struct endpoints *endpoints, struct endpoint *endpoint, accel_status how)
{
    struct name *name = endpoint->name;
    uint32_t id = (uint32_t)(endpoint - endpoints->table);
    const struct region *region = &endpoints->names->store->region;
    bool is_dormant = endpoint->member < ACCEL_SHM_MAX_MEMBERS &&
                      atomic_load(&region_member(region, endpoint->member)->dormant);
    for (unsigned side = 0; side < ACCEL_SHM_SIDES; side++) {
        if (!(endpoint->roles & 1U << side))
            continue;
        _Atomic uint32_t *last_died = &name->shared->last_died[side];
        if (!is_dormant)
            atomic_store(last_died, how == ACCEL_PEER_DIED);
        if (--name->open[side] == 0) /* pairs with channel_ending() */
            atomic_store(&name->shared->gone[side], *last_died ? ACCEL_PEER_DIED : ACCEL_CLOSED);
    }
    if (name->kind == ACCEL_SHM_GROUP)
        group_note_departure(name, endpoint->roles, how);
    if (endpoint->port != 0)
        ports_remove(endpoints->names, name, endpoint->port, how);
    /* With nobody left, the next sender starts afresh, and waits for a receiver. */
    if (--name->handles == 0)
        atomic_store(&name->shared->gone[ACCEL_SHM_RECEIVERS], ACCEL_OK);
    atomic_store(&shared_entry(endpoints, id)->member, 0);
    tdelete(endpoint, &endpoints->by_handle, compare_handles);
    ids_give(&endpoints->ids, id);
    if (is_client(endpoint))
        names_ring_sides(endpoints->names, name);
    else
        names_ring(endpoints->names, name);
    names_tidy(endpoints->names, name);
}

void endpoints_remove_member(struct endpoints *endpoints, uint32_t member, accel_status how)
{
    FOR_EACH_ID (id, &endpoints->ids)
        if (endpoints->table[id].member == member)
            endpoints_remove(endpoints, &endpoints->table[id], how);
}

accel_status endpoints_inherit(struct endpoints *endpoints, uint32_t parent, uint32_t child)
{
    if (parent == 0)
        return ACCEL_OK;
    FOR_EACH_ID (id, &endpoints->ids) {
        struct endpoint copy = endpoints->table[id];
        /* A rank, a server or a subscriber is one process, whose death its children must not hide.
         */
        if (copy.member != parent || copy.name->kind == ACCEL_SHM_GROUP ||
            copy.name->kind == ACCEL_SHM_SERVICE || copy.name->kind == ACCEL_SHM_SUBSCRIPTION)
            continue;
        copy.member = child;
        if (endpoints_add(endpoints, copy) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}
