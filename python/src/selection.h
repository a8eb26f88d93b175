/* What a subscript selects, by NumPy's rules.
 *
 * Every entry of the subscript but an array makes a range on one axis of the tensor, or on a new
 * one. An array picks positions on one axis, and a mask on several. All picks broadcast together,
 * and their shape replaces the axes that they pick from. */
#ifndef ACCEL_PYTHON_SELECTION_H
#define ACCEL_PYTHON_SELECTION_H

#include <Python.h>
#include <accel/tensor.h>

enum { NEW_AXIS = -1, MOST_RANGES = 2 * ACCEL_MAX_RANK };

struct range {
    int axis; /* of the tensor, or NEW_AXIS */
    int64_t start, step, length;
    bool dropped;        /* by an integer */
    accel_tensor *picks; /* owned, on the host and int64, each from 0 to length - 1; or NULL */
};

struct selection {
    int count;
    struct range ranges[MOST_RANGES];
    bool has_picks;
    int picks_at; /* how many axes of the result come before the picks' */
    int ndim;     /* of the result */
    int64_t shape[ACCEL_MAX_RANK];
    int picks_ndim; /* how many of its axes are the picks' */
};

/* It may run Python code, so the caller has pinned the tensor. Returns 0, or -1 with an exception
 * set. Either way, selection_clear() follows. */
int selection_parse(struct selection *selection, const accel_tensor *tensor, PyObject *subscript);

/* A new row-major int64 tensor of the picks' shape: the sum of each range's picks times its weight.
 * NULL, with the library's error, on failure. */
accel_tensor *selection_combine(const struct selection *selection, const int64_t *weights);

void selection_clear(struct selection *selection);

#endif
