/* The commands of accel-models. Each prints one line of numbers, whose times are in seconds. */
#ifndef BENCH_MODELS_MODELS_H
#define BENCH_MODELS_MODELS_H

#include "bench/bench.h"
#include "bench/measure.h"

extern accel_context *context;
extern const accel_device *device;

typedef void command(const char *argument);

/* training.c. Takes that many steps with the demo's model, and gives the time of one. */
command train;

/* gpt2.c. The first two make the weights at a path the domain's, and give their size in bytes;
 * `invent` first saves those of a tiny, untrained model there. */
command publish, invent;

/* Takes hold of the domain's weights and reads a byte of each page. Gives the time since this
 * program began. */
command attach;

/* Follows the prompt 0, 1, ... 15 with one token, and then with that many more. Gives the time for
 * each of those, and the last. */
command decode;

/* Calls time_reading() for the matrices that each token needs. */
command read_weights;

/* reading.c. Only reads the tensors, on the device's number of threads. `way` has three numbers:
 * how many times, at how many places at once in each thread, and how many bytes ahead to prefetch,
 * or 0. Gives the time of once, and their size in bytes. */
void time_reading(const char *way, size_t count, const accel_tensor *const *tensors);

/* The argument of a command that takes a count. */
int64_t parse_count(const char *argument);

extern int64_t started_ns;

static inline size_t bytes_of(const accel_tensor *tensor)
{
    return (size_t)accel_tensor_elements(tensor) * accel_dtype_size(accel_tensor_dtype(tensor));
}

static inline double seconds_each(int64_t start, int64_t count)
{
    return ns_each(start, (size_t)count) / 1e9;
}

#endif
