/* Entry points, initialisation, devices, contexts, and the controls. */
#include "tests/sim/tests/common.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>

static void *entry(const char *name, int version)
{
    void *code = &code;
    OK(cuGetProcAddress(name, &code, version, 0, NULL));
    return code;
}

static void call_by_plain_name(void)
{
    ((void (*)(void))dlsym(RTLD_DEFAULT, "cuMemHostRegister"))();
}

static void call_an_old_version(void)
{
    ((void (*)(void))entry("cuStreamWaitValue64", 9000))();
}

START_TEST(entry_points_depend_on_the_version_asked_for)
{
    require(entry("cuCtxSynchronize", 12090) == (void *)cuCtxSynchronize);
    require(entry("cuCtxSynchronize", 13000) == (void *)cuCtxSynchronize_v2);
    require(entry("cuStreamWaitValue64", 11070) == (void *)cuStreamWaitValue64);
    require(!entry("cuMemCreate", 10010) && !entry("cuNothing", 12000));
    assert_aborts(call_by_plain_name, "obsolete cuMemHostRegister");
    assert_aborts(call_an_old_version, "obsolete cuStreamWaitValue64");
    setenv("CUSIM_VERSION", "12040", 1);
    void *code;
    int version;
    GIVES(cuGetProcAddress("cuInit", &code, 13000, 0, NULL), INVALID);
    require(cuDriverGetVersion(&version) == CUDA_SUCCESS && version == 12040);
}
END_TEST

static void find_nothing_initialised(void *unused)
{
    (void)unused;
    GIVES(cuInit(0), CUDA_ERROR_NOT_INITIALIZED);
    GIVES(cuStreamQuery(stream), CUDA_ERROR_NOT_INITIALIZED);
}

START_TEST(nothing_works_before_init_or_after_fork)
{
    GIVES(cuDeviceGetCount(&(int){0}), CUDA_ERROR_NOT_INITIALIZED);
    setenv("CUSIM_INIT_ERROR", "34", 1);
    GIVES(cuInit(0), CUDA_ERROR_STUB_LIBRARY);
    unsetenv("CUSIM_INIT_ERROR");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    GIVES(cuInit(0), CUDA_ERROR_NO_DEVICE);
    unsetenv("CUDA_VISIBLE_DEVICES");
    start();
    child_join(child_start(find_nothing_initialised, NULL));
    OK(cuStreamQuery(stream));
}
END_TEST

static void *find_no_context(void *unused)
{
    CUstream fresh;
    GIVES(cuStreamCreate(&fresh, 0), CUDA_ERROR_INVALID_CONTEXT);
    GIVES(cuCtxPopCurrent(NULL), CUDA_ERROR_INVALID_CONTEXT);
    OK(cuMemRelease(create()));
    return unused;
}

