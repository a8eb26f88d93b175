#include "base/sized.h"

#include <string.h>

#include "base/error.h"

enum { LARGEST_STRUCT = 4096 };

static accel_status size_of(const void *theirs, size_t *size)
{
    memcpy(size, theirs, sizeof *size);
    if (*size < sizeof *size || *size > LARGEST_STRUCT)
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the struct's size field is %zu; set it to the sizeof that struct", *size);
    return ACCEL_OK;
}

accel_status sized_read(void *ours, size_t size, const void *theirs)
{
    memset(ours, 0, size);
    if (!theirs)
        return ACCEL_OK;
    size_t their_size;
    accel_status status = size_of(theirs, &their_size);
    if (status != ACCEL_OK)
        return status;
    for (size_t i = size; i < their_size; i++)
        if (((const char *)theirs)[i] != 0)
            return fail(ACCEL_INVALID_ARGUMENT,
                        "the option at byte %zu is unknown to accel " ACCEL_VERSION, i);
    memcpy(ours, theirs, min_u64(size, their_size));
    return ACCEL_OK;
}

accel_status sized_write(void *theirs, const void *ours, size_t size)
{
    size_t their_size;
    accel_status status = size_of(theirs, &their_size);
    if (status != ACCEL_OK)
        return status;
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, min_u64(size, their_size));
    memcpy(theirs, &their_size, sizeof their_size);
    return ACCEL_OK;
}
