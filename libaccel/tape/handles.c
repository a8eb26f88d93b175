#include "tape/handles.h"

#include <stdlib.h>
#include <string.h>

enum { WORTH_SORTING = 64 };

accel_status handles_adopt(accel_scope *scope, size_t count, accel_tensor **handles)
{
    for (size_t i = 0; scope && i < count; i++) {
        if (handles[i] && scope_adopt(scope, handles[i]) != ACCEL_OK) {
            handles_release(count, handles);
            return fail_no_memory(); /* anew, since deleters may have run */
        }
    }
    return ACCEL_OK;
}

static int compare_addresses(const void *a, const void *b)
{
    uintptr_t left = *(const uintptr_t *)a;
    uintptr_t right = *(const uintptr_t *)b;
    return (left > right) - (left < right);
}

/* False if there is a repeat, or no memory to find out. */
static bool sorting_shows_no_repeat(size_t old_count, accel_tensor *const *old, size_t count,
                                    accel_tensor *const *fresh)
{
    uintptr_t *sorted = malloc(count * sizeof *sorted);
    if (!sorted)
        return false;
    memcpy(sorted, fresh, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_addresses);
    bool distinct = true;
    for (size_t i = 1; distinct && i < count; i++)
        distinct = !sorted[i] || sorted[i] != sorted[i - 1];
    for (size_t i = 0; distinct && i < old_count; i++) {
        uintptr_t address = (uintptr_t)old[i];
        distinct = !address || !bsearch(&address, sorted, count, sizeof *sorted, compare_addresses);
    }
    free(sorted);
    return distinct;
}

static bool is_among(const accel_tensor *handle, size_t count, accel_tensor *const *handles)
{
    for (size_t i = 0; i < count; i++)
        if (handles[i] == handle)
            return true;
    return false;
}

size_t handles_find_repeat(size_t old_count, accel_tensor *const *old, size_t count,
                           accel_tensor *const *fresh)
{
    if (count >= WORTH_SORTING && sorting_shows_no_repeat(old_count, old, count, fresh))
        return count;
    for (size_t i = 0; i < count; i++)
        if (fresh[i] && (is_among(fresh[i], old_count, old) || is_among(fresh[i], i, fresh)))
            return i;
    return count;
}
