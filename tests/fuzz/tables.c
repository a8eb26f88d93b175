/* The daemon's tables take tens of megabytes, nearly all untouched, and ASan would spend most of
 * each run marking them. The linker sends calloc and free here, and those tables get guard pages
 * instead. */
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/fuzz/rig.h"

#define SMALLEST_TABLE (4 * MIB)
#define GUARD_BYTES GIB /* so that an index which is far out faults too */

void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void real_free(void *address) __asm__("__real_free");
void *guarded_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void guarded_free(void *address) __asm__("__wrap_free");

/* Few enough that a leak soon uses them up. */
static struct table {
    char *start;
    size_t bytes;
} tables[8];

static struct table *find_table(const void *start)
{
    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
        if (tables[i].start == start)
            return &tables[i];
    return NULL;
}

void *guarded_calloc(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes < SMALLEST_TABLE)
        return real_calloc(count, size);
    struct table *table = find_table(NULL);
    char *guard = mmap(NULL, bytes + 2 * GUARD_BYTES, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    insist(table && guard != MAP_FAILED);
    *table = (struct table){guard + GUARD_BYTES, bytes};
    insist(mprotect(table->start, bytes, PROT_READ | PROT_WRITE) == 0);
    return table->start;
}

void guarded_free(void *address)
{
    struct table *table = address ? find_table(address) : NULL;
    if (!table) {
        real_free(address);
        return;
    }
    munmap(table->start - GUARD_BYTES, table->bytes + 2 * GUARD_BYTES);
    table->start = NULL;
}
