#include "kernels/cuda/blas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "domain/streams.h"

/* The little of cublas_api.h that is needed, which is the same in versions 12 and 13. */
typedef struct cublasContext *blas_handle;
enum { STATUS_SUCCESS = 0, STATUS_ALLOC_FAILED = 3 };
enum { OP_N = 0, OP_T = 1 };
enum { R_32F = 0, R_64F = 1, R_16F = 2, R_16BF = 14 };
enum { COMPUTE_32F = 68, COMPUTE_64F = 70, GEMM_DEFAULT = -1 };
enum { MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16 };

static struct {
    const char *(*GetStatusName)(int status);
    int (*Create_v2)(blas_handle *handle);
    int (*Destroy_v2)(blas_handle handle);
    int (*SetStream_v2)(blas_handle handle, CUstream stream);
    int (*SetMathMode)(blas_handle handle, int mode);
    int (*GemmStridedBatchedEx_64)(blas_handle handle, int a_op, int b_op, int64_t m, int64_t n,
                                   int64_t k, const void *alpha, CUdeviceptr a, int a_type,
                                   int64_t lda, long long a_stride, CUdeviceptr b, int b_type,
                                   int64_t ldb, long long b_stride, const void *beta, CUdeviceptr c,
                                   int c_type, int64_t ldc, long long c_stride, int64_t batch,
                                   int compute_type, int algorithm);
} cublas;

static struct error_trap load_failure; /* written once, under load_once()'s once */

/* A copy that another library has loaded comes first, since each is large. cuBLAS 13 needs a
 * driver of its own time. */
static void *open_library(void)
{
    static const char *const names[] = {"libcublas.so.13", "libcublas.so.12"};
    const size_t count = ARRAY_LENGTH(names), first = cuda.version < 13000;
    void *library = NULL;
    for (size_t i = 0; i < 2 * count && !library; i++)
        library = dlopen(names[(first + i) % count],
                         RTLD_NOW | RTLD_LOCAL | (i < count ? RTLD_NOLOAD : 0));
    return library;
}

#define FIND(name) (cublas.name = (__typeof__(cublas.name))dlsym(library, "cublas" #name))

static void load(void)
{
    void *library = open_library();
    if (library && FIND(GetStatusName) && FIND(Create_v2) && FIND(Destroy_v2) &&
        FIND(SetStream_v2) && FIND(SetMathMode) && FIND(GemmStridedBatchedEx_64))
        return;
    error_set(ACCEL_UNAVAILABLE,
              "matrix products on a GPU need cuBLAS 12 or 13 on the library path: %s", dlerror());
    error_save(&load_failure);
}

static accel_status load_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (load_failure.status != ACCEL_OK)
        error_restore(&load_failure);
    return load_failure.status;
}

static accel_status check(int status, const char *function)
{
    if (likely(status == STATUS_SUCCESS))
        return ACCEL_OK;
    return fail(status == STATUS_ALLOC_FAILED ? ACCEL_RESOURCE_EXHAUSTED : ACCEL_UNAVAILABLE,
                "%s gave %s", function, cublas.GetStatusName(status));
}

#define BLAS(name, ...) check(cublas.name(__VA_ARGS__), "cublas" #name)

/* Each stream has a handle of its own, and so a workspace of its own. */
struct attached {
    blas_handle handle;
    CUstream stream; /* that the handle was last given */
};

static void detach(void *state)
{
    struct attached *attached = state;
    cublas.Destroy_v2(attached->handle);
    free(attached);
}

/* TF32 is off by default, but partial sums in half precision are not. */
static accel_status attach(struct stream_attachment *attachment)
{
    if (load_once() != ACCEL_OK)
        return error_status();
    struct attached *attached = calloc(1, sizeof *attached);
    if (!attached)
        return fail_no_memory();
    if (BLAS(Create_v2, &attached->handle) != ACCEL_OK) {
        free(attached);
        return error_status();
    }
    if (BLAS(SetMathMode, attached->handle, MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) !=
        ACCEL_OK) {
        detach(attached);
        return error_status();
    }
    *attachment = (struct stream_attachment){attached, detach};
    return ACCEL_OK;
}

static blas_handle handle_for(const struct gpu_work *work)
{
    struct stream_attachment *attachment = gpu_attachment(work);
    if (!attachment->state && attach(attachment) != ACCEL_OK)
        return NULL;
    struct attached *attached = attachment->state;
    if (attached->stream != work->stream &&
        BLAS(SetStream_v2, attached->handle, work->stream) != ACCEL_OK)
        return NULL;
    attached->stream = work->stream;
    return attached->handle;
}

/* The distance between dense lines of that length, or 0 if the elements do not lie so. */
static int64_t pitch_of(int64_t lines, int64_t length, int64_t line_step, int64_t step)
{
    const int64_t pitch = lines > 1 ? line_step : length;
    return (length == 1 || step == 1) && pitch >= length ? pitch : 0;
}

bool blas_takes(int64_t rows, int64_t columns, int64_t row_step, int64_t column_step)
{
    return pitch_of(rows, columns, row_step, column_step) > 0 ||
           pitch_of(columns, rows, column_step, row_step) > 0;
}

/* How cuBLAS, which is column-major, gets a matrix's transpose. */
struct transposed {
    int op, type;
    int64_t pitch;
};

static struct transposed transpose(const struct blas_matrices *x, int64_t rows, int64_t columns)
{
    static const int types[] = {[ACCEL_FLOAT16] = R_16F,
                                [ACCEL_BFLOAT16] = R_16BF,
                                [ACCEL_FLOAT32] = R_32F,
                                [ACCEL_FLOAT64] = R_64F};
    const int64_t by_rows = pitch_of(rows, columns, x->row_step, x->column_step);
    if (by_rows > 0)
        return (struct transposed){OP_N, types[x->dtype], by_rows};
    return (struct transposed){OP_T, types[x->dtype],
                               pitch_of(columns, rows, x->column_step, x->row_step)};
}

/* The transpose of c is the transpose of b times that of a. */
accel_status blas_multiply(const struct gpu_work *work, const struct blas_product *product)
{
    blas_handle handle = handle_for(work);
    if (!handle)
        return error_status();
    const struct transposed a = transpose(&product->a, product->rows, product->depth),
                            b = transpose(&product->b, product->depth, product->columns),
                            c = transpose(&product->c, product->rows, product->columns);
    const bool is_double = c.type == R_64F;
    const double doubles[] = {product->scale, product->adds};
    const float floats[] = {(float)product->scale, product->adds};
    const void *alpha = is_double ? (const void *)&doubles[0] : &floats[0];
    const void *beta = is_double ? (const void *)&doubles[1] : &floats[1];
    return BLAS(GemmStridedBatchedEx_64, handle, b.op, a.op, product->columns, product->rows,
                product->depth, alpha, product->b.data, b.type, b.pitch, product->b.batch_step,
                product->a.data, a.type, a.pitch, product->a.batch_step, beta, product->c.data,
                c.type, c.pitch, product->c.batch_step, product->batch,
                is_double ? COMPUTE_64F : COMPUTE_32F, GEMM_DEFAULT);
}
