/* Hands out the lowest unused index of a table, so that the table's used part stays short. */
#ifndef ACCELD_IDS_H
#define ACCELD_IDS_H

#include <stdbool.h>
#include <stdint.h>

struct ids {
    uint64_t *used; /* a bit for each */
    uint32_t limit;
    uint32_t lowest_free; /* or lower */
    uint32_t end;         /* above every index ever used */
};

/* `limit` is a multiple of 64. False if there is no memory. */
bool ids_init(struct ids *ids, uint32_t limit);
void ids_free(struct ids *ids);

/* The lowest unused index that is at least `from`, without taking it. False if there is none. */
bool ids_find(struct ids *ids, uint32_t from, uint32_t *id);

void ids_take(struct ids *ids, uint32_t id);
void ids_give(struct ids *ids, uint32_t id);

static inline bool ids_has(const struct ids *ids, uint32_t id)
{
    return id < ids->end && (ids->used[id / 64] >> id % 64 & 1);
}

/* The lowest index in use that is at least `from`, or `end`. */
uint32_t ids_next(const struct ids *ids, uint32_t from);

/* The body may give the index back. */
#define FOR_EACH_ID(id, ids)                                                                       \
    for (uint32_t id = ids_next(ids, 0); (id) < (ids)->end; (id) = ids_next(ids, (id) + 1))

#endif
