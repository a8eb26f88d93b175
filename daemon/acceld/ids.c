#include "daemon/acceld/ids.h"

#include <stdlib.h>

bool ids_init(struct ids *ids, uint32_t limit)
{
    *ids = (struct ids){.used = calloc(limit / 64, sizeof(uint64_t)), .limit = limit};
    return ids->used != NULL;
}

void ids_free(struct ids *ids)
{
    free(ids->used);
}

/* The first index from `from` on whose bit is `wanted`, or `end`. */
static uint32_t search(const struct ids *ids, uint32_t from, uint32_t end, bool wanted)
{
    while (from < end) {
        uint64_t word = wanted ? ids->used[from / 64] : ~ids->used[from / 64];
        if (word >> from % 64)
            return from + (uint32_t)__builtin_ctzll(word >> from % 64);
        from += 64 - from % 64;
    }
    return end;
}

bool ids_find(struct ids *ids, uint32_t from, uint32_t *id)
{
    ids->lowest_free = search(ids, ids->lowest_free, ids->limit, false);
    *id = search(ids, from > ids->lowest_free ? from : ids->lowest_free, ids->limit, false);
    return *id < ids->limit;
}

void ids_take(struct ids *ids, uint32_t id)
{
    ids->used[id / 64] |= (uint64_t)1 << id % 64;
    if (id >= ids->end)
        ids->end = id + 1;
}

void ids_give(struct ids *ids, uint32_t id)
{
    ids->used[id / 64] &= ~((uint64_t)1 << id % 64);
    if (id < ids->lowest_free)
        ids->lowest_free = id;
}

uint32_t ids_next(const struct ids *ids, uint32_t from)
{
    return search(ids, from, ids->end, true);
}
