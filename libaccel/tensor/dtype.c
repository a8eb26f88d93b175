#include "tensor/dtype.h"

const struct dtype_facts dtype_table[ACCEL_VARIANT + 1] = {
    [0] = {"unknown", 0},
    [ACCEL_BOOL] = {"bool", 1},
    [ACCEL_INT8] = {"int8", 1},
    [ACCEL_INT16] = {"int16", 2},
    [ACCEL_INT32] = {"int32", 4},
    [ACCEL_INT64] = {"int64", 8},
    [ACCEL_UINT8] = {"uint8", 1},
    [ACCEL_UINT16] = {"uint16", 2},
    [ACCEL_UINT32] = {"uint32", 4},
    [ACCEL_UINT64] = {"uint64", 8},
    [ACCEL_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1},
    [ACCEL_FLOAT8_E5M2] = {"float8_e5m2", 1},
    [ACCEL_FLOAT16] = {"float16", 2},
    [ACCEL_BFLOAT16] = {"bfloat16", 2},
    [ACCEL_FLOAT32] = {"float32", 4},
    [ACCEL_FLOAT64] = {"float64", 8},
    [ACCEL_COMPLEX64] = {"complex64", 8},
    [ACCEL_COMPLEX128] = {"complex128", 16},
    [ACCEL_VARIANT] = {"variant", 0},
};

size_t accel_dtype_size(accel_dtype dtype)
{
    return dtype_size(dtype);
}

const char *accel_dtype_name(accel_dtype dtype)
{
    return dtype_facts(dtype)->name;
}
