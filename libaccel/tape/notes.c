#include "tape/notes.h"

#include "base/thread.h"

enum { MOST_CACHED_BYTES = 8 << 20 };

THREAD_LOCAL struct note_cache *note_cache;

static void free_cache(void *argument)
{
    struct note_cache *cache = argument;
    for (size_t units = 0; units < NOTE_CLASSES; units++) {
        for (struct spare_note *note = cache->spares[units], *next; note; note = next) {
            next = note->next;
            free(note);
        }
    }
    free(cache);
    note_cache = NULL;
}

static struct note_cache *new_cache(void)
{
    static struct exit_hook hook = {.run = free_cache};
    struct note_cache *cache = calloc(1, sizeof *cache);
    if (!cache || !thread_at_exit(&hook, cache)) {
        free(cache);
        return NULL;
    }
    cache->room = MOST_CACHED_BYTES / NOTE_UNIT;
    return cache;
}

void *note_new_slowly(size_t units)
{
    if (HANDLES_RECYCLE && !note_cache)
        note_cache = new_cache();
    void *note = malloc(units * NOTE_UNIT);
    if (!note)
        (void)fail_no_memory();
    return note;
}
