/* Reads the IDX files that MNIST and its relatives come in: the bytes 0, 0, 8 (for uint8) and the
 * rank, then each length as a big-endian 32-bit number, then the elements. */
#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "demo.h"

enum { IDX_UINT8 = 8, BEST_DEFLATE_RATIO = 1032 };

struct idx_file {
    gzFile stream; /* zlib reads plain files too */
    char path[PATH_MAX];
};

static void open_file(struct idx_file *file, const char *folder, const char *prefix,
                      const char *name)
{
    int length = snprintf(file->path, sizeof file->path, "%s/%s-%s.gz", folder, prefix, name);
    if (length >= (int)sizeof file->path)
        die("the folder's name is too long");
    file->stream = gzopen(file->path, "rbe");
    if (!file->stream && errno == ENOENT) {
        file->path[length - strlen(".gz")] = '\0';
        file->stream = gzopen(file->path, "rbe");
    }
    if (!file->stream)
        die("%s: %s%s", file->path, strerror(errno), errno == ENOENT ? " (nor with .gz)" : "");
}

static size_t read_some(const struct idx_file *file, void *buffer, size_t bytes)
{
    size_t got = gzfread(buffer, 1, bytes, file->stream);
    int error;
    const char *message = gzerror(file->stream, &error);
    if (error == Z_BUF_ERROR)
        die("%s: the file is truncated", file->path);
    if (error != Z_OK)
        die("%s", message); /* which names the file */
    return got;
}

static void read_all(const struct idx_file *file, void *buffer, size_t bytes)
{
    if (read_some(file, buffer, bytes) != bytes)
        die("%s: the file is truncated", file->path);
}

/* Refuses lengths that the file is too small for, before any memory is taken for them. */
static void read_shape(const struct idx_file *file, int rank, int64_t *shape)
{
    uint32_t word;
    read_all(file, &word, sizeof word);
    if (ntohl(word) != (uint32_t)(IDX_UINT8 << 8 | rank))
        die("%s: not an IDX file of uint8 with rank %d", file->path, rank);
    double bytes = 1;
    for (int axis = 0; axis < rank; axis++) {
        read_all(file, &word, sizeof word);
        shape[axis] = ntohl(word);
        bytes *= (double)shape[axis];
    }
    if (bytes == 0)
        die("%s: the file has no elements", file->path);
    struct stat info;
    if (stat(file->path, &info) == 0 && S_ISREG(info.st_mode) &&
        bytes > (double)info.st_size * (gzdirect(file->stream) ? 1 : BEST_DEFLATE_RATIO))
        die("%s: the file is truncated", file->path);
}

/* Reads straight into shared memory. */
static accel_tensor *read_tensor(const accel_device *device, struct idx_file *file, int rank)
{
    int64_t shape[3];
    read_shape(file, rank, shape);
    accel_tensor *tensor = accel_tensor_new(device, ACCEL_UINT8, rank, shape);
    check(tensor);
    void *elements = accel_tensor_mutable_data(tensor);
    check(elements);
    read_all(file, elements, (size_t)accel_tensor_elements(tensor));
    char extra;
    if (read_some(file, &extra, 1) != 0) /* reaching the end also checks a .gz file's checksum */
        die("%s: the file is longer than its header says", file->path);
    gzclose(file->stream);
    return tensor;
}

struct dataset read_dataset(const accel_device *device, const char *folder, const char *prefix)
{
    struct idx_file file;
    open_file(&file, folder, prefix, "images-idx3-ubyte");
    accel_tensor *images = read_tensor(device, &file, 3);
    const int64_t *shape = accel_tensor_shape(images);
    struct dataset set = {.count = shape[0], .pixels = shape[1] * shape[2]};
    set.images = accel_reshape(images, 2, (int64_t[]){set.count, set.pixels});
    check(set.images);
    accel_tensor_release(images);

    open_file(&file, folder, prefix, "labels-idx1-ubyte");
    set.labels = read_tensor(device, &file, 1);
    if (accel_tensor_elements(set.labels) != set.count)
        die("%s: %" PRId64 " labels for %" PRId64 " images", file.path,
            accel_tensor_elements(set.labels), set.count);
    const uint8_t *labels = accel_tensor_data(set.labels);
    for (int64_t i = 0; i < set.count; i++)
        if (labels[i] >= CLASSES)
            die("%s: label %d is not one of the %d classes", file.path, labels[i], CLASSES);
    return set;
}
