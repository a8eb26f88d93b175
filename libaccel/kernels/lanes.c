#include "kernels/lanes.h"

#include <stdlib.h>

#include "kernels/index.h"
#include "kernels/parallel.h"
#include "kernels/stage.h"
#include "kernels/tiles.h"
#include "tensor/dtype.h"

enum {
    LANE_OVERHEAD = 64, /* starting a lane costs about as much as this many elements */
    BUNDLE = 32         /* neighbouring lanes that are staged together */
};

struct lane_job {
    const accel_device *device;
    lane_loop *loop;
    struct lane lane;
    const int64_t *labels;
    struct walk walk; /* over the first element of each lane of the operands that are there */
    int operand[WALK_MAX_ARRAYS]; /* which each of the walk's arrays is */
    int64_t length[WALK_MAX_ARRAYS];
    struct stage stages[WALK_MAX_ARRAYS];
    size_t buffer_bytes; /* for each stage, or 0 if none is needed */
    atomic_bool starved; /* relaxed: the end of the parallel loop orders it */
};

static void run_staged(const struct lane_job *job, char *buffers, int64_t begin, int64_t end)
{
    struct walk walk = job->walk;
    struct lane lane = job->lane;
    struct stage stages[WALK_MAX_ARRAYS];
    for (int i = 0; i < WALK_MAX_ARRAYS; i++) {
        stages[i] = job->stages[i];
        stages[i].buffer = buffers + (size_t)i * job->buffer_bytes;
    }
    walk_seek(&walk, begin);
    for (int64_t n = begin; n < end; n++, walk_next(&walk)) {
        lane.data[0] = stage_output(&stages[0], walk.row.data[0]);
        for (int i = 1; i < walk.array_count; i++)
            lane.data[job->operand[i]] = stage_input(&stages[i], walk.row.data[i], job->length[i]);
        lane.label = job->labels ? job->labels[n] : 0;
        job->loop(&lane);
        stage_flush(&stages[0], walk.row.data[0], job->length[0]);
    }
}

static void run_lanes(void *argument, int64_t begin, int64_t end)
{
    struct lane_job *job = argument;
    if (job->buffer_bytes <= STAGE_BYTES) {
        _Alignas(64) char buffers[WALK_MAX_ARRAYS * STAGE_BYTES];
        run_staged(job, buffers, begin, end);
        return;
    }
    char *buffers = reallocarray(NULL, WALK_MAX_ARRAYS, job->buffer_bytes);
    if (buffers)
        run_staged(job, buffers, begin, end);
    else
        atomic_store_explicit(&job->starved, true, memory_order_relaxed);
    free(buffers);
}

/* Copies `count` lanes of the job's i-th operand, from the walk's on, into the rows of the buffer,
 * or the other way for the output. */
static void move_bundle(const struct lane_job *job, const struct walk *walk, int i, char *buffer,
                        int64_t count)
{
    const struct stage *stage = &job->stages[i];
    const int64_t stored = (int64_t)dtype_size(stage->stored);
    const int64_t computed = (int64_t)dtype_size(stage->computed);
    const int64_t spacing = walk->axes[0].step_bytes[i] / stored;
    const int64_t pitch = (int64_t)job->buffer_bytes / computed, length = job->lane.count;
    char *data = walk->row.data[i];
    const struct array inward[] = {
        {buffer, computed, stage->computed, 2, {count, length}, {pitch, 1}},
        {data, stored, stage->stored, 2, {count, length}, {spacing, stage->step}}};
    const struct array outward[] = {
        {data, stored, stage->stored, 2, {length, count}, {stage->step, spacing}},
        {buffer, computed, stage->computed, 2, {length, count}, {1, pitch}}};
    convert_arrays(job->device, i == 0 ? outward : inward);
}

/* Lanes that lie side by side share cache lines. Staged one at a time, they would fetch each line
 * many times over. */
