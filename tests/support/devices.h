/* Running one suite on the host and on a GPU.
 *
 * A suite that defines `const bool suite_runs_on_gpu = true;` runs twice: with test_device() the
 * host, and then with GPU:0 of the simulated driver. TEST_GPU=real takes the machine's own driver
 * instead, and TEST_DEVICE=cpu or gpu makes only that run. Without the toolkit, GPU tests count as
 * skipped.
 *
 * A process that has used CUDA cannot fork children that do. So a case from test_case() leaves the
 * GPU alone until test_device() is first called, in whichever process that is. */
#ifndef TESTS_SUPPORT_DEVICES_H
#define TESTS_SUPPORT_DEVICES_H

#include "tests/sim/control.h"
#include "tests/support/support.h"

extern const bool suite_runs_on_gpu;

/* Whether this is the run on the GPU. test_suite() may look at it. */
extern bool on_gpu;

/* The simulator's controls during that run; NULL on the host and on real hardware. */
extern const struct cusim *sim;

/* The run's device, in `context` or in another. */
const accel_device *test_device(void);
const accel_device *device_in(accel_context *member);

/* As test_case(), for tests that belong to one run only. */
TCase *test_case_host(Suite *suite, const char *name);
TCase *test_case_gpu(Suite *suite, const char *name);

/* The first count on the host, and the second on a GPU, where each step is far slower. */
#define SCALED(on_host, on_a_gpu) (on_gpu ? (on_a_gpu) : (on_host))

/* Waits for `context`'s streams, as a child must before its _exit() if its results are to last. */
void finish_streams(void);

/* The domain's usage once this process's streams are done, and hold no staging blocks. */
accel_domain_stats settled_stats(void);

/* The blocks in use on the run's device, by the same. */
uint64_t device_bytes_used(void);

/* Skips the test unless the driver is the simulated one. */
void need_simulator(void);

/* A row-major host copy of a tensor's elements. It lasts for this thread's next seven calls. */
const void *elements_of(const accel_tensor *tensor);

/* Writes `bytes` at the tensor's first element, as a caller of accel_tensor_mutable_data() would.
 */
void set_elements(accel_tensor *tensor, const void *data, size_t bytes);

/* Copy from and to what accel_tensor_data() and _mutable_data() return for a tensor on `place`. */
void peek(const accel_device *place, void *to, const void *address, size_t bytes);
void poke(const accel_device *place, void *address, const void *from, size_t bytes);

/* Queue the caller's own work, between accel_stream_begin() and accel_stream_end(). */
void queue_fill(accel_stream *stream, void *address, unsigned char byte, size_t bytes);
void queue_copy(accel_stream *stream, void *to, const void *from, size_t bytes);

/* A CUstream that is the caller's own, work on it that accel is not told of, and its end. */
void *own_stream_create(const accel_device *gpu);
void own_stream_fill(void *handle, void *address, unsigned char byte, size_t bytes);
void own_stream_destroy(void *handle);

/* For main(): whether there is a run on the GPU, readying it, and why it is skipped, or NULL. */
bool devices_has_gpu_run(void);
void devices_enter_gpu_run(void);
const char *devices_why_no_gpu(void);

#endif
