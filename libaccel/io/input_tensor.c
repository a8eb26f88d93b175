/* Reading into tensors, apart from the rest, which the fuzzers link without the tensor layer. */
#include "io/input.h"
#include "tensor/copy.h"
#include "tensor/gpu.h"

#define PIECE_BYTES (4 * MIB)

/* The piece goes on its way to the GPU while the next is read. */
static accel_status upload_piece(const struct input *input, uint64_t offset, const accel_tensor *to,
                                 int64_t first, int64_t count, const char *part)
{
    const accel_device *host = device_nearest(to->device);
    accel_tensor *piece = host ? tensor_new(host, to->dtype, 1, &count) : NULL;
    accel_tensor *place = piece ? tensor_view(to, 1, &count, NULL, first) : NULL;
    accel_status status =
        place ? input_read(input, offset, piece->data, tensor_bytes(piece), part) : error_status();
    if (status == ACCEL_OK)
        status = tensor_copy_into(place, piece);
    accel_tensor_release(place);
    accel_tensor_release(piece);
    return status;
}

accel_status input_read_tensor(const struct input *input, uint64_t offset, const accel_tensor *to,
                               const char *part)
{
    if (!tensor_is_on_gpu(to))
        return input_read(input, offset, to->data, tensor_bytes(to), part);
    const uint64_t size = dtype_size(to->dtype), elements = (uint64_t)to->elements;
    accel_status status = ACCEL_OK;
    for (uint64_t done = 0; status == ACCEL_OK && done < elements; done += PIECE_BYTES / size)
        status = upload_piece(input, offset + done * size, to, (int64_t)done,
                              (int64_t)min_u64(elements - done, PIECE_BYTES / size), part);
    return status;
}
