// Casts and sequences, by the host's rules and with its formulas.
#include "kernels/cuda/pack.cuh"

// In between memory and its value, an element is a code: its bytes, extended with zeros.
using code = uint64_t;

__device__ inline bool is_integral(accel_dtype dtype)
{
    return dtype <= ACCEL_UINT64;
}

__device__ inline bool is_computed_in_float(accel_dtype dtype)
{
    return dtype == ACCEL_FLOAT32 || dtype == ACCEL_FLOAT16 || dtype == ACCEL_BFLOAT16;
}

__device__ inline int64_t integer_of(code bits, accel_dtype dtype)
{
    switch (dtype) {
    case ACCEL_BOOL:
        return bits != 0;
    case ACCEL_INT8:
        return int8_t(bits);
    case ACCEL_INT16:
        return int16_t(bits);
    case ACCEL_INT32:
        return int32_t(bits);
    default:
        return int64_t(bits);
    }
}

__device__ inline double real_of(code bits, accel_dtype dtype)
{
    switch (dtype) {
    case ACCEL_FLOAT8_E4M3FN:
        return float8_e4m3fn_widen(uint8_t(bits));
    case ACCEL_FLOAT8_E5M2:
        return float8_e5m2_widen(uint8_t(bits));
    case ACCEL_FLOAT16:
        return float16_widen(uint16_t(bits));
    case ACCEL_BFLOAT16:
        return bfloat16_widen(uint16_t(bits));
    case ACCEL_FLOAT32:
        return float_from_bits(uint32_t(bits));
    default:
        return __longlong_as_double(int64_t(bits));
    }
}

__device__ inline code saturated_code(double x, accel_dtype dtype, int size)
{
    const uint64_t all = UINT64_MAX >> (64 - 8 * size);
    if (dtype >= ACCEL_UINT8)
        return SATURATE(uint64_t, x, 0, all);
    const int64_t largest = int64_t(all >> 1);
    return code(SATURATE(int64_t, x, -largest - 1, largest));
}

__device__ inline code code_of(double x, accel_dtype dtype, int size)
{
    switch (dtype) {
    case ACCEL_BOOL:
        return x != 0;
    case ACCEL_FLOAT8_E4M3FN:
        return float8_e4m3fn_narrow(round_to_odd(x));
    case ACCEL_FLOAT8_E5M2:
        return float8_e5m2_narrow(round_to_odd(x));
    case ACCEL_FLOAT16:
        return float16_narrow(round_to_odd(x));
    case ACCEL_BFLOAT16:
        return bfloat16_narrow(round_to_odd(x));
    case ACCEL_FLOAT32:
        return float_bits(float(x));
    case ACCEL_FLOAT64:
        return code(__double_as_longlong(x));
    default:
        return saturated_code(x, dtype, size);
    }
}

__device__ inline code recode(code bits, const cast_parameters &p)
{
    if (!is_integral(p.from))
        return code_of(real_of(bits, p.from), p.to, p.to_size);
    const int64_t integer = integer_of(bits, p.from);
    if (is_integral(p.to))
        return p.to == ACCEL_BOOL ? integer != 0 : integer;
    const bool is_signed = p.from != ACCEL_UINT64;
    if (p.to == ACCEL_FLOAT64)
        return code(__double_as_longlong(is_signed ? double(integer) : double(bits)));
    return code_of(is_signed ? signed_to_odd(integer) : unsigned_to_odd(bits), p.to, p.to_size);
}

__device__ inline pack<code> load_codes(span where, int size)
{
    pack<code> codes = {};
    by_size(size, [&](auto element) {
        if constexpr (sizeof element <= sizeof(code)) {
            const auto stored = load<decltype(element)>(where);
            codes = make_pack([&](int i) { return code(stored.at[i]); });
        }
    });
    return codes;
}

__device__ inline void store_codes(span where, int size, pack<code> codes)
{
    by_size(size, [&](auto element) {
        using T = decltype(element);
        if constexpr (sizeof(T) <= sizeof(code))
            store(where, make_pack([&](int i) { return T(codes.at[i]); }));
    });
}

KERNEL(cast, cast_parameters)
{
    grid_for (n, p.rows.packs.count) {
        const row_pack here(p.rows, n);
        const span out = here.of(MAPPED_OUT, p.out), x = here.of(MAPPED_A, p.x);
        if (is_computed_in_float(p.to) && is_computed_in_float(p.from)) {
            store_numbers(out, p.to, load_numbers<float>(x, p.from));
            continue;
        }
        const pack<code> codes = load_codes(x, p.from_size);
        store_codes(out, p.to_size, change_each(codes, [&](code bits) { return recode(bits, p); }));
    }
}

// A thread makes two values, as normal ones come in pairs.
KERNEL(series, series_parameters)
{
    grid_for (n, (p.count + 1) / 2) {
        double values[2];
        series_make(&p.series, 2 * n, 2, values);
        store_codes({p.out, 2 * n, 1, 2 * n + 1 < p.count ? 2 : 1}, p.size,
                    {{code_of(values[0], p.dtype, p.size), code_of(values[1], p.dtype, p.size)}});
    }
}