static void run_bundles(void *argument, int64_t begin, int64_t end)
{
    struct lane_job *job = argument;
    struct walk walk = job->walk;
    struct lane lane = job->lane;
    const size_t bundle_bytes = BUNDLE * job->buffer_bytes;
    char *buffers = reallocarray(NULL, (size_t)walk.array_count, bundle_bytes);
    if (!buffers) {
        atomic_store_explicit(&job->starved, true, memory_order_relaxed);
        return;
    }
    walk_seek(&walk, begin);
    for (int64_t count; begin < end; begin += count) {
        count = shorter(shorter(BUNDLE, end - begin), walk.axes[0].length - walk.axes[0].position);
        for (int i = 1; i < walk.array_count; i++)
            move_bundle(job, &walk, i, buffers + (size_t)i * bundle_bytes, count);
        for (size_t n = 0; n < (size_t)count; n++) {
            for (int i = 0; i < walk.array_count; i++)
                lane.data[i] = buffers + (size_t)i * bundle_bytes + n * job->buffer_bytes;
            job->loop(&lane);
        }
        move_bundle(job, &walk, 0, buffers, count);
        for (int64_t n = 0; n < count; n++)
            walk_next(&walk);
    }
    free(buffers);
}

/* Only a softmax can have a strided output, and its operands are all there and of one shape. */
static bool suits_bundles(const struct lane_job *job)
{
    return job->stages[0].step >= BUNDLE;
}

/* Makes the operand the job's i-th, and `array` the first elements of its lanes. */
static void add_operand(struct lane_job *job, int i, struct array *array, const struct lanes *lanes,
                        int operand)
{
    const accel_tensor *tensor = lanes->operands[operand];
    struct stage *stage = &job->stages[i];
    *stage = (struct stage){
        .stored = tensor->dtype, .computed = dtype_computed(tensor->dtype), .step = 1};
    array_init(array, tensor);
    job->operand[i] = operand;
    job->length[i] = 1;
    if (!lane_has_one_element(lanes->function, operand)) {
        const int axis = lanes->axis - (lanes->operands[1]->ndim - tensor->ndim);
        job->length[i] = job->lane.count;
        stage->step = job->lane.count > 1 ? array->strides[axis] : 1;
        array_splice(array, axis, 1, 0);
    }
    if (stage_is_needed(stage))
        job->buffer_bytes = max_u64(
            job->buffer_bytes, align_up((size_t)job->length[i] * dtype_size(stage->computed), 64));
}

static accel_status run_job(const struct lanes *lanes, const int64_t *labels)
{
    const accel_tensor *x = lanes->operands[1];
    if (x->elements == 0)
        return ACCEL_OK;
    struct lane_job job = {.device = lanes->operands[0]->device,
                           .loop = lane_loop_for(lanes->function, x->dtype),
                           .lane = {.count = x->shape[lanes->axis], .norm = lanes->norm},
                           .labels = labels};
    struct array arrays[WALK_MAX_ARRAYS];
    int count = 0;
    for (int operand = 0; operand < WALK_MAX_ARRAYS; operand++) {
        if (lanes->operands[operand]) {
            add_operand(&job, count, &arrays[count], lanes, operand);
            count++;
        }
    }
    walk_elements(&job.walk, count, arrays);
    const int64_t lane_count = x->elements / job.lane.count;
    const int64_t grain = items_in_grain(2 * GRAIN_COSTLY, job.lane.count + LANE_OVERHEAD);
    if (suits_bundles(&job))
        parallel_for(job.device, lane_count, (int64_t)align_up((uint64_t)grain, BUNDLE),
                     run_bundles, &job);
    else
        parallel_for(job.device, lane_count, grain, run_lanes, &job);
    return atomic_load_explicit(&job.starved, memory_order_relaxed) ? fail_no_memory() : ACCEL_OK;
}

accel_status lanes_run(const struct lanes *lanes)
{
    if (!lanes->labels)
        return run_job(lanes, NULL);
    struct index_list labels;
    if (index_list_read(&labels, lanes->labels, lanes->operands[1], lanes->axis) != ACCEL_OK)
        return error_status();
    const accel_status status = run_job(lanes, labels.values);
    index_list_free(&labels);
    return status;
}
