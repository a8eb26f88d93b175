/* Primary contexts, and each thread's stack of them. */
#include "tests/sim/driver/driver.h"

static struct CUctx_st contexts[MAX_GPUS];
static _Thread_local CUcontext stack[64];
static _Thread_local size_t depth;

CUcontext context_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static bool is_context(CUcontext context)
{
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        if (context == &contexts[gpu])
            return true;
    return false;
}

CUresult context_check(CUcontext context)
{
    if (!is_context(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context->retains == 0)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return (CUresult)__atomic_load_n(&board->error[context->gpu], __ATOMIC_RELAXED);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *result, CUdevice device)
{
    CALL(NEEDS_INIT);
    int gpu;
    TRY(device_gpu(device, &gpu));
    REQUIRE(result);
    if (device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, gpu) == CU_COMPUTEMODE_PROHIBITED)
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    TRY(link_start());
    CUcontext context = &contexts[gpu];
    context->gpu = gpu;
    if (context->retains == 0) {
        TRY(stream_create(context, CU_STREAM_DEFAULT, &context->legacy));
        usage.contexts++;
    }
    context->retains++;
    *result = context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    CALL(NEEDS_INIT);
    int gpu;
    TRY(device_gpu(device, &gpu));
    CUcontext context = &contexts[gpu];
    if (context->retains == 1)
        streams_drain(context);
    if (context->retains == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--context->retains > 0)
        return CUDA_SUCCESS;
    streams_destroy(context);
    events_destroy(context);
    modules_destroy(context);
    pinned_destroy(context);
    mappings_destroy(context);
    usage.contexts--;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    CALL(NEEDS_INIT);
    int gpu;
    TRY(device_gpu(device, &gpu));
    REQUIRE(flags && active);
    *flags = 0;
    *active = contexts[gpu].retains > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    CALL(NEEDS_INIT);
    if (!is_context(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth == LENGTH(stack))
        undefined("policy: %zu contexts were pushed and not popped", depth);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    CALL(NEEDS_INIT);
    if (depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context)
        *context = context_current();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    CALL(NEEDS_INIT);
    if (context && !is_context(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    depth -= depth > 0;
    if (context)
        stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    CALL(NEEDS_INIT);
    REQUIRE(context);
    *context = context_current();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context)
{
    CALL(NEEDS_INIT);
    context = context ? context : context_current();
    if (!is_context(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    REQUIRE(device);
    *device = device_ordinal(context->gpu);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    return cuCtxGetDevice_v2(device, NULL);
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
    CALL(NEEDS_INIT);
    context = context ? context : context_current();
    TRY(context_check(context));
    streams_drain(context);
    return context_check(context);
}

CUresult cuCtxSynchronize(void)
{
    return cuCtxSynchronize_v2(NULL);
}
