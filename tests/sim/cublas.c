/* The simulated cuBLAS: checks a product's arguments, and queues it on the handle's stream. */
#pragma GCC visibility push(default)
#include <cublas_v2.h>
#pragma GCC visibility pop

#include "tests/sim/private.h"

#include <stdlib.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        cublasStatus_t status_ = (call);                                                           \
        if (status_ != CUBLAS_STATUS_SUCCESS)                                                      \
            return status_;                                                                        \
    } while (0)
#define REQUIRE(condition, failure)                                                                \
    TRY((condition) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_##failure)

struct cublasContext {
    CUcontext context;
    CUstream stream;
    cublasMath_t math;
};

static cublasStatus_t status_of(CUresult result)
{
    switch (result) {
    case CUDA_SUCCESS:
        return CUBLAS_STATUS_SUCCESS;
    case CUDA_ERROR_OUT_OF_MEMORY:
        return CUBLAS_STATUS_ALLOC_FAILED;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_INVALID_CONTEXT:
        return CUBLAS_STATUS_NOT_INITIALIZED;
    default:
        return CUBLAS_STATUS_EXECUTION_FAILED;
    }
}

static cublasStatus_t begin(const char *name, cublasHandle_t handle)
{
    REQUIRE(handle, NOT_INITIALIZED);
    return status_of(cusim_library_call(name, &handle->context));
}

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    struct cublasContext fresh = {0};
    TRY(begin(__func__, &fresh));
    *handle = malloc(sizeof fresh);
    REQUIRE(*handle, ALLOC_FAILED);
    **handle = fresh;
    return CUBLAS_STATUS_SUCCESS;
}

