/* A recount cannot stop anybody, so it finds out afterwards whether it was disturbed. It marks the
 * records, skips those that a thread has announced, and counts cells. Whoever announces a record
 * later clears its mark. So where a mark survives, no cell naming that record has changed, and the
 * tally is exact. Every access here is seq_cst, and pairs with intent_announce(). */
#include "daemon/acceld/repair.h"

#include <stdlib.h>

struct recount {
    struct repair_scope scope;
    struct region *region;
    bool checks_all;
    uint32_t *tally; /* by record */
    struct accel_msg_check found;
};

static _Atomic uint64_t *state_of(const struct recount *recount, uint32_t index)
{
    return &record_at(recount->region, index)->state;
}

/* Marks the records that have all the bits in `wanted`, and returns their number. */
static uint64_t mark(struct recount *recount, uint64_t wanted)
{
    uint64_t marked = 0;
    FOR_EACH_RECORD (index, recount->scope.slabs) {
        _Atomic uint64_t *word = state_of(recount, index);
        uint64_t state = atomic_load(word);
        while ((state & wanted) == wanted &&
               !atomic_compare_exchange_weak(word, &state, state | ACCEL_SHM_MARK))
            continue;
        marked += (state & wanted) == wanted;
    }
    return marked;
}

static void unmark_announced(struct recount *recount)
{
    const struct members *members = recount->scope.members;
    FOR_EACH_ID (id, &members->pages) {
        if (!(members->owners[id] & ACCEL_SHM_OWNER_INTENTS))
            continue;
        union accel_shm_page *page = region_page(recount->region, id);
        for (size_t stack = 0; stack < ACCEL_SHM_PAGE_STACKS; stack++) {
            for (size_t level = 0; level < ACCEL_SHM_INTENT_LEVELS; level++) {
                uint32_t index = atomic_load(&page->stacks[stack].level[level]);
                if (index && record_exists(recount->region, index))
                    atomic_fetch_and(state_of(recount, index), ~ACCEL_SHM_MARK);
            }
        }
    }
}

static void tally_one(struct recount *recount, uint32_t index)
{
    if (index && record_exists(recount->region, index))
        recount->tally[index]++;
}

static void tally_cells(struct recount *recount, const accel_shm_cell *cells, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        tally_one(recount, atomic_load(&cells[i]));
}

static void tally_name(struct recount *recount, const struct name *name)
{
    if (name->kind == ACCEL_SHM_BROADCAST_CHANNEL) /* the rings are its subscriptions' */
        return;
    if (name->kind == ACCEL_SHM_VARIABLE)
        tally_one(recount, slot_record(atomic_load(&name->shared->value.word)));
    for (uint32_t i = 0; i < name->ring.capacity; i++) {
        const accel_shm_slot *slot = name->kind == ACCEL_SHM_SERVICE
                                         ? &calls_after(&name->ring)[i].state
                                         : &name->ring.slots[i];
        tally_one(recount, slot_record(atomic_load(slot)));
    }
}

/* A free record's cells are all empty, so no state needs to be consulted. */
static void tally_all(struct recount *recount)
{
    const struct repair_scope *scope = &recount->scope;
    FOR_EACH_ID (id, &scope->members->pages)
        if (scope->members->owners[id] & ACCEL_SHM_OWNER_CELLS)
            tally_cells(recount, region_page(recount->region, id)->cells, ACCEL_SHM_PAGE_CELLS);
    FOR_EACH_ID (id, &scope->names->ids)
        tally_name(recount, scope->names->by_index[id]);
    FOR_EACH_ID (id, &scope->exports->ids)
        tally_cells(recount, &exports_cells(scope->exports)[id], 1);
    FOR_EACH_RECORD (index, scope->slabs) {
        const struct accel_shm_slab *slab = record_slab(recount->region, index);
        tally_cells(recount, &record_at(recount->region, index)->link, 1);
        if (slab_field(slab, bucket) & ACCEL_SHM_BUCKET_CELLS)
            tally_cells(recount, record_block(recount->region, index),
                        slab_field(slab, block_bytes) / sizeof(accel_shm_cell));
    }
}

