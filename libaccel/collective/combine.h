/* The arithmetic of an all-reduce. Each element is combined in the order of the sources, so no
 * result depends on who does which range. */
#ifndef ACCEL_COLLECTIVE_COMBINE_H
#define ACCEL_COLLECTIVE_COMBINE_H

#include <accel/group.h>

#include "collective/layout.h"

struct combination {
    const struct layout *layout;
    accel_reduction reduction;
    int divisor; /* of a mean; 1 if it is not complete yet */
    int sources;
    bool sources_are_blocks; /* so they have the dtypes that a block keeps */
    /* Where a source has that element of that part. */
    const void *(*locate)(const void *argument, int source, size_t part, int64_t element);
    const void *argument;
};

/* INVALID_ARGUMENT unless it is a reduction that takes every item's dtype. */
accel_status combine_check(accel_reduction reduction, const struct leaves *leaves);

/* Fills a range of the block, which overlaps no source. It starts at an aligned offset. */
void combine(const struct combination *combination, char *block, uint64_t begin, uint64_t end);

#endif
