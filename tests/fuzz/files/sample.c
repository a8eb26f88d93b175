#include "tests/fuzz/files/sample.h"

#include <sys/mman.h>
#include <unistd.h>

#include "tensor/dtype.h"

static int memory;

void set_up(void)
{
    memory = memfd_create("sample", MFD_CLOEXEC);
    insist(memory >= 0);
}

struct input sample_of(const void *data, size_t size)
{
    insist(pwrite(memory, data, size, 0) == (ssize_t)size && ftruncate(memory, (off_t)size) == 0);
    return (struct input){.fd = memory, .size = size};
}

void insist_on_loadable(const struct stored *stored, const struct input *input)
{
    uint64_t bytes = dtype_size(stored->dtype);
    insist(bytes > 0 && stored->ndim >= 0 && stored->ndim <= ACCEL_MAX_RANK);
    for (int axis = 0; axis < stored->ndim; axis++)
        insist(stored->shape[axis] >= 0 &&
               !__builtin_mul_overflow(bytes, stored->shape[axis], &bytes));
    insist(bytes == stored->bytes && bytes <= input->size && stored->offset <= input->size - bytes);
}

void insist_on_clear_refusal(accel_status status)
{
    insist(status == ACCEL_DATA_LOSS || status == ACCEL_INVALID_ARGUMENT);
    insist(status == accel_last_status() && *accel_last_error());
    for (const char *text = accel_last_error(); *text; text++)
        insist((unsigned char)*text >= ' ');
}
