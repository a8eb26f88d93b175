/* Files: safetensors for dicts of tensors, and NumPy's .npy for one tensor.
 *
 * Loading reads straight into new, row-major storage, which owes nothing to the file afterwards.
 * Dtypes and bits are never converted. Errors: NOT_FOUND or PERMISSION_DENIED for the path;
 * DATA_LOSS for a file that is truncated, inconsistent or of another format; INVALID_ARGUMENT for a
 * pipe or device, or for a dtype, rank or count that accel lacks; otherwise as accel_tensor_new().
 *
 * Saving takes any strides. It is atomic, and on disk when it returns: whatever fails or dies, the
 * path has the old file or the whole new one. It follows a symbolic link, and keeps the old file's
 * permissions. Errors: NOT_FOUND or PERMISSION_DENIED for the path; RESOURCE_EXHAUSTED if there is
 * no room; INVALID_ARGUMENT for a value that the format cannot hold, or if the path exists and is
 * no regular file, or links into a cache whose files are named by their hashes.
 *
 * Both work on any device, and no tape records either. */
#ifndef ACCEL_FILE_H
#define ACCEL_FILE_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

/* A dict of the file's tensors, in the order of its header. The path may also be the index of a
 * sharded model, whose name ends in ".json", or a folder that has one model of either kind. */
accel_tensor *accel_safetensors_load(const accel_device *device, const char *path);

/* The free-form text in a file's header, as key, value, key, value, ... and NULL. For a sharded
 * model, it is that of the first shard by name. The caller frees it all with one free(). Errors: as
 * accel_safetensors_load(). */
char **accel_safetensors_metadata(const char *path);

typedef struct accel_safetensors_save_options {
    size_t size;
    const char *const *metadata; /* key, value, key, value, ... and NULL; none by default */
} accel_safetensors_save_options;

/* Saves a dict of tensors that are neither variants nor complex128. Its keys and the metadata must
 * be UTF-8, and the format reserves the key "__metadata__". */
accel_status accel_safetensors_save(const char *path, accel_tensor *dict,
                                    const accel_safetensors_save_options *options);

/* The array in a file of format version 1, 2 or 3, in either order and byte order. */
accel_tensor *accel_npy_load(const accel_device *device, const char *path);

/* Saves a tensor of any dtype but variant and those that NumPy lacks: bfloat16 and float8. */
accel_status accel_npy_save(const char *path, accel_tensor *tensor);

ACCEL_END_DECLS

#endif
