#include "io/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/path.h"

static accel_status measure(struct input *input)
{
    struct stat info;
    if (fstat(input->fd, &info) != 0)
        return fail_errno("cannot examine it");
    if (!S_ISREG(info.st_mode))
        return fail(ACCEL_INVALID_ARGUMENT, "it is a %s, not a regular file",
                    S_ISDIR(info.st_mode) ? "folder" : "pipe or device");
    input->size = (uint64_t)info.st_size;
    return ACCEL_OK;
}

accel_status input_open(struct input *input, const char *path)
{
    /* Without O_NONBLOCK, a FIFO would wait for a writer before it could be refused. */
    *input = (struct input){.fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)};
    if (input->fd < 0)
        return path_fail_errno("cannot open it");
    accel_status status = measure(input);
    if (status != ACCEL_OK)
        input_close(input);
    return status;
}

void input_close(struct input *input)
{
    close(input->fd);
}

accel_status input_require(const struct input *input, uint64_t offset, uint64_t bytes,
                           const char *part)
{
    if (offset <= input->size && bytes <= input->size - offset)
        return ACCEL_OK;
    return fail(ACCEL_DATA_LOSS,
                "the file is truncated: it has %" PRIu64 " bytes, but %s takes %" PRIu64
                " from byte %" PRIu64 " on",
                input->size, part, bytes, offset);
}

accel_status input_read(const struct input *input, uint64_t offset, void *to, uint64_t bytes,
                        const char *part)
{
    accel_status status = input_require(input, offset, bytes, part);
    for (uint64_t done = 0; status == ACCEL_OK && done < bytes;) {
        ssize_t got = pread(input->fd, (char *)to + done, bytes - done, (off_t)(offset + done));
        if (got > 0)
            done += (uint64_t)got;
        else if (got == 0)
            status = fail(ACCEL_DATA_LOSS, "the file was truncated while %s was being read", part);
        else if (errno != EINTR)
            status = fail_errno("cannot read %s", part);
    }
    return status;
}

char *input_read_text(const struct input *input, uint64_t offset, uint64_t bytes, const char *part)
{
    if (input_require(input, offset, bytes, part) != ACCEL_OK)
        return NULL;
    char *text = malloc(bytes + 1);
    if ((text ? input_read(input, offset, text, bytes, part) : fail_no_memory()) != ACCEL_OK) {
        free(text);
        return NULL;
    }
    text[bytes] = '\0';
    return text;
}

accel_status input_check_mistaken(const struct input *input, const char *format)
{
    static const struct {
        const char *start;
        const char *what;
    } others[] = {
        {"version https://git-lfs", "a Git LFS pointer, whose content `git lfs pull` fetches"},
        {"PK\x03\x04", "a zip archive, such as .npz or a PyTorch checkpoint"},
        {"\x1f\x8b\x08", "compressed by gzip"},
        {"\x93NUMPY", "a .npy file"},
        {"GGUF", "a GGUF file"},
        {"<!doctype", "a web page"},
        {"<html", "a web page"},
    };
    char start[32] = "";
    if (pread(input->fd, start, sizeof start - 1, 0) == 0)
        return fail(ACCEL_DATA_LOSS, "the file is empty");
    for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
        if (strncasecmp(start, others[i].start, strlen(others[i].start)) == 0)
            return fail(ACCEL_DATA_LOSS, "it is no %s file: it is %s", format, others[i].what);
    return ACCEL_OK;
}
