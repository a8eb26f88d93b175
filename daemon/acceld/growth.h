/* Finding room: in free space, in the empty slabs of other sizes, or in a new segment.
 *
 * Each function here either meets the need at once, or begins a segment and stores it in *segment,
 * which is otherwise NO_SEGMENT. The caller fills that, and then asks again. */
#ifndef ACCELD_GROWTH_H
#define ACCELD_GROWTH_H

#include "daemon/acceld/slabs.h"

enum { GROWTH_MEMORY = 64 };

struct growth {
    struct slabs *slabs;
    /* The sizes whose slabs were lately taken for others, and how much the pools have grown since
     * so that such sizes need not take them back. */
    struct displaced {
        struct block_class class;
        int64_t when;
    } displaced[GROWTH_MEMORY];
    unsigned next_displaced;
    uint64_t indulged_bytes[2]; /* on the host, and on GPUs */
};

/* Carves more blocks for `bytes` in a pool, which may have ACCEL_SHM_BUCKET_CELLS added. */
accel_status growth_add_blocks(struct growth *growth, uint32_t pool, uint64_t bytes,
                               uint32_t *segment);

/* The same for a GPU's pool, where a member must make the segment: *shortage is then the best size
 * for it, and otherwise 0. */
accel_status growth_add_gpu_blocks(struct growth *growth, uint32_t pool, uint64_t bytes,
                                   uint64_t *shortage);

/* Takes a range of control memory. */
accel_status growth_take_control(struct growth *growth, uint64_t bytes, struct heap_range *range,
                                 uint32_t *segment);

/* Always begins a segment, which the member keeps. */
accel_status growth_reserve(struct growth *growth, uint32_t pool, uint64_t bytes, uint32_t member,
                            uint32_t *segment);

/* Gives back at once all that is empty, on the host, and says whether there was any. */
bool growth_release_idle(struct growth *growth);

/* The same for one pool. */
void growth_release_pool(struct growth *growth, uint32_t pool);

/* Gives idle memory back. Called about once a second. */
void growth_sweep(struct growth *growth);

#endif
