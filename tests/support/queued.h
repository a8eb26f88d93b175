/* Work that tests of ordering queue themselves, on vectors of equal bytes. These end the process on
 * failure, so they suit children as well as the test itself. */
#ifndef TESTS_SUPPORT_QUEUED_H
#define TESTS_SUPPORT_QUEUED_H

#include "tests/support/members.h"

accel_tensor *bytes_new(const accel_device *device, int64_t count);

/* Each queues its work on that stream, and waits for nothing but what the stream's setting says. */
void bytes_fill(accel_stream *stream, accel_tensor *vector, unsigned char byte);
void bytes_copy(accel_stream *stream, accel_tensor *to, accel_tensor *from);

/* A new vector on the stream's device, filled there. */
accel_tensor *bytes_filled(accel_stream *stream, int64_t count, unsigned char byte);

bool bytes_are(const accel_tensor *vector, unsigned char byte);

/* A GPU tensor's device pointer, with no wait for a stream that is held. */
const void *address_on(accel_stream *stream, accel_tensor *tensor);

/* The thread's current stream on test_device(), and a new one there. */
accel_stream *current_stream(void);
accel_stream *side_stream(void);

/* Lets the simulator's held streams go after a moment, from another thread. */
void release_soon(void);

#endif
