#include "tests/support/queued.h"

#include <pthread.h>

accel_tensor *bytes_new(const accel_device *device, int64_t count)
{
    accel_tensor *vector = accel_tensor_new(device, ACCEL_UINT8, 1, &count);
    require(vector);
    return vector;
}

void bytes_fill(accel_stream *stream, accel_tensor *vector, unsigned char byte)
{
    accel_stream_use use = {vector, .flags = ACCEL_STREAM_USE_WRITE};
    require(accel_stream_begin(stream, 1, &use) == ACCEL_OK);
    queue_fill(stream, use.data, byte, (size_t)accel_tensor_elements(vector));
    require(accel_stream_end(stream) == ACCEL_OK);
}

void bytes_copy(accel_stream *stream, accel_tensor *to, accel_tensor *from)
{
    accel_stream_use uses[] = {{to, .flags = ACCEL_STREAM_USE_WRITE}, {from, .flags = 0}};
    require(accel_stream_begin(stream, 2, uses) == ACCEL_OK);
    queue_copy(stream, uses[0].data, uses[1].data, (size_t)accel_tensor_elements(to));
    require(accel_stream_end(stream) == ACCEL_OK);
}

accel_tensor *bytes_filled(accel_stream *stream, int64_t count, unsigned char byte)
{
    accel_tensor *vector = bytes_new(accel_stream_device(stream), count);
    bytes_fill(stream, vector, byte);
    return vector;
}

bool bytes_are(const accel_tensor *vector, unsigned char byte)
{
    const unsigned char *data = elements_of(vector);
    return data[0] == byte &&
           memcmp(data, data + 1, (size_t)accel_tensor_elements(vector) - 1) == 0;
}

const void *address_on(accel_stream *stream, accel_tensor *tensor)
{
    accel_stream_use use = {tensor, .flags = 0};
    require(accel_stream_begin(stream, 1, &use) == ACCEL_OK &&
            accel_stream_end(stream) == ACCEL_OK);
    return use.data;
}

accel_stream *current_stream(void)
{
    accel_stream *stream = accel_stream_current(test_device());
    require(stream);
    return stream;
}

accel_stream *side_stream(void)
{
    accel_stream *stream = accel_stream_open(test_device(), NULL);
    require(stream);
    return stream;
}

static void *release_after_pause(void *unused)
{
    sleep_ms(30);
    sim->release(NULL);
    return unused;
}

void release_soon(void)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, release_after_pause, NULL) == 0);
    pthread_detach(thread);
}
