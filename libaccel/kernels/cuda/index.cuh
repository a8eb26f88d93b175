// Gathering and scattering, by indices that have been checked.
#include "kernels/cuda/pack.cuh"

template <class T> __device__ inline pack<T> gathered(const gather_parameters &p, row_pack here)
{
    const span list = here.of(INDEXED_LIST, p.indices);
    const int64_t *indices = reinterpret_cast<const int64_t *>(list.data) + list.offset;
    if (list.step == 0)
        return load<T>(here.of(INDEXED_TABLE, p.table, *indices * p.slab_step));
    const T *sheet = reinterpret_cast<const T *>(p.table) + here.where.in[INDEXED_TABLE];
    const int64_t step = p.rows.steps[INDEXED_TABLE];
    return make_pack([&](int i) {
        return i < list.count ? sheet[i * step + indices[i * list.step] * p.slab_step] : T();
    });
}

KERNEL(gather, gather_parameters)
{
    grid_for (n, p.rows.packs.count) {
        const row_pack here(p.rows, n);
        by_size(p.size, [&](auto element) {
            store(here.of(INDEXED_PICKED, p.picked), gathered<decltype(element)>(p, here));
        });
    }
}

// One element of the table, and the occurrences of its index, from `first` up to at most `end`.
struct target {
    const scatter_parameters &p;
    int64_t in_table, in_picked;
    const occurrence *first, *end;

    __device__ bool has(const occurrence *next) const
    {
        return next < end && next->index == first->index;
    }

    __device__ int64_t update_of(const occurrence *one) const
    {
        return in_picked + one->position * p.picked_step;
    }

    template <class T> __device__ void assign() const
    {
        const occurrence *last = first;
        while (has(last + 1))
            last++;
        reinterpret_cast<T *>(p.table)[in_table] =
            reinterpret_cast<const T *>(p.picked)[update_of(last)];
    }

    template <class T> __device__ void accumulate() const
    {
        T sum = load_number<T>(p.table, in_table, p.dtype);
        for (const occurrence *next = first; has(next); next++) {
            const T term = load_number<T>(p.picked, update_of(next), p.dtype);
            sum = p.how == SCATTER_ADD ? sum + term : sum - term;
        }
        store_number(p.table, in_table, p.dtype, sum);
    }
};

KERNEL(scatter, scatter_parameters)
{
    const occurrence *all = reinterpret_cast<const occurrence *>(p.occurrences);
    grid_for (n, p.elements.count) {
        const place where = locate(p.elements, n);
        const occurrence *first = all + where.in[INDEXED_LIST];
        if (first > all && first[-1].index == first->index)
            continue;
        const target own = {p, where.in[INDEXED_TABLE] + first->index * p.slab_step,
                            where.in[INDEXED_PICKED], first, all + p.count};
        if (p.how == SCATTER_ASSIGN)
            by_size(p.size, [&](auto element) { own.assign<decltype(element)>(); });
        else if (p.dtype == ACCEL_INT32)
            own.accumulate<uint32_t>();
        else if (p.dtype == ACCEL_INT64)
            own.accumulate<uint64_t>();
        else if (p.dtype == ACCEL_FLOAT64)
            own.accumulate<double>();
        else
            own.accumulate<float>();
    }
}
