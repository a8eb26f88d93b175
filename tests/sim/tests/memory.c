/* Device memory, its lifetime, and registered host memory. */
#include "tests/sim/tests/common.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

START_TEST(virtual_memory_calls_keep_their_contracts)
{
    start();
    CUmemAllocationProp properties = properties_for(0);
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address, hinted;
    GIVES(cuMemCreate(&handle, GRANULE / 2, &properties, 0), INVALID);
    GIVES(cuMemCreate(&handle, GRANULE, &properties, 1), INVALID);
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_NONE;
    OK(cuMemCreate(&handle, 2 * GRANULE, &properties, 0));
    GIVES(cuMemExportToShareableHandle(&(int){0}, handle, POSIX_FD, 0), INVALID);

    GIVES(cuMemAddressReserve(&address, 100, 0, 0, 0), INVALID);
    GIVES(cuMemAddressReserve(&address, GRANULE, 3 << 20, 0, 0), INVALID);
    OK(cuMemAddressReserve(&address, 3 * GRANULE, 0, 0, 0));
    OK(cuMemAddressReserve(&hinted, GRANULE, 0, address + 3 * GRANULE, 0));
    require(hinted != address + 3 * GRANULE);

    GIVES(cuMemMap(address, 2 * GRANULE, GRANULE, handle, 0), INVALID);
    GIVES(cuMemMap(address + PAGES, 2 * GRANULE, 0, handle, 0), INVALID);
    GIVES(cuMemMap(address + 2 * GRANULE, 2 * GRANULE, 0, handle, 0), INVALID);
    OK(cuMemMap(address, 2 * GRANULE, 0, handle, 0));
    GIVES(cuMemMap(address + GRANULE, 2 * GRANULE, 0, handle, 0), INVALID);
    OK(cuMemRelease(handle));

    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    GIVES(cuMemsetD8Async(address, 0, 1, stream), INVALID);
    GIVES(cuMemSetAccess(address, 3 * GRANULE, &access, 1), INVALID);
    OK(cuMemSetAccess(address, 2 * GRANULE, &access, 1));
    ck_assert_uint_eq(word_at(address + GRANULE), UINT32_MAX);
    GIVES(cuMemsetD8Async(address + GRANULE, 0, GRANULE + 1, stream), INVALID);

    GIVES(cuMemUnmap(address, GRANULE), INVALID);
    GIVES(cuMemAddressFree(address, 3 * GRANULE), INVALID);
    OK(cuMemUnmap(address, 2 * GRANULE));
    GIVES(cuMemAddressFree(address, 2 * GRANULE), INVALID);
    OK(cuMemAddressFree(address, 3 * GRANULE));
    ck_assert_int_eq(sim->device_bytes(), 0);
}
END_TEST

