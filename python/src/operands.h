/* What may stand where an op wants a tensor: a Variable, a number, a nested sequence or an array.
 */
#ifndef ACCEL_PYTHON_OPERANDS_H
#define ACCEL_PYTHON_OPERANDS_H

#include "python/src/tensor.h"

/* Whether an operator should take the object on, rather than leave it to the object's own. */
bool is_operand(PyObject *object);

/* A new reference to a Variable's value, or to any other object itself. */
PyObject *operand_read(PyObject *object);

/* A new reference to a Tensor. A Tensor, or a Variable's, stays as it is. Anything else is copied
 * to the device, which the caller keeps alive. It takes `dtype` unless that is 0, and fails rather
 * than lose a fraction or wrap around. */
PyObject *operand_convert(PyObject *object, const accel_device *device, accel_dtype dtype);

/* Tensors that stay as they are, whatever other threads and callbacks do, until operands_clear().
 */
struct operands {
    size_t count, room;
    PyObject **tensors;     /* NULL for one that is absent */
    accel_tensor **handles; /* likewise */
    PyObject *inline_tensors[4];
    accel_tensor *inline_handles[4];
};

static inline void operands_init(struct operands *operands)
{
    operands->count = 0;
    operands->room = Py_ARRAY_LENGTH(operands->inline_tensors);
    operands->tensors = operands->inline_tensors;
    operands->handles = operands->inline_handles;
}

/* Adds a Tensor, or NULL for one that is absent. Returns 0, or -1 with an exception set. */
int operands_add(struct operands *operands, PyObject *tensor);

/* The same for a new reference, which it takes over. NULL is a failure. */
int operands_adopt(struct operands *operands, PyObject *tensor);

/* The same for each of a tuple of Tensors. */
int operands_add_tuple(struct operands *operands, PyObject *tuple);

/* Adds the inputs of one op, of which NULL ones are absent. Those that are no Tensors go to the
 * first one's device. They take its dtype too, except the one at `index_at`, if any. */
int operands_add_inputs(struct operands *operands, const char *op, size_t count,
                        PyObject *const *inputs, Py_ssize_t index_at);

/* As gpu_wait_to_use() for each. */
int operands_wait(const struct operands *operands);

void operands_clear(struct operands *operands);

#endif
