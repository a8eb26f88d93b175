/* Names for addresses in this process's code. elfutils' libdw reads the debug information, where
 * it is installed; nothing loads it before a name is needed. One thread at a time may do this. */
#ifndef ACCEL_PROFILE_SYMBOLS_H
#define ACCEL_PROFILE_SYMBOLS_H

#include <stdbool.h>

/* As in accel_snapshot_row. */
struct place {
    const char *function, *file;
    int line;
    char texts[];
};

/* A zeroed one is ready for use. It knows the libraries that were loaded at its first use. */
struct symbols {
    bool is_begun;
    struct Dwfl *session;
};

/* The caller frees it. NULL only for want of memory. */
struct place *symbols_find(struct symbols *symbols, const void *address);

void symbols_end(struct symbols *symbols);

#endif
