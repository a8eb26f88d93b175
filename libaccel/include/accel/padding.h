/* Padded devices: a node or a GPU whose tensors have room between their rows, as cameras, codecs
 * and tiled accelerators want.
 *
 * A tensor that is made on such a device, by any function, is the leading corner of a row-major
 * array of the padded shape. Its shape and values are what they would be elsewhere, and only its
 * strides differ. The padding has unspecified contents, which no op, copy or file ever shows. An
 * op's result is on its first input's device, and so is padded if that is.
 *
 * A padded device shares its base's memory, streams and threads, and their tensors mix freely.
 * Another process needs nothing in order to receive one; there it is on the same padded device if
 * that exists, and otherwise on the base, with the strides that it had. */
#ifndef ACCEL_PADDING_H
#define ACCEL_PADDING_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

/* For each context, and in bytes. */
enum { ACCEL_MAX_PADDED_DEVICES = 256, ACCEL_MAX_PITCH = 1 << 30 };

/* Raises those of the `ndim` lengths in `padded` that need padding. They start as `shape`, and ndim
 * is at least 1. Any thread may call it, outside any scope, and it must give the same answer each
 * time. It may not use the library. If it fails, so does the call that wanted the tensor, with that
 * status; a length below the shape's, or a size past 63 bits, is INVALID_ARGUMENT there. */
typedef accel_status accel_padded_shape_fn(void *state, accel_dtype dtype, int ndim,
                                           const int64_t *shape, int64_t *padded);

/* A new device that pads by that function. The context owns it, and names it like "CPU:0+padded1".
 * Unless this fails, deleter(state) runs when the membership ends. The deleter may be NULL.
 *
 * Errors: INVALID_ARGUMENT if `base` is padded itself; RESOURCE_EXHAUSTED past the limit above,
 * which is for each context; UNAVAILABLE for a GPU that this process cannot use. */
const accel_device *accel_device_padded(const accel_device *base, accel_padded_shape_fn *function,
                                        void *state, void (*deleter)(void *state));

/* The device that pads the last axis to a multiple of `pitch` bytes, which is 1 to ACCEL_MAX_PITCH.
 * Its name is like "CPU:0+pitch64", and accel_device_find() makes it from that too. Errors: as
 * above. */
const accel_device *accel_device_pitched(const accel_device *base, size_t pitch);

/* The node or GPU that a padded device was made from; any other device itself. */
const accel_device *accel_device_base(const accel_device *device);

/* Stores the `ndim` lengths to which the device would pad a tensor. Nodes and GPUs change none.
 * Errors: INVALID_ARGUMENT for a bad dtype, rank or shape, and those of the device's function. */
accel_status accel_device_padded_shape(const accel_device *device, accel_dtype dtype, int ndim,
                                       const int64_t *shape, int64_t *padded);

ACCEL_END_DECLS

#endif
