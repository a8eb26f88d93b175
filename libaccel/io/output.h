/* Writes a file so that its path never shows a part of it. */
#ifndef ACCEL_IO_OUTPUT_H
#define ACCEL_IO_OUTPUT_H

#include <accel/tensor.h>

struct output;

/* Writes all of the file's contents. */
typedef accel_status output_fill_fn(struct output *output, const void *state);

/* Saves a file of `size` bytes, with the promises and errors of <accel/file.h>. Errors leave it to
 * the caller to name the file. */
accel_status output_save(const char *path, uint64_t size, output_fill_fn *fill, const void *state);

/* RESOURCE_EXHAUSTED if writing a file of that size would raise SIGXFSZ. output_save() checks its
 * own, so this is for a file whose size was not known, and given as 0. */
accel_status output_check_size(uint64_t size);

accel_status output_write(struct output *output, const void *bytes, size_t count);

/* Writes a dense tensor's elements in row-major order, in constant memory whatever its strides. */
accel_status output_write_tensor(struct output *output, const accel_tensor *tensor);

#endif
