/* Loans of a tensor's elements to foreign code, which knows nothing of copy-on-write.
 *
 * A reader gets an address that it cannot write through. A writer is counted in the hold, and while
 * there is one, whatever would share the storage takes a snapshot instead. */
#ifndef ACCEL_TENSOR_LOAN_H
#define ACCEL_TENSOR_LOAN_H

#include "tensor/tensor.h"

struct loan {
    accel_tensor *tensor; /* the loan's own handle */
    void *data;           /* on a GPU, a device pointer, whose use the caller must order */
    bool is_writable;
    bool is_counted; /* among the hold's writers; aliased storage needs no protection */
};

/* These three take a tensor that has passed tensor_check_dense(). */
bool loan_can_write_in_place(const accel_tensor *tensor);
accel_status loan_for_reading(struct loan *loan, const accel_tensor *tensor);
accel_status loan_for_writing(struct loan *loan, accel_tensor *tensor);

/* The same with the caller's own copy, which it takes over and moves the handle to; or with NULL,
 * for a tensor that can be written in place. */
accel_status loan_for_writing_to(struct loan *loan, accel_tensor *tensor, accel_tensor *copy);

void loan_end(struct loan *loan);

/* Takes over a new handle on storage for which hold_was_lent() is true, and returns one with the
 * same values that no borrower can change. NULL on failure. */
COLD accel_tensor *loan_snapshot(accel_tensor *tensor);

#endif