/* Says whether the mark had survived. */
static bool settle(struct recount *recount, uint32_t index)
{
    struct actor *actor = &recount->scope.members->store->actor;
    uint64_t state = atomic_load(state_of(recount, index));
    uint64_t count = state & ACCEL_SHM_COUNT_MASK;
    bool is_excused = recount->checks_all && (state & ACCEL_SHM_SUSPECT);
    uint32_t tally = recount->tally[index];
    if (!(state & ACCEL_SHM_MARK))
        return false;
    /* Announced without clearing the mark, in case this daemon dies while tearing down. */
    atomic_store(intent_at(actor, 0), index);
    uint64_t exact = ACCEL_SHM_USED | (state & ACCEL_SHM_SUPERSEDED) | tally;
    bool settled = atomic_compare_exchange_strong(state_of(recount, index), &state, exact);
    if (settled && tally == 0)
        record_tear_down(actor, 0, index);
    intent_retract(actor, 0);

    if (settled && count < tally)
        recount->found.too_low++;
    else if (settled && (count > tally || tally == 0) && !is_excused)
        recount->found.too_high++;
    else if (settled)
        recount->found.matched++;
    return settled;
}

/* A cell that names a free record may just have been emptied. Taking the record makes it a suspect,
 * of which the next recount can be sure. */
static void suspect_if_named(struct recount *recount, uint32_t index)
{
    uint64_t free_state = 0;
    if (recount->tally[index] > 0)
        atomic_compare_exchange_strong(state_of(recount, index), &free_state,
                                       ACCEL_SHM_USED | ACCEL_SHM_SUSPECT);
}

/* Recounts the records that have the bits in `wanted`. */
static accel_status recount_records(struct repair_scope scope, uint64_t wanted,
                                    struct accel_msg_check *found)
{
    struct recount recount = {.scope = scope,
                              .region = &scope.members->store->region,
                              .checks_all = !(wanted & ACCEL_SHM_SUSPECT)};
    uint64_t unsettled = mark(&recount, wanted);
    *found = (struct accel_msg_check){.busy = unsettled};
    if (unsettled == 0 && !recount.checks_all)
        return ACCEL_OK;
    recount.tally = calloc(slab_first_record(scope.slabs->ids.end) + 1, sizeof *recount.tally);
    if (!recount.tally)
        return fail_no_memory();
    unmark_announced(&recount);
    tally_all(&recount);
    FOR_EACH_RECORD (index, scope.slabs) {
        /* A daemon that died while checking has left marks on other records too. */
        bool was_counted = (atomic_load(state_of(&recount, index)) & wanted) == wanted;
        if (settle(&recount, index))
            unsettled -= was_counted && unsettled > 0;
        else if (recount.checks_all)
            suspect_if_named(&recount, index);
    }
    free(recount.tally);
    *found = recount.found;
    found->busy = unsettled;
    return ACCEL_OK;
}

/* Tearing a record down disturbs its children, so it goes on while it frees something. */
static bool recount_suspects(struct repair_scope scope, uint64_t *too_low)
{
    for (int round = 0; round < ACCEL_SHM_INTENT_LEVELS; round++) {
        struct accel_msg_check found;
        if (recount_records(scope, ACCEL_SHM_USED | ACCEL_SHM_SUSPECT, &found) != ACCEL_OK)
            return false;
        *too_low += found.too_low;
        if (found.busy == 0 || found.too_high == 0)
            return found.busy == 0;
    }
    return false;
}

bool repair_suspects(struct repair_scope scope)
{
    uint64_t too_low = 0;
    return recount_suspects(scope, &too_low);
}

accel_status repair_check(struct repair_scope scope, struct accel_msg_check *found)
{
    repair_suspects(scope); /* what a death has left is no fault */
    accel_status status = recount_records(scope, ACCEL_SHM_USED, found);
    if (status == ACCEL_OK)
        recount_suspects(scope, &found->too_low);
    return status;
}