/* As the real one does, it waits for the whole device. */
cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    cublasStatus_t status = begin(__func__, handle);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = status_of(cuCtxSynchronize());
    free(handle);
    return status;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream)
{
    TRY(begin(__func__, handle));
    handle->stream = stream;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode)
{
    TRY(begin(__func__, handle));
    unsigned base = mode & ~(unsigned)CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    REQUIRE(base <= CUBLAS_TF32_TENSOR_OP_MATH, INVALID_VALUE);
    handle->math = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes)
{
    (void)bytes;
    TRY(begin(__func__, handle));
    REQUIRE((uintptr_t)workspace % 256 == 0, INVALID_VALUE);
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusName(cublasStatus_t status)
{
#define NAMED(name) [CUBLAS_STATUS_##name] = "CUBLAS_STATUS_" #name
    static const char *const names[] = {
        NAMED(SUCCESS),       NAMED(NOT_INITIALIZED),  NAMED(ALLOC_FAILED),
        NAMED(INVALID_VALUE), NAMED(EXECUTION_FAILED), NAMED(NOT_SUPPORTED),
    };
    return status < LENGTH(names) && names[status] ? names[status] : "<unknown>";
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    return cublasGetStatusName(status);
}

static uint64_t element_bytes(cudaDataType type)
{
    if (type == CUDA_R_16F || type == CUDA_R_16BF)
        return 2;
    if (type == CUDA_R_32F)
        return 4;
    return type == CUDA_R_64F ? 8 : 0;
}

static cublasStatus_t check_matrix(const struct matrix *matrix, int64_t rows, int64_t columns)
{
    uint64_t bytes = element_bytes(matrix->type);
    REQUIRE(bytes, NOT_SUPPORTED);
    REQUIRE(matrix->leading >= 1 && matrix->leading >= (matrix->is_transposed ? columns : rows),
            INVALID_VALUE);
    REQUIRE(matrix->address % bytes == 0, INVALID_VALUE);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t check_types(const struct gemm *gemm, cublasComputeType_t compute)
{
    cudaDataType in = gemm->a.type, out = gemm->c.type;
    bool is_double = compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC;
    bool is_single = compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC ||
                     (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && in == CUDA_R_32F);
    REQUIRE(gemm->b.type == in && (in == CUDA_R_64F ? is_double : is_single), NOT_SUPPORTED);
    REQUIRE(out == in || (out == CUDA_R_32F && element_bytes(in) == 2), NOT_SUPPORTED);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t submit(cublasHandle_t handle, struct gemm *gemm, const void *alpha,
                             const void *beta, cublasComputeType_t compute)
{
    REQUIRE(gemm->m >= 0 && gemm->n >= 0 && gemm->k >= 0 && gemm->batches >= 0, INVALID_VALUE);
    REQUIRE(alpha && beta, INVALID_VALUE);
    TRY(check_matrix(&gemm->a, gemm->m, gemm->k));
    TRY(check_matrix(&gemm->b, gemm->k, gemm->n));
    TRY(check_matrix(&gemm->c, gemm->m, gemm->n));
    TRY(check_types(gemm, compute));
    if (gemm->m == 0 || gemm->n == 0 || gemm->batches == 0)
        return CUBLAS_STATUS_SUCCESS;
    /* Policy: batches that share an output are undefined. */
    REQUIRE(gemm->batches == 1 || llabs(gemm->c.stride) >= gemm->m, INVALID_VALUE);
    bool is_double = gemm->a.type == CUDA_R_64F;
    gemm->alpha = is_double ? *(const double *)alpha : *(const float *)alpha;
    gemm->beta = is_double ? *(const double *)beta : *(const float *)beta;
    gemm->allows_tf32 =
        compute == CUBLAS_COMPUTE_32F_FAST_TF32 ||
        (compute == CUBLAS_COMPUTE_32F && (handle->math & 15) == CUBLAS_TF32_TENSOR_OP_MATH);
    gemm->allows_narrow_sums = !(handle->math & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    return status_of(cusim_submit_gemm(handle->stream, gemm));
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int64_t m, int64_t n,
    int64_t k, const void *alpha, const void *a, cudaDataType a_type, int64_t lda,
    long long a_stride, const void *b, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void *beta, void *c, cudaDataType c_type, int64_t ldc, long long c_stride,
    int64_t batches, cublasComputeType_t compute, cublasGemmAlgo_t algorithm)
{
    (void)algorithm;
    TRY(begin("cublasGemm", handle));
    REQUIRE(a_op <= CUBLAS_OP_C && b_op <= CUBLAS_OP_C, INVALID_VALUE);
    struct gemm gemm = {.a = {(uintptr_t)a, lda, a_stride, a_type, a_op != CUBLAS_OP_N},
                        .b = {(uintptr_t)b, ldb, b_stride, b_type, b_op != CUBLAS_OP_N},
                        .c = {(uintptr_t)c, ldc, c_stride, c_type, false},
                        .m = m,
                        .n = n,
                        .k = k,
                        .batches = batches};
    return submit(handle, &gemm, alpha, beta, compute);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_op,
                                          cublasOperation_t b_op, int m, int n, int k,
                                          const void *alpha, const void *a, cudaDataType a_type,
                                          int lda, long long a_stride, const void *b,
                                          cudaDataType b_type, int ldb, long long b_stride,
                                          const void *beta, void *c, cudaDataType c_type, int ldc,
                                          long long c_stride, int batches,
                                          cublasComputeType_t compute, cublasGemmAlgo_t algorithm)
{
    return cublasGemmStridedBatchedEx_64(handle, a_op, b_op, m, n, k, alpha, a, a_type, lda,
                                         a_stride, b, b_type, ldb, b_stride, beta, c, c_type, ldc,
                                         c_stride, batches, compute, algorithm);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op,
                            int m, int n, int k, const void *alpha, const void *a,
                            cudaDataType a_type, int lda, const void *b, cudaDataType b_type,
                            int ldb, const void *beta, void *c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm)
{
    return cublasGemmStridedBatchedEx_64(handle, a_op, b_op, m, n, k, alpha, a, a_type, lda, 0, b,
                                         b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, compute,
                                         algorithm);
}
