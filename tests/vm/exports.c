#include "tests/vm/exports.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "uapi/accelmem.h"

static void skip_without_module(void)
{
    if (access(ACCELMEM_PATH, F_OK) != 0)
        skip_test("the kernel module is not loaded");
}

/* It asks the daemon itself, since starting accelctl takes long under emulation. */
static void require_empty_domain(void)
{
    await(domain_usage().bytes_used == 0);
    require(domain_usage().exports == 0 && domain_check_counts() == 0);
}

TCase *module_case(Suite *suite, const char *name)
{
    TCase *tests = module_case_bare(suite, name);
    tcase_add_checked_fixture(tests, join_domain, require_empty_domain);
    return tests;
}

TCase *module_case_bare(Suite *suite, const char *name)
{
    TCase *tests = test_case_bare(suite, name);
    tcase_add_checked_fixture(tests, skip_without_module, NULL);
    return tests;
}

accel_dmabuf *export_of(accel_tensor *tensor, unsigned flags)
{
    accel_dmabuf *dmabuf = accel_dmabuf_export(tensor, flags);
    require(dmabuf);
    return dmabuf;
}

void *import(const accel_dmabuf *dmabuf, int protection)
{
    void *mapping =
        mmap(NULL, accel_dmabuf_size(dmabuf), protection, MAP_SHARED, accel_dmabuf_fd(dmabuf), 0);
    require(mapping != MAP_FAILED);
    return mapping;
}

void scribble_on_free_blocks(int64_t bytes)
{
    enum { SLAB = 64 };
    size_t count = (size_t)((int64_t)stats_of(context).bytes_reserved / bytes);
    count = count < SLAB ? count + 1 : SLAB;
    accel_tensor *tensors[SLAB];
    for (size_t i = 0; i < count; i++) {
        tensors[i] = bytes_on(context, bytes);
        require(tensors[i]);
        memset(accel_tensor_mutable_data(tensors[i]), 0xee, (size_t)bytes);
    }
    for (size_t i = 0; i < count; i++)
        accel_tensor_release(tensors[i]);
}