START_TEST(granularity_and_capacity_vary)
{
    setenv("CUSIM_GRANULARITY_KIB", "4096", 1);
    setenv("CUSIM_MEMORY_MIB", "6", 1);
    start();
    CUmemAllocationProp first = properties_for(0), second = properties_for(1);
    CUmemGenericAllocationHandle handle;
    size_t granularity;
    OK(cuMemGetAllocationGranularity(&granularity, &first, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    GIVES(cuMemCreate(&handle, GRANULE, &first, 0), INVALID);
    OK(cuMemCreate(&handle, granularity, &first, 0));
    GIVES(cuMemCreate(&handle, granularity, &first, 0), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemCreate(&handle, granularity, &second, 0));
}
END_TEST

START_TEST(the_cpu_cannot_touch_device_memory)
{
    start();
    CUdeviceptr addresses[] = {map(create()), host_register(host_new())};
    for (int i = 0; i < 2; i++) {
        /* The kernel takes the fault, which a sanitizer would otherwise report. */
        long written = syscall(SYS_write, memfd_create("sink", 0), addresses[i], 1);
        require(written < 0 && errno == EFAULT);
    }
}
END_TEST

START_TEST(access_is_granted_to_one_gpu_at_a_time)
{
    static const CUmemAccess_flags rights[] = {CU_MEM_ACCESS_FLAGS_PROT_NONE,
                                               CU_MEM_ACCESS_FLAGS_PROT_READ,
                                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    start();
    CUdeviceptr memory = map(create()), own;
    CUcontext second;
    OK(cuMemsetD32Async(memory, 7, 1, stream));
    OK(cuStreamSynchronize(stream));
    OK(cuDevicePrimaryCtxRetain(&second, 1));
    OK(cuCtxPushCurrent(second));
    OK(cuMemAlloc(&own, 4));
    OK(cuMemcpyPeerAsync(own, second, memory, primary, 4, NULL));
    OK(cuStreamSynchronize(NULL));
    ck_assert_uint_eq(word_at(own), 7);
    OK(allow(memory, 1, rights[_i]));
    OK(scale(memory, memory, 1, NULL));
    GIVES(cuCtxSynchronize(), _i == 2 ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS);
}
END_TEST

static void export_and_stay(void *argument)
{
    start();
    CUmemGenericAllocationHandle handle = create();
    CUdeviceptr address = map(handle);
    int descriptor;
    OK(cuMemsetD32Async(address, 42, 1, stream));
    OK(cuStreamSynchronize(stream));
    OK(cuMemExportToShareableHandle(&descriptor, handle, POSIX_FD, 0));
    require(wire_send(*(int *)argument, &address, sizeof address, NULL, 0, &descriptor, 1));
    sleep_until_killed();
}

int exported_by_the_dead(CUdeviceptr *address)
{
    int ends[2], files[2];
    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    pid_t child = child_start(export_and_stay, &ends[1]);
    close(ends[1]);
    require(wire_receive(ends[0], address, sizeof *address, files, 0) > 0);
    child_kill(child);
    return files[0];
}

static void import_a_hidden_gpu(void *descriptor)
{
    CUmemGenericAllocationHandle handle;
    setenv("CUDA_VISIBLE_DEVICES", "1", 1);
    start();
    GIVES(import(&handle, *(int *)descriptor), CUDA_ERROR_NOT_SUPPORTED);
}

START_TEST(an_opaque_descriptor_keeps_memory_alive)
{
    CUdeviceptr theirs;
    int descriptor = exported_by_the_dead(&theirs);
    struct stat info;
    require(fstat(descriptor, &info) == 0 && info.st_size == 0);
    require(mmap(NULL, PAGES, PROT_READ, MAP_SHARED, descriptor, 0) == MAP_FAILED);
    ck_assert_int_eq(sim->device_bytes(), GRANULE);
    child_join(child_start(import_a_hidden_gpu, &descriptor));

    start();
    CUmemGenericAllocationHandle handle, again;
    GIVES(import(&handle, host_new().file), INVALID);
    OK(import(&handle, descriptor));
    OK(import(&again, descriptor));
    CUdeviceptr address = map(handle);
    require(again != handle && address != theirs);
    OK(cuMemRelease(handle));
    OK(cuMemRelease(again));
    close(descriptor);
    ck_assert_uint_eq(word_at(address), 42);
    ck_assert_int_eq(sim->device_bytes(), GRANULE);
    OK(cuMemUnmap(address, GRANULE));
    assert_eventually(sim->device_bytes() == 0);
}
END_TEST

START_TEST(registration_keeps_its_contract)
{
    setenv("CUSIM_PIN_LIMIT_KIB", "128", 1);
    start();
    struct host host = host_new();
    char *bytes = (char *)host.words,
         *read_only = mmap(NULL, PAGES, PROT_READ, MAP_SHARED, host.file, 0);
    CUdeviceptr address = host_register(host);
    require(address != (uintptr_t)bytes);
    GIVES(cuStreamWriteValue64(stream, (uintptr_t)bytes, 1, 0), INVALID);
    GIVES(cuMemHostRegister(bytes + PAGES / 2, PAGES / 2, 0),
          CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    GIVES(cuMemHostUnregister(bytes + PAGES / 2), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    GIVES(cuMemcpyHtoDAsync(map(create()), bytes + 1, PAGES, stream), INVALID);
    GIVES(cuMemHostRegister(read_only, PAGES, SHARED), INVALID);
    OK(cuMemHostRegister(read_only, PAGES, CU_MEMHOSTREGISTER_READ_ONLY));
    GIVES(cuMemHostGetDevicePointer(&address, read_only, 0), INVALID);
    GIVES(cuMemHostRegister((void *)host_new().words, PAGES, 0), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemHostUnregister(bytes));
    ck_assert_int_eq(sim->usage().pinned_bytes, PAGES);
}
END_TEST

START_TEST(private_memory_registers_and_keeps_its_contents)
{
    start();
    struct host host = {
        .words = mmap(NULL, PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    host.words[1] = 5;
    CUdeviceptr address = host_register(host);
    OK(cuMemcpyAsync(address, address + 8, 8, stream));
    OK(cuStreamSynchronize(stream));
    OK(cuMemHostUnregister((void *)host.words));
    require(host.words[0] == 5 && host.words[1] == 5);
}
END_TEST

static void unmap_under_pending_work(void)
{
    CUdeviceptr memory = map(create());
    sim->hold(stream);
    OK(scale(memory, memory, 1, stream));
    OK(cuMemUnmap(memory, GRANULE));
    sim->release(stream);
    cuStreamSynchronize(stream);
}

static void munmap_while_registered(void)
{
    struct host host = host_new();
    host_register(host);
    munmap((void *)host.words, PAGES);
    cuMemHostUnregister((void *)host.words);
}

static void munmap_and_exit(void)
{
    struct host host = host_new();
    host_register(host);
    munmap((void *)host.words, PAGES);
    exit(0);
}

static struct host punched_while_registered(void)
{
    struct host host = host_new();
    host_register(host);
    require(fallocate(host.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, PAGES) == 0);
    return host;
}

static void unregister_a_hole(void)
{
    cuMemHostUnregister((void *)punched_while_registered().words);
}

static void upload_a_hole(void)
{
    cuMemcpyHtoD(map(create()), (void *)punched_while_registered().words, 8);
}

START_TEST(memory_must_stay_while_it_is_in_use)
{
    assert_aborts(unmap_under_pending_work, "unmapped while sample_scale");
    assert_aborts(munmap_while_registered, "unmapped while registered");
    assert_aborts(munmap_and_exit, "unmapped while registered");
    assert_aborts(unregister_a_hole, "hole");
    assert_aborts(upload_a_hole, "hole");
}
END_TEST

START_TEST(rows_are_copied_by_their_pitches)
{
    start();
    char text[] = "abcdefghijkl";
    CUdeviceptr memory = map(create());
    CUDA_MEMCPY2D up = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                        .srcHost = text,
                        .srcPitch = 4,
                        .srcXInBytes = 1,
                        .srcY = 1,
                        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                        .dstDevice = memory,
                        .dstPitch = 3,
                        .WidthInBytes = 2,
                        .Height = 2};
    OK(cuMemsetD16Async(memory, '-' * 0x101, 3, stream));
    OK(cuMemcpy2DAsync(&up, stream));
    OK(cuMemcpyDtoHAsync(text, memory, 6, stream));
    ck_assert_str_eq(text, "fg-jk-ghijkl");
    up.dstPitch = 1;
    GIVES(cuMemcpy2DAsync(&up, stream), INVALID);
}
END_TEST

void add_memory_tests(Suite *suite)
{
    TCase *tests = test_case_bare(suite, "memory");
    tcase_add_test(tests, virtual_memory_calls_keep_their_contracts);
    tcase_add_test(tests, granularity_and_capacity_vary);
    tcase_add_test(tests, the_cpu_cannot_touch_device_memory);
    tcase_add_loop_test(tests, access_is_granted_to_one_gpu_at_a_time, 0, 3);
    tcase_add_test(tests, an_opaque_descriptor_keeps_memory_alive);
    tcase_add_test(tests, registration_keeps_its_contract);
    tcase_add_test(tests, private_memory_registers_and_keeps_its_contents);
    tcase_add_test(tests, memory_must_stay_while_it_is_in_use);
    tcase_add_test(tests, rows_are_copied_by_their_pitches);
}
