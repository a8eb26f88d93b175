#include "daemon/acceld/names.h"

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

struct name *names_find(const struct names *names, const char *text)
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

struct name *names_insert(struct names *names, const struct name *fields)
{
    struct name *name = malloc(sizeof *name);
    if (name)
        *name = *fields;
    if (!name || !tsearch(name, &names->by_text, compare_text)) {
        if (name_has_ring(fields))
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
    if (name_has_ring(name))
        name->ring_range = (struct heap_range){shared->ring_offset, name_ring_bytes(name)};
    name->has_fifos = home_has_fifos(names->home, name->index);
    return name->ring.capacity - 1 < name_most_capacity(name->kind) &&
           (!name_has_ring(name) ||
            heap_take_at(names->growth->slabs->heap, ACCEL_SHM_CONTROL_POOL, name->ring_range));
}

static accel_status adopt(struct names *names, uint32_t index)
{
    const struct accel_shm_name *shared = region_name(&names->store->region, index);
    struct name name = {.index = index, .kind = atomic_load(&shared->kind)};
    memcpy(name.text, shared->text, sizeof name.text - 1);
    if (!name_noun(name.kind) || check_object_name(name.text) != ACCEL_OK)
        return ACCEL_OK;
    if (name.kind == ACCEL_SHM_SUBSCRIPTION ||
        (name.kind == ACCEL_SHM_GROUP && atomic_load(&shared->is_superseded)))
        name_hide(&name);
    if (name.kind == ACCEL_SHM_VARIABLE && shared->replica_pool)
        name_make_replica(&name, shared->original % ACCEL_SHM_MAX_NAMES, shared->replica_pool);
    if (names_find(names, name.text) ||
        (name.kind != ACCEL_SHM_VARIABLE && !adopt_ring(names, &name, shared)))
        return ACCEL_OK;
    return names_insert(names, &name) ? ACCEL_OK : fail_no_memory();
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
        if (name->replica_pool && (!original || name_length(original) == 0))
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
    if (name_has_ring(name))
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
    else if (name_length(name) == 0)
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

void names_empty_channel(struct names *names, struct name *name)
{
    struct actor *actor = &names->store->actor;
    if (name_has_ring(name))
        ring_empty(actor, &name->ring);
    FOR_EACH_IN_ROSTER (each, name)
        ring_empty(actor, &each->ring);
    names_ring(names, name);
}

accel_status names_remove(struct names *names, const char *text)
{
    struct name *name = names_find(names, text);
    if (!name || name->kind == ACCEL_SHM_GROUP || name_is_hidden(name))
        return fail(ACCEL_NOT_FOUND, "there is no channel or variable %s", quoted(text).text);
    if (name->kind == ACCEL_SHM_SERVICE)
        return fail(ACCEL_FAILED_PRECONDITION,
                    "a service holds nothing of its own, and %s goes when it is closed",
                    quoted(text).text);
    if (name->kind != ACCEL_SHM_VARIABLE)
        names_empty_channel(names, name);
    else if (!clear_variable(&names->store->actor, &name->shared->value.word))
        return fail(ACCEL_INTERRUPTED, "the variable %s keeps being written", quoted(text).text);
    names_tidy(names, name);
    return ACCEL_OK;
}

accel_status names_supersede(struct names *names, struct name *name)
{
    atomic_store(&name->shared->is_superseded, 1);
    tdelete(name, &names->by_text, compare_text);
    name_hide(name);
    /* A name that is missing from the tree is still freed when it is closed. */
    return tsearch(name, &names->by_text, compare_text) ? ACCEL_OK : fail_no_memory();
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
    return name_is_hidden(name) ? NULL : name->text;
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
        .length = name->kind == ACCEL_SHM_SERVICE ? ports_count_calls(name) : name_length(name),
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
