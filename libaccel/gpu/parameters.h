/* What the host and the kernels agree on: their names, and how arrays are described to them. CUDA
 * sources include this too. Each kernel takes one struct, and is launched with GPU_BLOCK threads in
 * each of any number of blocks. */
#ifndef ACCEL_GPU_PARAMETERS_H
#define ACCEL_GPU_PARAMETERS_H

#include <accel/tensor.h>

/* Those for float32 also do half precision. */
#define GPU_KERNELS(X)                                                                             \
    X(move)                                                                                        \
    X(turn)                                                                                        \
    X(cast)                                                                                        \
    X(series)                                                                                      \
    X(map_float32)                                                                                 \
    X(map_float64)                                                                                 \
    X(map_int32)                                                                                   \
    X(map_int64)                                                                                   \
    X(reduce_reals)                                                                                \
    X(reduce_integers)                                                                             \
    X(lanes_float32)                                                                               \
    X(lanes_float64)                                                                               \
    X(mix_float32)                                                                                 \
    X(mix_float64)                                                                                 \
    X(gather)                                                                                      \
    X(scatter)                                                                                     \
    X(update_float32)                                                                              \
    X(update_float64)

enum {
    GPU_BLOCK = 256,
    GPU_WARP = 32,
    GPU_PACK = 4,    /* neighbouring elements that a thread takes at once, in one load if it can */
    GPU_OPERANDS = 4 /* that a layout describes */
};

#ifdef __cplusplus
typedef char *gpu_pointer;
#else
typedef uint64_t gpu_pointer;
#endif

struct gpu_axis {
    int64_t length;
    uint64_t reciprocal; /* for dividing by the length */
    int64_t strides[GPU_OPERANDS];
};

/* Numbers the positions of a shape in row-major order, and finds each in several strided arrays. */
struct gpu_layout {
    int64_t count;
    int ndim;
    struct gpu_axis axes[ACCEL_MAX_RANK]; /* the fastest first */
};

/* The same, with the fastest axis cut into packs, of which the last in each row may be short. */
struct gpu_rows {
    int64_t length, steps[GPU_OPERANDS];
    struct gpu_layout packs;
};

/* Copies elements of any dtype. Without MOVE_FROM it stores `element`, and with a bool
 * MOVE_CONDITION it takes MOVE_OTHER's wherever that is false. */
enum { MOVE_TO, MOVE_FROM, MOVE_CONDITION, MOVE_OTHER };

struct move_parameters {
    gpu_pointer data[GPU_OPERANDS];
    uint64_t element[2];
    int size;
    struct gpu_rows rows;
};

/* Copies square tiles of elements of up to 8 bytes, which are dense along their rows where they go,
 * and along their columns where they come from. */
enum { TURN_TO, TURN_FROM, TURN_ROW, TURN_COLUMN };

struct turn_parameters {
    gpu_pointer to, from;
    int size;
    int64_t rows, columns;
    int64_t to_pitch, from_pitch;
    struct gpu_layout tiles; /* of GPU_WARP by GPU_WARP */
};

#endif
