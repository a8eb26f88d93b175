#include "domain/endpoint.h"

#include <stdio.h>
#include <unistd.h>

accel_status endpoint_open(struct endpoint *endpoint, accel_context *context, const char *name,
                           const struct accel_msg_open *request)
{
    accel_status status = check_object_name(name);
    if (status != ACCEL_OK)
        return status;
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_OPEN);
    call.request.open = *request;
    call.request.open.handle =
        atomic_fetch_add_explicit(&context->last_handle, 1, memory_order_relaxed);
    snprintf(call.request.open.name, sizeof call.request.open.name, "%s", name);
    status = context_call(context, &call);
    if (status != ACCEL_OK)
        return status;
    context_retain(context);
    struct accel_msg_opened opened = call.reply.opened;
    *endpoint = (struct endpoint){context, region_name(&context->region, opened.name), opened.name,
                                  call.request.open.handle, opened.port};
    return ACCEL_OK;
}

accel_status endpoint_call(const struct endpoint *endpoint, enum accel_msg_type type)
{
    struct wire_call call;
    wire_call_init(&call, type);
    call.request.open.handle = endpoint->handle;
    return context_call(endpoint->context, &call);
}

int endpoint_open_fifo(const struct endpoint *endpoint, uint32_t owner, unsigned fifo)
{
    const struct link *link = &endpoint->context->link;
    int folder;
    if (runtime_open(&link->folder, &folder) != ACCEL_OK)
        return -1;
    int fd = runtime_open_fifo(folder, link->domain, owner, fifo);
    if (fd < 0)
        error_set_errno("cannot open the FIFO for polling in %s", link->folder.path);
    close(folder);
    return fd;
}

int endpoint_keep_fifo(const struct endpoint *endpoint, uint32_t owner, unsigned fifo,
                       _Atomic int *kept)
{
    int known = atomic_load(kept);
    if (known >= 0)
        return known;
    int fd = endpoint_open_fifo(endpoint, owner, fifo);
    if (fd < 0 || atomic_compare_exchange_strong(kept, &known, fd))
        return fd;
    close(fd);
    return known;
}

void endpoint_close(struct endpoint *endpoint)
{
    struct error_trap last;
    error_save(&last);
    if (!endpoint->context->orphaned_because)
        link_close_name(&endpoint->context->link, endpoint->handle);
    error_restore(&last);
    context_drop(endpoint->context);
}
