#include "daemon/acceld/slabs.h"

#include <stdlib.h>
#include <string.h>

#include "shm/timeline.h"

#define SLAB_RECORD_BYTES (ACCEL_SHM_SLAB_RECORDS * sizeof(struct accel_shm_record))
#define SLAB_ORIGIN_BYTES (ACCEL_SHM_SLAB_RECORDS * sizeof(uint64_t))

enum { IDLE_SWEEPS = 2 };

static struct region *region_of(const struct slabs *slabs)
{
    return &slabs->heap->store->region;
}

static struct accel_shm_slab *shared_entry(const struct slabs *slabs, uint32_t slab)
{
    return (struct accel_shm_slab *)region_table(region_of(slabs), ACCEL_SHM_SLABS) + slab;
}

static _Atomic uint64_t *state_of(const struct slabs *slabs, uint32_t slab, uint32_t position)
{
    return &record_at(region_of(slabs), slab_first_record(slab) + position)->state;
}

static struct heap_range range_of(const struct accel_shm_slab *slab)
{
    return (struct heap_range){
        slab_field(slab, offset),
        align_up(slab_field(slab, blocks) * slab_field(slab, block_bytes), HEAP_GRAIN)};
}

/* The number of blocks goes last, so that a successor never finds half an entry. */
static void copy_entry(struct accel_shm_slab *to, const struct accel_shm_slab *from)
{
    atomic_store(&to->offset, atomic_load(&from->offset));
    atomic_store(&to->block_bytes, atomic_load(&from->block_bytes));
    atomic_store(&to->bucket, atomic_load(&from->bucket));
    atomic_store(&to->blocks, atomic_load(&from->blocks));
}

/* Frees the records that have a block and are retired, and tells allocators. */
static void open_records(struct slabs *slabs, uint32_t slab)
{
    for (uint32_t i = 0; i < slab_field(&slabs->table[slab], blocks); i++) {
        uint64_t retired = ACCEL_SHM_RETIRED;
        atomic_compare_exchange_strong(state_of(slabs, slab, i), &retired, 0);
    }
    block_reopen_slab(region_of(slabs), slab_first_record(slab));
}

static void add_slab(struct slabs *slabs, uint32_t slab, const struct accel_shm_slab *entry)
{
    struct shelf *shelf = &slabs->shelves[slab / ACCEL_SHM_SHELF_SLABS];
    copy_entry(&slabs->table[slab], entry);
    slabs->idle_sweeps[slab] = 0;
    ids_take(&slabs->ids, slab);
    shelf->bucket = slab_field(entry, bucket);
    shelf->blocks += slab_field(entry, blocks);
    atomic_store(&record_shelf(region_of(slabs), slab_first_record(slab))->bucket, shelf->bucket);
    open_records(slabs, slab);
}

static uint32_t segment_of(const struct slabs *slabs, uint32_t slab)
{
    return heap_segment_at(slabs->heap, slab_field(&slabs->table[slab], offset));
}

/* No allocator wants this bucket. The store comes before the release of any block that must not be
 * taken, and so pairs with the check that follows block_claim(). */
static void close_slab(struct slabs *slabs, uint32_t slab)
{
    uint32_t closed = slab_field(&slabs->table[slab], bucket) | ACCEL_SHM_BUCKET_CLOSED;
    atomic_store(&slabs->table[slab].bucket, closed);
    atomic_store(&shared_entry(slabs, slab)->bucket, closed);
}

