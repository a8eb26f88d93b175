/* What the simulated cuBLAS needs of the simulated driver. */
#ifndef TESTS_SIM_PRIVATE_H
#define TESTS_SIM_PRIVATE_H

#include "tests/sim/protocol.h"

#include <cuda.h>

/* Counts and checks a call as the driver's own are. The current context must be *context, unless
 * that is NULL, and is then stored there. */
EXPORTED CUresult cusim_library_call(const char *name, CUcontext *context);

EXPORTED CUresult cusim_submit_gemm(CUstream stream, const struct gemm *gemm);

#endif
