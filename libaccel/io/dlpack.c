#include <accel/dlpack.h>
#include <accel/private/binding.h>
#include <accel/private/dlpack_layout.h>
#include <stdlib.h>

#include "domain/gpu_device.h"
#include "io/dlpack_gpu.h"
#include "tensor/gpu.h"

enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6 };
enum { DL_FLOAT8_E4M3FN = 10, DL_FLOAT8_E5M2 = 12 };

static const uint8_t codes[ACCEL_VARIANT] = {
    [ACCEL_BOOL] = DL_BOOL,
    [ACCEL_INT8] = DL_INT,
    [ACCEL_INT16] = DL_INT,
    [ACCEL_INT32] = DL_INT,
    [ACCEL_INT64] = DL_INT,
    [ACCEL_UINT8] = DL_UINT,
    [ACCEL_UINT16] = DL_UINT,
    [ACCEL_UINT32] = DL_UINT,
    [ACCEL_UINT64] = DL_UINT,
    [ACCEL_FLOAT8_E4M3FN] = DL_FLOAT8_E4M3FN,
    [ACCEL_FLOAT8_E5M2] = DL_FLOAT8_E5M2,
    [ACCEL_FLOAT16] = DL_FLOAT,
    [ACCEL_BFLOAT16] = DL_BFLOAT,
    [ACCEL_FLOAT32] = DL_FLOAT,
    [ACCEL_FLOAT64] = DL_FLOAT,
    [ACCEL_COMPLEX64] = DL_COMPLEX,
    [ACCEL_COMPLEX128] = DL_COMPLEX,
};

/* The borrower gets a pointer to one of the union's members, which is also one to the whole. */
struct export
{
    union {
        accel_dl_versioned versioned;
        accel_dl_legacy legacy;
    };
    struct loan loan;
    accel_stream *stream; /* the borrower's, on a GPU, if it named one */
};

static void end_export(struct export *export)
{
    if (tensor_is_on_gpu(export->loan.tensor))
        dlpack_gpu_end(&export->loan, export->stream);
    loan_end(&export->loan);
    free(export);
}

static void delete_versioned(struct DLManagedTensorVersioned *managed)
{
    end_export((struct export *)managed);
}

static void delete_legacy(struct DLManagedTensor *managed)
{
    end_export((struct export *)managed);
}

static accel_status lend_copy(struct loan *loan, const accel_tensor *tensor)
{
    accel_tensor *copy = tensor_copy(tensor, NULL);
    accel_status status = copy ? loan_for_writing(loan, copy) : error_status();
    accel_tensor_release(copy);
    return status;
}

static accel_status lend(struct loan *loan, accel_tensor *tensor, accel_dlpack_access access,
                         bool is_legacy)
{
    if (tensor_check_dense(tensor) != ACCEL_OK)
        return error_status();
    switch (access) {
    case ACCEL_DLPACK_READ:
        return loan_for_reading(loan, tensor);
    case ACCEL_DLPACK_WRITE:
        return loan_for_writing(loan, tensor);
    case ACCEL_DLPACK_COPY:
        return lend_copy(loan, tensor);
    case ACCEL_DLPACK_BEST:
        if (loan_can_write_in_place(tensor))
            return loan_for_writing(loan, tensor);
        if (!is_legacy)
            return loan_for_reading(loan, tensor);
        return fail(ACCEL_FAILED_PRECONDITION,
                    "the tensor cannot be written in place, and DLPack before 1.0 has no "
                    "read-only tensors");
    }
    return fail(ACCEL_INVALID_ARGUMENT, "unknown access %d", (int)access);
}

static accel_status order(struct export *export, void *stream)
{
    struct loan *loan = &export->loan;
    if (!tensor_is_on_gpu(loan->tensor) ||
        dlpack_gpu_begin(loan, stream, &export->stream) == ACCEL_OK)
        return ACCEL_OK;
    loan_end(loan);
    return error_status();
}

static struct export *begin_export(accel_tensor *tensor, accel_dlpack_access access, bool is_legacy,
                                   void *stream)
{
    struct export *export = malloc(sizeof *export);
    if (!export) {
        (void)fail_no_memory();
        return NULL;
    }
    export->loan = (struct loan){0};
    if (lend(&export->loan, tensor, access, is_legacy) == ACCEL_OK && export->loan.tensor &&
        order(export, stream) == ACCEL_OK)
        return export;
    free(export);
    return NULL;
}

static accel_dl_tensor describe(const struct loan *loan)
{
    const accel_tensor *tensor = loan->tensor;
    const struct gpu *gpu = tensor_is_on_gpu(tensor) ? device_gpu(tensor->device) : NULL;
    return (accel_dl_tensor){.data = loan->data,
                             .device_type = gpu ? ACCEL_DL_CUDA : ACCEL_DL_CPU,
                             .device_id = gpu ? gpu->ordinal : 0,
                             .ndim = tensor->ndim,
                             .code = codes[tensor->dtype],
                             .bits = (uint8_t)(8 * dtype_size(tensor->dtype)),
                             .lanes = 1,
                             .shape = tensor->shape,
                             .strides = tensor->strides};
}

