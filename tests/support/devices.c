#include "tests/support/devices.h"

#include <pthread.h>

#pragma weak suite_runs_on_gpu

bool on_gpu;
const struct cusim *sim;

static const char *why_no_gpu;

bool devices_has_gpu_run(void)
{
    return &suite_runs_on_gpu && suite_runs_on_gpu;
}

void devices_enter_gpu_run(void)
{
    on_gpu = true;
#ifdef ACCEL_HAVE_CUDA
    const char *driver = getenv("TEST_GPU");
    if (!driver || strcmp(driver, "real") != 0) {
        sim = cusim_load(build_path("sim"));
        require(sim);
    }
#else
    why_no_gpu = "built without the CUDA toolkit";
#endif
}

const char *devices_why_no_gpu(void)
{
    return why_no_gpu;
}

const accel_device *device_in(accel_context *member)
{
    const accel_device *found =
        on_gpu ? accel_device_find(member, "GPU:0") : accel_device_current(member);
    require(found);
    return found;
}

const accel_device *test_device(void)
{
    return on_gpu ? device_in(context) : cpu;
}

void finish_streams(void)
{
    require(accel_context_synchronize(context, ACCEL_FOREVER) == ACCEL_OK);
}

accel_domain_stats settled_stats(void)
{
    finish_streams();
    return stats_of(context);
}

uint64_t device_bytes_used(void)
{
    return on_gpu ? settled_stats().gpu_bytes_used : settled_stats().bytes_used;
}

/* For the other run, the case goes to a suite that is never run. */
static TCase *case_if(bool is_wanted, Suite *suite, const char *name)
{
    static Suite *volatile unused;
    if (!is_wanted && !unused)
        unused = suite_create("unused");
    return test_case(is_wanted ? suite : unused, name);
}

TCase *test_case_host(Suite *suite, const char *name)
{
    return case_if(!on_gpu, suite, name);
}

TCase *test_case_gpu(Suite *suite, const char *name)
{
    return case_if(on_gpu, suite, name);
}

void need_simulator(void)
{
    if (!sim)
        skip_test("needs the simulated driver");
}

enum { KEPT_COPIES = 8 };

static pthread_key_t copies_key;

static void free_copies(void *copies)
{
    for (size_t i = 0; i < KEPT_COPIES; i++)
        free(((void **)copies)[i]);
}

__attribute__((constructor)) static void create_copies_key(void)
{
    require(pthread_key_create(&copies_key, free_copies) == 0);
}

const void *elements_of(const accel_tensor *tensor)
{
    static _Thread_local void *copies[KEPT_COPIES];
    static _Thread_local unsigned next;
    require(pthread_setspecific(copies_key, copies) == 0);
    require(tensor);
    size_t bytes =
        (size_t)accel_tensor_elements(tensor) * accel_dtype_size(accel_tensor_dtype(tensor));
    void **copy = &copies[next++ % KEPT_COPIES];
    free(*copy);
    *copy = malloc(bytes + 1);
    require(*copy && accel_tensor_to_data(tensor, *copy, bytes) == ACCEL_OK);
    return *copy;
}

void set_elements(accel_tensor *tensor, const void *data, size_t bytes)
{
    void *address = accel_tensor_mutable_data(tensor);
    require(address);
    poke(accel_tensor_device(tensor), address, data, bytes);
}

/* The tests are programs with CUDA calls of their own. Every entry point used here returns an int,
 * and takes only integers and pointers. */
#define DRIVER(name, types, ...) require(((int(*) types)entry_point(#name))(__VA_ARGS__) == 0)

static void *entry_point(const char *name)
{
    int (*get)(const char *, void **, int, uint64_t, int *) = NULL;
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    require(library);
    *(void **)&get = dlsym(library, "cuGetProcAddress_v2");
    void *function = NULL;
    int version = strstr(name, "Async") ? 3020 : strcmp(name, "cuStreamDestroy") ? 2000 : 4000;
    require(get && get(name, &function, version, 0, NULL) == 0 && function);
    return function;
}

static accel_stream *enter(const accel_device *gpu)
{
    accel_stream *stream = accel_stream_current(gpu);
    require(accel_stream_begin(stream, 0, NULL) == ACCEL_OK);
    return stream;
}

static void leave_and_wait(accel_stream *stream)
{
    require(accel_stream_end(stream) == ACCEL_OK &&
            accel_stream_synchronize(stream, ACCEL_FOREVER) == ACCEL_OK);
}

void peek(const accel_device *place, void *to, const void *address, size_t bytes)
{
    if (!accel_device_is_gpu(place)) {
        memcpy(to, address, bytes);
        return;
    }
    accel_stream *stream = enter(place);
    DRIVER(cuMemcpyDtoHAsync, (void *, const void *, size_t, void *), to, address, bytes,
           accel_stream_handle(stream));
    leave_and_wait(stream);
}

void poke(const accel_device *place, void *address, const void *from, size_t bytes)
{
    if (!accel_device_is_gpu(place)) {
        memcpy(address, from, bytes);
        return;
    }
    accel_stream *stream = enter(place);
    DRIVER(cuMemcpyHtoDAsync, (void *, const void *, size_t, void *), address, from, bytes,
           accel_stream_handle(stream));
    leave_and_wait(stream);
}

void queue_fill(accel_stream *stream, void *address, unsigned char byte, size_t bytes)
{
    DRIVER(cuMemsetD8Async, (void *, unsigned char, size_t, void *), address, byte, bytes,
           accel_stream_handle(stream));
}

void queue_copy(accel_stream *stream, void *to, const void *from, size_t bytes)
{
    DRIVER(cuMemcpyDtoDAsync, (void *, const void *, size_t, void *), to, from, bytes,
           accel_stream_handle(stream));
}

void *own_stream_create(const accel_device *gpu)
{
    enum { NON_BLOCKING = 1 };
    void *handle = NULL;
    accel_stream *stream = enter(gpu);
    DRIVER(cuStreamCreate, (void **, unsigned), &handle, NON_BLOCKING);
    require(accel_stream_end(stream) == ACCEL_OK);
    return handle;
}

void own_stream_fill(void *handle, void *address, unsigned char byte, size_t bytes)
{
    accel_stream *stream = enter(test_device());
    DRIVER(cuMemsetD8Async, (void *, unsigned char, size_t, void *), address, byte, bytes, handle);
    require(accel_stream_end(stream) == ACCEL_OK);
}

void own_stream_destroy(void *handle)
{
    DRIVER(cuStreamDestroy, (void *), handle);
}
