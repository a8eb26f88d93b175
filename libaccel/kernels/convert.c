#include "kernels/convert.h"

#include <string.h>

#include "kernels/loops.h"

enum { CHUNK = 512 }; /* elements: few enough for the wide copy to stay in the first-level cache */

void convert(accel_tensor *out, const accel_tensor *x)
{
    const struct convert_loops *from = &loops_best()->convert[x->dtype];
    const struct convert_loops *to = &loops_best()->convert[out->dtype];
    bool integral = from->to_int64 && to->from_int64;
    row_loop *widen = integral ? from->to_int64 : from->to_float64;
    row_loop *narrow = integral ? to->from_int64 : to->from_float64;
    union {
        int64_t integers[CHUNK];
        double reals[CHUNK];
    } wide;

    struct array source;
    array_init(&source, x);
    char *next = out->data;
    int64_t out_bytes = (int64_t)accel_dtype_size(out->dtype);
    struct walk walk;
    for (bool more = walk_rows(&walk, 1, &source); more; more = walk_next(&walk)) {
        int64_t step = walk.row.step[0];
        for (int64_t done = 0; done < walk.row.count; done += CHUNK) {
            int64_t count = (int64_t)min_u64(CHUNK, (uint64_t)(walk.row.count - done));
            char *first = (char *)walk.row.data[0] + done * step * source.element_bytes;
            widen(&(struct row){count, {&wide, first}, {1, step}});
            narrow(&(struct row){count, {next, &wide}, {1, 1}});
            next += count * out_bytes;
        }
    }
}

static void narrow_to(accel_dtype dtype, void *out, const double *values, int64_t count)
{
    loops_best()->convert[dtype].from_float64(&(struct row){count, {out, (void *)values}, {1, 1}});
}

void convert_store(accel_tensor *out, int64_t first, const double *values, int64_t count)
{
    char *data = out->data;
    narrow_to(out->dtype, data + (size_t)first * accel_dtype_size(out->dtype), values, count);
}

void convert_fill(accel_tensor *out, double value)
{
    _Alignas(double) char element[sizeof(double)];
    narrow_to(out->dtype, element, &value, 1);
    convert_repeat(out, element);
}

void convert_repeat(accel_tensor *out, const void *element)
{
    if (out->elements == 0)
        return;
    char *data = out->data;
    size_t filled = accel_dtype_size(out->dtype);
    size_t total = (size_t)out->elements * filled;
    memcpy(data, element, filled);
    /* Doubles what is filled, for as long as the source stays in the cache. */
    while (filled < total) {
        size_t bytes = min_u64(min_u64(filled, 16 * KIB), total - filled);
        memcpy(data + filled, data, bytes);
        filled += bytes;
    }
}
