#include "daemon/acceld/growth.h"

#include "base/clock.h"
#include "base/text.h"
#include "daemon/acceld/trim.h"

#define SMALLEST_BATCH (64 * KIB)
#define LARGEST_BATCH (8 * MIB)
#define LARGEST_SPARE (64 * MIB)
#define SMALLEST_GPU_SEGMENT (8 * MIB)
#define DISPLACED_LATELY (2 * SECOND)
#define ALWAYS_INDULGED (32 * MIB)

static struct heap *heap_of(const struct growth *growth)
{
    return growth->slabs->heap;
}

static uint32_t pool_of(struct block_class class)
{
    return class.bucket & ACCEL_SHM_POOL_MASK;
}

static bool is_on_gpu(uint32_t pool)
{
    return pool & ACCEL_SHM_POOL_GPU;
}

static uint64_t reserved_for(const struct growth *growth, uint32_t pool)
{
    return is_on_gpu(pool) ? heap_of(growth)->gpu_bytes : heap_of(growth)->reserved_bytes;
}

/* Refuses at once, and with every cache intact, what could not fit if the domain held nothing else.
 */
static accel_status check_possible(const struct growth *growth, uint32_t pool, uint64_t bytes)
{
    if (!heap_is_pool(pool))
        return fail(ACCEL_INVALID_ARGUMENT, "there is no pool %#x", (unsigned)pool);
    if (bytes > BLOCK_MAX_BYTES)
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "cannot reserve %s: that is more memory than there is", bytes_text(bytes).text);
    if (bytes <= LARGEST_BATCH)
        return ACCEL_OK;
    return heap_check_room(heap_of(growth), pool, bytes, heap_of(growth)->reserved_bytes);
}

static struct displaced *find_displaced(struct growth *growth, struct block_class class)
{
    for (size_t i = 0; i < GROWTH_MEMORY; i++)
        if (growth->displaced[i].class.bucket == class.bucket &&
            growth->displaced[i].class.bytes == class.bytes)
            return &growth->displaced[i];
    return NULL;
}

static bool displace(struct growth *growth, uint32_t slab, uint32_t segment)
{
    const struct accel_shm_slab *entry = &growth->slabs->table[slab];
    struct block_class class = {slab_field(entry, block_bytes), slab_field(entry, bucket)};
    if (!slabs_retire(growth->slabs, slab))
        return false;
    if (heap_of(growth)->segments[segment].keeper)
        return true; /* a reserve is there so that the pool does not grow, whatever takes turns */
    struct displaced *note = find_displaced(growth, class);
    if (!note)
        note = &growth->displaced[growth->next_displaced++ % GROWTH_MEMORY];
    *note = (struct displaced){class, clock_now()};
    return true;
}

/* Sizes that take turns, as in a training step, would take each other's slabs for ever, with a call
 * to the daemon each time. So one that comes straight back may have new memory, up to a quarter
 * more. */
static bool should_indulge(struct growth *growth, struct block_class class, uint64_t bytes)
{
    const struct displaced *note = find_displaced(growth, class);
    uint64_t reserved = reserved_for(growth, class.bucket);
    uint64_t indulged = growth->indulged_bytes[is_on_gpu(class.bucket)];
    uint64_t needed_anyway = reserved - min_u64(reserved, indulged);
    return note && clock_now() - note->when < DISPLACED_LATELY &&
           indulged + bytes <= needed_anyway / 4 + ALWAYS_INDULGED;
}

/* Retires the pool's empty slabs until one of `bytes` fits, and a batch's worth has been freed. */
static bool displace_for(struct growth *growth, uint32_t pool, uint64_t bytes)
{
    struct slabs *slabs = growth->slabs;
    bool fits = false;
    uint64_t freed = 0;
    FOR_EACH_ID (slab, &slabs->ids) {
        const struct accel_shm_slab *entry = &slabs->table[slab];
        uint32_t segment = heap_segment_at(slabs->heap, slab_field(entry, offset));
        uint64_t slab_bytes = slab_field(entry, blocks) * slab_field(entry, block_bytes);
        if ((slab_field(entry, bucket) & ACCEL_SHM_POOL_MASK) != pool ||
            !displace(growth, slab, segment))
            continue;
        struct heap_range trial;
        if (!fits && heap_take_from(slabs->heap, segment, bytes, &trial)) {
            heap_give(slabs->heap, trial);
            fits = true;
        }
        freed += slab_bytes;
        if (fits && freed >= min_u64(reserved_for(growth, pool) / 16, LARGEST_BATCH))
            break;
    }
    return fits;
}

