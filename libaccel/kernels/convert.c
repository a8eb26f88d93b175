#include "kernels/convert.h"

#include "kernels/conversions.h"
#include "kernels/parallel.h"
#include "kernels/tiles.h"
#include "tensor/hook.h"
#include "tensor/shape.h"

enum { CHUNK = 512 }; /* elements: few enough for their copies to stay in the first-level cache */

/* The loops that lead to a hub and away from it. One is NULL if that end is the hub. */
struct route {
    conversion_loop *enter, *leave;
};

/* By way of the first hub that suits both. Float64 suits all. */
static struct route find_route(const struct conversion_loops *loops, accel_dtype to,
                               accel_dtype from)
{
    static const accel_dtype hubs[] = {[HUB_FLOAT32] = ACCEL_FLOAT32, [HUB_INT64] = ACCEL_INT64};
    const struct conversions *source = &loops->of[from], *target = &loops->of[to];
    for (int hub = 0; hub < HUB_FLOAT64; hub++)
        if ((source->to[hub] || from == hubs[hub]) && (target->from[hub] || to == hubs[hub]))
            return (struct route){source->to[hub], target->from[hub]};
    const bool rounds_twice = source->to_odd_float64 && to != ACCEL_FLOAT64;
    return (struct route){rounds_twice ? source->to_odd_float64 : source->to[HUB_FLOAT64],
                          target->from[HUB_FLOAT64]};
}

static NOINLINE void convert_chunks(const struct conversion_loops *loops, struct run out,
                                    struct run x, int64_t count)
{
    const struct route route = find_route(loops, out.dtype, x.dtype);
    const int64_t out_bytes = (int64_t)dtype_size(out.dtype),
                  x_bytes = (int64_t)dtype_size(x.dtype);
    _Alignas(64) char gathered[CHUNK * sizeof(double)], hub[sizeof gathered], made[sizeof gathered];
    for (int64_t done = 0; done < count; done += CHUNK) {
        const int64_t length = shorter(CHUNK, count - done);
        const char *from = (char *)x.data + done * x.step * x_bytes;
        char *place = (char *)out.data + done * out.step * out_bytes;
        char *to = out.step == 1 ? place : made;
        if (x.step != 1) {
            loops->copy[x_bytes](gathered, 1, from, x.step, length);
            from = gathered;
        }
        if (route.enter)
            route.enter(route.leave ? hub : to, from, length);
        if (route.leave)
            route.leave(to, route.enter ? hub : from, length);
        if (out.step != 1)
            loops->copy[out_bytes](place, out.step, made, 1, length);
    }
}

void convert_run(struct run out, struct run x, int64_t count)
{
    const struct conversion_loops *loops = ISA_BEST(conversion_loops);
    if (out.dtype == x.dtype)
        loops->copy[dtype_size(x.dtype)](out.data, out.step, x.data, x.step, count);
    else
        convert_chunks(loops, out, x, count);
}

static void convert_tile(const void *argument, const struct tile *tile)
{
    const struct array *arrays = argument;
    for (int64_t row = 0; row < tile->rows; row++)
        convert_run((struct run){tile_row(tile, 0, row), tile->row.step[0], arrays[0].dtype},
                    (struct run){tile_row(tile, 1, row), tile->row.step[1], arrays[1].dtype},
                    tile->row.count);
}

void convert_arrays(const accel_device *device, const struct array *arrays)
{
    tiles_run(device, 2, arrays, GRAIN_CHEAP, convert_tile, arrays);
}

void convert_out(void *out, accel_dtype dtype, const accel_tensor *x)
{
    if (x->contiguous && x->elements <= GRAIN_CHEAP) {
        convert_run((struct run){out, 1, dtype}, (struct run){x->data, 1, x->dtype}, x->elements);
        return;
    }
    struct array arrays[2];
    array_init(&arrays[0], x);
    array_init(&arrays[1], x);
    arrays[0].data = out;
    arrays[0].dtype = dtype;
    arrays[0].element_bytes = (int64_t)dtype_size(dtype);
    shape_dense_strides(x->ndim, x->shape, arrays[0].strides);
    convert_arrays(x->device, arrays);
}

void convert(accel_tensor *out, const accel_tensor *x)
{
    if (out->contiguous && x->elements == out->elements) {
        convert_out(out->data, out->dtype, x);
        return;
    }
    struct array arrays[2];
    array_init(&arrays[0], out);
    array_init(&arrays[1], x);
    convert_arrays(out->device, arrays);
}

void convert_part(accel_tensor *out, const struct array *part, const accel_tensor *x)
{
    struct array arrays[2];
    arrays[0] = *part;
    array_init(&arrays[1], x);
    convert_arrays(out->device, arrays);
}

accel_tensor *convert_dense(const accel_tensor *x, accel_dtype dtype)
{
    if (x->contiguous && x->dtype == dtype)
        return tensor_share(x);
    accel_tensor *copy = tensor_new(x->device, dtype, x->ndim, x->shape);
    hook_note_copy(copy, x->dtype == dtype ? "strides" : "dtype");
    if (copy)
        convert(copy, x);
    return copy;
}

double convert_round(accel_dtype dtype, double value)
{
    _Alignas(double) char element[sizeof(double)];
    const struct run wide = {&value, 1, ACCEL_FLOAT64}, held = {element, 1, dtype};
    convert_run(held, wide, 1);
    convert_run(wide, held, 1);
    return value;
}

static struct run run_from(const accel_tensor *dense, int64_t first)
{
    char *data = dense->data;
    return (struct run){data + first * (int64_t)dtype_size(dense->dtype), 1, dense->dtype};
}

void convert_store(accel_tensor *out, int64_t first, const double *values, int64_t count)
{
    convert_run(run_from(out, first), (struct run){(void *)values, 1, ACCEL_FLOAT64}, count);
}

void convert_fill(accel_tensor *out, double value)
{
    _Alignas(double) char element[sizeof(double)];
    convert_run((struct run){element, 1, out->dtype}, (struct run){&value, 1, ACCEL_FLOAT64}, 1);
    convert_repeat(out, element);
}

struct repetition {
    accel_tensor *out;
    struct run element;
};

static void repeat_range(void *argument, int64_t begin, int64_t end)
{
    const struct repetition *repetition = argument;
    convert_run(run_from(repetition->out, begin), repetition->element, end - begin);
}

void convert_repeat(accel_tensor *out, const void *element)
{
    struct repetition repetition = {out, {(void *)element, 0, out->dtype}};
    parallel_for(out->device, out->elements, 2 * GRAIN_CHEAP, repeat_range, &repetition);
}
