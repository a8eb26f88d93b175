#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/wire.h"
#include "io/path.h"
#include "tensor/gpu.h"
#include "tensor/placed.h"

enum { BUFFER_BYTES = 1 << 20 };

struct output {
    char path[PATH_MAX]; /* never a symbolic link */
    int folder;
    int fd;
    struct short_text temporary; /* a name in the folder */
    bool is_named;               /* whether the file has that name now */
    size_t buffered;
    char buffer[BUFFER_BYTES];
};

static accel_status write_fully(int fd, const char *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t written = write(fd, bytes + done, count - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            return fail_errno("cannot write it");
    }
    return ACCEL_OK;
}

/* Empties the buffer, unless it has room for that much more. */
static accel_status make_room(struct output *output, size_t count)
{
    size_t buffered = output->buffered;
    if (count <= BUFFER_BYTES - buffered)
        return ACCEL_OK;
    output->buffered = 0;
    return write_fully(output->fd, output->buffer, buffered);
}

accel_status output_write(struct output *output, const void *bytes, size_t count)
{
    if (make_room(output, count) != ACCEL_OK)
        return error_status();
    if (count > BUFFER_BYTES)
        return write_fully(output->fd, bytes, count);
    memcpy(output->buffer + output->buffered, bytes, count);
    output->buffered += count;
    return ACCEL_OK;
}

/* Into the buffer, which has room: some of the tensor's last axes, `offset` elements into it. */
static accel_status gather(struct output *output, const accel_tensor *tensor, int64_t offset,
                           int ndim, const int64_t *shape)
{
    const int64_t *strides = tensor->strides + tensor->ndim - ndim;
    char *to = output->buffer + output->buffered;
    size_t size = dtype_size(tensor->dtype);
    if (!tensor_is_on_gpu(tensor)) {
        shape_gather(to, (const char *)tensor->data + offset * (int64_t)size, size, ndim, shape,
                     strides);
        return ACCEL_OK;
    }
    accel_tensor *part = tensor_view(tensor, ndim, shape, strides, offset);
    accel_status status = part ? placed_store(part, to) : error_status();
    accel_tensor_release(part);
    return status;
}

/* Gathers as many slices of that axis at a time as the buffer holds. */
static accel_status write_slices(struct output *output, const accel_tensor *tensor, int64_t offset,
                                 int axis)
{
    const int ndim = tensor->ndim - axis;
    const int64_t length = ndim > 0 ? tensor->shape[axis] : 1,
                  stride = ndim > 0 ? tensor->strides[axis] : 0;
    size_t slice_bytes = dtype_size(tensor->dtype);
    int64_t batch[ACCEL_MAX_RANK] = {1};
    for (int i = 1; i < ndim; i++) {
        batch[i] = tensor->shape[axis + i];
        slice_bytes *= (size_t)batch[i];
    }
    accel_status status = ACCEL_OK;
    for (int64_t done = 0; status == ACCEL_OK && done < length; done += batch[0]) {
        if (slice_bytes > BUFFER_BYTES) {
            status = write_slices(output, tensor, offset + done * stride, axis + 1);
            continue;
        }
        batch[0] = (int64_t)min_u64((uint64_t)(length - done), BUFFER_BYTES / slice_bytes);
        size_t bytes = (size_t)batch[0] * slice_bytes;
        status = make_room(output, bytes);
        if (status == ACCEL_OK)
            status = gather(output, tensor, offset + done * stride, ndim, batch);
        output->buffered += bytes;
    }
    return status;
}

accel_status output_write_tensor(struct output *output, const accel_tensor *tensor)
{
    if (tensor->elements == 0)
        return ACCEL_OK;
    if (!tensor_is_on_gpu(tensor))
        return tensor->contiguous ? output_write(output, tensor->data, tensor_bytes(tensor))
                                  : write_slices(output, tensor, 0, 0);
    /* Each view of a tensor that is lent for writing would be a copy of all of it. */
    accel_tensor *steady = tensor_share(tensor);
    accel_status status = steady ? write_slices(output, steady, 0, 0) : error_status();
    accel_tensor_release(steady);
    return status;
}

/* Hugging Face's cache names each file by a hash, and links to it from every revision that has it.
 */
static bool is_named_by_content(const char *absolute_path)
{
    enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64 };
    const char *name = strrchr(absolute_path, '/') + 1;
    size_t digits = strspn(name, "0123456789abcdef");
    return !name[digits] && (digits == SHA1_DIGITS || digits == SHA256_DIGITS);
}