static bool retire_empty_slabs(struct growth *growth)
{
    bool any = false;
    FOR_EACH_ID (slab, &growth->slabs->ids)
        any |= slabs_retire(growth->slabs, slab);
    return any;
}

bool growth_release_idle(struct growth *growth)
{
    uint64_t before = heap_of(growth)->reserved_bytes;
    retire_empty_slabs(growth);
    heap_trim(heap_of(growth), 0);
    return heap_of(growth)->reserved_bytes < before;
}

void growth_release_pool(struct growth *growth, uint32_t pool)
{
    FOR_EACH_ID (slab, &growth->slabs->ids)
        if ((slab_field(&growth->slabs->table[slab], bucket) & ACCEL_SHM_POOL_MASK) == pool)
            slabs_retire(growth->slabs, slab);
    heap_trim(heap_of(growth), pool);
}

/* Enough that a size in steady use needs few calls, and little enough that a rare one wastes
 * little. */
static uint64_t batch_blocks(const struct growth *growth, struct block_class class)
{
    const uint64_t shelf_blocks = (uint64_t)ACCEL_SHM_SLAB_RECORDS * ACCEL_SHM_SHELF_SLABS;
    uint64_t least = min_u64(SMALLEST_BATCH / class.bytes, ACCEL_SHM_SLAB_RECORDS);
    uint64_t most = min_u64(LARGEST_BATCH / class.bytes, shelf_blocks);
    uint64_t blocks =
        min_u64(max_u64(slabs_population(growth->slabs, class.bucket) / 8, least), most);
    return max_u64(blocks, 1);
}

/* Carves up to `wanted` blocks from free space, in smaller slabs if the gaps are small. */
static accel_status carve(struct growth *growth, struct block_class class, uint64_t wanted,
                          bool *carved)
{
    uint64_t blocks = min_u64(wanted, ACCEL_SHM_SLAB_RECORDS);
    while (blocks > 0 && wanted >= blocks) {
        struct heap_range range;
        if (!heap_take(heap_of(growth), pool_of(class), blocks * class.bytes, &range)) {
            blocks = *carved ? 0 : blocks / 2;
            continue;
        }
        /* Rounding the range up may have made room for more. */
        uint64_t fitting = min_u64(range.bytes / class.bytes, ACCEL_SHM_SLAB_RECORDS);
        if (slabs_carve(growth->slabs, class, (uint32_t)fitting, range) != ACCEL_OK)
            return *carved ? ACCEL_OK : error_status();
        *carved = true;
        wanted -= blocks;
    }
    return ACCEL_OK;
}

static accel_status carve_batch(struct growth *growth, struct block_class class, uint64_t blocks,
                                bool *carved)
{
    accel_status status = carve(growth, class, blocks, carved);
    if (status != ACCEL_OK && retire_empty_slabs(growth)) /* other sizes may have every record */
        status = carve(growth, class, blocks, carved);
    return status;
}

/* A segment holds an eighth of what its size has already, so that there are few segments, and
 * little is left over at their ends. Near a limit, it is no larger than it must be. */
static uint64_t segment_bytes(const struct growth *growth, struct block_class class)
{
    uint64_t population = slabs_population(growth->slabs, class.bucket);
    uint64_t blocks =
        min_u64(max_u64(population / 8, population >= 2), LARGEST_SPARE / class.bytes);
    /* A size that keeps coming, as a model's layers do, gets as many as fill whole huge pages: two
     * of 3 MiB, say. That is eight at most. */
    uint64_t grain = min_u64(class.bytes & -class.bytes, ACCEL_SHM_HUGE_PAGE);
    if (class.bytes >= ACCEL_SHM_HUGE_PAGE / 2 && blocks > 0)
        blocks = align_up(blocks, ACCEL_SHM_HUGE_PAGE / grain);
    uint64_t ample = blocks * class.bytes;
    if (blocks <= 1 || (class.bucket & ACCEL_SHM_POOL_MUST_LOCK) ||
        heap_check_room(heap_of(growth), pool_of(class), 2 * ample, 0) != ACCEL_OK)
        return class.bytes;
    return ample;
}

