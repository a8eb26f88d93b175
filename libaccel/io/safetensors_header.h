/* The header of a safetensors file.
 *
 * A file is a 64-bit length, that much JSON, and the data. The JSON maps each tensor's name to its
 * dtype, its shape and its range of the data. The ranges cover the data exactly once. */
#ifndef ACCEL_IO_SAFETENSORS_HEADER_H
#define ACCEL_IO_SAFETENSORS_HEADER_H

#include "io/json.h"
#include "io/stored.h"

#define SAFETENSORS_METADATA_KEY "__metadata__"

struct safetensors_entry {
    const char *name; /* borrowed from the JSON */
    size_t position;  /* among the header's tensors */
    struct stored stored;
};

struct safetensors_header {
    json_t *json;
    json_t *metadata; /* borrowed from the JSON: an object of strings, or NULL */
    size_t count;
    struct safetensors_entry *entries; /* in the order of their data */
};

/* Reads the header and checks all of it against the file. The caller frees it either way. */
accel_status safetensors_header_read(struct safetensors_header *header, const struct input *input);
void safetensors_header_free(struct safetensors_header *header);

/* "F32" and so on, or NULL if the format has no such dtype. */
const char *safetensors_dtype_name(accel_dtype dtype);

#endif
