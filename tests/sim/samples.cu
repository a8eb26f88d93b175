// Kernels for the simulator's own tests.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

struct sample_scaling {
    const float *from;
    float *to;
    int count;
};

extern "C" __global__ void __launch_bounds__(256)
    sample_scale(char unused, const __grid_constant__ sample_scaling job, double factor)
{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < job.count; i += gridDim.x * blockDim.x)
        job.to[i] = job.from[i] * factor;
}

// Sums through shuffles, shared memory and an atomic. The barrier is optional, to show its need.
extern "C" __global__ void sample_sum(const int *values, int count, int *total, int has_barrier)
{
    __shared__ int partial[32];
    int i = blockIdx.x * blockDim.x + threadIdx.x, sum = i < count ? values[i] : 0;
    for (int distance = warpSize / 2; distance > 0; distance /= 2)
        sum += __shfl_down_sync(~0U, sum, distance);
    if (threadIdx.x % warpSize == 0)
        partial[threadIdx.x / warpSize] = sum;
    if (has_barrier)
        __syncthreads();
    if (threadIdx.x < blockDim.x / warpSize)
        atomicAdd(total, partial[threadIdx.x]);
}

// Five results for each of the first 20 lanes. The others leave early.
extern "C" __global__ void sample_lanes(unsigned *results)
{
    extern __shared__ unsigned char dynamic_shared[];
    unsigned lane = threadIdx.y * blockDim.x + threadIdx.x, *out = results + 5 * lane;
    if (lane >= 20)
        return;
    dynamic_shared[lane] = lane;
    out[0] = __ballot_sync(0xfffff, lane % 2);
    out[1] = __shfl_xor_sync(lane < 16 ? 0xffff : 0xf0000, lane, 1);
    out[2] = __shfl_up_sync(0xfffff, lane, 1, 4);
    out[3] = __syncthreads_count(lane < 7);
    out[4] = dynamic_shared[19 - lane];
}

extern "C" __global__ void sample_narrow(const float4 *from, __half *halves, __nv_bfloat16 *brains)
{
    float4 four = *from;
    *halves = __float2half(four.x + four.y);
    *brains = __float2bfloat16(four.z + four.w);
}

extern "C" __global__ void sample_deadlock()
{
    if (threadIdx.x == 0)
        __syncthreads();
    else
        __syncwarp();
}

#ifdef __CUDACC__
typedef long sample_number;
#else
typedef int sample_number;
#endif

extern "C" __global__ void sample_inconsistent(sample_number)
{
}
