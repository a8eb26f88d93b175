#include "daemon/acceld/name.h"

#include <accel/call.h>
#include <stdio.h>

#include "uapi/group.h"

const char *name_noun(uint32_t kind)
{
    static const char *const nouns[] = {[ACCEL_SHM_CHANNEL] = "channel",
                                        [ACCEL_SHM_VARIABLE] = "variable",
                                        [ACCEL_SHM_GROUP] = "group",
                                        [ACCEL_SHM_SERVICE] = "service",
                                        [ACCEL_SHM_BROADCAST_CHANNEL] = "broadcast channel",
                                        [ACCEL_SHM_SUBSCRIPTION] = "subscription"};
    return kind < ARRAY_LENGTH(nouns) ? nouns[kind] : NULL;
}

bool name_has_ring(const struct name *name)
{
    return name->kind != ACCEL_SHM_VARIABLE && name->kind != ACCEL_SHM_BROADCAST_CHANNEL;
}

uint32_t name_most_capacity(enum accel_shm_name_kind kind)
{
    if (kind == ACCEL_SHM_SUBSCRIPTION)
        return ACCEL_CHANNEL_MAX_CAPACITY + ACCEL_SHM_SPARE_SLOTS;
    return kind == ACCEL_SHM_SERVICE ? ACCEL_SERVICE_MAX_CAPACITY : ACCEL_CHANNEL_MAX_CAPACITY;
}

uint64_t name_ring_bytes(const struct name *name)
{
    uint32_t slots = name->ring.capacity;
    if (name->kind == ACCEL_SHM_SERVICE)
        return align_up(accel_shm_calls_offset(slots) + slots * sizeof(struct accel_shm_call),
                        HEAP_GRAIN);
    return align_up(name->kind == ACCEL_SHM_GROUP ? accel_shm_group_bytes(slots)
                                                  : slots * sizeof(accel_shm_slot),
                    HEAP_GRAIN);
}

void name_hide(struct name *name)
{
    snprintf(name->text, sizeof name->text, "\n%u", (unsigned)name->index);
}

void name_make_replica(struct name *name, uint32_t original, uint32_t pool)
{
    name->original = original;
    name->replica_pool = pool;
    snprintf(name->text, sizeof name->text, "\n%u in %x", (unsigned)original, (unsigned)pool);
}

bool name_is_hidden(const struct name *name)
{
    return name->text[0] == '\n';
}

uint32_t name_length(const struct name *name)
{
    if (name->kind == ACCEL_SHM_CHANNEL)
        return ring_length(&name->ring);
    return name->kind == ACCEL_SHM_VARIABLE && slot_record(atomic_load(&name->shared->value.word));
}
