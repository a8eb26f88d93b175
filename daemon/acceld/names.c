#include "daemon/acceld/names.h"

#include <accel/call.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/acceld/groups.h"
#include "shm/bell.h"
#include "shm/value.h"

static int compare_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

static struct name *find(const struct names *names, const char *text)
{
    void *const *node = tfind(text, &names->by_text, compare_text);
    return node ? *node : NULL;
}

static uint32_t *count_of_kind(struct names *names, const struct name *name)
{
    enum accel_shm_name_kind kind = name->kind;
    if (name->replica_pool)
        return &names->replicas;
    if (kind == ACCEL_SHM_GROUP)
        return &names->groups;
    if (kind == ACCEL_SHM_SERVICE)
        return &names->services;
    if (kind == ACCEL_SHM_SUBSCRIPTION)
        return &names->subscriptions;
    return kind == ACCEL_SHM_VARIABLE ? &names->variables : &names->channels;
}

/* NULL for what is no kind. */
static const char *noun_of(uint32_t kind)
{
    static const char *const nouns[] = {[ACCEL_SHM_CHANNEL] = "channel",
                                        [ACCEL_SHM_VARIABLE] = "variable",
                                        [ACCEL_SHM_GROUP] = "group",
                                        [ACCEL_SHM_SERVICE] = "service",
                                        [ACCEL_SHM_BROADCAST_CHANNEL] = "broadcast channel",
                                        [ACCEL_SHM_SUBSCRIPTION] = "subscription"};
    return kind < ARRAY_LENGTH(nouns) ? nouns[kind] : NULL;
}

/* Whether it has slots in the heap. */
static bool has_ring(const struct name *name)
{
    return name->kind != ACCEL_SHM_VARIABLE && name->kind != ACCEL_SHM_BROADCAST_CHANNEL;
}

static uint32_t most_capacity(enum accel_shm_name_kind kind)
{
    if (kind == ACCEL_SHM_SUBSCRIPTION)
        return ACCEL_CHANNEL_MAX_CAPACITY + ACCEL_SHM_SPARE_SLOTS;
    return kind == ACCEL_SHM_SERVICE ? ACCEL_SERVICE_MAX_CAPACITY : ACCEL_CHANNEL_MAX_CAPACITY;
}

static uint32_t default_capacity(enum accel_shm_name_kind kind)
{
    return kind == ACCEL_SHM_SERVICE ? ACCEL_SERVICE_DEFAULT_CAPACITY
                                     : ACCEL_CHANNEL_DEFAULT_CAPACITY;
}

static uint64_t ring_bytes(const struct name *name)
{
    uint32_t slots = name->ring.capacity;
    if (name->kind == ACCEL_SHM_SERVICE)
        return align_up(accel_shm_calls_offset(slots) + slots * sizeof(struct accel_shm_call),
                        HEAP_GRAIN);
    return align_up(name->kind == ACCEL_SHM_GROUP ? accel_shm_group_bytes(slots)
                                                  : slots * sizeof(accel_shm_slot),
                    HEAP_GRAIN);
}

/* A subscription has a text that no request can have. So does a superseded group, which stays until
 * it is closed. */
static void hide_text(struct name *name)
{
    snprintf(name->text, sizeof name->text, "\n%u", (unsigned)name->index);
}

/* A replica has such a text too, by which its readers find it. */
static void make_replica(struct name *name, uint32_t original, uint32_t pool)
{
    name->original = original;
    name->replica_pool = pool;
    snprintf(name->text, sizeof name->text, "\n%u in %x", (unsigned)original, (unsigned)pool);
}

static bool is_hidden(const struct name *name)
{
    return name->text[0] == '\n';
}

/* Enters a copy of a name whose index, text and ring range are not in use. The range goes back to
 * the heap on failure. */
static struct name *insert(struct names *names, const struct name *fields)
{
    struct name *name = malloc(sizeof *name);
    if (name)
        *name = *fields;
    if (!name || !tsearch(name, &names->by_text, compare_text)) {
        if (has_ring(fields))
            heap_give(names->growth->slabs->heap, fields->ring_range);
        free(name);
        return NULL;
    }
    name->shared = region_name(&names->store->region, name->index);
    name->ring.cursor = name->shared->cursor;
    name->ring.slots = (accel_shm_slot *)(names->store->region.heap + name->ring_range.offset);
    names->by_index[name->index] = name;
    ids_take(&names->ids, name->index);
    ++*count_of_kind(names, name);
    return name;
}

