/* The free ranges of an address range, in order, with neighbours merged. */
#ifndef ACCELD_GAPS_H
#define ACCELD_GAPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct gap {
    uint64_t offset;
    uint64_t bytes;
};

/* All zero is empty. */
struct gaps {
    struct gap *items;
    size_t count;
    size_t room;
};

/* Takes `bytes` from the start of the lowest gap that has them. */
bool gaps_take(struct gaps *gaps, uint64_t bytes, uint64_t *offset);

/* Takes that very range, which may be untrusted. False unless all of it is free. */
bool gaps_take_at(struct gaps *gaps, uint64_t offset, uint64_t bytes);

/* How many bytes are free from that offset on, which may be untrusted. */
uint64_t gaps_room_at(const struct gaps *gaps, uint64_t offset);

/* Adds a range that is not free. If this process is out of memory, the range stays unused. */
void gaps_give(struct gaps *gaps, uint64_t offset, uint64_t bytes);

void gaps_free(struct gaps *gaps);

#endif
