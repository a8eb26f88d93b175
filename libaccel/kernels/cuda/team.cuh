// Teams of threads that work on one item together; see struct gpu_teams.
#ifndef ACCEL_KERNELS_CUDA_TEAM_CUH
#define ACCEL_KERNELS_CUDA_TEAM_CUH

#include "kernels/cuda/common.cuh"

template <class T> __device__ inline T swap_in_warp(T value, int distance)
{
    return __shfl_xor_sync(~0U, value, distance);
}

struct team {
    const int size, spread;
    const int rank; // this thread's, from 0

    __device__ explicit team(gpu_teams teams)
        : size(teams.size), spread(teams.spread), rank(int(threadIdx.x / spread) & (size - 1))
    {
    }

    // The thread of rank 0.
    __device__ int leader() const
    {
        return int(threadIdx.x) - rank * spread;
    }

    // Calls body(item, exists) for this team's items. All the block's teams make the same number
    // of calls, since they must join together, and so some may get an item that does not exist.
    template <class Body> __device__ void for_items(int64_t count, Body body) const
    {
        const int per_block = GPU_BLOCK / size;
        const int own = leader() / (size * spread) * spread + (leader() & (spread - 1));
        for (int64_t first = int64_t(blockIdx.x) * per_block; first < count;
             first += int64_t(gridDim.x) * per_block)
            body(first + own < count ? first + own : 0, first + own < count);
    }

    // Gives every member the combination of all their values, in an order that never varies.
    template <class T, class Combine> __device__ T join(T value, Combine combine) const
    {
        const int reach = size * spread;
        for (int distance = spread; distance < reach && distance < GPU_WARP; distance *= 2)
            value = combine(value, swap_in_warp(value, distance));
        if (reach <= GPU_WARP)
            return value;
        __shared__ T of_thread[GPU_BLOCK];
        __syncthreads(); // the last join has been read
        of_thread[threadIdx.x] = value;
        __syncthreads();
        value = of_thread[leader()];
        for (int warp = GPU_WARP; warp < reach; warp += GPU_WARP)
            value = combine(value, of_thread[leader() + warp]);
        return value;
    }

    template <class T> __device__ T total(T value) const
    {
        return join(value, [](T a, T b) { return a + b; });
    }
};

#endif
