#include "daemon/acceld/gpu_requests.h"

#include <fcntl.h>

#include "base/text.h"
#include "daemon/acceld/trim.h"

static accel_status check_pool(const struct heap *heap, uint32_t pool)
{
    if (pool - ACCEL_SHM_POOL_GPU < heap->windows.gpu_count)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "there is no pool %#x", (unsigned)pool);
}

static accel_status check_memory(const struct heap *heap, const struct accel_msg_memory *request)
{
    if (request->bytes > ACCEL_SHM_WINDOW_BYTES)
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "cannot reserve %s: that is more memory than a GPU has",
                    bytes_text(request->bytes).text);
    return check_pool(heap, request->bucket);
}

/* The kernel drops a descriptor that the receiver has no room for. */
static accel_status check_attached(const struct session *session)
{
    if (session->attached.count == 1)
        return ACCEL_OK;
    return fail(ACCEL_RESOURCE_EXHAUSTED, "the GPU segment's descriptor did not reach the daemon; "
                                          "raise ulimit -n before it starts");
}

static accel_status add_attached(struct heap *heap, struct session *session, uint32_t keeper,
                                 uint32_t *segment)
{
    struct accel_msg_memory *request = &session->request.memory;
    if (check_attached(session) != ACCEL_OK ||
        heap_add_gpu_segment(heap, request->bucket, request->attached_bytes, keeper,
                             session->attached.fd[0], segment) != ACCEL_OK)
        return error_status();
    request->attached_bytes = 0; /* a request may be answered twice */
    return ACCEL_OK;
}

accel_status gpu_grow(struct service *service, struct session *session)
{
    struct domain *domain = service->domain;
    const struct accel_msg_memory *request = &session->request.memory;
    uint32_t segment;
    if (check_memory(&domain->heap, request) != ACCEL_OK ||
        (request->attached_bytes && add_attached(&domain->heap, session, 0, &segment) != ACCEL_OK))
        return error_status();
    return growth_add_gpu_blocks(&domain->growth, request->bucket, request->bytes,
                                 &session->reply.range.shortage);
}

accel_status gpu_reserve(struct service *service, struct session *session)
{
    struct heap *heap = &service->domain->heap;
    const struct accel_msg_memory *request = &session->request.memory;
    uint32_t segment = NO_SEGMENT;
    accel_status status = check_memory(heap, request);
    if (status == ACCEL_OK && request->attached_bytes == 0)
        session->reply.range.shortage = max_u64(request->bytes, 1);
    else if (status == ACCEL_OK)
        status = add_attached(heap, session, session->member, &segment);
    if (segment != NO_SEGMENT)
        session->reply.range = heap_describe(heap, segment);
    return status;
}

accel_status gpu_number(struct service *service, struct session *session)
{
    return windows_number_gpu(&service->domain->heap.windows, &session->request.gpu,
                              &session->reply.index);
}

static accel_status check_window(const struct windows *windows, uint32_t window)
{
    if (ids_has(&windows->ids, window))
        return ACCEL_OK;
    return fail(ACCEL_NOT_FOUND, "there is no GPU segment in window %u", (unsigned)window);
}

accel_status gpu_fetch(struct service *service, struct session *session)
{
    struct domain *domain = service->domain;
    const struct windows *windows = &domain->heap.windows;
    uint32_t window = session->request.window;
    if (check_window(windows, window) != ACCEL_OK)
        return error_status();
    if (slabs_condemn_if_lost(&domain->slabs, window))
        return fail(ACCEL_DATA_LOSS, "the tensor's GPU memory was lost with the domain's daemon, "
                                     "since no surviving member had it mapped");
    if (windows->descriptor[window] < 0)
        return fail(ACCEL_INTERRUPTED,
                    "the domain's daemon died, and no surviving member has brought the tensor's "
                    "GPU memory to the new one yet; one may be suspended");
    int copy = fcntl(windows->descriptor[window], F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return fail_errno("the daemon cannot pass a GPU segment on");
    session->granted = (struct wire_fds){1, {copy}};
    session->reply.range = heap_describe(&domain->heap, windows->segment[window]);
    return ACCEL_OK;
}

accel_status gpu_restore(struct service *service, struct session *session)
{
    struct windows *windows = &service->domain->heap.windows;
    if (check_window(windows, session->request.window) != ACCEL_OK ||
        check_attached(session) != ACCEL_OK)
        return error_status();
    return windows_hold(windows, session->request.window, session->attached.fd[0]);
}

accel_status gpu_recall(struct service *service, struct session *session)
{
    struct domain *domain = service->domain;
    uint32_t pool = session->request.memory.bucket;
    if (check_pool(&domain->heap, pool) != ACCEL_OK)
        return error_status();
    growth_release_pool(&domain->growth, pool);
    if (heap_expects_memory(&domain->heap, pool))
        return fail(ACCEL_INTERRUPTED, "idle GPU memory is still being given back");
    return ACCEL_OK;
}

accel_status gpu_unreserve(struct service *service, struct session *session)
{
    struct heap *heap = &service->domain->heap;
    uint32_t window = session->request.window;
    accel_status status = check_window(&heap->windows, window);
    if (status == ACCEL_OK)
        heap_unkeep(heap, heap->windows.segment[window], session->member);
    return status;
}

accel_status gpu_quarantine_block(struct service *service, struct session *session)
{
    if (!slabs_quarantine(&service->domain->slabs, session->request.record))
        return fail(ACCEL_NOT_FOUND, "there is no record %u", (unsigned)session->request.record);
    return ACCEL_OK;
}
