#include "daemon/acceld/opening.h"

#include <accel/call.h>
#include <stdio.h>
#include <string.h>

#include "daemon/acceld/groups.h"
#include "shm/bell.h"

static uint32_t default_capacity(enum accel_shm_name_kind kind)
{
    return kind == ACCEL_SHM_SERVICE ? ACCEL_SERVICE_DEFAULT_CAPACITY
                                     : ACCEL_CHANNEL_DEFAULT_CAPACITY;
}

static accel_status check_request(const struct accel_msg_open *request)
{
    if (request->kind == ACCEL_SHM_GROUP)
        return group_check_request(request);
    /* A subscriber has no role in the channel itself. */
    uint32_t lowest_roles = request->kind == ACCEL_SHM_BROADCAST_CHANNEL ? 0 : ACCEL_SEND;
    if (!name_noun(request->kind) || request->roles < lowest_roles ||
        request->roles > (ACCEL_SEND | ACCEL_RECV))
        return fail(ACCEL_INVALID_ARGUMENT, "unknown kind of name, or roles");
    if (request->kind != ACCEL_SHM_VARIABLE &&
        request->capacity > name_most_capacity(request->kind))
        return fail(ACCEL_INVALID_ARGUMENT, "the capacity is %u, and the limit is %u",
                    (unsigned)request->capacity, (unsigned)name_most_capacity(request->kind));
    if (request->overflow > ACCEL_OVERFLOW_DROP_OLDEST)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown overflow %u", (unsigned)request->overflow);
    return check_object_name(request->name);
}

static accel_status check_agrees(const struct name *name, const struct accel_msg_open *request)
{
    if (request->capacity != 0 && request->capacity != name->ring.capacity)
        return fail(ACCEL_FAILED_PRECONDITION, "the %s %s exists with capacity %u, not %u",
                    name_noun(name->kind), quoted(name->text).text, (unsigned)name->ring.capacity,
                    (unsigned)request->capacity);
    if (request->overflow != ACCEL_OVERFLOW_DEFAULT && name->kind != ACCEL_SHM_BROADCAST_CHANNEL &&
        (request->overflow == ACCEL_OVERFLOW_DROP_OLDEST) != name->drops_oldest)
        return fail(ACCEL_FAILED_PRECONDITION, "the channel %s exists, and on overflow it %s",
                    quoted(name->text).text, name->drops_oldest ? "drops the oldest" : "blocks");
    return ACCEL_OK;
}

static void publish(const struct name *name, const char *text)
{
    struct accel_shm_name *shared = name->shared;
    memset(shared, 0, sizeof *shared);
    memset((void *)name->ring.slots, 0, name->ring_range.bytes);
    memcpy(shared->text, text, sizeof shared->text);
    shared->replica_pool = name->replica_pool;
    shared->original = name->original;
    shared->capacity = name->ring.capacity;
    shared->drops_oldest = name->drops_oldest;
    shared->ring_offset = name->ring_range.offset;
    if (name->kind == ACCEL_SHM_SERVICE)
        atomic_store(&shared->gone[ACCEL_SHM_RECEIVERS], ACCEL_NOT_FOUND); /* no server yet */
    atomic_store(&shared->kind, name->kind);
}

/* Enters it, and shows it to members under that text. */
static accel_status add(struct names *names, const struct name *fields, const char *text,
                        struct name **name)
{
    *name = names_insert(names, fields);
    if (!*name)
        return fail_no_memory();
    publish(*name, text);
    return ACCEL_OK;
}

static accel_status find_entry(struct names *names, uint32_t *index)
{
    if (!ids_find(&names->ids, 0, index))
        return fail(ACCEL_RESOURCE_EXHAUSTED, "the domain has its limit of %d names",
                    ACCEL_SHM_MAX_NAMES);
    return store_add_entry(names->store, ACCEL_SHM_NAMES, *index, sizeof(struct accel_shm_name));
}

/* A name that it `replaces` goes only once nothing else can be refused. */
static accel_status create(struct names *names, const struct accel_msg_open *request,
                           struct name *replaces, struct name **name, uint32_t *segment)
{
    struct name fields = {.kind = request->kind};
    snprintf(fields.text, sizeof fields.text, "%s", request->name);
    accel_status status = find_entry(names, &fields.index);
    if (fields.kind != ACCEL_SHM_VARIABLE)
        fields.ring.capacity =
            request->capacity ? request->capacity : default_capacity(fields.kind);
    if (status == ACCEL_OK && name_has_ring(&fields)) {
        fields.drops_oldest = request->overflow == ACCEL_OVERFLOW_DROP_OLDEST;
        status = growth_take_control(names->growth, name_ring_bytes(&fields), &fields.ring_range,
                                     segment);
    }
    if (status != ACCEL_OK || *segment != NO_SEGMENT)
        return status;
    if (replaces)
        names_remove(names, fields.text);
    if (names_find(names, fields.text)) {
        heap_give(names->growth->slabs->heap, fields.ring_range);
        return fail(ACCEL_DATA_LOSS, "the channel %s is damaged, and cannot be emptied",
                    quoted(fields.text).text);
    }
    return add(names, &fields, fields.text, name);
}