static void adopt_slab(struct slabs *slabs, uint32_t slab)
{
    struct accel_shm_slab entry;
    copy_entry(&entry, shared_entry(slabs, slab));
    uint32_t bucket = slab_field(&entry, bucket) & ~(uint32_t)ACCEL_SHM_BUCKET_CLOSED;
    atomic_store(&entry.bucket, bucket);
    bool is_readable = !(bucket & ACCEL_SHM_BUCKET_CELLS) || !(bucket & ACCEL_SHM_POOL_GPU);
    uint32_t shelf_bucket = slabs->shelves[slab / ACCEL_SHM_SHELF_SLABS].bucket;
    uint64_t block_bytes = slab_field(&entry, block_bytes);
    if (slab_field(&entry, blocks) - 1 < ACCEL_SHM_SLAB_RECORDS && block_bytes <= BLOCK_MAX_BYTES &&
        slab_is_of(&entry, block_class_of(bucket & (ACCEL_SHM_POOL_MASK | ACCEL_SHM_BUCKET_CELLS),
                                          block_bytes)) &&
        (shelf_bucket == 0 || shelf_bucket == bucket) && is_readable &&
        heap_take_at(slabs->heap, bucket & ACCEL_SHM_POOL_MASK, range_of(&entry))) {
        add_slab(slabs, slab, &entry);
        if (!segment_is_open(&slabs->heap->segments[segment_of(slabs, slab)]))
            close_slab(slabs, slab);
    }
}

/* Gives a slab's entry and records their pages, with every record retired. */
static accel_status prepare_slab(struct slabs *slabs, uint32_t slab)
{
    struct store *store = slabs->heap->store;
    if (store_add_entry(store, ACCEL_SHM_SLABS, slab, sizeof(struct accel_shm_slab)) != ACCEL_OK ||
        store_add_entry(store, ACCEL_SHM_RECORDS, slab, SLAB_RECORD_BYTES) != ACCEL_OK ||
        store_add_entry(store, ACCEL_SHM_ORIGINS, slab, SLAB_ORIGIN_BYTES) != ACCEL_OK)
        return error_status();
    for (uint32_t i = 0; i < ACCEL_SHM_SLAB_RECORDS; i++) {
        struct accel_shm_record *record = record_at(region_of(slabs), slab_first_record(slab) + i);
        atomic_store_explicit(&record->state, ACCEL_SHM_RETIRED, memory_order_relaxed);
        atomic_store_explicit(&record->ready, 0, memory_order_relaxed);
        atomic_store_explicit(&record->source, 0, memory_order_relaxed);
    }
    return ACCEL_OK;
}

accel_status slabs_open(struct slabs *slabs, struct heap *heap)
{
    slabs->heap = heap;
    slabs->table = calloc(ACCEL_SHM_MAX_SLABS, sizeof *slabs->table);
    slabs->idle_sweeps = calloc(ACCEL_SHM_MAX_SLABS, sizeof *slabs->idle_sweeps);
    if (!slabs->table || !slabs->idle_sweeps || !ids_init(&slabs->ids, ACCEL_SHM_MAX_SLABS))
        return fail_no_memory();
    struct region *region = region_of(slabs);
    region->slabs = slabs->table;
    /* Shelf 0 stays unused, so that record 0 can mean none, and is where hints start out. */
    slabs->shelf_count = (uint32_t)max_u64(
        1, min_u64(atomic_load(&region->header->shelf_count), ACCEL_SHM_MAX_SHELVES));
    uint32_t count = store_entries(heap->store, ACCEL_SHM_SLABS, sizeof(struct accel_shm_slab),
                                   slabs->shelf_count * ACCEL_SHM_SHELF_SLABS);
    for (uint32_t slab = ACCEL_SHM_SHELF_SLABS; slab < count; slab++)
        adopt_slab(slabs, slab);
    return prepare_slab(slabs, 0);
}

void slabs_close(struct slabs *slabs)
{
    ids_free(&slabs->ids);
    free(slabs->idle_sweeps);
    free(slabs->table);
}

/* Its whole part of each table becomes accessible at once, so that a member who has seen the shelf
 * can follow any bit that is set on it later. */
