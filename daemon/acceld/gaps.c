#include "daemon/acceld/gaps.h"

#include <stdlib.h>
#include <string.h>

static uint64_t end_of(const struct gap *gap)
{
    return gap->offset + gap->bytes;
}

static void remove_at(struct gaps *gaps, size_t position)
{
    gaps->count--;
    memmove(&gaps->items[position], &gaps->items[position + 1],
            (gaps->count - position) * sizeof(struct gap));
}

static void insert_at(struct gaps *gaps, size_t position, struct gap gap)
{
    if (gaps->count == gaps->room) {
        size_t room = 2 * gaps->room + 4;
        struct gap *items = realloc(gaps->items, room * sizeof *items);
        if (!items)
            return;
        gaps->items = items;
        gaps->room = room;
    }
    memmove(&gaps->items[position + 1], &gaps->items[position],
            (gaps->count - position) * sizeof(struct gap));
    gaps->items[position] = gap;
    gaps->count++;
}

/* How many gaps start at or before the offset. */
static size_t count_up_to(const struct gaps *gaps, uint64_t offset)
{
    size_t low = 0;
    size_t high = gaps->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (gaps->items[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t gaps_room_at(const struct gaps *gaps, uint64_t offset)
{
    size_t after = count_up_to(gaps, offset);
    uint64_t end = after > 0 ? end_of(&gaps->items[after - 1]) : 0;
    return end > offset ? end - offset : 0;
}

bool gaps_take_at(struct gaps *gaps, uint64_t offset, uint64_t bytes)
{
    if (bytes == 0 || bytes > gaps_room_at(gaps, offset))
        return false;
    size_t after = count_up_to(gaps, offset);
    struct gap *gap = &gaps->items[after - 1];
    uint64_t end = end_of(gap);
    struct gap rest = {offset + bytes, end - offset - bytes};
    gap->bytes = offset - gap->offset;
    if (gap->bytes == 0 && rest.bytes == 0)
        remove_at(gaps, after - 1);
    else if (gap->bytes == 0)
        *gap = rest;
    else if (rest.bytes > 0)
        insert_at(gaps, after, rest);
    return true;
}

bool gaps_take(struct gaps *gaps, uint64_t bytes, uint64_t *offset)
{
    for (size_t i = 0; i < gaps->count; i++) {
        if (gaps->items[i].bytes >= bytes) {
            *offset = gaps->items[i].offset;
            return gaps_take_at(gaps, *offset, bytes);
        }
    }
    return false;
}

void gaps_give(struct gaps *gaps, uint64_t offset, uint64_t bytes)
{
    size_t after = count_up_to(gaps, offset);
    bool joins_before = after > 0 && end_of(&gaps->items[after - 1]) == offset;
    bool joins_after = after < gaps->count && gaps->items[after].offset == offset + bytes;
    if (joins_before && joins_after) {
        gaps->items[after - 1].bytes += bytes + gaps->items[after].bytes;
        remove_at(gaps, after);
    } else if (joins_before) {
        gaps->items[after - 1].bytes += bytes;
    } else if (joins_after) {
        gaps->items[after] = (struct gap){offset, bytes + gaps->items[after].bytes};
    } else {
        insert_at(gaps, after, (struct gap){offset, bytes});
    }
}

void gaps_free(struct gaps *gaps)
{
    free(gaps->items);
    *gaps = (struct gaps){0};
}
