// Softmax and the norms. A team makes several passes over its lane, of which only the first leaves
// the caches. Totals are float64, as the host's are.
#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/team.cuh"

template <class T> struct lane {
    const lane_parameters &p;
    const team &us;
    const int64_t number;
    const place start;
    const int64_t length; // 0 for a lane that does not exist

    __device__ span pack_at(int operand, int64_t first) const
    {
        return {p.data[operand], start.in[operand] + first * p.steps[operand], p.steps[operand],
                count_from(first, length)};
    }

    __device__ pack<T> read(int operand, int64_t first) const
    {
        return load_numbers<T>(pack_at(operand, first), p.dtype);
    }

    __device__ pack<T> read_or(int operand, int64_t first, T absent) const
    {
        return p.data[operand] ? read(operand, first) : make_pack([&](int) { return absent; });
    }

    __device__ T read_one(int operand, int64_t position) const
    {
        const int64_t offset = start.in[operand] + position * p.steps[operand];
        return load_number<T>(p.data[operand], offset, p.dtype);
    }

    __device__ int64_t label() const
    {
        return reinterpret_cast<const int64_t *>(p.labels)[number];
    }

    // Calls `body` with the first position of each of this thread's packs.
    template <class Body> __device__ void for_packs(Body body) const
    {
        for (int64_t first = us.rank * GPU_PACK; first < length; first += us.size * GPU_PACK)
            body(first);
    }

    // Combines the first `count` elements of the packs that `terms` makes.
    template <class Tally, class Terms, class Combine>
    __device__ Tally fold(Tally tally, int64_t count, Terms terms, Combine combine) const
    {
        for_packs([&](int64_t first) {
            const auto x = terms(first);
            each_of_pack([&](int i) {
                if (first + i < count)
                    tally = combine(tally, Tally(x.at[i]));
            });
        });
        return us.join(tally, combine);
    }

    template <class Terms> __device__ double total(int64_t count, Terms terms) const
    {
        return fold(0.0, count, terms, [](double a, double b) { return a + b; });
    }

    template <class Terms> __device__ double mean(Terms terms) const
    {
        return total(length, terms) / double(length);
    }

    template <class Results> __device__ void write(Results results) const
    {
        for_packs(
            [&](int64_t first) { store_numbers(pack_at(0, first), p.dtype, results(first)); });
    }
};

// Softmax itself, and the functions that start as it does.
template <class T> __device__ inline void softmax(const lane<T> &l)
{
    const lane_parameters &p = l.p;
    const int64_t seen = l.length - (p.queries ? p.queries - 1 - l.number % p.queries : 0);
    const T largest = l.fold(
        T(-INFINITY), seen, [&](int64_t first) { return l.read(1, first); },
        [](T a, T b) { return formulas<T>::pick(true, a, b); });
    const double total = l.total(seen, [&](int64_t first) {
        const pack<T> x = l.read(1, first);
        return make_pack([&](int i) { return tame_exp(x.at[i] - largest); });
    });
    const bool is_logarithm = p.function == LANE_LOG_SOFTMAX || p.function == LANE_CROSS_ENTROPY;
    const T log_total = is_logarithm ? T(log(total)) : 0;
    if (p.function == LANE_CROSS_ENTROPY) {
        if (l.length > 0 && l.us.rank == 0)
            store_number(p.data[0], l.start.in[0], p.dtype,
                         log_total - (l.read_one(1, l.label()) - largest));
        return;
    }
    const bool is_gradient = p.function == LANE_CROSS_ENTROPY_GRADIENT;
    const T factor = is_gradient ? l.read_one(2, 0) : 1, scale = T(factor / total);
    const int64_t label = is_gradient ? l.label() : -1;
    l.write([&](int64_t first) {
        const pack<T> x = l.read(1, first);
        return make_pack([&](int i) {
            if (is_logarithm)
                return (x.at[i] - largest) - log_total;
            const T y = first + i < seen ? tame_exp(x.at[i] - largest) * scale : 0;
            return first + i == label ? y - factor : y;
        });
    });
}

template <class T> __device__ inline void softmax_gradient(const lane<T> &l)
{
    const T expected = T(l.total(l.length, [&](int64_t first) {
        const pack<T> g = l.read(1, first), y = l.read(2, first);
        return make_pack([&](int i) { return g.at[i] * y.at[i]; });
    }));
    l.write([&](int64_t first) {
        const pack<T> g = l.read(1, first), y = l.read(2, first);
        return make_pack([&](int i) { return y.at[i] * (g.at[i] - expected); });
    });
}

// With y the normalised x, and h = g * weight: scale * (h - mean(h) - y * mean(h * y)).
template <class T, class Normalised>
__device__ inline void norm_gradient(const lane<T> &l, T scale, Normalised normalised)
{
    const auto weighted = [&](int64_t first) {
        const pack<T> g = l.read(2, first), weight = l.read_or(3, first, 1);
        return make_pack([&](int i) { return g.at[i] * weight.at[i]; });
    };
    const T slope = T(l.mean([&](int64_t first) {
        const pack<T> h = weighted(first), y = normalised(first);
        return make_pack([&](int i) { return h.at[i] * y.at[i]; });
    }));
    const T level = l.p.norm.centres ? T(l.mean(weighted)) : 0;
    l.write([&](int64_t first) {
        const pack<T> h = weighted(first), y = normalised(first);
        return make_pack([&](int i) { return scale * (h.at[i] - level - y.at[i] * slope); });
    });
}

template <class T> __device__ inline void normalise(const lane<T> &l)
{
    const double mean =
        l.p.norm.centres ? l.mean([&](int64_t first) { return l.read(1, first); }) : 0;
    const double variance = l.mean([&](int64_t first) {
        const pack<T> x = l.read(1, first);
        return make_pack([&](int i) { return (x.at[i] - mean) * (x.at[i] - mean); });
    });
    const T centre = T(mean), scale = T(1 / sqrt(variance + l.p.norm.epsilon));
    const auto normalised = [&](int64_t first) {
        const pack<T> x = l.read(1, first);
        return make_pack([&](int i) { return (x.at[i] - centre) * scale; });
    };
    if (l.p.function == LANE_NORM_GRADIENT)
        return norm_gradient(l, scale, normalised);
    l.write([&](int64_t first) {
        const pack<T> y = normalised(first), weight = l.read_or(2, first, 1);
        const pack<T> bias = l.read_or(3, first, T(-0.0)); // which changes no sum, even of -0
        return make_pack([&](int i) { return y.at[i] * weight.at[i] + bias.at[i]; });
    });
}

template <class T> __device__ inline void do_lanes(const lane_parameters &p)
{
    const team us(p.teams);
    us.for_items(p.lanes.count, [&](int64_t n, bool exists) {
        const lane<T> l = {p, us, n, locate(p.lanes, n), exists ? p.length : 0};
        if (p.function == LANE_NORM || p.function == LANE_NORM_GRADIENT)
            normalise(l);
        else if (p.function == LANE_SOFTMAX_GRADIENT)
            softmax_gradient(l);
        else
            softmax(l);
    });
}

KERNEL(lanes_float32, lane_parameters)
{
    do_lanes<float>(p);
}

KERNEL(lanes_float64, lane_parameters)
{
    do_lanes<double>(p);
}
