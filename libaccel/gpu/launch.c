#include "gpu/launch.h"

#include <pthread.h>

/* The build puts both files on the assembler's path. Without the toolkit they are never wanted. */
#ifdef ACCEL_HAVE_CUDA
#define CONTENTS_OF(file) ".incbin \"" file "\"\n"
#else
#define CONTENTS_OF(file) ""
#endif
#define EMBED(name, file)                                                                          \
    __asm__(".pushsection .rodata\n.balign 16\n" #name                                             \
            ":\n" CONTENTS_OF(file) ".byte 0\n.popsection");                                       \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(embedded_cubins, "kernels.fatbin");
EMBED(embedded_ptx, "kernels.ptx");

/* Enough that the last few to finish leave little of the GPU idle. */
enum { BLOCKS_PER_MULTIPROCESSOR = 32 };

/* A GPU's kernels last as long as its primary context, which is for good. */
static struct module {
    atomic_bool is_loaded; /* the release store pairs with the load in module_of() */
    int multiprocessors;
    CUmodule handle;
    CUfunction kernels[KERNEL_LIMIT];
} modules[ACCEL_SHM_MAX_GPUS];

/* The driver compiles the PTX if no cubin suits the GPU, or if it is too old to read them. */
static accel_status load_image(CUmodule *handle)
{
    CUmodule loaded;
    if (cuda.ModuleLoadData(&loaded, embedded_cubins) != CUDA_SUCCESS &&
        CU(ModuleLoadData, &loaded, embedded_ptx) != ACCEL_OK)
        return fail(error_status(),
                    "accel's kernels, which need compute capability 8.0, did not load: %s",
                    accel_last_error());
    *handle = loaded;
    return ACCEL_OK;
}

/* Asking for each kernel now keeps the driver from loading it lazily, behind a waiting stream. */
static accel_status load(struct module *module, const struct gpu *gpu)
{
#define NAME_KERNEL(name) "accel_" #name,
    static const char *const names[KERNEL_LIMIT] = {GPU_KERNELS(NAME_KERNEL)};
    if (CU(DeviceGetAttribute, &module->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
           gpu->device) != ACCEL_OK ||
        (!module->handle && load_image(&module->handle) != ACCEL_OK))
        return error_status();
    for (int i = 0; i < KERNEL_LIMIT; i++)
        if (CU(ModuleGetFunction, &module->kernels[i], module->handle, names[i]) != ACCEL_OK)
            return error_status();
    atomic_store_explicit(&module->is_loaded, true, memory_order_release);
    return ACCEL_OK;
}

static const struct module *module_of(const struct gpu *gpu)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a fork's child never gets here */
    struct module *module = &modules[gpu->ordinal];
    if (likely(atomic_load_explicit(&module->is_loaded, memory_order_acquire)))
        return module;
    pthread_mutex_lock(&lock);
    const bool is_loaded = module->is_loaded || load(module, gpu) == ACCEL_OK;
    pthread_mutex_unlock(&lock);
    return is_loaded ? module : NULL;
}

void gpu_preload_kernels(const struct gpu *gpu)
{
    if (gpu_enter(gpu) != ACCEL_OK)
        return;
    module_of(gpu);
    gpu_leave();
}

accel_status gpu_launch(const struct gpu_work *work, enum gpu_kernel kernel, int64_t threads,
                        const void *parameters)
{
    const struct module *module = module_of(work->gpu);
    if (!module)
        return error_status();
    const int64_t blocks = shorter(pieces_of(threads, GPU_BLOCK),
                                   (int64_t)module->multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
    return CU(LaunchKernel, module->kernels[kernel], (unsigned)blocks, 1, 1, GPU_BLOCK, 1, 1, 0,
              work->stream, (void *[]){(void *)parameters}, NULL);
}
