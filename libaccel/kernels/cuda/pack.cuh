// Packs: a few neighbours along an axis, which are one load or store if they are dense and aligned.
#ifndef ACCEL_KERNELS_CUDA_PACK_CUH
#define ACCEL_KERNELS_CUDA_PACK_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels/cuda/common.cuh"

template <class T> struct alignas(sizeof(T) < 4 ? GPU_PACK * sizeof(T) : 16) pack {
    T at[GPU_PACK];
};

// Calls `body` with each index. Spelled out, so that a pack always stays in registers.
template <class Body> __device__ __forceinline__ void each_of_pack(Body body)
{
    static_assert(GPU_PACK == 4);
    body(0), body(1), body(2), body(3);
}

template <class Make> __device__ __forceinline__ auto make_pack(Make make)
{
    return pack<decltype(make(0))>{{make(0), make(1), make(2), make(3)}};
}

// Passes each element through a long function, of which the kernel then has only one copy.
template <class T, class Change> __device__ inline pack<T> change_each(pack<T> x, Change change)
{
#pragma unroll 1
    for (int turns = 0; turns < GPU_PACK; turns++)
        x = {{x.at[1], x.at[2], x.at[3], change(x.at[0])}};
    return x;
}

// Where a pack lies, in elements from `data`.
struct span {
    char *data;
    int64_t offset, step;
    int count;
};

// Of a pack that starts at `first`, in a row of that length.
__device__ inline int count_from(int64_t first, int64_t length)
{
    return length - first < GPU_PACK ? int(length - first) : int(GPU_PACK);
}

// One pack of each operand of some rows.
struct row_pack {
    const gpu_rows &rows;
    const place where;

    __device__ row_pack(const gpu_rows &rows, int64_t n) : rows(rows), where(locate(rows.packs, n))
    {
    }

    __device__ span of(int operand, char *data, int64_t offset = 0) const
    {
        return {data, where.in[operand] + offset, rows.steps[operand],
                count_from(where.column * GPU_PACK, rows.length)};
    }
};

template <class T> __device__ inline bool is_vector(const T *first, span where)
{
    return where.step == 1 && where.count == GPU_PACK && uintptr_t(first) % alignof(pack<T>) == 0;
}

// What a short pack lacks is zero.
template <class T> __device__ inline pack<T> load(span where)
{
    const T *first = reinterpret_cast<const T *>(where.data) + where.offset;
    if (is_vector(first, where))
        return *reinterpret_cast<const pack<T> *>(first);
    return make_pack([&](int i) { return i < where.count ? first[i * where.step] : T(); });
}

template <class T> __device__ inline void store(span where, pack<T> values)
{
    T *first = reinterpret_cast<T *>(where.data) + where.offset;
    if (is_vector(first, where)) {
        *reinterpret_cast<pack<T> *>(first) = values;
        return;
    }
    each_of_pack([&](int i) {
        if (i < where.count)
            first[i * where.step] = values.at[i];
    });
}

// These take numbers of a dtype that is computed in T: T's own, or for float half precision too.

template <class T> __device__ inline pack<T> load_numbers(span where, accel_dtype dtype)
{
    if constexpr (std::is_same_v<T, float>) {
        if (dtype != ACCEL_FLOAT32) {
            const pack<uint16_t> codes = load<uint16_t>(where);
            return make_pack([&](int i) {
                return dtype == ACCEL_FLOAT16 ? __half2float(__half_raw{codes.at[i]})
                                              : bfloat16_widen(codes.at[i]);
            });
        }
    }
    return load<T>(where);
}

template <class T> __device__ inline void store_numbers(span where, accel_dtype dtype, pack<T> x)
{
    if constexpr (std::is_same_v<T, float>) {
        if (dtype != ACCEL_FLOAT32)
            return store(where, make_pack([&](int i) {
                             return dtype == ACCEL_FLOAT16
                                        ? __half_raw(__float2half_rn(x.at[i])).x
                                        : __nv_bfloat16_raw(__float2bfloat16_rn(x.at[i])).x;
                         }));
    }
    store(where, x);
}

template <class T> __device__ inline T load_number(char *data, int64_t offset, accel_dtype dtype)
{
    return load_numbers<T>({data, offset, 0, 1}, dtype).at[0];
}

template <class T>
__device__ inline void store_number(char *data, int64_t offset, accel_dtype dtype, T x)
{
    store_numbers({data, offset, 0, 1}, dtype, pack<T>{{x}});
}

#endif
