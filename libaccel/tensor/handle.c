#include "tensor/handle.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_CACHED = 256 };

THREAD_LOCAL struct handle_cache handle_cache;

static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool have_exit_key;

static void empty_cache(void *unused)
{
    (void)unused;
    while (handle_cache.first) {
        accel_tensor *tensor = handle_cache.first;
        handle_cache.first = tensor->data;
        free(tensor);
    }
    free(handle_cache.spare_dims);
    handle_cache = (struct handle_cache){0};
}

static void create_exit_key(void)
{
    have_exit_key = pthread_key_create(&exit_key, empty_cache) == 0;
}

accel_status handle_refill(void)
{
    if (!handle_cache.spare_dims) {
        pthread_once(&exit_key_once, create_exit_key);
        if (have_exit_key)
            pthread_setspecific(exit_key, &handle_cache);
        handle_cache.spare_dims = malloc(sizeof(int64_t[2][ACCEL_MAX_RANK]));
    }
    if (!handle_cache.first) {
        handle_cache.first = malloc(sizeof *handle_cache.first);
        if (handle_cache.first)
            handle_cache.first->data = NULL;
        handle_cache.room = MOST_CACHED - 1;
    }
    return handle_cache.first && handle_cache.spare_dims ? ACCEL_OK : fail_no_memory();
}

void handle_free_uncached(accel_tensor *tensor)
{
    if (tensor->ndim > TENSOR_INLINE_RANK)
        free(tensor->shape);
    free(tensor);
}