/* A broadcast channel has all but the slots. */
static bool adopt_ring(struct names *names, struct name *name, const struct accel_shm_name *shared)
{
    name->ring.capacity = shared->capacity;
    name->drops_oldest = shared->drops_oldest != 0;
    if (has_ring(name))
        name->ring_range = (struct heap_range){shared->ring_offset, ring_bytes(name)};
    name->has_fifos = home_has_fifos(names->home, name->index);
    return name->ring.capacity - 1 < most_capacity(name->kind) &&
           (!has_ring(name) ||
            heap_take_at(names->growth->slabs->heap, ACCEL_SHM_CONTROL_POOL, name->ring_range));
}

static accel_status adopt(struct names *names, uint32_t index)
{
    const struct accel_shm_name *shared = region_name(&names->store->region, index);
    struct name name = {.index = index, .kind = atomic_load(&shared->kind)};
    memcpy(name.text, shared->text, sizeof name.text - 1);
    if (!noun_of(name.kind) || check_object_name(name.text) != ACCEL_OK)
        return ACCEL_OK;
    if (name.kind == ACCEL_SHM_SUBSCRIPTION ||
        (name.kind == ACCEL_SHM_GROUP && atomic_load(&shared->is_superseded)))
        hide_text(&name);
    if (name.kind == ACCEL_SHM_VARIABLE && shared->replica_pool)
        make_replica(&name, shared->original % ACCEL_SHM_MAX_NAMES, shared->replica_pool);
    if (find(names, name.text) ||
        (name.kind != ACCEL_SHM_VARIABLE && !adopt_ring(names, &name, shared)))
        return ACCEL_OK;
    return insert(names, &name) ? ACCEL_OK : fail_no_memory();
}

accel_status names_open(struct names *names, struct growth *growth, const struct home *home)
{
    names->growth = growth;
    names->store = growth->slabs->heap->store;
    names->home = home;
    accel_status status = ids_init(&names->ids, ACCEL_SHM_MAX_NAMES) &&
                                  ids_init(&names->ports.ids, ACCEL_SHM_MAX_PORTS)
                              ? ACCEL_OK
                              : fail_no_memory();
    uint32_t count = store_entries(names->store, ACCEL_SHM_NAMES, sizeof(struct accel_shm_name),
                                   ACCEL_SHM_MAX_NAMES);
    for (uint32_t index = 0; index < count && status == ACCEL_OK; index++)
        status = adopt(names, index);
    if (status == ACCEL_OK)
        broadcasts_adopt(names);
    return status;
}

void names_close(struct names *names)
{
    tdestroy(names->by_text, free);
    ids_free(&names->ids);
    ids_free(&names->ports.ids);
}

static uint32_t length_of(const struct name *name)
{
    if (name->kind == ACCEL_SHM_CHANNEL)
        return ring_length(&name->ring);
    return name->kind == ACCEL_SHM_VARIABLE && slot_record(atomic_load(&name->shared->value.word));
}

/* An update that gets in first keeps the old value alive in the new, so that is tried again; but
 * members must not be able to keep the daemon here. */
static bool clear_variable(struct actor *actor, accel_shm_slot *slot)
{
    enum { MOST_TRIES = 1000 };
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        uint64_t seen = atomic_load(slot);
        if (!slot_record(seen) || value_clear(actor, slot, seen))
            return true;
    }
    return false;
}

void names_sweep(struct names *names)
{
    if (names->replicas == 0)
        return;
    FOR_EACH_ID (index, &names->ids) {
        const struct name *name = names->by_index[index];
        const struct name *original = names->by_index[name->original];
        if (name->replica_pool && (!original || length_of(original) == 0))
            clear_variable(&names->store->actor, &name->shared->value.word);
    }
}

static void erase(struct names *names, struct name *name)
{
    if (name->has_fifos)
        home_remove_fifos(names->home, name->index);
    if (name->kind == ACCEL_SHM_GROUP)
        group_empty(&names->store->actor, name);
    atomic_store(&name->shared->kind, 0);
    if (has_ring(name))
        heap_give(names->growth->slabs->heap, name->ring_range);
    tdelete(name, &names->by_text, compare_text);
    names->by_index[name->index] = NULL;
    ids_give(&names->ids, name->index);
    --*count_of_kind(names, name);
    free(name);
}

/* The channel goes first, since a successor deletes the subscriptions that no list has. */
static void tidy_broadcast(struct names *names, struct name *channel)
{
    if (channel->handles > 0 || broadcast_count_subscribers(channel) > 0)
        return;
    struct name *next = channel->roster.next;
    erase(names, channel);
    for (struct name *each; (each = next);) {
        next = each->roster.next;
        ring_empty(&names->store->actor, &each->ring);
        erase(names, each);
    }
}

static void tidy_subscription(struct names *names, struct name *subscription)
{
    struct name *channel = subscription->roster.channel;
    broadcast_unsubscribe(&names->store->actor, subscription);
    if (!channel) {
        erase(names, subscription);
        return;
    }
    names_ring_sides(names, channel); /* a sender may be waiting for room there */
    tidy_broadcast(names, channel);
}