static void reset(struct names *names, struct name *name, uint32_t roles)
{
    for (unsigned side = 0; side < ACCEL_SHM_SIDES; side++)
        atomic_store(&name->shared->gone[side], ACCEL_OK);
    if (name->kind == ACCEL_SHM_CHANNEL || roles & ACCEL_SEND) /* no subscriber empties another */
        names_empty_channel(names, name);
}

static accel_status obtain_group(struct names *names, const struct accel_msg_open *request,
                                 struct name *found, struct name **name, uint32_t *segment)
{
    if (group_gives_way(found, request))
        return names_supersede(names, found) == ACCEL_OK
                   ? create(names, request, NULL, name, segment)
                   : error_status();
    accel_status status = group_check_room(names->store, found, request);
    if (status == ACCEL_OK)
        *name = found;
    return status;
}

static accel_status obtain_replica(struct names *names, const struct name *original, uint32_t pool,
                                   struct name **name)
{
    if (!original)
        return fail(ACCEL_FAILED_PRECONDITION, "a replica's variable must be open");
    struct name fields = {.kind = ACCEL_SHM_VARIABLE};
    name_make_replica(&fields, original->index, pool);
    *name = names_find(names, fields.text);
    if (*name)
        return ACCEL_OK;
    if (find_entry(names, &fields.index) != ACCEL_OK)
        return error_status();
    return add(names, &fields, original->text, name);
}

static accel_status add_subscription(struct names *names, struct name *channel, struct name **name,
                                     uint32_t *segment)
{
    if (channel->roster.length >= ACCEL_CHANNEL_MAX_SUBSCRIBERS)
        return fail(ACCEL_RESOURCE_EXHAUSTED, "the channel %s has its limit of %d subscribers",
                    quoted(channel->text).text, ACCEL_CHANNEL_MAX_SUBSCRIBERS);
    struct name fields = {.kind = ACCEL_SHM_SUBSCRIPTION,
                          .ring.capacity = channel->ring.capacity + ACCEL_SHM_SPARE_SLOTS};
    accel_status status = find_entry(names, &fields.index);
    if (status == ACCEL_OK)
        status = growth_take_control(names->growth, name_ring_bytes(&fields), &fields.ring_range,
                                     segment);
    if (status != ACCEL_OK || *segment != NO_SEGMENT)
        return status;
    name_hide(&fields);
    if (add(names, &fields, channel->text, name) != ACCEL_OK)
        return error_status();
    broadcast_add(channel, *name);
    return ACCEL_OK;
}

static accel_status obtain_subscription(struct names *names, struct name *channel,
                                        uint32_t overflow, struct name **name, uint32_t *segment)
{
    if (!channel || channel->kind != ACCEL_SHM_BROADCAST_CHANNEL)
        return fail(ACCEL_FAILED_PRECONDITION, "a subscription's broadcast channel must be open");
    *name = broadcast_find_vacant(channel);
    accel_status status = *name ? ACCEL_OK : add_subscription(names, channel, name, segment);
    if (*name) {
        broadcast_subscribe(*name, overflow);
        bell_ring(&channel->shared->bell[ACCEL_SHM_SENDERS]); /* one may await subscribers */
    }
    return status;
}

accel_status opening_obtain(struct names *names, const struct accel_msg_open *request,
                            struct name **name, uint32_t *segment)
{
    *name = NULL;
    *segment = NO_SEGMENT;
    accel_status status = check_request(request);
    if (status != ACCEL_OK)
        return status;
    struct name *found = names_find(names, request->name);
    if (request->kind == ACCEL_SHM_SUBSCRIPTION)
        return obtain_subscription(names, found, request->overflow, name, segment);
    if (found && found->kind != request->kind)
        return fail(ACCEL_FAILED_PRECONDITION, "the name %s is taken by a %s",
                    quoted(found->text).text, name_noun(found->kind));
    if (request->kind == ACCEL_SHM_VARIABLE && request->pool)
        return obtain_replica(names, found, request->pool, name);
    if (found && found->kind == ACCEL_SHM_GROUP)
        return obtain_group(names, request, found, name, segment);
    bool resets = request->reset && (request->kind == ACCEL_SHM_CHANNEL ||
                                     request->kind == ACCEL_SHM_BROADCAST_CHANNEL);
    if (!found || (resets && found->kind == ACCEL_SHM_CHANNEL && found->handles == 0))
        return create(names, request, found, name, segment);
    status = check_agrees(found, request);
    if (status != ACCEL_OK)
        return status;
    if (resets)
        reset(names, found, request->roles);
    *name = found;
    return ACCEL_OK;
}
