/* The memory of the tapes' notes: entries, closures, identities and plans. Recording one op takes
 * three, so each thread recycles the small ones for itself, in lists by size. */
#ifndef ACCEL_TAPE_NOTES_H
#define ACCEL_TAPE_NOTES_H

#include <stdlib.h>

#include "tensor/handle.h"

enum { NOTE_UNIT = 32, NOTE_CLASSES = 17 };

struct spare_note {
    struct spare_note *next;
};

struct note_cache {
    struct spare_note *spares[NOTE_CLASSES]; /* by size, in units */
    size_t room;                             /* how many more units it may keep */
};

/* On the heap, since thread-local room is scarce. NULL until the thread first makes a note. */
extern THREAD_LOCAL struct note_cache *note_cache;

void *note_new_slowly(size_t units);

static inline size_t note_units(size_t bytes)
{
    return (bytes + NOTE_UNIT - 1) / NOTE_UNIT;
}

/* NULL, with the error set, if there is no memory. */
static inline void *note_new(size_t units)
{
    struct note_cache *cache = note_cache;
    struct spare_note *note = cache && units < NOTE_CLASSES ? cache->spares[units] : NULL;
    if (unlikely(!note))
        return note_new_slowly(units);
    cache->spares[units] = note->next;
    cache->room += units;
    return note;
}

/* Any thread may free a note. */
static inline void note_free(void *memory, size_t units)
{
    struct note_cache *cache = note_cache;
    if (unlikely(!cache || units >= NOTE_CLASSES || units > cache->room)) {
        free(memory);
        return;
    }
    struct spare_note *note = memory;
    note->next = cache->spares[units];
    cache->spares[units] = note;
    cache->room -= units;
}

#endif
