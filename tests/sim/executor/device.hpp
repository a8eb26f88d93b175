// CUDA's device language for the host's C++ compiler. It is included ahead of each .cu file.
#ifndef TESTS_SIM_EXECUTOR_DEVICE_HPP
#define TESTS_SIM_EXECUTOR_DEVICE_HPP

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <type_traits>
#include <utility>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <vector_functions.h>

extern "C" {
#include "tests/sim/executor/grid.h"

extern const uint3 threadIdx, blockIdx, blockDim, gridDim;
extern thread_local unsigned char dynamic_shared[];
}
constexpr int warpSize = 32;

#undef __global__
#undef __shared__
#undef __grid_constant__
#undef __launch_bounds__
#undef __noinline__
// list-kernels.sh looks for `hot`.
#define __global__ __attribute__((always_inline)) inline __attribute__((hot))
// Blocks run one at a time. Unlike `static`, this may follow `extern` or `static`.
#define __shared__ thread_local
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__
#define __builtin_assume(condition) ((void)0)

#include "tests/sim/executor/intrinsics.hpp"

namespace cusim
{

template <class... Types> constexpr parameters lay_out(void (*)(Types...))
{
    parameters result = {};
    size_t end = 0;
    [[maybe_unused]] auto add = [&](size_t bytes, size_t alignment) {
        size_t offset = (end + alignment - 1) / alignment * alignment;
        result.each[result.count++] = {uint16_t(offset), uint16_t(bytes)};
        end = offset + bytes;
    };
    (add(sizeof(Types), alignof(Types)), ...);
    return result;
}

template <class Function> struct signature;
template <class... Types> struct signature<void (*)(Types...)> {
    static constexpr parameters layout = lay_out(static_cast<void (*)(Types...)>(nullptr));

    template <auto kernel, size_t... I>
    __attribute__((always_inline)) static void call(const char *bytes, std::index_sequence<I...>)
    {
        kernel(*reinterpret_cast<const Types *>(bytes + layout.each[I].offset)...);
    }

    template <auto kernel> static void run_thread(const void *bytes)
    {
        call<kernel>(static_cast<const char *>(bytes), std::index_sequence_for<Types...>());
    }
};

} // namespace cusim

#define CUSIM_KERNEL(name)                                                                         \
    __attribute__((used, section("cusim_kernels"),                                                 \
                   aligned(8))) static const cusim_kernel cusim_kernel_##name = {                  \
        #name, cusim::signature<decltype(&name)>::run_thread<name>,                                \
        &cusim::signature<decltype(&name)>::layout};

#endif
