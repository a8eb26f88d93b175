#include "daemon/acceld/groups.h"

#include "shm/value.h"

static uint32_t rank_of(uint32_t roles)
{
    return roles >> ACCEL_SHM_GROUP_RANK_SHIFT;
}

static uint32_t size_of(uint32_t capacity)
{
    return capacity - ACCEL_SHM_GROUP_OFFERS;
}

accel_status group_check_request(const struct accel_msg_open *request)
{
    uint32_t rank = rank_of(request->roles), size = size_of(request->capacity);
    if (request->roles != (rank << ACCEL_SHM_GROUP_RANK_SHIFT | 1U << ACCEL_SHM_RECEIVERS) ||
        size > ACCEL_SHM_GROUP_MAX_RANKS || rank >= size)
        return fail(ACCEL_INVALID_ARGUMENT, "no group has such a rank and size");
    return check_object_name(request->name);
}

static uint32_t holder_of(const struct name *name, const struct accel_msg_open *request)
{
    return atomic_load(&group_of(name)->ranks[rank_of(request->roles)].member);
}

/* A rank that comes late joins what has ended, since in a new group it would wait for ever. */
bool group_gives_way(const struct name *name, const struct accel_msg_open *request)
{
    return atomic_load(&group_of(name)->ending) != 0 &&
           (request->capacity != name->ring.capacity || holder_of(name, request) != 0);
}

accel_status group_check_room(const struct store *store, const struct name *name,
                              const struct accel_msg_open *request)
{
    if (request->capacity != name->ring.capacity)
        return fail(ACCEL_FAILED_PRECONDITION, "the group %s exists with size %u, not %u",
                    quoted(name->text).text, (unsigned)size_of(name->ring.capacity),
                    (unsigned)size_of(request->capacity));
    uint32_t holder = holder_of(name, request);
    if (holder == 0)
        return ACCEL_OK;
    /* A replacement may ask before the death has been dealt with. */
    bool is_dead = holder < ACCEL_SHM_MAX_MEMBERS && !store_is_member_alive(store, holder);
    return fail(is_dead ? ACCEL_INTERRUPTED : ACCEL_FAILED_PRECONDITION,
                "rank %u of the group %s is taken", (unsigned)rank_of(request->roles),
                quoted(name->text).text);
}

void group_note_arrival(const struct name *name, uint32_t roles, uint32_t member)
{
    if (rank_of(roles) < size_of(name->ring.capacity))
        atomic_store(&group_of(name)->ranks[rank_of(roles)].member, member);
}

void group_note_departure(const struct name *name, uint32_t roles, accel_status how)
{
    uint32_t none = 0; /* pairs with group_has_ended(), and comes before the bells are rung */
    atomic_compare_exchange_strong(&group_of(name)->ending, &none,
                                   rank_of(roles) << ACCEL_SHM_GROUP_RANK_SHIFT | how);
}

void group_empty(struct actor *actor, const struct name *name)
{
    for (uint32_t i = 0; i < name->ring.capacity; i++)
        value_clear(actor, &name->ring.slots[i], atomic_load(&name->ring.slots[i]));
}