START_TEST(a_context_is_current_only_where_it_was_pushed)
{
    start();
    pthread_t thread;
    require(pthread_create(&thread, NULL, find_no_context, NULL) == 0);
    require(pthread_join(thread, NULL) == 0);
    CUcontext second, popped;
    CUevent event;
    CUdevice device;
    OK(cuDevicePrimaryCtxRetain(&second, 1));
    require(cuCtxGetDevice(&device) == CUDA_SUCCESS && device == 0);
    OK(cuCtxPushCurrent(second));
    OK(cuEventCreate(&event, 0));
    GIVES(cuEventRecord(event, stream), CUDA_ERROR_INVALID_HANDLE);
    require(cuCtxPopCurrent(&popped) == CUDA_SUCCESS && popped == second);
    OK(cuDevicePrimaryCtxRelease(0));
    GIVES(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}
END_TEST

START_TEST(an_illegal_address_is_sticky_and_stops_later_writes)
{
    start();
    struct host host = host_new();
    CUdeviceptr timeline = host_register(host), memory = map(create());
    sim->hold(stream);
    if (_i)
        sim->fault(stream);
    else
        OK(scale(memory, (uintptr_t)host.words, 1, stream));
    OK(cuStreamWriteValue64(stream, timeline, 1, 0));
    sim->release(stream);
    GIVES(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    GIVES(cuStreamQuery(other), CUDA_ERROR_ILLEGAL_ADDRESS);
    GIVES(cuMemsetD8Async(memory, 0, 1, other), CUDA_ERROR_ILLEGAL_ADDRESS);
    require(host.words[0] == 0);
}
END_TEST

struct sighting {
    const char *visible;
    int count;
    CUuuid first;
    char bus[16];
};

static void look(void *argument)
{
    struct sighting *seen = argument;
    setenv("CUDA_VISIBLE_DEVICES", seen->visible, 1);
    OK(cuInit(0));
    OK(cuDeviceGetCount(&seen->count));
    OK(cuDeviceGetUuid(&seen->first, 0));
    OK(cuDeviceGetPCIBusId(seen->bus, sizeof seen->bus, 0));
    GIVES(cuDeviceGet(&(CUdevice){0}, seen->count), CUDA_ERROR_INVALID_DEVICE);
}

START_TEST(ordinals_follow_the_environment_and_uuids_the_device)
{
    static const char *const lists[] = {"0,1", "1,0", "1,7,0"};
    struct sighting *seen = shared_bytes(3 * sizeof *seen);
    bool is_mig = _i;
    setenv("CUSIM_MIG", is_mig ? "1" : "0", 1);
    for (int i = 0; i < 3; i++) {
        seen[i].visible = lists[i];
        child_join(child_start(look, &seen[i]));
    }
    require(seen[1].count == (is_mig ? 1 : 2) && seen[2].count == 1);
    ck_assert_mem_ne(&seen[0].first, &seen[1].first, sizeof(CUuuid));
    ck_assert_mem_eq(&seen[1].first, &seen[2].first, sizeof(CUuuid));
    require((strcmp(seen[0].bus, seen[1].bus) == 0) == is_mig);
}
END_TEST

START_TEST(a_disabled_attribute_disables_its_calls)
{
    setenv("CUSIM_ATTRIBUTES", "102=0,99=0,122=0,134=3", 1);
    start();
    int node;
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties = properties_for(0);
    OK(cuDeviceGetAttribute(&node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, 0));
    ck_assert_int_eq(node, 3);
    GIVES(cuMemCreate(&handle, GRANULE, &properties, 0), CUDA_ERROR_NOT_SUPPORTED);
    GIVES(cuMemHostRegister((void *)host_new().words, PAGES, 0), CUDA_ERROR_NOT_SUPPORTED);
    GIVES(cuStreamWriteValue64(stream, 8, 1, 0), CUDA_ERROR_NOT_SUPPORTED);
}
END_TEST

START_TEST(calls_are_counted_and_fail_on_request)
{
    start();
    uint64_t before = sim->calls(NULL);
    sim->fail_call(NULL, 2, CUDA_ERROR_UNKNOWN);
    OK(cuStreamQuery(stream));
    GIVES(cuStreamDestroy(stream), CUDA_ERROR_UNKNOWN);
    OK(cuStreamQuery(stream));
    sim->fail_call("cuStreamDestroy", 0, CUDA_ERROR_UNKNOWN);
    OK(cuStreamQuery(stream));
    GIVES(cuStreamDestroy(stream), CUDA_ERROR_UNKNOWN);
    GIVES(cuStreamDestroy(stream), CUDA_ERROR_UNKNOWN);
    require(sim->calls(NULL) == before + 6 && sim->calls("cuStreamDestroy") == 3);
    ck_assert_int_eq(sim->usage().streams, 2);
}
END_TEST

static void use_a_destroyed_stream(void)
{
    OK(cuStreamDestroy(stream));
    cuStreamQuery(stream);
}

static void release_twice(void)
{
    CUmemGenericAllocationHandle handle = create();
    OK(cuMemRelease(handle));
    cuMemRelease(handle);
}

static void leak(void)
{
    create();
    OK(cuDevicePrimaryCtxRelease(0));
    exit(0);
}

START_TEST(stale_handles_and_leaks_abort)
{
    assert_aborts(use_a_destroyed_stream, "not a stream");
    assert_aborts(release_twice, "not a memory handle");
    setenv("CUSIM_LEAKS", "1", 1);
    assert_aborts(leak, "0 contexts, 0 streams, 0 events, 0 modules, 1 handles");
}
END_TEST

START_TEST(the_executor_is_no_child_and_shares_no_pipe_or_lock)
{
    int ends[2];
    struct host host = host_new();
    struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
    require(pipe(ends) == 0 && fcntl(host.file, F_OFD_SETLK, &lock) == 0);
    start();
    host_register(host);
    require(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    close(ends[1]);
    ck_assert_int_eq(poll(&(struct pollfd){.fd = ends[0]}, 1, 0), 1);

    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", host.file);
    int observer = open(path, O_RDWR);
    require(mmap((void *)host.words, PAGES, PROT_READ, MAP_SHARED | MAP_FIXED, observer, 0) ==
            host.words);
    close(host.file);
    require(fcntl(observer, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK);
}
END_TEST

void add_state_tests(Suite *suite)
{
    TCase *tests = test_case_bare(suite, "state");
    tcase_add_test(tests, entry_points_depend_on_the_version_asked_for);
    tcase_add_test(tests, nothing_works_before_init_or_after_fork);
    tcase_add_test(tests, a_context_is_current_only_where_it_was_pushed);
    tcase_add_loop_test(tests, an_illegal_address_is_sticky_and_stops_later_writes, 0, 2);
    tcase_add_loop_test(tests, ordinals_follow_the_environment_and_uuids_the_device, 0, 2);
    tcase_add_test(tests, a_disabled_attribute_disables_its_calls);
    tcase_add_test(tests, calls_are_counted_and_fail_on_request);
    tcase_add_test(tests, stale_handles_and_leaks_abort);
    tcase_add_test(tests, the_executor_is_no_child_and_shares_no_pipe_or_lock);
}
