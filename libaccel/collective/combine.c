#include "collective/combine.h"

#include "kernels/map.h"
#include "kernels/stage.h"
#include "tensor/dtype.h"

static const enum map maps[] = {[ACCEL_REDUCE_SUM] = MAP_ADD,
                                [ACCEL_REDUCE_MEAN] = MAP_ADD,
                                [ACCEL_REDUCE_MIN] = MAP_MINIMUM,
                                [ACCEL_REDUCE_MAX] = MAP_MAXIMUM,
                                [ACCEL_REDUCE_PRODUCT] = MAP_MUL};

accel_status combine_check(accel_reduction reduction, const struct leaves *leaves)
{
    if (reduction < ACCEL_REDUCE_SUM || reduction > ACCEL_REDUCE_PRODUCT)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown reduction %d", (int)reduction);
    const bool is_mean = reduction == ACCEL_REDUCE_MEAN;
    for (size_t i = 0; i < leaves->count; i++) {
        accel_dtype dtype = leaves->at[i].value->dtype;
        if (!dtype_in(dtype, is_mean ? DTYPES_REAL : DTYPES_NUMBER))
            return fail(ACCEL_INVALID_ARGUMENT, "%s cannot be %s; use float16, bfloat16, float32%s",
                        accel_dtype_name(dtype), is_mean ? "averaged" : "reduced",
                        is_mean ? " or float64" : ", float64, int32 or int64");
    }
    return ACCEL_OK;
}

/* What one part needs. The running total stays in the first-level cache while the sources pass. */
struct lane {
    const struct combination *combination;
    size_t part;
    map_loop *loop, *divide; /* the second may be NULL */
    struct stage first, next, total;
    void *divisors;
};

static void *read_source(struct lane *lane, int source, int64_t element, int64_t count)
{
    const struct combination *combination = lane->combination;
    const void *data = combination->locate(combination->argument, source, lane->part, element);
    return stage_input(source == 0 ? &lane->first : &lane->next, (void *)data, count);
}

static void combine_piece(struct lane *lane, void *out, int64_t element, int64_t count)
{
    void *total = stage_output(&lane->total, out);
    void *so_far = read_source(lane, 0, element, count);
    for (int source = 1; source < lane->combination->sources; source++) {
        lane->loop((void *[]){total, so_far, read_source(lane, source, element, count)}, count);
        so_far = total;
    }
    const accel_dtype computed = lane->total.computed;
    if (lane->divide)
        lane->divide((void *[]){total, so_far, lane->divisors}, count);
    else if (so_far != total)
        convert_run((struct run){total, 1, computed}, (struct run){so_far, 1, computed}, count);
    stage_flush(&lane->total, out, count);
}

static void combine_part(const struct combination *combination, size_t index, char *block,
                         int64_t element, int64_t end)
{
    _Alignas(64) char first[STAGE_BYTES], next[STAGE_BYTES], total[STAGE_BYTES];
    _Alignas(64) char divisors[STAGE_BYTES];
    const struct part *part = &combination->layout->parts[index];
    const accel_dtype computed = dtype_computed(part->given);
    const accel_dtype read = combination->sources_are_blocks ? part->kept : part->given;
    const int64_t piece = shorter(STAGE_BYTES / (int64_t)dtype_size(computed), end - element);
    struct lane lane = {.combination = combination,
                        .part = index,
                        .loop = map_loop_for(maps[combination->reduction], computed),
                        .first = {.stored = read, .computed = computed, .step = 1, .buffer = first},
                        .next = {.stored = read, .computed = computed, .step = 1, .buffer = next},
                        .total = {part->kept, computed, .step = 1, .buffer = total},
                        .divisors = divisors};
    if (combination->reduction == ACCEL_REDUCE_MEAN && combination->divisor > 1) {
        lane.divide = map_loop_for(MAP_DIV, computed);
        convert_run((struct run){divisors, 1, computed},
                    (struct run){&(double){combination->divisor}, 0, ACCEL_FLOAT64}, piece);
    }
    for (; element < end; element += piece)
        combine_piece(&lane, block + part->begin + (size_t)element * dtype_size(part->kept),
                      element, shorter(piece, end - element));
}

void combine(const struct combination *combination, char *block, uint64_t begin, uint64_t end)
{
    const struct layout *layout = combination->layout;
    for (size_t i = layout_find(layout, begin); i < layout->count; i++) {
        const struct part *part = &layout->parts[i];
        if (part->begin >= end)
            return;
        const uint64_t size = dtype_size(part->kept);
        combine_part(combination, i, block,
                     (int64_t)((max_u64(begin, part->begin) - part->begin) / size),
                     (int64_t)((min_u64(end, part->end) - part->begin) / size));
    }
}
