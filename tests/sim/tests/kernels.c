/* Modules, kernels and matrix products. */
#include "tests/sim/tests/common.h"

#include <cublas_v2.h>

START_TEST(a_kernel_gets_its_parameters_and_covers_its_grid)
{
    static float values[1000];
    start();
    CUdeviceptr memory = map(create());
    for (int i = 0; i < 1000; i++)
        values[i] = (float)i;
    OK(cuMemcpyHtoDAsync(memory, values, sizeof values, stream));
    OK(scale(memory, memory, 999, stream));
    OK(cuMemcpyDtoHAsync(values, memory, sizeof values, stream));
    for (int i = 0; i < 1000; i++)
        require(values[i] == (float)(i < 999 ? 2 * i : i));
}
END_TEST

static uint32_t sum_threes(CUdeviceptr memory, int count, int has_barrier)
{
    CUdeviceptr total = memory + GRANULE / 2;
    OK(cuMemsetD32Async(memory, 3, (size_t)count, stream));
    OK(cuMemsetD32Async(total, 0, 1, stream));
    OK(LAUNCH("sample_sum", (count + 1023) / 1024, 1024, stream, &memory, &count, &total,
              &has_barrier));
    return word_at(total);
}

START_TEST(barriers_shuffles_and_atomics_work_and_a_missing_barrier_shows)
{
    start();
    CUdeviceptr memory = map(create());
    int wrong = 0;
    for (int count = 5000; count < 5008; count++) {
        ck_assert_uint_eq(sum_threes(memory, count, true), 3 * count);
        wrong += sum_threes(memory, count - 4900, false) != 3U * (count - 4900);
    }
    ck_assert_int_gt(wrong, 0);
}
END_TEST

START_TEST(lanes_meet_by_mask_and_without_those_that_left)
{
    uint32_t results[20][5];
    start();
    CUdeviceptr memory = map(create());
    for (int run = 0; run < 4; run++) {
        OK(cuLaunchKernel(sample("sample_lanes"), 1, 1, 1, 8, 5, 1, 32, stream, (void *[]){&memory},
                          NULL));
        OK(cuMemcpyDtoHAsync(results, memory, sizeof results, stream));
        for (uint32_t lane = 0; lane < 20; lane++) {
            uint32_t expected[] = {0xaaaaa, lane ^ 1, lane % 4 ? lane - 1 : lane, 7, 19 - lane};
            require(memcmp(results[lane], expected, sizeof expected) == 0);
        }
    }
}
END_TEST

START_TEST(narrow_types_convert_and_a_misaligned_vector_ends_the_context)
{
    start();
    CUdeviceptr from = map(create()), halves = from + 256, brains = halves + 2;
    OK(cuMemcpyHtoDAsync(from, (float[]){1, 2, 3, 4}, 16, stream));
    OK(LAUNCH("sample_narrow", 1, 1, stream, &from, &halves, &brains));
    ck_assert_uint_eq(word_at(halves), 0x40e04200);
    from += 8;
    OK(LAUNCH("sample_narrow", 1, 1, stream, &from, &halves, &brains));
    GIVES(cuStreamSynchronize(stream), CUDA_ERROR_MISALIGNED_ADDRESS);
}
END_TEST

static void meet_at_different_barriers(void)
{
    OK(LAUNCH("sample_deadlock", 1, 2, stream, NULL));
    cuStreamSynchronize(stream);
}

static void overrun_shared_memory(void)
{
    OK(LAUNCH("sample_lanes", 1, 32, stream, &(CUdeviceptr){map(create())}));
    cuStreamSynchronize(stream);
}

static void get_a_kernel_without_source(void)
{
    CUmodule module;
    OK(cuModuleLoadData(&module, ".version 7.0\n.entry stranger()"));
    cuModuleGetFunction(&(CUfunction){0}, module, "stranger");
}

static void get_a_kernel_whose_parameters_differ(void)
{
    sample("sample_inconsistent");
}

