/* Making a value's like on another device, with as little copying as can be: none for an item that
 * is there already, that is the same as one before it, or that an earlier relocation brought over.
 * Errors are set but not reported. */
#ifndef ACCEL_VARIABLE_RELOCATION_H
#define ACCEL_VARIABLE_RELOCATION_H

#include "variable/leaves.h"

/* The caller sets the first five, which must outlast it, and zeroes the rest. */
struct relocation {
    const accel_device *device;
    accel_tensor *value;
    accel_tensor *old_value, *old_result; /* of an earlier one to that device, or NULL */
    bool is_move; /* and so has the device's own layout, and follows the device scope */
    struct leaves items;
    struct leaves old_items; /* with the old result's as partners */
    void *origins;           /* a tsearch tree of the leaves whose copies can serve others */
    size_t copies;           /* how many the plan needs, and their size */
    uint64_t bytes;
    bool copies_aliased;
};

accel_status relocation_plan(struct relocation *relocation);

/* Carries out the plan, and returns a new handle in the device's context. NULL on failure. */
accel_tensor *relocation_run(struct relocation *relocation);

/* Waits until a GPU has finished the copies that the run queued. */
accel_status relocation_finish(const struct relocation *relocation);

void relocation_free(struct relocation *relocation);

/* Whether a dense tensor was in a GPU segment that has since been lost. This maps the segment,
 * which then lasts as long as this process. */
bool segment_was_lost(const accel_tensor *tensor);

#endif
