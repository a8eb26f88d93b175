/* The benchmark's parts, and what they share. docs/performance.md describes the method. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <accel/accel.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum { MAX_SIZES = 16 };

struct settings {
    int cpus[2]; /* the second is -1 where there is only one */
    bool quick;
    size_t passes;
    size_t sizes[MAX_SIZES]; /* in bytes, ascending */
    size_t size_count;
    const char *transports; /* names between commas, or NULL for all */
};

extern struct settings settings;

/* Each part prints its figures, and returns false if it failed or was interrupted. */
bool bench_handoff(void);
bool bench_stream(void);
bool bench_call(void);
bool bench_serve(void);
bool bench_local(void);
bool bench_ops(void);
bool bench_chain(void);
bool bench_idle(void);
bool bench_reclaim(void);
bool bench_scale(void);

/* Ends the process, with the condition and both kinds of last error, unless the condition holds. */
#define require(condition) ((condition) ? (void)0 : require_failed(#condition, __FILE__, __LINE__))
#define require_ok(call) require((call) == ACCEL_OK)
_Noreturn void require_failed(const char *condition, const char *file, int line);

/* An unwritten tensor of that many bytes. */
static inline accel_tensor *new_tensor(const accel_device *device, size_t bytes)
{
    int64_t length = (int64_t)bytes;
    accel_tensor *tensor = accel_tensor_new(device, ACCEL_UINT8, 1, &length);
    require(tensor);
    return tensor;
}

/* The sender's half of a full handoff: allocate, write a word, give. */
static inline void give_word(accel_channel *channel, const accel_device *device, size_t bytes,
                             uint32_t word)
{
    accel_tensor *tensor = new_tensor(device, bytes);
    uint32_t *data = accel_tensor_mutable_data(tensor);
    require(data);
    *data = word;
    require_ok(accel_channel_give(channel, tensor, ACCEL_FOREVER));
}

/* The receiver's half: receive, read the word, release. */
static inline uint32_t receive_word(accel_channel *channel)
{
    accel_tensor *tensor = accel_channel_recv(channel, ACCEL_FOREVER);
    require(tensor);
    uint32_t word = *(const uint32_t *)accel_tensor_data(tensor);
    accel_tensor_release(tensor);
    return word;
}

static inline accel_domain_stats stats_of(accel_context *context)
{
    accel_domain_stats stats = {.size = sizeof stats};
    require_ok(accel_context_stats(context, &stats));
    return stats;
}

#endif