static accel_status add_shelf(struct slabs *slabs)
{
    struct store *store = slabs->heap->store;
    uint64_t slab_count = (slabs->shelf_count + 1ULL) * ACCEL_SHM_SHELF_SLABS;
    if (slabs->shelf_count == ACCEL_SHM_MAX_SHELVES)
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "the domain has used up its %d records, which is the limit on live tensors",
                    ACCEL_SHM_MAX_RECORDS);
    accel_status status = store_add_entry(store, ACCEL_SHM_SHELVES, slabs->shelf_count,
                                          sizeof(struct accel_shm_shelf));
    if (status != ACCEL_OK)
        return status;
    store_extend(store, ACCEL_SHM_SLABS, slab_count * sizeof(struct accel_shm_slab));
    store_extend(store, ACCEL_SHM_RECORDS, slab_count * SLAB_RECORD_BYTES);
    store_extend(store, ACCEL_SHM_ORIGINS, slab_count * SLAB_ORIGIN_BYTES);
    /* Pairs with block_search(). */
    atomic_store(&store->region.header->shelf_count, ++slabs->shelf_count);
    return ACCEL_OK;
}

/* The lowest shelf of that bucket that has an unused slab, or 0. */
static uint32_t find_shelf(const struct slabs *slabs, uint32_t bucket)
{
    static_assert(ACCEL_SHM_SHELF_SLABS == 64, "a shelf is one word of the slabs' ids");
    for (uint32_t shelf = 1; shelf < slabs->shelf_count; shelf++)
        if (slabs->shelves[shelf].bucket == bucket && slabs->ids.used[shelf] != UINT64_MAX)
            return shelf;
    return 0;
}

static accel_status choose_slab(struct slabs *slabs, uint32_t bucket, uint32_t *slab)
{
    uint32_t shelf = find_shelf(slabs, bucket);
    if (!shelf)
        shelf = find_shelf(slabs, 0);
    if (!shelf) {
        shelf = slabs->shelf_count;
        if (add_shelf(slabs) != ACCEL_OK)
            return error_status();
    }
    ids_find(&slabs->ids, shelf * ACCEL_SHM_SHELF_SLABS, slab);
    return prepare_slab(slabs, *slab);
}

accel_status slabs_carve(struct slabs *slabs, struct block_class class, uint32_t blocks,
                         struct heap_range range)
{
    uint32_t slab = 0;
    accel_status status = choose_slab(slabs, class.bucket, &slab);
    if (status != ACCEL_OK) {
        heap_give(slabs->heap, range);
        return status;
    }
    if (class.bucket & ACCEL_SHM_BUCKET_CELLS)
        memset(region_of(slabs)->heap + range.offset, 0, range.bytes);
    struct accel_shm_slab entry = {.offset = range.offset,
                                   .block_bytes = class.bytes,
                                   .bucket = class.bucket,
                                   .blocks = blocks};
    copy_entry(shared_entry(slabs, slab), &entry);
    add_slab(slabs, slab, &entry);
    return ACCEL_OK;
}

/* Whether no stream can touch the blocks of a slab whose records are retired, or else their memory
 * will not be handed out again. */
static bool is_left_by_streams(struct slabs *slabs, uint32_t slab)
{
    const struct region *region = region_of(slabs);
    for (uint32_t i = 0; i < slab_field(&slabs->table[slab], blocks); i++) {
        uint32_t index = slab_first_record(slab) + i;
        enum point_state state = point_state(region, atomic_load(&record_at(region, index)->ready));
        if (state == POINT_PENDING)
            return false;
        if (state == POINT_LOST)
            slabs_quarantine(slabs, index);
    }
    return true;
}

/* Wins each record from the allocators. Looks first, since a CAS would take their cache lines. */
static bool retire_records(struct slabs *slabs, uint32_t slab)
{
    uint32_t blocks = slab_field(&slabs->table[slab], blocks);
    for (uint32_t i = 0; i < blocks; i++)
        if (atomic_load(state_of(slabs, slab, i)) != 0)
            return false;
    for (uint32_t i = 0; i < blocks; i++) {
        uint64_t free_state = 0;
        if (!atomic_compare_exchange_strong(state_of(slabs, slab, i), &free_state,
                                            ACCEL_SHM_RETIRED)) {
            open_records(slabs, slab);
            return false;
        }
    }
    if (is_left_by_streams(slabs, slab))
        return true;
    open_records(slabs, slab);
    return false;
}

