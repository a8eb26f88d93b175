/* Reading JSON from files, through Jansson. */
#ifndef ACCEL_IO_JSON_H
#define ACCEL_IO_JSON_H

#include <jansson.h>

#include "io/input.h"

/* The most that the safetensors format allows a header. An index gets the same. */
enum { JSON_MAX_BYTES = 100000000 };

/* The object in that part of the file, for the caller to release. NULL if it is oversized, anything
 * but an object, or repeats a key. */
json_t *read_json_object(const struct input *input, uint64_t offset, uint64_t bytes,
                         const char *part);

/* The value's text, or NULL if it is no string or has a NUL in it. */
const char *text_of_json(const json_t *value);

#endif
