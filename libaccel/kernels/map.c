#include "kernels/map.h"

#include "kernels/stage.h"
#include "kernels/tiles.h"
#include "tensor/dtype.h"

enum { FEW_ELEMENTS = STAGE_BYTES / sizeof(double) };

struct mapping {
    map_loop *loop;
    int count; /* of the tensors: the output, and then the inputs */
    const accel_tensor *tensors[WALK_MAX_ARRAYS];
    bool widens; /* whether the loop takes half precision as float32 */
    int64_t grain;
};

/* Does one row, `chunk` elements at a time. */
static void map_row(const struct mapping *mapping, struct stage *stages, const struct tile *tile,
                    int64_t row, int64_t chunk)
{
    for (int64_t done = 0; done < tile->row.count; done += chunk) {
        const int64_t length = shorter(chunk, tile->row.count - done);
        void *places[WALK_MAX_ARRAYS], *data[WALK_MAX_ARRAYS];
        for (int i = 0; i < mapping->count; i++) {
            places[i] = tile_row(tile, i, row) +
                        done * stages[i].step * (int64_t)dtype_size(stages[i].stored);
            data[i] = i == 0 ? stage_output(&stages[i], places[i])
                             : stage_input(&stages[i], places[i], length);
        }
        mapping->loop(data, length);
        stage_flush(&stages[0], places[0], length);
    }
}

static void map_tile(const void *argument, const struct tile *tile)
{
    const struct mapping *mapping = argument;
    _Alignas(64) char buffers[WALK_MAX_ARRAYS][STAGE_BYTES];
    struct stage stages[WALK_MAX_ARRAYS];
    size_t widest = 0; /* of the staged elements */
    for (int i = 0; i < mapping->count; i++) {
        const accel_dtype stored = mapping->tensors[i]->dtype;
        stages[i] = (struct stage){.stored = stored,
                                   .computed = mapping->widens ? dtype_computed(stored) : stored,
                                   .step = tile->row.step[i],
                                   .buffer = buffers[i]};
        if (stage_is_needed(&stages[i]))
            widest = max_u64(widest, dtype_size(stages[i].computed));
    }
    for (int64_t row = 0; row < tile->rows; row++) {
        if (widest > 0) {
            map_row(mapping, stages, tile, row, (int64_t)(STAGE_BYTES / widest));
            continue;
        }
        void *data[WALK_MAX_ARRAYS];
        for (int i = 0; i < mapping->count; i++)
            data[i] = tile_row(tile, i, row);
        mapping->loop(data, tile->row.count);
    }
}

/* Dense tensors and scalars make one row. */
static bool as_one_row(const struct mapping *mapping, struct row *row)
{
    row->count = mapping->tensors[0]->elements;
    for (int i = 0; i < mapping->count; i++) {
        const accel_tensor *tensor = mapping->tensors[i];
        const bool dense = tensor->contiguous && tensor->elements == row->count;
        if (!dense && tensor->elements != 1)
            return false;
        row->data[i] = tensor->data;
        row->step[i] = dense;
    }
    return true;
}

static NOINLINE void run_mapping(const struct mapping *mapping)
{
    const accel_tensor *out = mapping->tensors[0];
    struct tile only = {.rows = 1};
    if (out->elements <= mapping->grain && as_one_row(mapping, &only.row)) {
        map_tile(mapping, &only);
        return;
    }
    struct array arrays[WALK_MAX_ARRAYS];
    for (int i = 0; i < mapping->count; i++)
        array_init(&arrays[i], mapping->tensors[i]);
    tiles_run(out->device, mapping->count, arrays, mapping->grain, map_tile, mapping);
}

static bool is_dense_like(const accel_tensor *x, const accel_tensor *out)
{
    return x->contiguous && x->elements == out->elements;
}

/* For a dense output that a stage can hold, with one input as dense and the other a scalar. */
static NOINLINE void map_with_scalar(map_loop *loop, accel_tensor *out, const accel_tensor *a,
                                     const accel_tensor *b)
{
    _Alignas(64) char repeated[STAGE_BYTES];
    const bool is_a = a->elements == 1;
    convert_run((struct run){repeated, 1, a->dtype},
                (struct run){(is_a ? a : b)->data, 0, a->dtype}, out->elements);
    loop((void *[]){out->data, is_a ? repeated : a->data, is_a ? b->data : repeated},
         out->elements);
}

/* With one input, `b` repeats `a`. */
static ALWAYS_INLINE void run_map(enum map map, int inputs, accel_tensor *out,
                                  const accel_tensor *a, const accel_tensor *b)
{
    map_loop *loop = map_loop_for(map, a->dtype);
    /* For a few plain elements, any preparation would cost more than the work. */
    const bool is_plain =
        out->elements <= FEW_ELEMENTS && out->contiguous && !dtype_in(a->dtype, DTYPES_HALF);
    const bool a_is_dense = is_dense_like(a, out), b_is_dense = is_dense_like(b, out);
    if (likely(is_plain && a_is_dense && b_is_dense)) {
        loop((void *[]){out->data, a->data, b->data}, out->elements);
    } else if (is_plain && (a_is_dense ? b->elements == 1 : b_is_dense && a->elements == 1)) {
        map_with_scalar(loop, out, a, b);
    } else {
        const int64_t grain = map < MAP_FIRST_COSTLY ? GRAIN_CHEAP : GRAIN_COSTLY;
        run_mapping(&(struct mapping){loop, 1 + inputs, {out, a, b}, true, grain});
    }
}

void map_unary(enum map map, accel_tensor *out, const accel_tensor *x)
{
    run_map(map, 1, out, x, x);
}

void map_binary(enum map map, accel_tensor *out, const accel_tensor *a, const accel_tensor *b)
{
    run_map(map, 2, out, a, b);
}

void map_where(accel_tensor *out, const accel_tensor *condition, const accel_tensor *a,
               const accel_tensor *b)
{
    map_loop *loop = ISA_BEST(map_loops)->where[dtype_size(out->dtype)];
    run_mapping(&(struct mapping){loop, 4, {out, condition, a, b}, false, GRAIN_CHEAP});
}
