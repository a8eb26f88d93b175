/* Slabs: binding records to blocks, and taking the space back when every block is free. */
#ifndef ACCELD_SLABS_H
#define ACCELD_SLABS_H

#include "daemon/acceld/heap.h"
#include "shm/block.h"

struct shelf {
    uint32_t bucket; /* 0 if unused */
    uint32_t blocks; /* in all its slabs */
};

struct slabs {
    struct heap *heap;
    struct accel_shm_slab *table; /* the trusted copy, which the daemon's region uses */
    uint8_t *idle_sweeps;
    struct ids ids;
    struct shelf shelves[ACCEL_SHM_MAX_SHELVES];
    uint32_t shelf_count;
};

/* Takes over the slabs that the store lists. */
accel_status slabs_open(struct slabs *slabs, struct heap *heap);
void slabs_close(struct slabs *slabs);

static inline uint32_t slab_first_record(uint32_t slab)
{
    return slab * ACCEL_SHM_SLAB_RECORDS;
}

/* Runs the body for every record that has a block. `break` leaves only the present slab. */
#define FOR_EACH_RECORD(index, slabs)                                                              \
    FOR_EACH_ID (slab_, &(slabs)->ids)                                                             \
        for (uint32_t index = slab_first_record(slab_),                                            \
                      end_ = (index) + slab_field(&(slabs)->table[slab_], blocks);                 \
             (index) < end_; (index)++)

/* Makes `blocks` free blocks of a range, which goes back to the heap if that fails. */
accel_status slabs_carve(struct slabs *slabs, struct block_class class, uint32_t blocks,
                         struct heap_range range);

/* Gives a slab's range back to the heap, if all its blocks are free. */
bool slabs_retire(struct slabs *slabs, uint32_t slab);

/* Retires the slabs that have been empty for a few sweeps, and says whether there were any. */
bool slabs_sweep(struct slabs *slabs);

/* Sees to it that the block of a record, which may be untrusted, is never used again once it is
 * released: its segment hands out nothing more, and goes when it is empty. False if there is no
 * such record. */
bool slabs_quarantine(struct slabs *slabs, uint32_t record);

/* Does the same for a GPU segment whose descriptor neither this daemon nor any member has, and says
 * whether it is one. */
bool slabs_condemn_if_lost(struct slabs *slabs, uint32_t window);

/* Corrects the open bits, which a process that died may have left clear. */
void slabs_reopen(struct slabs *slabs);

/* How many blocks a bucket has, free or not. */
uint64_t slabs_population(const struct slabs *slabs, uint32_t bucket);

#endif
