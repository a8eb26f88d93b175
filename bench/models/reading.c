/* How fast memory can be read, which bounds decoding. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/models/models.h"

enum { LINE_BYTES = 64 };

struct reading {
    size_t passes, streams, ahead, threads, count;
    const accel_tensor *const *tensors;
};

/* Takes its share of each tensor. */
struct reader {
    pthread_t thread;
    const struct reading *reading;
    size_t index, bytes_read;
};

/* One load a line is the least work that brings it all in, on any instruction set. */
static void read_streams(const char *first, size_t stream_bytes, size_t streams, size_t ahead)
{
    for (size_t offset = 0; offset < stream_bytes; offset += LINE_BYTES) {
        for (size_t stream = 0; stream < streams; stream++) {
            const char *line = first + stream * stream_bytes + offset;
            if (ahead)
                __builtin_prefetch(line + ahead);
            (void)*(const volatile char *)line;
        }
    }
}

/* It leaves out the last few lines of a tensor, if they cannot be shared evenly. */
static void read_share(struct reader *reader, const accel_tensor *tensor)
{
    const struct reading *reading = reader->reading;
    const size_t lines = bytes_of(tensor) / LINE_BYTES / reading->threads / reading->streams;
    const size_t share = lines * LINE_BYTES * reading->streams;
    read_streams((const char *)accel_tensor_data(tensor) + reader->index * share,
                 lines * LINE_BYTES, reading->streams, reading->ahead);
    reader->bytes_read += share;
}

static void *read_shares(void *argument)
{
    struct reader *reader = argument;
    for (size_t pass = 0; pass < reader->reading->passes; pass++)
        for (size_t i = 0; i < reader->reading->count; i++)
            read_share(reader, reader->reading->tensors[i]);
    return NULL;
}

void time_reading(const char *way, size_t count, const accel_tensor *const *tensors)
{
    struct reading reading = {
        .threads = accel_device_threads(device), .count = count, .tensors = tensors};
    char *rest;
    reading.passes = strtoul(way, &rest, 10);
    reading.streams = strtoul(rest, &rest, 10);
    reading.ahead = strtoul(rest, &rest, 10);
    require(reading.passes > 0 && reading.streams > 0 && *rest == '\0');

    struct reader readers[ACCEL_MAX_THREADS];
    const int64_t start = now_ns();
    for (size_t i = 0; i < reading.threads; i++) {
        readers[i] = (struct reader){.reading = &reading, .index = i};
        if (i > 0)
            require(pthread_create(&readers[i].thread, NULL, read_shares, &readers[i]) == 0);
    }
    size_t bytes = 0;
    for (size_t i = 0; i < reading.threads; i++) {
        if (i == 0)
            read_shares(&readers[i]);
        else
            require(pthread_join(readers[i].thread, NULL) == 0);
        bytes += readers[i].bytes_read;
    }
    printf("%g %zu\n", seconds_each(start, (int64_t)reading.passes), bytes / reading.passes);
}
