// Copying, filling and choosing, for elements of any dtype.
#include "kernels/cuda/pack.cuh"

template <class T> __device__ inline pack<T> moved(const move_parameters &p, const row_pack &here)
{
    if (!p.data[MOVE_FROM]) {
        const ulonglong2 bytes = {p.element[0], p.element[1]};
        T element;
        memcpy(&element, &bytes, sizeof element);
        return make_pack([&](int) { return element; });
    }
    const pack<T> from = load<T>(here.of(MOVE_FROM, p.data[MOVE_FROM]));
    if (!p.data[MOVE_CONDITION])
        return from;
    const pack<uint8_t> keeps = load<uint8_t>(here.of(MOVE_CONDITION, p.data[MOVE_CONDITION]));
    const pack<T> other = load<T>(here.of(MOVE_OTHER, p.data[MOVE_OTHER]));
    return make_pack([&](int i) { return keeps.at[i] ? T(from.at[i]) : T(other.at[i]); });
}

KERNEL(move, move_parameters)
{
    grid_for (n, p.rows.packs.count) {
        const row_pack here(p.rows, n);
        by_size(p.size, [&](auto element) {
            store(here.of(MOVE_TO, p.data[MOVE_TO]), moved<decltype(element)>(p, here));
        });
    }
}

// A warp reads along a column and writes along a row. The spare column keeps each off one bank.
using tile = uint64_t[GPU_WARP][GPU_WARP + 1];

template <class T> __device__ inline void turn(const turn_parameters &p, place corner, tile &held)
{
    const T *from = reinterpret_cast<const T *>(p.from) + corner.in[TURN_FROM];
    T *to = reinterpret_cast<T *>(p.to) + corner.in[TURN_TO];
    const int64_t rows = p.rows - corner.in[TURN_ROW], columns = p.columns - corner.in[TURN_COLUMN];
    const int lane = threadIdx.x % GPU_WARP, warp = threadIdx.x / GPU_WARP;
    for (int done = 0; done < GPU_WARP; done += GPU_BLOCK / GPU_WARP)
        if (const int column = done + warp; column < columns && lane < rows)
            held[column][lane] = from[column * p.from_pitch + lane];
    __syncthreads();
    for (int done = 0; done < GPU_WARP; done += GPU_BLOCK / GPU_WARP)
        if (const int row = done + warp; row < rows && lane < columns)
            to[row * p.to_pitch + lane] = T(held[lane][row]);
    __syncthreads();
}

KERNEL(turn, turn_parameters)
{
    __shared__ tile held;
    for (int64_t n = blockIdx.x; n < p.tiles.count; n += gridDim.x) {
        const place corner = locate(p.tiles, n);
        by_size(p.size, [&](auto element) {
            if constexpr (sizeof element <= sizeof(uint64_t))
                turn<decltype(element)>(p, corner, held);
        });
    }
}
