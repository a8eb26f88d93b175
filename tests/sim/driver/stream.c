/* Streams, the legacy stream's implicit order, and operations on values. */
#include "tests/sim/driver/driver.h"

#include <sys/mman.h>

/* Slots are taken in turn, so a stale handle stays recognisable for long. A slot's count of
 * operations runs on from one stream to the next, so a point stays valid for ever. */
static struct CUstream_st streams[MAX_STREAMS];
static uint32_t slots_used, created;

struct point stream_end(CUstream stream)
{
    return (struct point){(uint32_t)(stream - streams), stream->submitted};
}

CUresult stream_create(CUcontext context, unsigned flags, CUstream *result)
{
    for (int tries = 0; tries < MAX_STREAMS; tries++) {
        CUstream stream = &streams[created++ % MAX_STREAMS];
        slots_used += slots_used < MAX_STREAMS;
        if (stream->is_live || !link_has_passed(stream_end(stream)))
            continue;
        *stream = (struct CUstream_st){context, created, stream->submitted, flags, true, false};
        *result = stream;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult thread_stream(CUcontext context, CUstream *stream)
{
    static _Thread_local struct {
        CUstream stream;
        uint32_t serial;
    } own[MAX_GPUS];
    *stream = own[context->gpu].stream;
    if (*stream && (*stream)->is_live && (*stream)->serial == own[context->gpu].serial)
        return CUDA_SUCCESS;
    TRY(stream_create(context, CU_STREAM_DEFAULT, stream));
    own[context->gpu].stream = *stream;
    own[context->gpu].serial = (*stream)->serial;
    return CUDA_SUCCESS;
}

static bool is_special(CUstream stream)
{
    return (uintptr_t)stream <= 2; /* NULL, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD */
}

static CUresult find(CUstream *stream)
{
    if (is_special(*stream)) {
        CUcontext context = context_current();
        TRY(context_check(context));
        if ((uintptr_t)*stream == 2)
            return thread_stream(context, stream);
        *stream = context->legacy;
    }
    uintptr_t offset = (uintptr_t)*stream - (uintptr_t)streams;
    if (offset >= sizeof streams || offset % sizeof *streams || !(*stream)->is_live)
        undefined("%p is not a stream, or was destroyed", (void *)*stream);
    return CUDA_SUCCESS;
}

CUresult stream_resolve(CUstream *stream)
{
    TRY(find(stream));
    return context_check((*stream)->context);
}

CUresult stream_resolve_current(CUstream *stream)
{
    TRY(stream_resolve(stream));
    return (*stream)->context == context_current() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static int64_t draw_delay(void)
{
    int64_t spread = settings.most_delay - settings.least_delay;
    return settings.least_delay + (spread > 0 ? (int64_t)draw(&settings.seed) % spread : 0);
}

static void enqueue(CUstream stream, struct message *message, const void *payload)
{
    bool is_wait = message->kind == MESSAGE_WAIT_STREAM || message->kind == MESSAGE_WAIT_VALUE;
    message->stream = stream_end(stream).stream;
    message->stream_serial = stream->serial;
    message->gpu = (uint32_t)stream->context->gpu;
    message->submitted = now_ns();
    message->due = message->submitted + (is_wait ? 0 : draw_delay());
    stream->submitted++;
    link_send(message, payload);
}

/* The legacy stream and its context's other blocking streams wait for each other's earlier work. */
static void order_implicitly(CUstream stream)
{
    CUstream legacy = stream->context->legacy;
    for (CUstream other = streams; other < streams + slots_used; other++) {
        if (other != stream && (stream == legacy || other == legacy) &&
            other->context == stream->context && !(other->flags & CU_STREAM_NON_BLOCKING) &&
            !link_has_passed(stream_end(other)))
            enqueue(stream, &(struct message){MESSAGE_WAIT_STREAM, .point = stream_end(other)},
                    NULL);
    }
}

struct point stream_submit(CUstream stream, struct message *message, const void *payload)
{
    if (!(stream->flags & CU_STREAM_NON_BLOCKING))
        order_implicitly(stream);
    enqueue(stream, message, payload);
    struct point end = stream_end(stream);
    link_wait((struct point){end.stream, end.count - (uint32_t)settings.queue_depth});
    return end;
}

void streams_drain(CUcontext context)
{
    for (CUstream stream = streams; stream < streams + slots_used; stream++) {
        if (!context || stream->context == context)
            link_wait(stream_end(stream));
    }
}

void streams_maybe_drain(void)
{
    if (settings.is_draining)
        streams_drain(NULL);
}

uint64_t streams_pending(void)
{
    uint64_t pending = 0;
    for (CUstream stream = streams; stream < streams + slots_used; stream++) {
        pending += stream->submitted -
                   __atomic_load_n(&board->finished[stream - streams], __ATOMIC_ACQUIRE);
    }
    return pending;
}

static void destroy(CUstream stream)
{
    usage.streams -= stream->is_live && stream->is_explicit;
    stream->is_live = false;
}

void streams_destroy(CUcontext context)
{
    for (CUstream stream = streams; stream < streams + slots_used; stream++) {
        if (stream->context == context)
            destroy(stream);
    }
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(stream && flags <= CU_STREAM_NON_BLOCKING);
    streams_maybe_drain();
    TRY(stream_create(context_current(), flags, stream));
    (*stream)->is_explicit = true;
    usage.streams++;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    (void)priority;
    return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream)
{
    CALL(NEEDS_INIT);
    if (is_special(stream))
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(find(&stream));
    destroy(stream);
    return context_check(stream->context);
}

#define STREAM_CALL(stream)                                                                        \
    CALL(NEEDS_INIT);                                                                              \
    TRY(stream_resolve(&(stream)))

/* Where the stream's work ends, which for the legacy stream includes what it is ordered after. */
static struct point settle(CUstream stream)
{
    if (stream == stream->context->legacy)
        order_implicitly(stream);
    return stream_end(stream);
}

CUresult cuStreamQuery(CUstream stream)
{
    STREAM_CALL(stream);
    return link_has_passed(stream_end(stream)) ? context_check(stream->context)
                                               : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    STREAM_CALL(stream);
    link_wait(settle(stream));
    return context_check(stream->context);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    STREAM_CALL(stream);
    *context = stream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags)
{
    STREAM_CALL(stream);
    *flags = stream->flags;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id)
{
    STREAM_CALL(stream);
    *id = stream->serial;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    STREAM_CALL(stream);
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode current;
    CALL(NEEDS_INIT);
    CUstreamCaptureMode previous = current;
    current = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

static CUresult submit_value(const char *name, CUstream stream, enum message_kind kind,
                             struct value value)
{
    CALL_NAMED(name, NEEDS_CONTEXT);
    TRY(stream_resolve_current(&stream));
    int gpu = stream->context->gpu;
    bool is_wait = kind == MESSAGE_WAIT_VALUE;
    if ((is_wait && value.test & CU_STREAM_WAIT_VALUE_FLUSH) ||
        (value.width == 8 &&
         !device_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, gpu)))
        return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(value.test <= (is_wait ? CU_STREAM_WAIT_VALUE_NOR : 0));
    REQUIRE(value.address % value.width == 0);
    REQUIRE(mapping_allows(value.address, value.width, gpu, is_wait ? PROT_READ : PROT_WRITE));
    stream_submit(stream, &(struct message){kind, .value = value}, NULL);
    return CUDA_SUCCESS;
}

#define DEFINE_VALUE_CALL(name, type, kind)                                                        \
    CUresult name(CUstream stream, CUdeviceptr address, type value, unsigned flags)                \
    {                                                                                              \
        return submit_value(__func__, stream, kind,                                                \
                            (struct value){address, value, 1, sizeof value, flags});               \
    }
DEFINE_VALUE_CALL(cuStreamWaitValue32, cuuint32_t, MESSAGE_WAIT_VALUE)
DEFINE_VALUE_CALL(cuStreamWaitValue64, cuuint64_t, MESSAGE_WAIT_VALUE)
DEFINE_VALUE_CALL(cuStreamWriteValue32, cuuint32_t, MESSAGE_WRITE_VALUE)
DEFINE_VALUE_CALL(cuStreamWriteValue64, cuuint64_t, MESSAGE_WRITE_VALUE)
