/* The index of a sharded model: JSON whose "weight_map" gives each tensor's file. */
#ifndef ACCEL_IO_SAFETENSORS_INDEX_H
#define ACCEL_IO_SAFETENSORS_INDEX_H

#include "io/json.h"

/* Its text is borrowed from the JSON. */
struct index_entry {
    const char *name;
    const char *shard; /* a relative path, none of whose parts is empty, "." or ".." */
    size_t position;   /* in the index */
};

struct safetensors_index {
    json_t *json;
    size_t count;
    struct index_entry *entries; /* by shard, and then by name */
};

/* The caller frees it either way. */
accel_status safetensors_index_read(struct safetensors_index *index, const struct input *input);
void safetensors_index_free(struct safetensors_index *index);

#endif
