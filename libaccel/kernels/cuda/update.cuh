// The optimizers' passes.
#include <float.h>

#include "kernels/cuda/pack.cuh"

// Subnormals cost a GPU nothing, but they count as zero here as they do on the host.
template <class T> __device__ inline pack<T> flushed(pack<T> x)
{
    const T least = sizeof(T) == sizeof(float) ? T(FLT_MIN) : T(DBL_MIN);
    return make_pack([&](int i) { return fabs(x.at[i]) < least ? 0 * x.at[i] : x.at[i]; });
}

template <class T> __device__ inline void update(const update_parameters &p)
{
    using F = formulas<T>;
    typename F::rates rates;
    F::set_rates(&rates, &p.constants);
    grid_for (n, (p.count + GPU_PACK - 1) / GPU_PACK) {
        const auto in = [&](char *data) {
            return span{data, n * GPU_PACK, 1, count_from(n * GPU_PACK, p.count)};
        };
        const pack<T> value = flushed(load_numbers<T>(in(p.from), p.dtype));
        const pack<T> gradient = flushed(load_numbers<T>(in(p.gradient), p.dtype));
        pack<T> means = p.rule != UPDATE_DESCENT ? load<T>(in(p.moments[0])) : pack<T>();
        pack<T> squares = p.rule == UPDATE_ADAM ? load<T>(in(p.moments[1])) : pack<T>();
        const pack<T> next = make_pack([&](int i) {
            return F::step(p.rule, &rates, value.at[i], gradient.at[i], means.at, squares.at, i);
        });
        store_numbers(in(p.to), p.dtype, flushed(next));
        if (p.rule != UPDATE_DESCENT)
            store(in(p.moments[0]), flushed(means));
        if (p.rule == UPDATE_ADAM)
            store(in(p.moments[1]), flushed(squares));
    }
}

KERNEL(update_float32, update_parameters)
{
    update<float>(p);
}

KERNEL(update_float64, update_parameters)
{
    update<double>(p);
}