START_TEST(bad_launches_are_refused)
{
    assert_aborts(overrun_shared_memory, "past its dynamic shared memory");
    assert_aborts(get_a_kernel_without_source, "not compiled into the executor");
    assert_aborts(get_a_kernel_whose_parameters_differ, "parameters of sample_inconsistent");
    assert_aborts(meet_at_different_barriers, "different barriers");
    start();
    char job[40] = "";
    void *parameters[] = {job, job, job};
    CUfunction function = sample("sample_scale");
    GIVES(cuLaunchKernel(function, 0, 1, 1, 1, 1, 1, 0, stream, parameters, NULL), INVALID);
    GIVES(cuLaunchKernel(function, 1, 65536, 1, 1, 1, 1, 0, stream, parameters, NULL), INVALID);
    GIVES(cuLaunchKernel(function, 1, 1, 1, 257, 1, 1, 0, stream, parameters, NULL), INVALID);
    GIVES(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 1 << 16, stream, parameters, NULL), INVALID);
    size_t bytes = sizeof job - 8;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, job, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                     NULL};
    GIVES(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, NULL, extra), INVALID);
    bytes = sizeof job;
    OK(cuLaunchKernel(function, 1, 1, 1, 256, 1, 1, 0, stream, NULL, extra));
    OK(cuDevicePrimaryCtxRetain(&primary, 1));
    OK(cuCtxPushCurrent(primary));
    GIVES(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL),
          CUDA_ERROR_INVALID_HANDLE);
}
END_TEST

static const struct {
    const char *capability, *version;
    CUresult result;
} targets[] = {
    {"86", "12000", CUDA_SUCCESS},
    {"100", "14000", CUDA_SUCCESS},
    {"100", "12000", CUDA_ERROR_UNSUPPORTED_PTX_VERSION},
    {"75", "13000", CUDA_ERROR_NO_BINARY_FOR_GPU},
};

START_TEST(a_module_needs_code_for_the_gpu_and_has_only_its_own_kernels)
{
    setenv("CUSIM_CAPABILITY", targets[_i].capability, 1);
    setenv("CUSIM_VERSION", targets[_i].version, 1);
    start();
    CUmodule module;
    CUfunction function;
    GIVES(cuModuleLoadData(&module, "rubbish"), CUDA_ERROR_INVALID_IMAGE);
    GIVES(cuModuleLoadData(&module, samples_image()), targets[_i].result);
    if (targets[_i].result == CUDA_SUCCESS)
        OK(cuModuleGetFunction(&function, module, "sample_sum"));
    OK(cuModuleLoadData(&module, ".version 7.0\n.target sm_70\n"));
    GIVES(cuModuleGetFunction(&function, module, "sample_sum"), CUDA_ERROR_NOT_FOUND);
}
END_TEST

static const cudaDataType types[] = {CUDA_R_64F, CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF};

static size_t size_of(cudaDataType type)
{
    if (type == CUDA_R_64F)
        return 8;
    return type == CUDA_R_32F ? 4 : 2;
}

/* Whole numbers below 256, which every type holds exactly. */
static void encode(char *elements, size_t index, cudaDataType type, int value)
{
    union {
        float real;
        uint32_t bits;
    } single = {(float)value};
    uint16_t half = value ? (uint16_t)((single.bits >> 13) - ((127 - 15) << 10)) : 0;
    uint16_t narrow = type == CUDA_R_16F ? half : (uint16_t)(single.bits >> 16);
    const void *forms[] = {[2] = &narrow, [4] = &single, [8] = &(double){value}};
    memcpy(elements + index * size_of(type), forms[size_of(type)], size_of(type));
}

