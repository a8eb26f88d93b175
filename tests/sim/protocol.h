/* What the driver, in a client, tells the executor, the process that stands for the client's GPUs.
 * Messages go over a socket in order; progress comes back on a shared board. */
#ifndef TESTS_SIM_PROTOCOL_H
#define TESTS_SIM_PROTOCOL_H

#include "tests/sim/parameters.h"

#include <library_types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Device addresses. Neither the kernel nor a sanitizer puts anything usable here in a client. */
#define DEVICE_BASE ((uint64_t)0x400000000000)
#define DEVICE_SPAN ((uint64_t)1 << 44)

enum {
    MAX_GPUS = 4,
    MAX_STREAMS = 2048,
    ALL_STREAMS = MAX_STREAMS,
    MAX_PAYLOAD = 4096,
    MAX_BLOCK_THREADS = 1024,
    MAX_SHARED_BYTES = 48 << 10,
    SHADOW_RATIO = 4, /* bytes of memory for each byte of its history, which follows it in a file */
    EXECUTOR_SOCKET = 3,
};

struct board {
    /* Operations finished. The executor's release stores pair with the client's acquire loads. */
    uint32_t finished[MAX_STREAMS];
    uint32_t sleepers[MAX_STREAMS]; /* on `finished`, as a futex; both sides are seq_cst */
    int32_t error[MAX_GPUS];        /* sticky; stored before `finished` */
    uint64_t races;
    bool tolerates_races;
};

enum message_kind {
    /* Done on arrival */
    MESSAGE_START, /* with the board; answered */
    MESSAGE_MAP,   /* with the memory, and for device memory its tag; answered */
    MESSAGE_ACCESS,
    MESSAGE_UNMAP, /* answered */
    MESSAGE_FIND,  /* the payload is a kernel's name; answered */
    MESSAGE_HOLD,
    MESSAGE_RELEASE,
    /* Queued on a stream */
    MESSAGE_WAIT_STREAM,
    MESSAGE_WAIT_VALUE,
    MESSAGE_WRITE_VALUE,
    MESSAGE_MARK,
    MESSAGE_COPY,
    MESSAGE_FILL,
    MESSAGE_LAUNCH, /* the payload is the parameters */
    MESSAGE_GEMM,
    MESSAGE_FAULT,
};

/* A place in a stream: just after its nth operation. */
struct point {
    uint32_t stream, count;
};

struct start {
    int32_t pid; /* the client's */
    uint64_t seed;
    int64_t linger;
    bool is_serial;
};

struct memory_map {
    uint64_t address, bytes, offset;
    bool is_host, is_pinned_file; /* the latter if others could punch holes in it */
    uint8_t protection[MAX_GPUS];
};

struct value {
    uint64_t address, value, count; /* a fill's count of elements */
    uint32_t width, test;
};

struct copy {
    uint64_t to, from, to_pitch, from_pitch, width, height;
};

struct launch {
    uint32_t kernel, grid[3], block[3], shared_bytes;
    bool backwards;
};

struct matrix {
    uint64_t address;
    int64_t leading, stride;
    cudaDataType type;
    bool is_transposed;
};

struct gemm {
    struct matrix a, b, c;
    int64_t m, n, k, batches;
    double alpha, beta;
    bool allows_tf32, allows_narrow_sums;
};

struct message {
    enum message_kind kind;
    uint32_t stream, stream_serial, gpu, payload_bytes;
    int64_t submitted, due;
    union {
        struct start start;
        struct memory_map map;
        struct point point;
        struct value value;
        struct copy copy;
        struct launch launch;
        struct gemm gemm;
    };
};

struct answer {
    int32_t number; /* a pid, an errno or a kernel's index, which is -1 for none */
    struct parameters parameters;
};

/* Sends one datagram with up to two descriptors. False, with errno, on failure. */
bool wire_send(int socket, const void *head, size_t head_bytes, const void *payload,
               size_t payload_bytes, const int *files, int file_count);

/* Receives one, as recv() does. files[] gets close-on-exec descriptors, or -1. */
long wire_receive(int socket, void *buffer, size_t bytes, int files[2], int flags);

static inline void *at(uint64_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static inline int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* Knuth's linear congruential generator, without its weak low bits. */
static inline uint64_t draw(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 24;
}

#endif
