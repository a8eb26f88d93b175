// What all kernels need: the formulas that they share with the host, and a way through a layout.
#ifndef ACCEL_KERNELS_CUDA_COMMON_CUH
#define ACCEL_KERNELS_CUDA_COMMON_CUH

#include <type_traits>

#include "base/util.h"

// From here on, the inline functions of shared headers are the device's.
#undef ALWAYS_INLINE
#define ALWAYS_INLINE __device__ inline

#include "kernels/cuda/parameters.h"
#include "kernels/narrow.h"

#define TYPED(name) name
#define LIBM(name) name
#define WRAPPING wrapping

template <class T> struct real_formulas {
    using wrapping = T;
#define IS_REAL 1
#include "kernels/template_formulas.h"
#undef IS_REAL
};

template <class T> struct integer_formulas {
    using wrapping = std::make_unsigned_t<T>;
#define IS_REAL 0
#include "kernels/template_formulas.h"
#undef IS_REAL
};

template <class T> constexpr bool is_real = std::is_floating_point_v<T>;
template <class T>
using formulas = std::conditional_t<is_real<T>, real_formulas<T>, integer_formulas<T>>;

// The exponential, or 0 where that would be subnormal.
template <class T> __device__ inline T tame_exp(T x)
{
    return formulas<T>::keep_normal(x, exp(x));
}

// Starts a kernel, whose parameters are `p`. They are read where they lie, even by a running index.
#define KERNEL(name, Parameters)                                                                   \
    extern "C" __global__ void __launch_bounds__(GPU_BLOCK, 3)                                     \
        accel_##name(const __grid_constant__ Parameters p)

// Shares the numbers below `count` among the grid's threads.
#define grid_for(n, count)                                                                         \
    for (int64_t n = int64_t(blockIdx.x) * GPU_BLOCK + threadIdx.x; n < (count);                   \
         n += int64_t(gridDim.x) * GPU_BLOCK)

// Where a position lies in each operand, in elements.
struct place {
    int64_t in[GPU_OPERANDS];
    int64_t column; // the position along the fastest axis
};

__device__ inline int64_t quotient(int64_t n, const gpu_axis &axis)
{
    return int64_t((n + __umul64hi(n, axis.reciprocal)) >> (64 - __clzll(axis.length - 1)));
}

__device__ inline place locate(const gpu_layout &layout, int64_t n)
{
    place found = {};
#pragma unroll 1
    for (int number = 0; number < layout.ndim; number++) {
        const gpu_axis &axis = layout.axes[number];
        const int64_t rest = number + 1 < layout.ndim ? quotient(n, axis) : 0;
        const int64_t position = n - rest * axis.length;
        found.in[0] += position * axis.strides[0];
        found.in[1] += position * axis.strides[1];
        found.in[2] += position * axis.strides[2];
        found.in[3] += position * axis.strides[3];
        found.column = number == 0 ? position : found.column;
        n = rest;
    }
    return found;
}

// Calls `body` with a value of a type that has that many bytes.
template <class Body> __device__ inline void by_size(int size, Body body)
{
    switch (size) {
    case 1:
        return body(uint8_t());
    case 2:
        return body(uint16_t());
    case 4:
        return body(uint32_t());
    case 8:
        return body(uint64_t());
    default:
        return body(ulonglong2());
    }
}

#endif