static void *export_versioned(accel_tensor *tensor, accel_dlpack_access access, void *stream)
{
    struct export *export = begin_export(tensor, access, false, stream);
    if (!export)
        return NULL;
    export->versioned =
        (accel_dl_versioned){.major = ACCEL_DL_MAJOR,
                             .minor = ACCEL_DL_MINOR,
                             .deleter = delete_versioned,
                             .flags = (export->loan.is_writable ? 0U : ACCEL_DL_READ_ONLY) |
                                      (access == ACCEL_DLPACK_COPY ? ACCEL_DL_IS_COPIED : 0U),
                             .tensor = describe(&export->loan)};
    return export;
}

static void *export_legacy(accel_tensor *tensor, accel_dlpack_access access, void *stream)
{
    struct export *export = begin_export(tensor, access, true, stream);
    if (export)
        export->legacy =
            (accel_dl_legacy){.tensor = describe(&export->loan), .deleter = delete_legacy};
    return export;
}

struct DLManagedTensorVersioned *accel_dlpack_export(accel_tensor *tensor,
                                                     accel_dlpack_access access)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    return report_pointer(__func__, export_versioned(tensor, access, NULL));
}

struct DLManagedTensorVersioned *accel_dlpack_export_on(accel_tensor *tensor,
                                                        accel_dlpack_access access, void *stream)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    return report_pointer(__func__, export_versioned(tensor, access, stream));
}

struct DLManagedTensor *accel_dlpack_export_legacy(accel_tensor *tensor, accel_dlpack_access access)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    return report_pointer(__func__, export_legacy(tensor, access, NULL));
}

struct DLManagedTensor *accel_dlpack_export_legacy_on(accel_tensor *tensor,
                                                      accel_dlpack_access access, void *stream)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    return report_pointer(__func__, export_legacy(tensor, access, stream));
}

bool accel_dlpack_has_writers(const accel_tensor *tensor)
{
    return !REPORT_IF_NULL(tensor) && hold_has_writers(tensor->hold);
}

/* 0 if accel has none like it. */
static accel_dtype dtype_of(const accel_dl_tensor *foreign)
{
    for (accel_dtype dtype = ACCEL_BOOL; dtype < ACCEL_VARIANT && foreign->lanes == 1; dtype++)
        if (codes[dtype] == foreign->code && 8 * dtype_size(dtype) == foreign->bits)
            return dtype;
    return 0;
}

static accel_status check_foreign(const accel_dl_tensor *foreign)
{
    if (foreign->device_type != ACCEL_DL_CPU && foreign->device_type != ACCEL_DL_CUDA_HOST &&
        foreign->device_type != ACCEL_DL_ROCM_HOST && foreign->device_type != ACCEL_DL_CUDA)
        return fail(ACCEL_INVALID_ARGUMENT, "DLPack device type %d is not host memory, nor CUDA's",
                    foreign->device_type);
    if (!dtype_of(foreign))
        return fail(ACCEL_INVALID_ARGUMENT,
                    "accel has no dtype for DLPack's type code %u with %u bits and %u lanes",
                    foreign->code, foreign->bits, foreign->lanes);
    return ACCEL_OK;
}

static accel_tensor *import(const char *function, const accel_device *device,
                            const accel_dl_tensor *foreign, void *stream)
{
    if (check_foreign(foreign) != ACCEL_OK)
        return report_pointer(function, NULL);
    const char *data = foreign->data ? (const char *)foreign->data + foreign->byte_offset : NULL;
    if (foreign->device_type == ACCEL_DL_CUDA)
        return tensor_return(function,
                             dlpack_gpu_copy(device, foreign, dtype_of(foreign), data, stream));
    return tensor_return(function, tensor_from_strided(device, dtype_of(foreign), foreign->ndim,
                                                       foreign->shape, foreign->strides, data));
}

static accel_tensor *import_versioned(const char *function, const accel_device *device,
                                      struct DLManagedTensorVersioned *managed, void *stream)
{
    const accel_dl_versioned *foreign = (const accel_dl_versioned *)managed;
    if (foreign->major != ACCEL_DL_MAJOR) {
        error_set(ACCEL_INVALID_ARGUMENT, "the tensor is of DLPack %u.%u, not %d.x", foreign->major,
                  foreign->minor, ACCEL_DL_MAJOR);
        return report_pointer(function, NULL);
    }
    accel_tensor *tensor = import(function, device, &foreign->tensor, stream);
    if (tensor && foreign->deleter)
        foreign->deleter(managed);
    return tensor;
}

accel_tensor *accel_dlpack_import(const accel_device *device,
                                  struct DLManagedTensorVersioned *managed)
{
    if (REPORT_IF_NULL(device) || REPORT_IF_NULL(managed))
        return NULL;
    return import_versioned(__func__, device, managed, NULL);
}

accel_tensor *accel_dlpack_import_on(const accel_device *device,
                                     struct DLManagedTensorVersioned *managed, void *stream)
{
    if (REPORT_IF_NULL(device) || REPORT_IF_NULL(managed))
        return NULL;
    return import_versioned(__func__, device, managed, stream);
}

accel_tensor *accel_dlpack_import_legacy(const accel_device *device,
                                         struct DLManagedTensor *managed)
{
    if (REPORT_IF_NULL(device) || REPORT_IF_NULL(managed))
        return NULL;
    const accel_dl_legacy *foreign = (const accel_dl_legacy *)managed;
    accel_tensor *tensor = import(__func__, device, &foreign->tensor, NULL);
    if (tensor && foreign->deleter)
        foreign->deleter(managed);
    return tensor;
}
