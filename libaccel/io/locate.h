/* Which file a path to a model means. */
#ifndef ACCEL_IO_LOCATE_H
#define ACCEL_IO_LOCATE_H

#include <accel/status.h>
#include <limits.h>

struct location {
    char path[PATH_MAX];
};

/* The path itself or, for a folder, the index or safetensors file in it. Errors name the path. */
accel_status locate_model(struct location *model, const char *path);

bool location_is_index(const struct location *model);

/* A file in the index's folder. Errors name the index. */
accel_status locate_shard(struct location *shard, const struct location *index, const char *name);

#endif
