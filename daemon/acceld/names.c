#include "daemon/acceld/names.h"

#include <accel/channel.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static uint32_t *count_of_kind(struct names *names, enum accel_shm_name_kind kind)
{
    return kind == ACCEL_SHM_CHANNEL ? &names->channels : &names->variables;
}

static uint64_t ring_bytes(uint32_t capacity)
{
    return align_up(capacity * sizeof(accel_shm_slot), HEAP_GRAIN);
}

/* Enters a copy of a name whose index, text and ring range are not in use. The range goes back to
 * the heap on failure. */
static struct name *insert(struct names *names, const struct name *fields)
{
    struct name *name = malloc(sizeof *name);
    if (name)
        *name = *fields;
    if (!name || !tsearch(name, &names->by_text, compare_text)) {
        if (fields->kind == ACCEL_SHM_CHANNEL)
            heap_give(names->growth->slabs->heap, fields->ring_range);
        free(name);
        return NULL;
    }
    name->shared = region_name(&names->store->region, name->index);
    name->ring.cursor = name->shared->cursor;
    name->ring.slots = (accel_shm_slot *)(names->store->region.heap + name->ring_range.offset);
    names->by_index[name->index] = name;
    ids_take(&names->ids, name->index);
    ++*count_of_kind(names, name->kind);
    return name;
}

static bool adopt_ring(struct names *names, struct name *name, const struct accel_shm_name *shared)
{
    name->ring.capacity = shared->capacity;
    name->drops_oldest = shared->drops_oldest != 0;
    name->ring_range = (struct heap_range){shared->ring_offset, ring_bytes(name->ring.capacity)};
    name->has_fifos = home_has_fifos(names->home, name->index);
    return name->ring.capacity <= ACCEL_CHANNEL_MAX_CAPACITY &&
           heap_take_at(names->growth->slabs->heap, ACCEL_SHM_CONTROL_POOL, name->ring_range);
}

static accel_status adopt(struct names *names, uint32_t index)
{
    const struct accel_shm_name *shared = region_name(&names->store->region, index);
    struct name name = {.index = index, .kind = atomic_load(&shared->kind)};
    memcpy(name.text, shared->text, sizeof name.text - 1);
    if ((name.kind != ACCEL_SHM_CHANNEL && name.kind != ACCEL_SHM_VARIABLE) ||
        check_object_name(name.text) != ACCEL_OK || find(names, name.text) ||
        (name.kind == ACCEL_SHM_CHANNEL && !adopt_ring(names, &name, shared)))
        return ACCEL_OK;
    return insert(names, &name) ? ACCEL_OK : fail_no_memory();
}

accel_status names_open(struct names *names, struct growth *growth, const struct home *home)
{
    names->growth = growth;
    names->store = growth->slabs->heap->store;
    names->home = home;
    accel_status status = ids_init(&names->ids, ACCEL_SHM_MAX_NAMES) ? ACCEL_OK : fail_no_memory();
    uint32_t count = store_entries(names->store, ACCEL_SHM_NAMES, sizeof(struct accel_shm_name),
                                   ACCEL_SHM_MAX_NAMES);
    for (uint32_t index = 0; index < count && status == ACCEL_OK; index++)
        status = adopt(names, index);
    return status;
}

void names_close(struct names *names)
{
    tdestroy(names->by_text, free);
    ids_free(&names->ids);
}

static uint32_t length_of(const struct name *name)
{
    if (name->kind == ACCEL_SHM_CHANNEL)
        return ring_length(&name->ring);
    return slot_record(atomic_load(&name->shared->value.word)) != 0;
}

void names_tidy(struct names *names, struct name *name)
{
    if (name->handles > 0 || length_of(name) > 0)
        return;
    if (name->has_fifos)
        home_remove_fifos(names->home, name->index);
    atomic_store(&name->shared->kind, 0);
    if (name->kind == ACCEL_SHM_CHANNEL)
        heap_give(names->growth->slabs->heap, name->ring_range);
    tdelete(name, &names->by_text, compare_text);
    names->by_index[name->index] = NULL;
    ids_give(&names->ids, name->index);
    --*count_of_kind(names, name->kind);
    free(name);
}