accel_status growth_add_blocks(struct growth *growth, uint32_t pool, uint64_t bytes,
                               uint32_t *segment)
{
    *segment = NO_SEGMENT;
    bool is_cells = pool == (ACCEL_SHM_CONTROL_POOL | ACCEL_SHM_BUCKET_CELLS);
    accel_status status = check_possible(growth, is_cells ? ACCEL_SHM_CONTROL_POOL : pool, bytes);
    if (status != ACCEL_OK)
        return status;
    struct block_class class = block_class_of(pool, bytes);
    uint64_t blocks = batch_blocks(growth, class);
    bool carved = false;
    status = carve_batch(growth, class, blocks, &carved);
    if (status != ACCEL_OK || carved)
        return status;

    uint64_t slab_bytes = min_u64(blocks, ACCEL_SHM_SLAB_RECORDS) * class.bytes;
    if (should_indulge(growth, class, slab_bytes) &&
        heap_begin_segment(heap_of(growth), pool_of(class), slab_bytes, 0, segment) == ACCEL_OK) {
        growth->indulged_bytes[false] += heap_of(growth)->segments[*segment].bytes;
        return ACCEL_OK;
    }
    if (displace_for(growth, pool_of(class), class.bytes))
        return carve(growth, class, blocks, &carved);
    heap_trim(heap_of(growth), pool_of(class)); /* what was freed is of no use here */
    return heap_begin_segment(heap_of(growth), pool_of(class), segment_bytes(growth, class), 0,
                              segment);
}

/* Each GPU segment is a descriptor in every process that uses it, so they grow with what the pool
 * has, by a quarter. Quarantined ones do not count, or each death would waste more than the last.
 * A large block gets one to itself. */
static uint64_t gpu_segment_bytes(const struct growth *growth, struct block_class class)
{
    const struct heap *heap = heap_of(growth);
    uint64_t pool_bytes = 0;
    FOR_EACH_ID (id, &heap->ids)
        if (heap->segments[id].pool == pool_of(class) && segment_is_open(&heap->segments[id]))
            pool_bytes += heap->segments[id].bytes;
    uint64_t ample =
        min_u64(max_u64(pool_bytes / 4, SMALLEST_GPU_SEGMENT), LARGEST_SHARED_GPU_SEGMENT);
    return max_u64(ample / class.bytes, 1) * class.bytes;
}

/* Making and mapping a segment is slow, so those that are empty stay until they have been idle, or
 * the GPU is full. */
accel_status growth_add_gpu_blocks(struct growth *growth, uint32_t pool, uint64_t bytes,
                                   uint64_t *shortage)
{
    struct block_class class = block_class_of(pool, bytes);
    uint64_t blocks = batch_blocks(growth, class);
    bool carved = false;
    *shortage = 0;
    accel_status status = carve_batch(growth, class, blocks, &carved);
    if (status != ACCEL_OK || carved)
        return status;
    uint64_t ample = gpu_segment_bytes(growth, class);
    if (should_indulge(growth, class, ample))
        growth->indulged_bytes[true] += ample;
    else if (displace_for(growth, pool, class.bytes))
        return carve(growth, class, blocks, &carved);
    *shortage = ample;
    return ACCEL_OK;
}

accel_status growth_take_control(struct growth *growth, uint64_t bytes, struct heap_range *range,
                                 uint32_t *segment)
{
    *segment = NO_SEGMENT;
    if (heap_take(heap_of(growth), ACCEL_SHM_CONTROL_POOL, bytes, range))
        return ACCEL_OK;
    return heap_begin_segment(heap_of(growth), ACCEL_SHM_CONTROL_POOL, bytes, 0, segment);
}

accel_status growth_reserve(struct growth *growth, uint32_t pool, uint64_t bytes, uint32_t member,
                            uint32_t *segment)
{
    *segment = NO_SEGMENT;
    accel_status status = check_possible(growth, pool, bytes);
    if (status != ACCEL_OK)
        return status;
    return heap_begin_segment(heap_of(growth), pool, max_u64(bytes, 1), member, segment);
}

void growth_sweep(struct growth *growth)
{
    if (slabs_sweep(growth->slabs))
        growth->indulged_bytes[false] = growth->indulged_bytes[true] = 0;
    heap_sweep(heap_of(growth));
}
