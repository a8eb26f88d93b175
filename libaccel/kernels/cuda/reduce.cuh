// Reductions. Tallies are float64 or int64, as the host's are.
#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/team.cuh"

template <class T> struct extreme {
    T value;
    int64_t position;
};

template <class T> __device__ inline extreme<T> swap_in_warp(extreme<T> x, int distance)
{
    return {swap_in_warp(x.value, distance), swap_in_warp(x.position, distance)};
}

// The first NaN, or else the first of the extremes.
template <class T> __device__ inline extreme<T> winner(bool largest, extreme<T> a, extreme<T> b)
{
    const bool a_is_nan = formulas<T>::is_nan(a.value), b_is_nan = formulas<T>::is_nan(b.value);
    const bool is_tie = a.value == b.value || (a_is_nan && b_is_nan);
    const bool b_wins = is_tie ? b.position < a.position
                               : b_is_nan || (largest ? b.value > a.value : b.value < a.value);
    return {b_wins ? b.value : a.value, b_wins ? b.position : a.position};
}

template <class T> __device__ inline pack<T> load_terms(span where, accel_dtype dtype)
{
    using Narrow = std::conditional_t<is_real<T>, float, int32_t>;
    if (dtype == ACCEL_FLOAT64 || dtype == ACCEL_INT64)
        return load<T>(where);
    const pack<Narrow> terms = load_numbers<Narrow>(where, dtype);
    return make_pack([&](int i) { return T(terms.at[i]); });
}

__device__ inline void deliver(const reduce_parameters &p, int64_t n, double tally)
{
    const double result = tally / p.divisor;
    if (p.to == ACCEL_FLOAT64)
        store_number(p.out, n, p.to, result);
    else
        store_number(p.out, n, p.to, p.to == ACCEL_FLOAT32 ? float(result) : round_to_odd(result));
}

__device__ inline void deliver(const reduce_parameters &p, int64_t n, int64_t tally)
{
    if (p.to == ACCEL_INT64)
        store_number(p.out, n, p.to, tally);
    else
        store_number(p.out, n, p.to, int32_t(tally));
}

// The packs of one result's terms that fall to one thread.
struct share {
    int64_t offset; // of the result's first term
    int64_t first, end, step;
};

template <class T> __device__ inline T sum_of(const reduce_parameters &p, const team &us, share own)
{
    using W = typename formulas<T>::wrapping;
    W total = 0;
    for (int64_t n = own.first; n < own.end; n += own.step) {
        const pack<T> x =
            load_terms<T>(row_pack(p.terms, n).of(REDUCED_X, p.x, own.offset), p.from);
        total += (W(x.at[0]) + W(x.at[1])) + (W(x.at[2]) + W(x.at[3]));
    }
    return T(us.total(total));
}

template <class T>
__device__ inline extreme<T> extreme_of(const reduce_parameters &p, const team &us, share own)
{
    const bool largest = p.fold == FOLD_LARGEST;
    extreme<T> best = {0, INT64_MAX};
    if constexpr (is_real<T>)
        best.value = largest ? -INFINITY : INFINITY;
    else
        best.value = largest ? INT64_MIN : INT64_MAX;
    for (int64_t n = own.first; n < own.end; n += own.step) {
        const row_pack here(p.terms, n);
        const span where = here.of(REDUCED_X, p.x, own.offset);
        const pack<T> x = load_terms<T>(where, p.from);
        const pack<int64_t> positions =
            p.x_positions ? load<int64_t>(here.of(REDUCED_X, p.x_positions, own.offset))
                          : make_pack([&](int i) { return here.where.in[REDUCED_POSITION] + i; });
        each_of_pack([&](int i) {
            if (i < where.count)
                best = winner(largest, best, {x.at[i], positions.at[i]});
        });
    }
    return us.join(best, [&](extreme<T> a, extreme<T> b) { return winner(largest, a, b); });
}

template <class T> __device__ inline void reduce_all(const reduce_parameters &p)
{
    const team us(p.teams);
    us.for_items(p.results.count * p.segments, [&](int64_t n, bool exists) {
        const int64_t segment = p.segments > 1 ? n / p.results.count : 0;
        const int64_t first = segment * p.packs_per_segment;
        const share own = {
            locate(p.results, n - segment * p.results.count).in[REDUCED_X], first + us.rank,
            exists ? min(first + p.packs_per_segment, p.terms.packs.count) : 0, us.size};
        const extreme<T> tally =
            p.fold == FOLD_SUM ? extreme<T>{sum_of<T>(p, us, own), 0} : extreme_of<T>(p, us, own);
        if (!exists || us.rank > 0)
            return;
        if (p.out)
            deliver(p, n, tally.value);
        if (p.out_positions)
            store_number(p.out_positions, n, ACCEL_INT64, tally.position);
    });
}

KERNEL(reduce_reals, reduce_parameters)
{
    reduce_all<double>(p);
}

KERNEL(reduce_integers, reduce_parameters)
{
    reduce_all<int64_t>(p);
}
