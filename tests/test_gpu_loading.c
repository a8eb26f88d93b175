/* Loading the CUDA driver, and finding GPUs. */
#include <unistd.h>

#include "tests/gpu_memory.h"

static void assert_unavailable(const char *cause)
{
    for (int again = 0; again < 2; again++)
        assert_null(accel_device_find(context, "GPU:0"), ACCEL_UNAVAILABLE, cause);
    assert_error(ACCEL_UNAVAILABLE, "GPU:0 is unavailable");
    accel_tensor *on_host = number(cpu, 7);
    ck_assert_int_eq(number_in(on_host), 7);
    accel_tensor_release(on_host);
}

START_TEST(without_a_driver_or_the_toolkit_the_error_says_so)
{
#ifdef ACCEL_HAVE_CUDA
    if (dlopen("libcuda.so.1", RTLD_LAZY))
        skip_test("this machine has a driver");
    const char *cause = "no NVIDIA driver: libcuda.so.1";
#else
    const char *cause = "built without the CUDA toolkit";
#endif
    assert_unavailable(cause);
    ck_assert_uint_eq(accel_gpu_count(), 0);
    assert_error(ACCEL_UNAVAILABLE, cause);
}
END_TEST

static const struct {
    const char *variable;
    const char *value;
    const char *cause;
} defects[] = {
    {"CUSIM_INIT_ERROR", "34", "the toolkit's stub"},
    {"CUSIM_INIT_ERROR", "803", "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"},
    {"CUSIM_INIT_ERROR", "3", "forked"},
    {"CUSIM_VERSION", "11080", "is for CUDA 11.8, and accel needs 12.0"},
    {"CUDA_VISIBLE_DEVICES", "", "finds no GPU"},
    {"CUSIM_ATTRIBUTES", "41=0", "lacks unified addressing"},
    {"CUSIM_ATTRIBUTES", "102=0", "lacks virtual memory management"},
    {"CUSIM_ATTRIBUTES", "103=0", "lacks sharing memory by file descriptor"},
    {"CUSIM_ATTRIBUTES", "20=2", "compute mode"},
};

START_TEST(an_unusable_driver_is_unavailable_with_the_cause)
{
    need_simulator();
    setenv(defects[_i].variable, defects[_i].value, 1);
    assert_unavailable(defects[_i].cause);
    assert_prints(0, defects[_i].cause, "doctor");
}
END_TEST

static const struct {
    const char *version;
    const char *granularity_kib;
    const char *attributes;
} profiles[] = {{"12000", "2048", ""},
                {"13000", "64", ""},
                {"13000", "32768", ""},
                {"13000", "2048", "99=0"},   /* it registers no host memory */
                {"13000", "2048", "122=0"}}; /* its streams write no values */

