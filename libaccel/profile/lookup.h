/* A hash table from words to pointers. A zeroed one is empty. */
#ifndef ACCEL_PROFILE_LOOKUP_H
#define ACCEL_PROFILE_LOOKUP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct lookup {
    struct lookup_slot {
        uint64_t key;
        void *value; /* NULL in a free slot */
    } * slots;
    size_t capacity; /* 0, or a power of two */
    size_t count;
};

/* NULL if there is no such key. */
void *lookup_find(const struct lookup *lookup, uint64_t key);

/* Adds or replaces. False for want of memory, and then nothing has changed. */
bool lookup_put(struct lookup *lookup, uint64_t key, void *value);

/* Removes the key, if it is there, and returns its value. */
void *lookup_take(struct lookup *lookup, uint64_t key);

/* Passes each value to `free_value`, unless that is NULL. */
void lookup_free(struct lookup *lookup, void (*free_value)(void *value));

#endif
