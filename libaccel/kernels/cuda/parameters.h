/* The parameters of the kernels that compute. CUDA sources include this too. Each enum names the
 * operands of the struct that follows it, in its pointers and its layouts. */
#ifndef ACCEL_KERNELS_CUDA_PARAMETERS_H
#define ACCEL_KERNELS_CUDA_PARAMETERS_H

#include "gpu/parameters.h"
#include "kernels/draws.h"
#include "kernels/functions.h"

/* How a block's threads share items that each need several: a team of `size` to an item, whose
 * members are `spread` threads apart. Both are powers of two. With a spread, neighbouring threads
 * have neighbouring items, which suits items that lie side by side in memory. */
struct gpu_teams {
    int size, spread;
};

/* For maps and casts. A map of one input has no MAPPED_B. */
enum { MAPPED_OUT, MAPPED_A, MAPPED_B, MAPPED_OPERANDS };

struct map_parameters {
    gpu_pointer data[MAPPED_OPERANDS];
    accel_dtype dtype; /* of the inputs */
    enum map map;
    struct gpu_rows rows;
};

struct cast_parameters {
    gpu_pointer out, x;
    accel_dtype to, from;
    int to_size, from_size;
    struct gpu_rows rows;
};

struct series_parameters {
    gpu_pointer out;
    accel_dtype dtype;
    int size;
    int64_t count;
    struct series series;
};

/* With several segments, each takes a share of every result's terms, and leaves its tallies and
 * their positions, densely, for a second launch to fold. */
enum { REDUCED_X, REDUCED_POSITION };

struct reduce_parameters {
    gpu_pointer out, out_positions; /* either may be NULL */
    gpu_pointer x, x_positions;     /* the positions are NULL, or lie as x does */
    accel_dtype to, from;
    enum fold fold;
    double divisor; /* of a real result */
    int64_t segments, packs_per_segment;
    struct gpu_teams teams;
    struct gpu_layout results;
    struct gpu_rows terms;
};

/* The operands are those of enum lane_function. */
struct lane_parameters {
    gpu_pointer data[GPU_OPERANDS];
    gpu_pointer labels; /* an int64 for each lane, in range */
    accel_dtype dtype;
    enum lane_function function;
    struct norm norm;
    int64_t length, steps[GPU_OPERANDS];
    /* If not 0, softmax is causal: of each run of this many lanes the last sees all its elements,
     * and each before it one fewer. */
    int64_t queries;
    struct gpu_teams teams;
    struct gpu_layout lanes;
};

/* Each result of attention is its sum so far, if there are any, plus the weighted values of the
 * keys from `first` up to `seen` plus its query's number. The weights and sums are in full
 * precision. */
enum { MIXED_OUT, MIXED_WEIGHTS, MIXED_VALUES, MIXED_QUERY };

struct mix_parameters {
    gpu_pointer out, weights, values, sums;
    accel_dtype to, from; /* of the results and of the values */
    int64_t first, seen, value_step;
    struct gpu_teams teams;
    struct gpu_layout results;
};

/* For both of these, the table's strides leave out the indexed axis, which has `slab_step`. */
enum { INDEXED_TABLE, INDEXED_PICKED, INDEXED_LIST };

struct gather_parameters {
    gpu_pointer table, picked;
    gpu_pointer indices; /* int64, in range */
    int size;
    int64_t slab_step;
    struct gpu_rows rows;
};

/* Where an index stood in its list. */
struct occurrence {
    int64_t index, position;
};

/* The occurrences are sorted. An index's first takes the updates of all, in their order. */
struct scatter_parameters {
    gpu_pointer table, picked, occurrences;
    accel_dtype dtype;
    int size;
    enum scatter how;
    int64_t count, slab_step, picked_step;
    struct gpu_layout elements;
};

/* The arrays are dense. */
struct update_parameters {
    gpu_pointer to, from, gradient, moments[UPDATE_MAX_MOMENTS];
    accel_dtype dtype;
    enum update_rule rule;
    int64_t count;
    struct update_constants constants;
};

#endif
