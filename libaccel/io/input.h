/* A regular file, open for reading. It is read and never mapped, so a file that shrinks meanwhile
 * gives an error, not SIGBUS. Errors here leave it to the caller to name the file. */
#ifndef ACCEL_IO_INPUT_H
#define ACCEL_IO_INPUT_H

#include <accel/tensor.h>
#include <assert.h>

#include "base/error.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are read as they are stored");

struct input {
    int fd;
    uint64_t size;
};

/* The caller closes it if this succeeds. */
accel_status input_open(struct input *input, const char *path);
void input_close(struct input *input);

/* DATA_LOSS, which names the part, unless the file has that many bytes from `offset` on. */
accel_status input_require(const struct input *input, uint64_t offset, uint64_t bytes,
                           const char *part);

/* Reads all of those bytes, or fails. */
accel_status input_read(const struct input *input, uint64_t offset, void *to, uint64_t bytes,
                        const char *part);

/* The same for all the elements of a new tensor, on any device. */
accel_status input_read_tensor(const struct input *input, uint64_t offset, const accel_tensor *to,
                               const char *part);

/* The same into new memory, with a NUL after it, which the caller frees. NULL on failure. */
char *input_read_text(const struct input *input, uint64_t offset, uint64_t bytes, const char *part);

/* DATA_LOSS, which says what the file is, if it starts like one that people mistake for `format`.
 * For a file that has been refused already. */
accel_status input_check_mistaken(const struct input *input, const char *format);

#endif
