// Functions of each element alone.
#include "kernels/cuda/pack.cuh"

template <class T> __device__ inline T logistic(T z)
{
    return formulas<T>::logistic(z, exp(formulas<T>::logistic_exponent(z)));
}

// x times the logistic function of z, or the gradient of that.
template <class T> __device__ inline T gate(enum map map, T g, T x)
{
    using F = formulas<T>;
    const bool is_gelu = map == MAP_GELU_TANH || map == MAP_GELU_TANH_GRADIENT;
    const T s = logistic(is_gelu ? F::gelu_z(x) : x);
    if (map == MAP_SILU_GRADIENT || map == MAP_GELU_TANH_GRADIENT)
        return g * F::gate_slope(x, s, is_gelu ? F::gelu_dz(x) : 1);
    return map == MAP_SIGMOID ? s : x * s;
}

template <class T> __device__ inline T exact_gelu(enum map map, T g, T x)
{
    const T share = (1 + erf(x * T(M_SQRT1_2))) / 2;
    if (map == MAP_GELU_GRADIENT)
        return g * (share + x * (T(NORMAL_PEAK) * tame_exp(x * x / -2)));
    return map == MAP_GELU ? x * share : share;
}

// In all of these, a function of one input gets it as both a and b.
template <class T> __device__ inline T long_function(enum map map, T a, T b)
{
    using F = formulas<T>;
    if constexpr (!is_real<T>) {
        return F::power(a, b);
    } else {
        switch (map) {
        case MAP_DIV:
            return a / b;
        case MAP_SQRT:
            return sqrt(a);
        case MAP_POW:
            return F::is_small_exponent(b) ? F::small_power(a, b) : pow(a, b);
        case MAP_EXP:
            return exp(a);
        case MAP_LOG:
            return log(a);
        case MAP_TANH:
            return tanh(a);
        case MAP_NORMAL_SHARE:
        case MAP_GELU:
        case MAP_GELU_GRADIENT:
            return exact_gelu(map, a, b);
        default:
            return gate(map, a, b);
        }
    }
}

template <class T> __device__ inline pack<T> apply(enum map map, pack<T> left, pack<T> right)
{
    using F = formulas<T>;
    using W = typename F::wrapping;
    const auto each = [&](auto function) {
        return make_pack([&](int i) { return T(function(left.at[i], right.at[i])); });
    };
    switch (map) {
    case MAP_ADD:
        return each([](T a, T b) { return W(a) + W(b); });
    case MAP_SUB:
        return each([](T a, T b) { return W(a) - W(b); });
    case MAP_MUL:
        return each([](T a, T b) { return W(a) * W(b); });
    case MAP_MINIMUM:
    case MAP_MAXIMUM:
        return each([&](T a, T b) { return F::pick(map == MAP_MAXIMUM, a, b); });
    case MAP_NEG:
        return each([](T x, T) { return -W(x); });
    case MAP_ABS:
        return each([](T x, T) { return x <= 0 ? W(0) - W(x) : W(x); }); // -0 gives 0
    case MAP_RELU:
        return each([](T x, T) { return x < 0 ? 0 : x; });
    default:
        break;
    }
    if constexpr (is_real<T>) {
        switch (map) {
        case MAP_SIGN:
            return each([](T x, T) { return T(x > 0) - T(x < 0); });
        case MAP_RELU_GRADIENT:
            return each([](T g, T y) { return y <= 0 ? 0 : g; });
        case MAP_TANH_GRADIENT:
            return each([](T g, T y) { return g * (1 - y * y); });
        case MAP_SIGMOID_GRADIENT:
            return each([](T g, T y) { return g * y * (1 - y); });
        default:
            break;
        }
    }
    return change_each(left, [&](T a) {
        const T b = right.at[0];
        right = {{right.at[1], right.at[2], right.at[3]}};
        return long_function(map, a, b);
    });
}

template <class T> __device__ inline uint8_t compare(enum map map, T a, T b)
{
    if (map == MAP_EQUAL || map == MAP_NOT_EQUAL)
        return (a == b) == (map == MAP_EQUAL);
    return map == MAP_LESS ? a < b : a <= b;
}

template <class T> __device__ inline void map_all(const map_parameters &p)
{
    grid_for (n, p.rows.packs.count) {
        const row_pack here(p.rows, n);
        const span out = here.of(MAPPED_OUT, p.data[MAPPED_OUT]);
        const pack<T> a = load_numbers<T>(here.of(MAPPED_A, p.data[MAPPED_A]), p.dtype);
        const pack<T> b =
            p.data[MAPPED_B] ? load_numbers<T>(here.of(MAPPED_B, p.data[MAPPED_B]), p.dtype) : a;
        if (p.map >= MAP_EQUAL && p.map <= MAP_LESS_EQUAL)
            store(out, make_pack([&](int i) { return compare(p.map, a.at[i], b.at[i]); }));
        else
            store_numbers(out, p.dtype, apply(p.map, a, b));
    }
}

KERNEL(map_float32, map_parameters)
{
    map_all<float>(p);
}

KERNEL(map_float64, map_parameters)
{
    map_all<double>(p);
}

KERNEL(map_int32, map_parameters)
{
    map_all<int32_t>(p);
}

KERNEL(map_int64, map_parameters)
{
    map_all<int64_t>(p);
}
