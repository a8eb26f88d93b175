/* What a context has given to the CUDA driver, and the thread that takes back what the daemon
 * recalls. For the files that implement domain/gpu_memory.h. */
#ifndef ACCEL_DOMAIN_ATTACHMENT_H
#define ACCEL_DOMAIN_ATTACHMENT_H

#include "domain/gpu_device.h"
#include "domain/gpu_memory.h"
#include "shm/segment.h"

struct attachment {
    struct attachment *next;
    enum { ATTACHED_WINDOW, ATTACHED_HOST, ATTACHED_TABLE } kind;
    const struct gpu *gpu;
    struct accel_msg_range range; /* unless it is a table */
    void *host;                   /* unless it is a window */
};

enum page_state { PAGE_UNKNOWN, PAGE_REGISTERED, PAGE_REFUSED };

struct gpu_memory {
    accel_context *context;
    pthread_mutex_t lock; /* guards the list, and changes to the arrays; comes before the link's */
    int cancel_state;
    struct attachment *attachments;
    bool is_closing;
    bool has_watcher;
    pthread_t watcher;
    /* Release stores to these pair with the acquire loads of threads that hold a block there. */
    _Atomic CUdeviceptr window_address[ACCEL_SHM_MAX_WINDOWS];
    _Atomic uint8_t page_state[]; /* for each huge page of the heap */
};

static inline struct gpu_memory *gpu_memory_of(const accel_context *context)
{
    return atomic_load_explicit(&context->gpu_memory, memory_order_acquire);
}

/* Makes the context's gpu_memory if it has none, and locks it. NULL on failure. */
struct gpu_memory *gpu_memory_lock(accel_context *context);
void gpu_memory_unlock(struct gpu_memory *memory);

/* These want the lock. */

/* Adds an attachment from malloc(), which is undone when it is recalled or the context ends. */
void attachment_add(struct gpu_memory *memory, struct attachment *attachment);

void pages_set_state(struct gpu_memory *memory, struct accel_msg_range range,
                     enum page_state state);

#endif
