/* Events. Each is the point of its latest record, which a wait copies when it is called. */
#include "tests/sim/driver/driver.h"

static struct CUevent_st {
    CUcontext context; /* NULL unless it is live */
    struct point point;
    bool is_recorded;
} events[1 << 16];
static size_t created;

static CUresult check(CUevent event)
{
    uintptr_t offset = (uintptr_t)event - (uintptr_t)events;
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    if (offset >= sizeof events || offset % sizeof *events || !event->context)
        undefined("%p is not an event, or was destroyed", (void *)event);
    return context_check(event->context);
}

static void destroy(CUevent event)
{
    event->context = NULL;
    usage.events--;
}

void events_destroy(CUcontext context)
{
    for (size_t i = 0; i < created && i < LENGTH(events); i++)
        if (events[i].context == context)
            destroy(&events[i]);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    if (flags & CU_EVENT_INTERPROCESS)
        return CUDA_ERROR_NOT_SUPPORTED; /* policy: they cannot outlive their creator */
    REQUIRE(event && flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
    if (usage.events == LENGTH(events))
        return CUDA_ERROR_OUT_OF_MEMORY;
    do
        *event = &events[created++ % LENGTH(events)];
    while ((*event)->context);
    **event = (struct CUevent_st){.context = context_current()};
    usage.events++;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    CALL(NEEDS_INIT);
    CUresult result = check(event);
    if (event)
        destroy(event);
    return result;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    CALL(NEEDS_INIT);
    TRY(check(event));
    TRY(stream_resolve(&stream));
    if (event->context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    event->point = stream_submit(stream, &(struct message){.kind = MESSAGE_MARK}, NULL);
    event->is_recorded = true;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    CALL(NEEDS_INIT);
    TRY(check(event));
    return !event->is_recorded || link_has_passed(event->point) ? check(event)
                                                                : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event)
{
    CALL(NEEDS_INIT);
    TRY(check(event));
    CUcontext context = event->context;
    if (event->is_recorded)
        link_wait(event->point);
    return context_check(context);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    CALL(NEEDS_INIT);
    TRY(check(event));
    TRY(stream_resolve(&stream));
    REQUIRE(flags == 0);
    if (event->is_recorded)
        stream_submit(stream, &(struct message){MESSAGE_WAIT_STREAM, .point = event->point}, NULL);
    return CUDA_SUCCESS;
}
