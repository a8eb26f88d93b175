/* Modules and launches. A kernel must be both in the module's image and compiled into the executor,
 * with the same parameters. */
#include "tests/sim/driver/driver.h"

#include <stdlib.h>
#include <string.h>

struct CUmod_st {
    struct CUmod_st *next;
    CUcontext context; /* NULL once it is unloaded; it is never freed, so stale handles are found */
    struct image image;
    struct CUfunc_st *functions;
};

struct CUfunc_st {
    struct CUfunc_st *next, *self;
    CUmodule module;
    uint32_t kernel, max_threads;
    struct parameters parameters;
};

static CUmodule modules;

static void check_module(CUmodule module)
{
    CUmodule known = modules;
    while (known && known != module)
        known = known->next;
    if (!known || !known->context)
        undefined("%p is not a module, or was unloaded", (void *)module);
}

static void unload(CUmodule module)
{
    free(module->image.cubin);
    free(module->image.ptx);
    module->context = NULL;
    usage.modules--;
}

void modules_destroy(CUcontext context)
{
    for (CUmodule module = modules; module; module = module->next)
        if (module->context == context)
            unload(module);
}

CUresult cuModuleLoadData(CUmodule *module, const void *data)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(module && data);
    streams_maybe_drain();
    struct image image;
    TRY(image_load(data, &image));
    *module = allocate_zeroed(sizeof **module);
    **module = (struct CUmod_st){modules, context_current(), image, NULL};
    modules = *module;
    usage.modules++;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *data)
{
    return cuModuleLoadData(module, data);
}

CUresult cuModuleUnload(CUmodule module)
{
    CALL(NEEDS_CONTEXT);
    streams_maybe_drain();
    check_module(module);
    unload(module);
    return CUDA_SUCCESS;
}

/* The real driver loads a kernel lazily, here, and that too may wait for all work. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(function && name && strlen(name) < MAX_PAYLOAD);
    streams_maybe_drain();
    check_module(module);
    struct kernel_facts facts;
    if (!image_describe(&module->image, name, &facts))
        return CUDA_ERROR_NOT_FOUND;
    struct message find = {MESSAGE_FIND, .payload_bytes = (uint32_t)strlen(name) + 1};
    struct answer found = link_ask(&find, name, NULL, 0);
    if (found.number < 0)
        undefined("the kernel %s is not compiled into the executor", name);
    if (facts.has_parameters &&
        memcmp(&facts.parameters, &found.parameters, sizeof found.parameters) != 0)
        undefined("the parameters of %s differ between its cubin and the executor", name);
    *function = allocate_zeroed(sizeof **function);
    **function = (struct CUfunc_st){module->functions,      *function,         module,
                                    (uint32_t)found.number, facts.max_threads, found.parameters};
    module->functions = *function;
    return CUDA_SUCCESS;
}

static CUresult gather_buffer(void **extra, char *payload, size_t bytes)
{
    const void *buffer = NULL;
    const size_t *given = NULL;
    for (; *extra; extra += 2) {
        if ((uintptr_t)*extra == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)
            buffer = extra[1];
        else if ((uintptr_t)*extra == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT)
            given = extra[1];
        else
            return CUDA_ERROR_INVALID_VALUE;
    }
    REQUIRE(buffer && given && *given == bytes);
    memcpy(payload, buffer, bytes);
    return CUDA_SUCCESS;
}

static CUresult gather(const struct parameters *layout, void **each, void **extra, char *payload,
                       uint32_t *bytes)
{
    REQUIRE(!each || !extra);
    if (layout->count == 0)
        return CUDA_SUCCESS;
    *bytes = layout->each[layout->count - 1].offset + layout->each[layout->count - 1].bytes;
    REQUIRE((each || extra) && *bytes <= MAX_PAYLOAD);
    if (extra)
        return gather_buffer(extra, payload, *bytes);
    memset(payload, 0, *bytes);
    for (uint32_t i = 0; i < layout->count; i++)
        memcpy(payload + layout->each[i].offset, each[i], layout->each[i].bytes);
    return CUDA_SUCCESS;
}

static CUresult check_shape(const struct launch *launch, uint32_t max_threads)
{
    const uint32_t most_blocks[] = {INT32_MAX, UINT16_MAX, UINT16_MAX};
    const uint32_t most_threads[] = {MAX_BLOCK_THREADS, MAX_BLOCK_THREADS, 64};
    for (int i = 0; i < 3; i++)
        REQUIRE(launch->grid[i] - 1 < most_blocks[i] && launch->block[i] - 1 < most_threads[i]);
    REQUIRE(launch->block[0] * launch->block[1] * launch->block[2] <= max_threads);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra)
{
    CALL(NEEDS_CONTEXT);
    TRY(stream_resolve_current(&stream));
    if (function && (function->self != function || !function->module->context))
        undefined("%p is not a function, or its module was unloaded", (void *)function);
    if (!function || function->module->context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    struct message message = {MESSAGE_LAUNCH, .launch = {function->kernel,
                                                         {grid_x, grid_y, grid_z},
                                                         {block_x, block_y, block_z},
                                                         shared_bytes,
                                                         draw(&settings.seed) & 1}};
    char payload[MAX_PAYLOAD];
    REQUIRE(shared_bytes <= MAX_SHARED_BYTES);
    TRY(check_shape(&message.launch, function->max_threads));
    TRY(gather(&function->parameters, parameters, extra, payload, &message.payload_bytes));
    stream_submit(stream, &message, payload);
    return CUDA_SUCCESS;
}