START_TEST(each_driver_profile_keeps_a_tensor)
{
    need_simulator();
    setenv("CUSIM_VERSION", profiles[_i].version, 1);
    setenv("CUSIM_GRANULARITY_KIB", profiles[_i].granularity_kib, 1);
    setenv("CUSIM_ATTRIBUTES", profiles[_i].attributes, 1);
    const accel_device *gpu = gpu_named("GPU:1");
    accel_tensor *tensor = gpu_patterned(gpu, 3, 1000);
    ck_assert(gpu_has_pattern(tensor, 3));
    ck_assert_int_eq(stats_of(context).gpu_bytes_reserved, sim->device_bytes());
    ck_assert_ptr_eq(accel_device_nearest(gpu), accel_device_at(context, 0));
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(only_naming_a_gpu_loads_the_driver)
{
    need_simulator();
    for (size_t i = 0; i < accel_device_count(context); i++) {
        const accel_device *node = accel_device_at(context, i);
        ck_assert(!accel_device_is_gpu(node) && accel_device_nearest(node) == node);
        ck_assert_str_eq(accel_device_uuid(node), "");
    }
    accel_tensor_release(patterned_on(cpu, 1, 1 << 20));
    ck_assert_uint_eq(sim->calls(NULL), 0);

    ck_assert_uint_eq(accel_gpu_count(), 2);
    ck_assert_int_eq(sim->usage().contexts, 0);
    accel_tensor_release(bytes_on(gpu_named("GPU:0"), 1));
    ck_assert_int_eq(sim->usage().contexts, 1);
    ck_assert(!has_loaded_cuda((pid_t)stats_of(context).daemon_pid));
}
END_TEST

START_TEST(a_gpu_is_a_device_with_a_name_and_a_uuid)
{
    need_simulator();
    const accel_device *second = gpu_named("GPU:1");
    const accel_device *first = gpu_named("GPU:0");
    ck_assert(first != second && first == gpu_named("GPU:0") && accel_device_is_gpu(first));
    ck_assert_str_eq(accel_device_name(second), "GPU:1");
    ck_assert_str_eq(accel_device_uuid(second), "GPU-5100c0da-0000-0000-0000-000000000001");
    ck_assert_ptr_eq(accel_device_context(first), context);
    ck_assert_uint_ge(accel_device_threads(first), 1);
    assert_ok(accel_device_bind_thread(first));
    assert_prints(0, "ok       GPU:0, of 2", "doctor");
    assert_null(accel_device_find(context, "GPU:2"), ACCEL_NOT_FOUND, "is GPU:1");
    assert_null(accel_device_find(context, "GPU:99999999999999999999999"), ACCEL_NOT_FOUND,
                "GPU:1");
    assert_null(accel_device_find(context, "GPU:-1"), ACCEL_INVALID_ARGUMENT, "form");
}
END_TEST

static bool use_memory(void)
{
    const accel_device *gpu = accel_device_find(context, "GPU:0");
    accel_tensor *tensor = gpu ? bytes_on(gpu, 1000) : NULL;
    bool succeeded = tensor && accel_device_reserve(gpu, 1) == ACCEL_OK;
    accel_tensor_release(tensor);
    return succeeded;
}

struct trial {
    uint64_t nth;
    bool was_reached;
    int refusals;
};

/* A failure to initialise is for good, as it is in the driver. Any other leaves nothing behind. */
static void use_memory_despite_a_failure(void *argument)
{
    enum { UNKNOWN_ERROR = 999 };
    struct trial *trial = argument;
    join_domain();
    sim->fail_call(NULL, trial->nth, UNKNOWN_ERROR);
    bool succeeded = use_memory();
    trial->was_reached = sim->calls(NULL) >= trial->nth;
    trial->refusals += !succeeded;
    sim->fail_call(NULL, 0, 0);
    if (succeeded)
        return;
    require(strstr(accel_last_error(), "cu"));
    struct cusim_usage usage = sim->usage();
    require(usage.handles == 0 && usage.reservations == usage.mappings);
    bool is_initialised = sim->calls("cuDeviceGetCount") > 0;
    require(is_initialised || accel_last_status() == ACCEL_UNAVAILABLE);
    require(use_memory() == is_initialised);
    accel_context_close(context);
    require(sim->usage().mappings == 0 && sim->usage().reservations == 0);
}

START_TEST(each_driver_call_may_fail)
{
    need_simulator();
    struct trial *trial = shared_bytes(sizeof *trial);
    do {
        trial->nth++;
        child_join(child_start(use_memory_despite_a_failure, trial));
    } while (trial->was_reached);
    ck_assert_int_gt(trial->refusals, 20);
    assert_eventually(all_is_returned(gpu_named("GPU:0")));
}
END_TEST

START_TEST(a_reserve_that_cannot_be_mapped_is_not_kept)
{
    enum { OUT_OF_MEMORY = 2 };
    need_simulator();
    const accel_device *gpu = gpu_named("GPU:0");
    sim->fail_call("cuMemSetAccess", 1, OUT_OF_MEMORY);
    assert_fails(accel_device_reserve(gpu, 1), ACCEL_RESOURCE_EXHAUSTED, "cuMemSetAccess");
    assert_eventually(all_is_returned(gpu));
}
END_TEST

START_TEST(a_fault_is_blamed_on_earlier_work)
{
    enum { ILLEGAL_ADDRESS = 700 };
    need_simulator();
    const accel_device *gpu = gpu_named("GPU:0");
    sim->fail_call("cuMemCreate", 0, ILLEGAL_ADDRESS);
    assert_null(bytes_on(gpu, 1), ACCEL_UNAVAILABLE, "earlier work of this process");
    assert_error(ACCEL_UNAVAILABLE, "cuMemCreate gave CUDA_ERROR_ILLEGAL_ADDRESS");
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("GPU loading");
    tcase_add_test(test_case_host(suite, "absent"),
                   without_a_driver_or_the_toolkit_the_error_says_so);
    TCase *tests = test_case_gpu(suite, "loading");
    tcase_add_loop_test(tests, an_unusable_driver_is_unavailable_with_the_cause, 0,
                        sizeof defects / sizeof *defects);
    tcase_add_loop_test(tests, each_driver_profile_keeps_a_tensor, 0,
                        sizeof profiles / sizeof *profiles);
    tcase_add_test(tests, only_naming_a_gpu_loads_the_driver);
    tcase_add_test(tests, a_gpu_is_a_device_with_a_name_and_a_uuid);
    tcase_add_test(tests, each_driver_call_may_fail);
    tcase_add_test(tests, a_reserve_that_cannot_be_mapped_is_not_kept);
    tcase_add_test(tests, a_fault_is_blamed_on_earlier_work);
    return suite;
}
