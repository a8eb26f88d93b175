// The device functions that the host's libraries lack. The fast approximations are exact here.
#ifndef TESTS_SIM_EXECUTOR_INTRINSICS_HPP
#define TESTS_SIM_EXECUTOR_INTRINSICS_HPP

namespace cusim
{

template <class T> T shuffle(unsigned mask, T value, unsigned source)
{
    static_assert(sizeof value <= sizeof(uint64_t));
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = cusim_meet_warp(mask, bits, source).value;
    memcpy(static_cast<void *>(&value), &bits, sizeof value);
    return value;
}

template <class T, class Change> T atomically(T *address, Change change)
{
    T old = *address, value = change(old);
    cusim_store_atomic(address, &value, sizeof value);
    return old;
}

// NaN gives what the GPU gives, and the rest saturates.
template <class Integer, class Real> Integer saturate(Real x, Integer least, Integer most)
{
    if (x != x)
        return sizeof(Integer) == 4 && sizeof(Real) == 4 ? 0 : Integer(1) << (8 * sizeof most - 1);
    return x <= Real(least) ? least : x >= Real(most) ? most : Integer(x);
}

template <class T> using same = std::common_type_t<T>;

} // namespace cusim

// clang-format off
inline void __syncthreads() { cusim_meet_block(false); }
inline int __syncthreads_count(int vote) { return cusim_meet_block(vote).yes; }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return !__syncthreads_or(!vote); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() { asm volatile("" ::: "memory"); }
[[noreturn]] inline void __trap() { cusim_trap(); }

inline void __syncwarp(unsigned mask = ~0U) { cusim_meet_warp(mask, 0, 0); }
inline unsigned __activemask() { return 1U << cusim_lane(); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return cusim_meet_warp(mask, vote != 0, 0).lanes.yes; }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return !__any_sync(mask, !vote); }

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = warpSize)
{
    return cusim::shuffle(mask, value, (cusim_lane() & -width) + (source & (width - 1)));
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize)
{
    unsigned lane = cusim_lane();
    return cusim::shuffle(mask, value, (lane & (width - 1)) >= delta ? lane - delta : lane);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize)
{
    unsigned lane = cusim_lane();
    return cusim::shuffle(mask, value, (lane & (width - 1)) + delta < unsigned(width) ? lane + delta : lane);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize)
{
    unsigned lane = cusim_lane(), source = lane ^ bits;
    return cusim::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

#define CUSIM_ATOMIC(name, result)                                                                 \
    template <class T> T name(T *address, cusim::same<T> x)                                        \
    {                                                                                              \
        return cusim::atomically(address, [&]([[maybe_unused]] T old) { return T(result); });      \
    }
CUSIM_ATOMIC(atomicAdd, old + x)
CUSIM_ATOMIC(atomicSub, old - x)
CUSIM_ATOMIC(atomicExch, x)
CUSIM_ATOMIC(atomicMin, x < old ? x : old)
CUSIM_ATOMIC(atomicMax, x > old ? x : old)
CUSIM_ATOMIC(atomicAnd, old & x)
CUSIM_ATOMIC(atomicOr, old | x)
CUSIM_ATOMIC(atomicXor, old ^ x)
CUSIM_ATOMIC(atomicInc, old >= x ? 0 : old + 1)
template <class T> T atomicCAS(T *address, cusim::same<T> expected, cusim::same<T> x)
{
    return cusim::atomically(address, [&](T old) { return old == expected ? x : old; });
}

template <class T> T __ldg(const T *address) { return *address; }
template <class T> T __ldcg(const T *address) { return *address; }
template <class T> T __ldcs(const T *address) { return *address; }
template <class T> void __stcs(T *address, cusim::same<T> value) { *address = value; }

template <class A, class B, class T = decltype(A() + B())> T min(A a, B b) { return T(b) < T(a) || a != a ? b : a; }
template <class A, class B, class T = decltype(A() + B())> T max(A a, B b) { return T(b) > T(a) || a != a ? b : a; }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline int __float2int_rz(float x) { return cusim::saturate(x, INT32_MIN, INT32_MAX); }
inline int __float2int_rn(float x) { return __float2int_rz(nearbyintf(x)); }
inline int __double2int_rz(double x) { return cusim::saturate(x, INT32_MIN, INT32_MAX); }
inline long long __float2ll_rz(float x) { return cusim::saturate(x, INT64_MIN, INT64_MAX); }
inline long long __double2ll_rz(double x) { return cusim::saturate(x, INT64_MIN, INT64_MAX); }

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float normcdff(float x) { return erfcf(-x * float(M_SQRT1_2)) / 2; }
inline double normcdf(double x) { return erfc(-x * M_SQRT1_2) / 2; }
// clang-format on

// Macros, since glibc declares some of these names for itself.
#define rsqrtf(x) (1 / sqrtf(x))
#define rsqrt(x) (1 / sqrt(x))
#define cospif(x) float(cos(M_PI * (x)))
#define sinpif(x) float(sin(M_PI * (x)))
#define cospi(x) cos(M_PI *(x))
#define sinpi(x) sin(M_PI *(x))
#define __fmaf_rn fmaf
#define __fma_rn fma
#define __fsqrt_rn sqrtf
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __powf powf
#define __sinf sinf
#define __cosf cosf

#endif