/* Gives the file to replace, or a mode of 0 if there is none. */
static accel_status find_target(struct output *output, const char *path, struct stat *old)
{
    if (lstat(path, old) != 0) {
        old->st_mode = 0;
        if (errno != ENOENT || !*path || path[strlen(path) - 1] == '/')
            return path_fail_errno("cannot create it");
        snprintf(output->path, sizeof output->path, "%s", path);
        return ACCEL_OK;
    }
    bool is_link = S_ISLNK(old->st_mode);
    if (stat(path, old) != 0)
        return path_fail_errno("cannot follow the link");
    if (!S_ISREG(old->st_mode))
        return fail(ACCEL_INVALID_ARGUMENT, "it exists, and is no regular file");
    /* Renaming would get past a file's write protection. */
    if (!realpath(path, output->path) || eaccess(output->path, W_OK) != 0)
        return path_fail_errno("cannot replace it");
    if (is_link && is_named_by_content(output->path))
        return fail(ACCEL_INVALID_ARGUMENT,
                    "it links to a file that a cache names by its content; save somewhere else");
    return ACCEL_OK;
}

static accel_status open_folder(struct output *output)
{
    memcpy(output->buffer, output->path, sizeof output->path);
    output->folder = open(dirname(output->buffer), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return output->folder < 0 ? path_fail_errno("cannot open its folder") : ACCEL_OK;
}

/* Where the file system allows, the file gets a name only when it is whole, so that a process which
 * is killed leaves nothing behind. Naming it takes /proc. */
static accel_status create(struct output *output, mode_t mode)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail_errno("cannot choose a temporary name");
    snprintf(output->temporary.text, sizeof output->temporary.text, ".accel-%016" PRIx64 ".tmp",
             random);
    if (access("/proc/self/fd", F_OK) == 0)
        output->fd = openat(output->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (output->fd < 0) {
        output->fd = openat(output->folder, output->temporary.text,
                            O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
        output->is_named = output->fd >= 0;
    }
    return output->fd < 0 ? path_fail_errno("cannot create a file in its folder") : ACCEL_OK;
}

/* As far as this user and the file system allow. A group that cannot be kept passes its rights to
 * no other. */
static void inherit_access(int fd, const struct stat *old)
{
    bool same_group =
        fchown(fd, old->st_uid, old->st_gid) == 0 || fchown(fd, (uid_t)-1, old->st_gid) == 0;
    fchmod(fd, old->st_mode & (same_group ? 0777 : 0707));
}

accel_status output_check_size(uint64_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > min_u64(limit.rlim_cur, INT64_MAX))
        return fail(ACCEL_RESOURCE_EXHAUSTED, "%s is past this process's limit on a file's size",
                    bytes_text(size).text);
    return ACCEL_OK;
}

/* Fails before anything is written. */
static accel_status reserve(int fd, uint64_t size)
{
    if (output_check_size(size) != ACCEL_OK)
        return error_status();
    if (fallocate(fd, 0, 0, (off_t)size) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return fail_errno("cannot reserve %s for it", bytes_text(size).text);
    return ACCEL_OK;
}

static accel_status begin(struct output *output, const char *path, uint64_t size)
{
    struct stat old;
    if (find_target(output, path, &old) != ACCEL_OK || open_folder(output) != ACCEL_OK ||
        create(output, old.st_mode ? 0600 : 0666) != ACCEL_OK)
        return error_status();
    if (old.st_mode)
        inherit_access(output->fd, &old);
    return reserve(output->fd, size);
}

/* The new file is in place by now, so there is no failing: some folders cannot be read or synced.
 */
static void sync_folder(int folder)
{
    int readable = openat(folder, ".", O_RDONLY | O_CLOEXEC);
    if (readable >= 0)
        fsync(readable);
    close_fd(&readable);
}

static accel_status commit(struct output *output)
{
    if (write_fully(output->fd, output->buffer, output->buffered) != ACCEL_OK)
        return error_status();
    if (fsync(output->fd) != 0)
        return fail_errno("cannot write it to disk");
    struct short_text self;
    snprintf(self.text, sizeof self.text, "/proc/self/fd/%d", output->fd);
    if (!output->is_named &&
        linkat(AT_FDCWD, self.text, output->folder, output->temporary.text, AT_SYMLINK_FOLLOW) != 0)
        return path_fail_errno("cannot create a file in its folder");
    const char *slash = strrchr(output->path, '/');
    output->is_named = renameat(output->folder, output->temporary.text, output->folder,
                                slash ? slash + 1 : output->path) != 0;
    if (output->is_named)
        return path_fail_errno("cannot put it in place");
    sync_folder(output->folder);
    return ACCEL_OK;
}

accel_status output_save(const char *path, uint64_t size, output_fill_fn *fill, const void *state)
{
    struct output *output = calloc(1, sizeof *output);
    if (!output)
        return fail_no_memory();
    output->folder = output->fd = -1;
    accel_status status = begin(output, path, size);
    if (status == ACCEL_OK)
        status = fill(output, state);
    if (status == ACCEL_OK)
        status = commit(output);
    if (output->is_named)
        unlinkat(output->folder, output->temporary.text, 0);
    close_fd(&output->fd);
    close_fd(&output->folder);
    free(output);
    return status;
}
