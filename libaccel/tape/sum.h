/* The sum of the gradients that have reached one tensor. Tapes record all that is done with it. */
#ifndef ACCEL_TAPE_SUM_H
#define ACCEL_TAPE_SUM_H

#include "tape/closure.h"

/* All zeros until a gradient arrives. A variant's may be split into a sum for each item, and then
 * `value` only gives the outline. */
struct sum {
    accel_tensor *value;
    struct sum *items;
    size_t count; /* of the items */
};

/* These two release `term`, even on failure. */
accel_status sum_add(struct sum *sum, accel_tensor *term);
accel_status sum_add_item(struct sum *sum, const struct item_place *place, accel_tensor *term);

/* Whether `term` may be added straight into part of the sum's value, as the gradient of a tensor of
 * that form. */
bool sum_takes_part(const struct sum *sum, const struct form *form, const accel_tensor *term);

/* Makes `value` the whole sum again. */
accel_status sum_join(struct sum *sum);

/* A new handle on the sum as users get it: row-major, and with zeros for whatever part of
 * `zeros_like` has no gradient. That may be NULL unless the sum is empty. */
accel_tensor *sum_result(struct sum *sum, const accel_tensor *zeros_like);

void sum_clear(struct sum *sum);

/* A new tensor of ones, for a dtype that is neither variant nor integral. */
accel_tensor *gradient_ones(const accel_tensor *like);

#endif
