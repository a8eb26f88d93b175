#include "kernels/lanes.h"

#include <stdlib.h>

#include "kernels/index.h"
#include "kernels/parallel.h"
#include "kernels/stage.h"
#include "kernels/tiles.h"
#include "tensor/dtype.h"

enum { LANE_OVERHEAD = 64 }; /* starting a lane costs about as much as this many elements */

struct lane_job {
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

static bool has_one_per_lane(enum lane_function function, int operand)
{
    return (function == LANE_CROSS_ENTROPY && operand == 0) ||
           (function == LANE_CROSS_ENTROPY_GRADIENT && operand == 2);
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
    if (!has_one_per_lane(lanes->function, operand)) {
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
    struct lane_job job = {.loop = lane_loop_for(lanes->function, x->dtype),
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
    parallel_for(lanes->operands[0]->device, x->elements / job.lane.count,
                 items_in_grain(2 * GRAIN_COSTLY, job.lane.count + LANE_OVERHEAD), run_lanes, &job);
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
