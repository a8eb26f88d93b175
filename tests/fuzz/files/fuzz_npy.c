/* A .npy header is either refused, or describes the rest of the file, and reads the same after it
 * has been written again. */
#include <string.h>

#include "io/npy_header.h"
#include "tensor/shape.h"
#include "tests/fuzz/files/sample.h"

static void insist_on_round_trip(const struct stored *stored)
{
    struct npy_preamble preamble;
    insist(npy_header_print(&preamble, stored->dtype, stored->ndim, stored->shape) == ACCEL_OK);
    struct input input = sample_of(preamble.bytes, preamble.length);
    input.size += stored->bytes; /* which nothing here reads */
    struct npy_header again;
    insist(npy_header_read(&again, &input) == ACCEL_OK && again.stored.dtype == stored->dtype);
    insist(shape_equal(stored->ndim, stored->shape, again.stored.ndim, again.stored.shape));
}

static void try_file(const void *data, size_t size)
{
    struct input input = sample_of(data, size);
    struct npy_header header;
    accel_status status = npy_header_read(&header, &input);
    if (status != ACCEL_OK) {
        insist_on_clear_refusal(status);
        return;
    }
    insist_on_loadable(&header.stored, &input);
    insist(header.stored.offset + header.stored.bytes == size);
    insist_on_round_trip(&header.stored);
}

/* Few mutations keep the length in step with the dict, so each input is also tried as a dict that
 * ends at the first NUL, behind the right start. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char file[8192];
    static const char start[8] = "\x93NUMPY\x02";
    try_file(data, size);
    size = min_u64(size, sizeof file / 2);
    uint32_t length = (uint32_t)strnlen((const char *)data, size);
    char *end = mempcpy(mempcpy(file, start, sizeof start), &length, sizeof length);
    memcpy(end, data, size);
    try_file(file, (size_t)(end - file) + size);
    return 0;
}

#define SEED(text) save_seed(text, sizeof(text) - 1)

void make_seeds(void)
{
    struct npy_preamble preamble;
    insist(npy_header_print(&preamble, ACCEL_INT8, 2, (const int64_t[]){0, INT64_MAX}) == ACCEL_OK);
    save_seed(preamble.bytes, preamble.length);
    SEED("{'descr': '>u2', 'fortran_order': True, 'shape': (2L, 1L), }\n\0abc");
    SEED("{\"shape\":(),u'descr':\"<f4\",'fortran_order':False}\0abc");
    SEED("{'descr':'|b1','fortran_order':False,'shape':(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,2,)}\0a");
}