void names_ring(const struct names *names, const struct name *name)
{
    /* A member that died between disarming a bell and waking is covered by the sleep's timeout. */
    for (unsigned side = 0; side < ACCEL_SHM_SIDES; side++)
        bell_ring(&name->shared->bell[side]);
    for (unsigned fifo = 0; name->has_fifos && fifo < ACCEL_SHM_FIFOS; fifo++) {
        _Atomic uint32_t *pollers = bell_pollers(name->shared->bell, fifo);
        int fd = bell_is_armed(pollers) ? home_open_fifo(names->home, name->index, fifo) : -1;
        if (fd >= 0) {
            bell_ring_fifo(pollers, fd);
            close(fd);
        }
    }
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

static void empty_channel(struct names *names, struct name *name)
{
    struct actor *actor = &names->store->actor;
    struct ring_place place;
    /* No more than it can hold, since senders may keep up. */
    for (uint32_t left = name->ring.capacity;
         left > 0 && ring_find(&name->ring, ACCEL_SHM_RECEIVERS, &place); left--)
        ring_discard(actor, &name->ring, place);
    names_ring(names, name);
}

accel_status names_remove(struct names *names, const char *text)
{
    struct name *name = find(names, text);
    if (!name)
        return fail(ACCEL_NOT_FOUND, "there is no channel or variable %s", quoted(text).text);
    if (name->kind == ACCEL_SHM_CHANNEL)
        empty_channel(names, name);
    else if (!clear_variable(&names->store->actor, &name->shared->value.word))
        return fail(ACCEL_INTERRUPTED, "the variable %s keeps being written", quoted(text).text);
    names_tidy(names, name);
    return ACCEL_OK;
}

static accel_status check_request(const struct accel_msg_open *request)
{
    if ((request->kind != ACCEL_SHM_CHANNEL && request->kind != ACCEL_SHM_VARIABLE) ||
        request->roles - 1 >= (ACCEL_SEND | ACCEL_RECV))
        return fail(ACCEL_INVALID_ARGUMENT, "unknown kind of name, or roles");
    if (request->capacity > ACCEL_CHANNEL_MAX_CAPACITY)
        return fail(ACCEL_INVALID_ARGUMENT, "the capacity is %u, and the limit is %d",
                    (unsigned)request->capacity, ACCEL_CHANNEL_MAX_CAPACITY);
    if (request->overflow > ACCEL_OVERFLOW_DROP_OLDEST)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown overflow %u", (unsigned)request->overflow);
    return check_object_name(request->name);
}

static accel_status check_agrees(const struct name *name, const struct accel_msg_open *request)
{
    if (request->capacity != 0 && request->capacity != name->ring.capacity)
        return fail(ACCEL_FAILED_PRECONDITION, "the channel %s exists with capacity %u, not %u",
                    quoted(name->text).text, (unsigned)name->ring.capacity,
                    (unsigned)request->capacity);
    if (request->overflow != ACCEL_OVERFLOW_DEFAULT &&
        (request->overflow == ACCEL_OVERFLOW_DROP_OLDEST) != name->drops_oldest)
        return fail(ACCEL_FAILED_PRECONDITION, "the channel %s exists, and on overflow it %s",
                    quoted(name->text).text, name->drops_oldest ? "drops the oldest" : "blocks");
    return ACCEL_OK;
}

static void publish(const struct name *name)
{
    struct accel_shm_name *shared = name->shared;
    memset(shared, 0, sizeof *shared);
    memset((void *)name->ring.slots, 0, name->ring_range.bytes);
    memcpy(shared->text, name->text, sizeof shared->text);
    shared->capacity = name->ring.capacity;
    shared->drops_oldest = name->drops_oldest;
    shared->ring_offset = name->ring_range.offset;
    atomic_store(&shared->kind, name->kind);
}

/* A name that it `replaces` goes only once nothing else can be refused. */
static accel_status create(struct names *names, const struct accel_msg_open *request,
                           struct name *replaces, struct name **name, uint32_t *segment)
{
    struct name fields = {.kind = request->kind};
    snprintf(fields.text, sizeof fields.text, "%s", request->name);
    if (!ids_find(&names->ids, 0, &fields.index))
        return fail(ACCEL_RESOURCE_EXHAUSTED, "the domain has its limit of %d names",
                    ACCEL_SHM_MAX_NAMES);
    accel_status status =
        store_add_entry(names->store, ACCEL_SHM_NAMES, fields.index, sizeof(struct accel_shm_name));
    if (status == ACCEL_OK && fields.kind == ACCEL_SHM_CHANNEL) {
        fields.ring.capacity =
            request->capacity ? request->capacity : ACCEL_CHANNEL_DEFAULT_CAPACITY;
        fields.drops_oldest = request->overflow == ACCEL_OVERFLOW_DROP_OLDEST;
        status = growth_take_control(names->growth, ring_bytes(fields.ring.capacity),
                                     &fields.ring_range, segment);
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
    publish(*name);
    return ACCEL_OK;
}

static void reset(struct names *names, struct name *name)
{
    for (unsigned side = 0; side < ACCEL_SHM_SIDES; side++)
        atomic_store(&name->shared->gone[side], ACCEL_OK);
    empty_channel(names, name);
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
    if (found && found->kind != request->kind)
        return fail(ACCEL_FAILED_PRECONDITION, "the name %s is taken by a %s",
                    quoted(found->text).text,
                    found->kind == ACCEL_SHM_CHANNEL ? "channel" : "variable");
    bool resets = request->reset && request->kind == ACCEL_SHM_CHANNEL;
    if (!found || (resets && found->handles == 0))
        return create(names, request, found, name, segment);
    status = check_agrees(found, request);
    if (status != ACCEL_OK)
        return status;
    if (resets)
        reset(names, found);
    *name = found;
    return ACCEL_OK;
}

accel_status names_make_fifos(struct names *names, struct name *name)
{
    name->has_fifos = true;
    return home_make_fifos(names->home, name->index);
}

accel_status names_describe(const struct names *names, uint32_t from, struct accel_msg_reply *reply)
{
    uint32_t index = ids_next(&names->ids, from);
    if (index >= names->ids.end)
        return fail(ACCEL_NOT_FOUND, "there are no more names");
    const struct name *name = names->by_index[index];
    bool is_variable = name->kind == ACCEL_SHM_VARIABLE;
    snprintf(reply->text, sizeof reply->text, "%s", name->text);
    reply->entry = (struct accel_msg_entry){
        .index = index,
        .kind = name->kind,
        .open = {name->open[ACCEL_SHM_SENDERS], name->open[ACCEL_SHM_RECEIVERS]},
        .capacity = name->ring.capacity,
        .length = length_of(name),
        .version = is_variable ? value_version(atomic_load(&name->shared->value.word)) : 0,
        .dropped = atomic_load(&name->shared->dropped)};
    return ACCEL_OK;
}
