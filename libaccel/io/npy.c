/* Loading and saving .npy files. */
#include <accel/file.h>
#include <stdlib.h>

#include "io/npy_header.h"
#include "io/output.h"
#include "io/path.h"
#include "tensor/copy.h"
#include "tensor/gpu.h"
#include "tensor/padded.h"

/* Each half of a complex number is a number of its own. */
static void swap_bytes(char *data, const struct stored *stored)
{
    bool is_complex = stored->dtype == ACCEL_COMPLEX64 || stored->dtype == ACCEL_COMPLEX128;
    size_t size = dtype_size(stored->dtype) / (is_complex ? 2 : 1);
    for (char *number = data; number < data + stored->bytes; number += size) {
        for (char *low = number, *high = number + size - 1; low < high; low++, high--) {
            char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

static accel_status read_column_major(void *to, const struct input *input,
                                      const struct stored *stored)
{
    int64_t strides[ACCEL_MAX_RANK] = {1};
    for (int axis = 1; axis < stored->ndim; axis++)
        strides[axis] = strides[axis - 1] * stored->shape[axis - 1];
    char *columns = input_read_text(input, stored->offset, stored->bytes, "the array");
    if (!columns)
        return error_status();
    shape_gather(to, columns, dtype_size(stored->dtype), stored->ndim, stored->shape, strides);
    free(columns);
    return ACCEL_OK;
}

/* Into host memory. */
static accel_status read_rearranged(void *to, const struct input *input,
                                    const struct npy_header *header)
{
    const struct stored *stored = &header->stored;
    accel_status status = header->is_column_major
                              ? read_column_major(to, input, stored)
                              : input_read(input, stored->offset, to, stored->bytes, "the array");
    if (status == ACCEL_OK && header->is_big_endian)
        swap_bytes(to, stored);
    return status;
}

static accel_status load(const accel_device *device, const struct input *input,
                         accel_tensor **tensor)
{
    struct npy_header header;
    const struct stored *stored = &header.stored;
    if (npy_header_read(&header, input) != ACCEL_OK)
        return error_status();
    *tensor = tensor_new(device, stored->dtype, stored->ndim, stored->shape);
    if (!*tensor)
        return error_status();
    if (!header.is_column_major && !header.is_big_endian)
        return input_read_tensor(input, stored->offset, *tensor, "the array");
    if (!tensor_is_on_gpu(*tensor))
        return read_rearranged((*tensor)->data, input, &header);
    void *rows = malloc(stored->bytes + 1);
    accel_status status = rows ? read_rearranged(rows, input, &header) : fail_no_memory();
    if (status == ACCEL_OK)
        status = tensor_load(*tensor, rows, NULL);
    free(rows);
    return status;
}

accel_tensor *accel_npy_load(const accel_device *device, const char *path)
{
    if (REPORT_IF_NULL(device) || REPORT_IF_NULL(path))
        return NULL;
    struct input input;
    accel_tensor *tensor = NULL;
    struct span span;
    span_begin(&span, __func__, path);
    accel_status status = input_open(&input, path);
    if (status == ACCEL_OK) {
        status = load(device, &input, &tensor);
        input_close(&input);
    }
    if (path_blame(path, span_end(&span, status)) == ACCEL_OK)
        return tensor_return(__func__, padded_from(tensor));
    accel_tensor_release(tensor);
    return report_pointer(__func__, NULL);
}

struct contents {
    struct npy_preamble preamble;
    const accel_tensor *tensor;
};

static accel_status write_contents(struct output *output, const void *state)
{
    const struct contents *contents = state;
    accel_status status = output_write(output, contents->preamble.bytes, contents->preamble.length);
    return status == ACCEL_OK ? output_write_tensor(output, contents->tensor) : status;
}

static accel_status save(const char *path, const accel_tensor *tensor)
{
    struct contents contents = {.tensor = tensor};
    if (tensor->dtype == ACCEL_VARIANT)
        return fail(ACCEL_INVALID_ARGUMENT,
                    ".npy holds one tensor, but this is a list or dict; safetensors holds a dict");
    if (tensor_check_dense(tensor) != ACCEL_OK ||
        npy_header_print(&contents.preamble, tensor->dtype, tensor->ndim, tensor->shape) !=
            ACCEL_OK)
        return error_status();
    uint64_t size =
        contents.preamble.length + (uint64_t)tensor->elements * dtype_size(tensor->dtype);
    return path_blame(path, output_save(path, size, write_contents, &contents));
}

accel_status accel_npy_save(const char *path, accel_tensor *tensor)
{
    if (REPORT_IF_NULL(path) || REPORT_IF_NULL(tensor))
        return error_status();
    struct span span;
    span_begin(&span, __func__, path);
    return report(__func__, span_end(&span, save(path, tensor)));
}