bool slabs_retire(struct slabs *slabs, uint32_t slab)
{
    static const struct accel_shm_slab unused;
    if (!retire_records(slabs, slab))
        return false;
    struct shelf *shelf = &slabs->shelves[slab / ACCEL_SHM_SHELF_SLABS];
    struct accel_shm_shelf *shared_shelf = record_shelf(region_of(slabs), slab_first_record(slab));
    atomic_store(&shared_entry(slabs, slab)->blocks, 0);
    copy_entry(shared_entry(slabs, slab), &unused);
    atomic_fetch_and(&shared_shelf->open, ~record_shelf_bit(slab_first_record(slab)));
    shelf->blocks -= slab_field(&slabs->table[slab], blocks);
    if (shelf->blocks == 0) {
        shelf->bucket = 0;
        atomic_store(&shared_shelf->bucket, 0);
    }
    heap_give(slabs->heap, range_of(&slabs->table[slab]));
    copy_entry(&slabs->table[slab], &unused);
    ids_give(&slabs->ids, slab);
    return true;
}

static void condemn(struct slabs *slabs, uint32_t segment)
{
    if (slabs->heap->segments[segment].flags & ACCEL_SHM_SEGMENT_CONDEMNED)
        return;
    heap_mark(slabs->heap, segment, ACCEL_SHM_SEGMENT_CONDEMNED);
    FOR_EACH_ID (slab, &slabs->ids)
        if (segment_of(slabs, slab) == segment)
            close_slab(slabs, slab);
}

bool slabs_quarantine(struct slabs *slabs, uint32_t record)
{
    if (!record_exists(region_of(slabs), record))
        return false;
    condemn(slabs, segment_of(slabs, record / ACCEL_SHM_SLAB_RECORDS));
    return true;
}

bool slabs_condemn_if_lost(struct slabs *slabs, uint32_t window)
{
    const struct windows *windows = &slabs->heap->windows;
    if (windows->descriptor[window] >= 0 ||
        segment_has_attachments(windows->store->fd, window_offset(window), ACCEL_SHM_WINDOW_BYTES))
        return false;
    condemn(slabs, windows->segment[window]);
    return true;
}

/* Reads and clears the slab's touched bit. A busy slab can be empty whenever the daemon looks. */
static bool was_touched(struct slabs *slabs, uint32_t slab)
{
    _Atomic uint64_t *touched = &record_shelf(region_of(slabs), slab_first_record(slab))->touched;
    uint64_t bit = record_shelf_bit(slab_first_record(slab));
    return (atomic_load(touched) & bit) && (atomic_fetch_and(touched, ~bit) & bit);
}

bool slabs_sweep(struct slabs *slabs)
{
    FOR_EACH_ID (window, &slabs->heap->windows.ids)
        slabs_condemn_if_lost(slabs, window);
    bool any = false;
    FOR_EACH_ID (slab, &slabs->ids) {
        const struct segment *segment = &slabs->heap->segments[segment_of(slabs, slab)];
        if (!segment_is_open(segment))
            slabs_retire(slabs, slab);
        else if (was_touched(slabs, slab) || segment->keeper ||
                 atomic_load(state_of(slabs, slab, 0)) != 0)
            slabs->idle_sweeps[slab] = 0;
        else if (slabs->idle_sweeps[slab] < IDLE_SWEEPS - 1)
            slabs->idle_sweeps[slab]++;
        else
            any |= slabs_retire(slabs, slab);
    }
    return any;
}

void slabs_reopen(struct slabs *slabs)
{
    FOR_EACH_ID (slab, &slabs->ids) {
        uint32_t first = slab_first_record(slab);
        if (!(atomic_load(&record_shelf(region_of(slabs), first)->open) & record_shelf_bit(first)))
            block_reopen_slab(region_of(slabs), first);
    }
}

uint64_t slabs_population(const struct slabs *slabs, uint32_t bucket)
{
    uint64_t blocks = 0;
    for (uint32_t shelf = 1; shelf < slabs->shelf_count; shelf++)
        blocks += slabs->shelves[shelf].bucket == bucket ? slabs->shelves[shelf].blocks : 0;
    return blocks;
}
