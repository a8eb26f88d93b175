// Every kernel, as one module. Each is launched by the C file of the same name, except that
// gpu/gather.c launches those that only move elements.
//
// A kernel decides most things at run time, by branches that all its threads take alike. That costs
// little beside its memory traffic, and keeps the module small and quick to build and load.
#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/convert.cuh"
#include "kernels/cuda/index.cuh"
#include "kernels/cuda/lanes.cuh"
#include "kernels/cuda/map.cuh"
#include "kernels/cuda/move.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/update.cuh"