void names_tidy(struct names *names, struct name *name)
{
    if (name->handles > 0)
        return;
    if (name->replica_pool)
        clear_variable(&names->store->actor, &name->shared->value.word);
    if (name->kind == ACCEL_SHM_SUBSCRIPTION)
        tidy_subscription(names, name);
    else if (name->kind == ACCEL_SHM_BROADCAST_CHANNEL)
        tidy_broadcast(names, name);
    else if (length_of(name) == 0)
        erase(names, name);
}

void names_ring_fifo(const struct names *names, _Atomic uint32_t *pollers, uint32_t owner,
                     unsigned fifo)
{
    int fd = bell_is_armed(pollers) ? home_open_fifo(names->home, owner, fifo) : -1;
    if (fd >= 0) {
        bell_ring_fifo(pollers, fd);
        close(fd);
    }
}

void names_ring_sides(const struct names *names, const struct name *name)
{
    /* A member that died between disarming a bell and waking is covered by the sleep's timeout. */
    for (unsigned side = 0; side < ACCEL_SHM_SIDES; side++)
        bell_ring(&name->shared->bell[side]);
    for (unsigned fifo = 0; name->has_fifos && fifo < ACCEL_SHM_FIFOS; fifo++)
        names_ring_fifo(names, bell_pollers(name->shared->bell, fifo), name->index, fifo);
}

void names_ring(const struct names *names, const struct name *name)
{
    names_ring_sides(names, name);
    ports_alert(names, name);
    if (name->kind == ACCEL_SHM_BROADCAST_CHANNEL)
        FOR_EACH_IN_ROSTER (each, name)
            names_ring_sides(names, each);
}

static void empty_channel(struct names *names, struct name *name)
{
    struct actor *actor = &names->store->actor;
    if (has_ring(name))
        ring_empty(actor, &name->ring);
    FOR_EACH_IN_ROSTER (each, name)
        ring_empty(actor, &each->ring);
    names_ring(names, name);
}

accel_status names_remove(struct names *names, const char *text)
{
    struct name *name = find(names, text);
    if (!name || name->kind == ACCEL_SHM_GROUP || is_hidden(name))
        return fail(ACCEL_NOT_FOUND, "there is no channel or variable %s", quoted(text).text);
    if (name->kind == ACCEL_SHM_SERVICE)
        return fail(ACCEL_FAILED_PRECONDITION,
                    "a service holds nothing of its own, and %s goes when it is closed",
                    quoted(text).text);
    if (name->kind != ACCEL_SHM_VARIABLE)
        empty_channel(names, name);
    else if (!clear_variable(&names->store->actor, &name->shared->value.word))
        return fail(ACCEL_INTERRUPTED, "the variable %s keeps being written", quoted(text).text);
    names_tidy(names, name);
    return ACCEL_OK;
}

static accel_status check_request(const struct accel_msg_open *request)
{
    if (request->kind == ACCEL_SHM_GROUP)
        return group_check_request(request);
    /* A subscriber has no role in the channel itself. */
    uint32_t lowest_roles = request->kind == ACCEL_SHM_BROADCAST_CHANNEL ? 0 : ACCEL_SEND;
    if (!noun_of(request->kind) || request->roles < lowest_roles ||
        request->roles > (ACCEL_SEND | ACCEL_RECV))
        return fail(ACCEL_INVALID_ARGUMENT, "unknown kind of name, or roles");
    if (request->kind != ACCEL_SHM_VARIABLE && request->capacity > most_capacity(request->kind))
        return fail(ACCEL_INVALID_ARGUMENT, "the capacity is %u, and the limit is %u",
                    (unsigned)request->capacity, (unsigned)most_capacity(request->kind));
    if (request->overflow > ACCEL_OVERFLOW_DROP_OLDEST)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown overflow %u", (unsigned)request->overflow);
    return check_object_name(request->name);
}

