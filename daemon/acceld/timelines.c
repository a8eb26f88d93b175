#include "daemon/acceld/timelines.h"

#include "shm/timeline.h"

static struct store *store_of(const struct timelines *timelines)
{
    return timelines->slabs->heap->store;
}

static struct accel_shm_timeline *shared_entry(const struct timelines *timelines, uint32_t index)
{
    return timeline_at(&store_of(timelines)->region, index);
}

accel_status timelines_open(struct timelines *timelines, struct slabs *slabs,
                            const struct members *members)
{
    timelines->slabs = slabs;
    timelines->holders = members;
    if (!ids_init(&timelines->ids, ACCEL_SHM_MAX_TIMELINES))
        return fail_no_memory();
    uint32_t count = store_entries(store_of(timelines), ACCEL_SHM_TIMELINES,
                                   sizeof(struct accel_shm_timeline), ACCEL_SHM_MAX_TIMELINES);
    for (uint32_t index = 1; index < count; index++) {
        uint64_t owner = atomic_load(&shared_entry(timelines, index)->owner);
        uint32_t member = owner_member(owner);
        if (owner == 0)
            continue;
        ids_take(&timelines->ids, index);
        if (member < ACCEL_SHM_MAX_MEMBERS && ids_has(&members->ids, member))
            timelines->members[index] = (uint16_t)member;
    }
    return ACCEL_OK;
}

void timelines_close(struct timelines *timelines)
{
    ids_free(&timelines->ids);
}

static void note_if_lost(const struct region *region, uint64_t point, bool *tells_loss)
{
    if (point_state(region, point) == POINT_LOST)
        tells_loss[point_timeline(point)] = true;
}

/* Once a point is lost, nobody starts to copy it to another record. A dead member's GPU may write
 * to its timeline late, so this takes the one that failed longest ago. */
static bool find_forgotten(const struct timelines *timelines, uint32_t *found)
{
    const struct region *region = &store_of(timelines)->region;
    bool tells_loss[ACCEL_SHM_MAX_TIMELINES] = {false};
    FOR_EACH_RECORD (index, timelines->slabs) {
        note_if_lost(region, atomic_load(&record_at(region, index)->ready), tells_loss);
        note_if_lost(region, atomic_load(&record_at(region, index)->source), tells_loss);
    }
    *found = 0;
    FOR_EACH_ID (index, &timelines->ids)
        if (timelines->members[index] == 0 && !tells_loss[index] &&
            (*found == 0 || timelines->failure_number[index] < timelines->failure_number[*found]))
            *found = index;
    return *found != 0;
}

accel_status timelines_add(struct timelines *timelines, uint32_t member, uint32_t *index)
{
    struct store *store = store_of(timelines);
    if (!ids_find(&timelines->ids, 1, index) && !find_forgotten(timelines, index))
        return fail(
            ACCEL_RESOURCE_EXHAUSTED,
            "the domain has its limit of %d streams, with those whose lost tensors are still held",
            ACCEL_SHM_MAX_TIMELINES - 1);
    /* All at once, since each member registers the table as a whole. */
    if (store->extent[ACCEL_SHM_TIMELINES] < TIMELINE_TABLE_BYTES &&
        store_add_entry(store, ACCEL_SHM_TIMELINES, 0, TIMELINE_TABLE_BYTES) != ACCEL_OK)
        return error_status();
    /* Values run on from one owner to the next, so an old record's point stays passed. */
    struct accel_shm_timeline *timeline = shared_entry(timelines, *index);
    uint64_t start = atomic_load(&timeline->begun) + 1;
    atomic_store(&timeline->completed, start);
    atomic_store(&timeline->submitted, start);
    atomic_store(&timeline->begun, start);
    atomic_store(&timeline->owner, point_at(member, start));
    timelines->members[*index] = (uint16_t)member;
    ids_take(&timelines->ids, *index);
    return ACCEL_OK;
}

/* Free records too, since a block keeps its last point when it is released. */
static void quarantine_lost(struct timelines *timelines)
{
    const struct region *region = &store_of(timelines)->region;
    FOR_EACH_RECORD (index, timelines->slabs)
        if (point_state(region, atomic_load(&record_at(region, index)->ready)) == POINT_LOST)
            slabs_quarantine(timelines->slabs, index);
}

/* Whether a holder's own GPU work, which no timeline counts, may be writing the block. */
static bool is_exposed(const struct region *region, uint32_t index)
{
    if (!record_exists(region, index) ||
        !(slab_field(record_slab(region, index), bucket) & ACCEL_SHM_POOL_GPU))
        return false;
    uint8_t kind = record_at(region, index)->kind;
    return kind == ACCEL_SHM_ALIASED ||
           (kind == ACCEL_SHM_EXPOSED && record_has_one_holder(region, index));
}

static void quarantine_exposed(struct timelines *timelines, uint32_t member)
{
    const struct region *region = &store_of(timelines)->region;
    FOR_EACH_ID (page, &timelines->holders->pages) {
        if (timelines->holders->owners[page] != (ACCEL_SHM_OWNER_CELLS | member))
            continue;
        for (size_t i = 0; i < ACCEL_SHM_PAGE_CELLS; i++) {
            uint32_t index = cell_load(&region_page(region, page)->cells[i]);
            if (is_exposed(region, index))
                slabs_quarantine(timelines->slabs, index);
        }
    }
}

void timelines_remove_member(struct timelines *timelines, uint32_t member)
{
    const uint64_t failures_before = timelines->failures;
    bool is_first = true;
    FOR_EACH_ID (index, &timelines->ids) {
        if (timelines->members[index] != member)
            continue;
        if (is_first) /* while a successor could still tell that the member had a stream */
            quarantine_exposed(timelines, member);
        is_first = false;
        struct accel_shm_timeline *timeline = shared_entry(timelines, index);
        uint64_t owner = atomic_load(&timeline->owner);
        timelines->members[index] = 0;
        /* The exchange fails if a waiter has abandoned it meanwhile. */
        if (!timeline_abandon(timeline, owner) &&
            atomic_compare_exchange_strong(&timeline->owner, &owner, 0))
            ids_give(&timelines->ids, index);
        else
            timelines->failure_number[index] = ++timelines->failures;
    }
    if (timelines->failures != failures_before)
        quarantine_lost(timelines);
}

void timelines_sweep(struct timelines *timelines)
{
    FOR_EACH_ID (index, &timelines->ids)
        if (timelines->members[index] == 0)
            timeline_abandon(shared_entry(timelines, index), 0);
}
