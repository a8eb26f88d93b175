// The last step of attention, which reads no value that a query does not see.
#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/team.cuh"

template <class T> __device__ inline void mix(const mix_parameters &p)
{
    const team us(p.teams);
    us.for_items(p.results.count, [&](int64_t n, bool exists) {
        const place where = locate(p.results, n);
        const T *weights = reinterpret_cast<const T *>(p.weights) + where.in[MIXED_WEIGHTS];
        const int64_t end = exists ? p.seen + where.in[MIXED_QUERY] : 0;
        T sum = 0;
        for (int64_t key = p.first + us.rank; key < end; key += us.size)
            sum += weights[key] *
                   load_number<T>(p.values, where.in[MIXED_VALUES] + key * p.value_step, p.from);
        sum = us.total(sum);
        if (exists && us.rank == 0)
            store_number(p.out, where.in[MIXED_OUT], p.to,
                         p.sums ? reinterpret_cast<const T *>(p.sums)[n] + sum : sum);
    });
}

KERNEL(mix_float32, mix_parameters)
{
    mix<float>(p);
}

KERNEL(mix_float64, mix_parameters)
{
    mix<double>(p);
}
