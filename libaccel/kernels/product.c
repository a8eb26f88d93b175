/* Each thread's working memory for products. It is too large for a caller's stack, and is mapped so
 * that only what a thread's products have touched takes memory. */
#include "kernels/product.h"

#include <pthread.h>
#include <sys/mman.h>

static pthread_key_t scratch_key;
static bool have_scratch_key;

static void free_scratch(void *scratch)
{
    munmap(scratch, PRODUCT_SCRATCH_BYTES);
}

__attribute__((constructor)) static void create_scratch_key(void)
{
    have_scratch_key = pthread_key_create(&scratch_key, free_scratch) == 0;
}

static COLD void *new_scratch(void)
{
    void *scratch = mmap(NULL, PRODUCT_SCRATCH_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (scratch == MAP_FAILED)
        return NULL;
    if (pthread_setspecific(scratch_key, scratch) == 0)
        return scratch;
    free_scratch(scratch);
    return NULL;
}

void *product_scratch(void)
{
    if (!have_scratch_key)
        return NULL;
    void *scratch = pthread_getspecific(scratch_key);
    return likely(scratch) ? scratch : new_scratch();
}
