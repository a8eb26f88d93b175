#include "profile/lookup.h"

#include <stdlib.h>

#include "base/hash.h"

enum { FIRST_CAPACITY = 64 };

static size_t home_of(const struct lookup *lookup, uint64_t key)
{
    return hash_word(0, key) & (lookup->capacity - 1);
}

/* The key's slot, or the free one where it would go. */
static struct lookup_slot *slot_for(const struct lookup *lookup, uint64_t key)
{
    size_t index = home_of(lookup, key);
    while (lookup->slots[index].value && lookup->slots[index].key != key)
        index = (index + 1) & (lookup->capacity - 1);
    return &lookup->slots[index];
}

void *lookup_find(const struct lookup *lookup, uint64_t key)
{
    return lookup->count ? slot_for(lookup, key)->value : NULL;
}

static bool grow(struct lookup *lookup)
{
    struct lookup larger = {.capacity = lookup->capacity ? 2 * lookup->capacity : FIRST_CAPACITY,
                            .count = lookup->count};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < lookup->capacity; i++)
        if (lookup->slots[i].value)
            *slot_for(&larger, lookup->slots[i].key) = lookup->slots[i];
    free(lookup->slots);
    *lookup = larger;
    return true;
}

bool lookup_put(struct lookup *lookup, uint64_t key, void *value)
{
    if (2 * lookup->count >= lookup->capacity && !grow(lookup))
        return false;
    struct lookup_slot *slot = slot_for(lookup, key);
    lookup->count += !slot->value;
    *slot = (struct lookup_slot){key, value};
    return true;
}

/* Later entries close the gap, so the table never fills with the dead. */
void *lookup_take(struct lookup *lookup, uint64_t key)
{
    struct lookup_slot *slot = lookup->count ? slot_for(lookup, key) : NULL;
    void *value = slot ? slot->value : NULL;
    if (!value)
        return NULL;
    const size_t mask = lookup->capacity - 1;
    size_t gap = (size_t)(slot - lookup->slots);
    for (size_t next = (gap + 1) & mask; lookup->slots[next].value; next = (next + 1) & mask) {
        if (((next - home_of(lookup, lookup->slots[next].key)) & mask) >= ((next - gap) & mask)) {
            lookup->slots[gap] = lookup->slots[next];
            gap = next;
        }
    }
    lookup->slots[gap].value = NULL;
    lookup->count--;
    return value;
}

void lookup_free(struct lookup *lookup, void (*free_value)(void *value))
{
    for (size_t i = 0; free_value && i < lookup->capacity; i++)
        if (lookup->slots[i].value)
            free_value(lookup->slots[i].value);
    free(lookup->slots);
    *lookup = (struct lookup){0};
}