static accel_status check_agrees(const struct name *name, const struct accel_msg_open *request)
{
    if (request->capacity != 0 && request->capacity != name->ring.capacity)
        return fail(ACCEL_FAILED_PRECONDITION, "the %s %s exists with capacity %u, not %u",
                    noun_of(name->kind), quoted(name->text).text, (unsigned)name->ring.capacity,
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
    if (status == ACCEL_OK && has_ring(&fields)) {
        fields.drops_oldest = request->overflow == ACCEL_OVERFLOW_DROP_OLDEST;
        status =
            growth_take_control(names->growth, ring_bytes(&fields), &fields.ring_range, segment);
    }
    if (status != ACCEL_OK || *segment != NO_SEGMENT)
        return status;
    if (replaces)
        names_remove(names, fields.text);
    if (find(names, fields.text)) {
        heap_give(names->growth->slabs->heap, fields.ring_range);
        return fail(ACCEL_DATA_LOSS, "the channel %s is damaged, and cannot be emptied",
                    quoted(fields.text).text);
    }
    *name = insert(names, &fields);
    if (!*name)
        return fail_no_memory();
    publish(*name, fields.text);
    return ACCEL_OK;
}

static void reset(struct names *names, struct name *name, uint32_t roles)
{
    for (unsigned side = 0; side < ACCEL_SHM_SIDES; side++)
        atomic_store(&name->shared->gone[side], ACCEL_OK);
    if (name->kind == ACCEL_SHM_CHANNEL || roles & ACCEL_SEND) /* no subscriber empties another */
        empty_channel(names, name);
}

static accel_status supersede(struct names *names, struct name *name)
{
    atomic_store(&name->shared->is_superseded, 1);
    tdelete(name, &names->by_text, compare_text);
    hide_text(name);
    /* A name that is missing from the tree is still freed when it is closed. */
    return tsearch(name, &names->by_text, compare_text) ? ACCEL_OK : fail_no_memory();
}

static accel_status obtain_group(struct names *names, const struct accel_msg_open *request,
                                 struct name *found, struct name **name, uint32_t *segment)
{
    if (group_gives_way(found, request))
        return supersede(names, found) == ACCEL_OK ? create(names, request, NULL, name, segment)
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
    make_replica(&fields, original->index, pool);
    *name = find(names, fields.text);
    if (*name)
        return ACCEL_OK;
    if (find_entry(names, &fields.index) != ACCEL_OK)
        return error_status();
    *name = insert(names, &fields);
    if (!*name)
        return fail_no_memory();
    publish(*name, original->text);
    return ACCEL_OK;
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
        status =
            growth_take_control(names->growth, ring_bytes(&fields), &fields.ring_range, segment);
    if (status != ACCEL_OK || *segment != NO_SEGMENT)
        return status;
    hide_text(&fields);
    *name = insert(names, &fields);
    if (!*name)
        return fail_no_memory();
    publish(*name, channel->text);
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

accel_status names_obtain(struct names *names, const struct accel_msg_open *request,
                          struct name **name, uint32_t *segment)
{
    *name = NULL;
    *segment = NO_SEGMENT;
    accel_status status = check_request(request);
    if (status != ACCEL_OK)
        return status;
    struct name *found = find(names, request->name);
    if (request->kind == ACCEL_SHM_SUBSCRIPTION)
        return obtain_subscription(names, found, request->overflow, name, segment);
    if (found && found->kind != request->kind)
        return fail(ACCEL_FAILED_PRECONDITION, "the name %s is taken by a %s",
                    quoted(found->text).text, noun_of(found->kind));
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

accel_status names_make_fifos(struct names *names, struct name *name)
{
    name->has_fifos = true;
    return home_make_fifos(names->home, name->index);
}

/* The text under which it is listed, or NULL if it is not. */
static const char *listed_text(const struct name *name)
{
    if (name->roster.channel && name->handles > 0)
        return name->roster.channel->text;
    return is_hidden(name) ? NULL : name->text;
}

accel_status names_describe(const struct names *names, uint32_t from, struct accel_msg_reply *reply)
{
    uint32_t index = ids_next(&names->ids, from);
    while (index < names->ids.end && !listed_text(names->by_index[index]))
        index = ids_next(&names->ids, index + 1);
    if (index >= names->ids.end)
        return fail(ACCEL_NOT_FOUND, "there are no more names");
    const struct name *name = names->by_index[index];
    bool is_variable = name->kind == ACCEL_SHM_VARIABLE;
    snprintf(reply->text, sizeof reply->text, "%s", listed_text(name));
    reply->entry = (struct accel_msg_entry){
        .index = index,
        .kind = name->kind,
        .open = {name->open[ACCEL_SHM_SENDERS], name->open[ACCEL_SHM_RECEIVERS]},
        .capacity = name->ring.capacity,
        .length = name->kind == ACCEL_SHM_SERVICE ? ports_count_calls(name) : length_of(name),
        .version = is_variable ? value_version(atomic_load(&name->shared->value.word)) : 0,
        .dropped = atomic_load(&name->shared->dropped)};
    if (name->kind == ACCEL_SHM_CHANNEL) {
        reply->entry.received = ring_passed(&name->ring, ACCEL_SHM_RECEIVERS);
        reply->entry.sent = ring_passed(&name->ring, ACCEL_SHM_SENDERS);
    }
    if (name->kind == ACCEL_SHM_BROADCAST_CHANNEL || name->kind == ACCEL_SHM_SUBSCRIPTION)
        broadcast_describe(name, &reply->entry);
    return ACCEL_OK;
}