START_TEST(products_are_column_major_in_every_type_and_transposition)
{
    enum { M = 37, N = 7, K = 11, LEADING = 40, STRIDE = LEADING * LEADING, COUNT = 2 * STRIDE };
    static char bytes[3][COUNT * 8], expected[COUNT * 8];
    static int values[3][COUNT];
    cudaDataType type = types[_i / 4];
    bool flips_a = _i & 1, flips_b = _i & 2, is_double = type == CUDA_R_64F;
    uint64_t seed = (uint64_t)_i;
    for (size_t i = 0; i < 3 * COUNT; i++)
        encode(bytes[i / COUNT], i % COUNT, type,
               values[i / COUNT][i % COUNT] = (int)random_below(&seed, 4));
    for (size_t i = 0; i < COUNT; i++) {
        size_t row = i % LEADING, column = i % STRIDE / LEADING, batch = i / STRIDE * STRIDE;
        int sum = 0;
        for (size_t k = 0; k < K; k++)
            sum += values[0][batch + (flips_a ? row * LEADING + k : k * LEADING + row)] *
                   values[1][batch + (flips_b ? k * LEADING + column : column * LEADING + k)];
        encode(expected, i, type,
               row < M && column < N ? 2 * sum + 3 * values[2][i] : values[2][i]);
    }
    start();
    CUdeviceptr a = map(create()), b = a + sizeof *bytes, c = b + sizeof *bytes;
    cublasHandle_t handle;
    const void *alpha = is_double ? (void *)&(double){2} : &(float){2};
    const void *beta = is_double ? (void *)&(double){3} : &(float){3};
    OK(cuMemcpyHtoDAsync(a, bytes, sizeof bytes, stream));
    GIVES(cublasCreate(&handle), 0);
    GIVES(cublasSetStream(handle, stream), 0);
    GIVES(cublasGemmStridedBatchedEx(
              handle, flips_a, flips_b, M, N, K, alpha, at(a), type, LEADING, STRIDE, at(b), type,
              LEADING, STRIDE, beta, at(c), type, LEADING, STRIDE, 2,
              is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
          0);
    OK(cuMemcpyDtoHAsync(bytes[2], c, sizeof *bytes, stream));
    require(memcmp(bytes[2], expected, COUNT * size_of(type)) == 0);
    GIVES(cublasDestroy(handle), 0);
}
END_TEST

static cublasStatus_t square(cublasHandle_t handle, CUdeviceptr a, int leading, cudaDataType type)
{
    return cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &(float){1}, at(a), type,
                        leading, at(a), type, 1, &(float){0}, at(a + 4), type, 1,
                        CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

START_TEST(products_check_their_arguments_and_lose_precision_only_on_request)
{
    cublasHandle_t handle;
    GIVES(cublasCreate(&handle), CUBLAS_STATUS_NOT_INITIALIZED);
    start();
    CUdeviceptr a = map(create());
    GIVES(cublasCreate(&handle), 0);
    GIVES(cublasSetStream(handle, stream), 0);
    GIVES(square(handle, a, 0, CUDA_R_32F), CUBLAS_STATUS_INVALID_VALUE);
    GIVES(square(handle, a, 1, CUDA_R_8I), CUBLAS_STATUS_NOT_SUPPORTED);
    OK(cuMemsetD32Async(a, 0x3f800001, 1, stream));
    GIVES(square(handle, a, 1, CUDA_R_32F), 0);
    ck_assert_uint_eq(word_at(a + 4), 0x3f800002);
    GIVES(cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH), 0);
    GIVES(square(handle, a, 1, CUDA_R_32F), 0);
    ck_assert_uint_eq(word_at(a + 4), 0x3f800000);
    GIVES(cublasDestroy(handle), 0);
}
END_TEST

/* 257 - 256 in bfloat16, which cannot hold 257. */
START_TEST(partial_sums_are_narrow_unless_that_is_disallowed)
{
    enum { ONE = 0x3f80, LARGE = 0x4380, NEGATIVE = 0x8000 };
    static const uint16_t operands[] = {LARGE, ONE, NEGATIVE | LARGE, 0, ONE, ONE, ONE, ONE};
    start();
    CUdeviceptr a = map(create());
    cublasHandle_t handle;
    GIVES(cublasCreate(&handle), 0);
    GIVES(cublasSetStream(handle, stream), 0);
    if (_i)
        GIVES(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), 0);
    OK(cuMemcpyHtoDAsync(a, operands, sizeof operands, stream));
    GIVES(cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 4, &(float){1}, at(a), CUDA_R_16BF,
                       1, at(a + 8), CUDA_R_16BF, 4, &(float){0}, at(a + 16), CUDA_R_16BF, 1,
                       CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
          0);
    ck_assert_uint_eq(word_at(a + 16) & 0xffff, _i ? ONE : 0);
    GIVES(cublasDestroy(handle), 0);
}
END_TEST

void add_kernel_tests(Suite *suite)
{
    TCase *tests = test_case_bare(suite, "kernels");
    tcase_add_test(tests, a_kernel_gets_its_parameters_and_covers_its_grid);
    tcase_add_test(tests, barriers_shuffles_and_atomics_work_and_a_missing_barrier_shows);
    tcase_add_test(tests, lanes_meet_by_mask_and_without_those_that_left);
    tcase_add_test(tests, narrow_types_convert_and_a_misaligned_vector_ends_the_context);
    tcase_add_test(tests, bad_launches_are_refused);
    tcase_add_loop_test(tests, a_module_needs_code_for_the_gpu_and_has_only_its_own_kernels, 0, 4);
    tcase_add_loop_test(tests, products_are_column_major_in_every_type_and_transposition, 0, 16);
    tcase_add_test(tests, products_check_their_arguments_and_lose_precision_only_on_request);
    tcase_add_loop_test(tests, partial_sums_are_narrow_unless_that_is_disallowed, 0, 2);
}
