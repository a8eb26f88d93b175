/* The member's side of an export. The daemon makes the dma-buf and keeps its cell, so nothing here
 * needs repair after a death: closing the descriptor is all that ends an export.
 *
 * The device's turn is a writable loan; see tensor/loan.h. */
#include <accel/dmabuf.h>
#include <errno.h>
#include <linux/dma-buf.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "io/pages.h"
#include "shm/bell.h"
#include "tensor/gpu.h"
#include "tensor/loan.h"

#define SHORTEST_PAUSE (16 * MICROSECOND)
#define LONGEST_PAUSE (8 * MILLISECOND)

struct accel_dmabuf {
    accel_context *context;
    int fd;       /* -1 once the caller has waited for the release */
    int released; /* an eventfd, which the module signals */
    size_t bytes;
    bool is_released;
    struct loan loan; /* only a writable export has a tensor there, and it has one in both turns */
    bool is_devices_turn;
};

static accel_status check_exportable(const accel_tensor *tensor, unsigned flags)
{
    if (flags & ~(unsigned)ACCEL_DMABUF_WRITABLE)
        return fail(ACCEL_INVALID_ARGUMENT, "the flags %#x are unknown", flags);
    if (tensor_check_dense(tensor) != ACCEL_OK)
        return error_status();
    if (tensor_is_on_gpu(tensor))
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the tensor is on a GPU, and only host memory can be exported");
    if (tensor->elements == 0)
        return fail(ACCEL_INVALID_ARGUMENT, "the tensor is empty, and a dma-buf cannot be");
    return ACCEL_OK;
}

static accel_status request_export(accel_dmabuf *dmabuf, const accel_tensor *tensor,
                                   const struct pages *pages, bool is_writable)
{
    dmabuf->bytes = pages->bytes;
    pages_clear_gaps(tensor, pages);
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_EXPORT);
    call.request.export = (struct accel_msg_export){.record = tensor->hold->record,
                                                    .is_writable = is_writable,
                                                    .offset = tensor_offset_in_block(tensor),
                                                    .bytes = dmabuf->bytes};
    if (context_call(dmabuf->context, &call) != ACCEL_OK)
        return error_status();
    if (call.received.count != 2) {
        wire_fds_close(&call.received);
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "this process has no room for an export's descriptors; raise ulimit -n");
    }
    dmabuf->fd = above_stdio(call.received.fd[0]);
    dmabuf->released = above_stdio(call.received.fd[1]);
    return ACCEL_OK;
}

static accel_status export_for_reading(accel_dmabuf *dmabuf, const accel_tensor *tensor)
{
    struct pages pages = pages_for(tensor);
    accel_tensor *value = pages_are_own(tensor, &pages) && !hold_was_lent(tensor->hold)
                              ? tensor_alias(tensor)
                              : pages_copy(tensor, &pages);
    accel_status status = value ? request_export(dmabuf, value, &pages, false) : error_status();
    accel_tensor_release(value);
    return status;
}

/* The handle moves last, so that a failure leaves it as it was. */
static accel_status export_for_writing(accel_dmabuf *dmabuf, accel_tensor *tensor)
{
    struct pages pages = pages_for(tensor);
    accel_tensor *copy = NULL;
    if (!pages_are_own(tensor, &pages) || !loan_can_write_in_place(tensor)) {
        copy = pages_copy(tensor, &pages);
        if (!copy)
            return error_status();
    }
    if (request_export(dmabuf, copy ? copy : tensor, &pages, true) != ACCEL_OK) {
        accel_tensor_release(copy);
        return error_status();
    }
    dmabuf->is_devices_turn = loan_for_writing_to(&dmabuf->loan, tensor, copy) == ACCEL_OK;
    return dmabuf->is_devices_turn ? ACCEL_OK : error_status();
}

accel_dmabuf *accel_dmabuf_export(accel_tensor *tensor, unsigned flags)
{
    if (REPORT_IF_NULL(tensor) || report(__func__, check_exportable(tensor, flags)) != ACCEL_OK)
        return NULL;
    accel_dmabuf *dmabuf = malloc(sizeof *dmabuf);
    if (!dmabuf) {
        report(__func__, fail_no_memory());
        return NULL;
    }
    *dmabuf = (accel_dmabuf){.context = tensor_context(tensor), .fd = -1, .released = -1};
    context_retain(dmabuf->context);
    accel_status status = flags & ACCEL_DMABUF_WRITABLE ? export_for_writing(dmabuf, tensor)
                                                        : export_for_reading(dmabuf, tensor);
    if (report(__func__, status) == ACCEL_OK)
        return dmabuf;
    accel_dmabuf_close(dmabuf);
    return NULL;
}

void accel_dmabuf_close(accel_dmabuf *dmabuf)
{
    if (!dmabuf)
        return;
    close_fd(&dmabuf->fd);
    close_fd(&dmabuf->released);
    /* The export's cell is a holder elsewhere, so the loan is taken to live on while that does. */
    if (dmabuf->is_devices_turn)
        loan_end(&dmabuf->loan);
    else
        accel_tensor_release(dmabuf->loan.tensor);
    context_drop(dmabuf->context);
    free(dmabuf);
}

static accel_status check_open(const accel_dmabuf *dmabuf)
{
    if (dmabuf->fd >= 0)
        return ACCEL_OK;
    return fail(ACCEL_FAILED_PRECONDITION,
                "the dma-buf's descriptor was closed, to wait for its release");
}

int accel_dmabuf_fd(const accel_dmabuf *dmabuf)
{
    return REPORT_IF_NULL(dmabuf) || report(__func__, check_open(dmabuf)) != ACCEL_OK ? -1
                                                                                      : dmabuf->fd;
}

size_t accel_dmabuf_size(const accel_dmabuf *dmabuf)
{
    return REPORT_IF_NULL(dmabuf) ? 0 : dmabuf->bytes;
}

int accel_dmabuf_released_fd(const accel_dmabuf *dmabuf)
{
    return REPORT_IF_NULL(dmabuf) ? -1 : dmabuf->released;
}

static accel_status check_turn(const accel_dmabuf *dmabuf, bool is_devices_turn)
{
    if (!dmabuf->loan.tensor)
        return fail(ACCEL_FAILED_PRECONDITION, "the export is read-only");
    if (dmabuf->is_devices_turn != is_devices_turn)
        return fail(ACCEL_FAILED_PRECONDITION, "the device's write has already %s",
                    is_devices_turn ? "ended" : "begun");
    return context_check(dmabuf->context);
}

/* Whether the storage has a cell beside this process's and the export's. While the handle has its
 * descriptor, the export's is certain to be there; afterwards any other cell may be a stranger's.
 */
static bool has_other_holder(const accel_dmabuf *dmabuf)
{
    uint64_t count = atomic_load(&tensor_record(dmabuf->loan.tensor)->state) & ACCEL_SHM_COUNT_MASK;
    return count > (dmabuf->fd >= 0 ? 2 : 1);
}

/* Caches and bounce buffers may lie between a device and the pages. */
static accel_status synchronize(const accel_dmabuf *dmabuf, uint64_t start_or_end)
{
    struct dma_buf_sync access = {.flags = start_or_end | DMA_BUF_SYNC_RW};
    while (dmabuf->fd >= 0 && ioctl(dmabuf->fd, DMA_BUF_IOCTL_SYNC, &access) != 0)
        if (errno != EINTR && errno != EAGAIN)
            return fail_errno("cannot synchronize the dma-buf");
    return ACCEL_OK;
}

static accel_tensor *end_write(accel_dmabuf *dmabuf)
{
    if (check_turn(dmabuf, true) != ACCEL_OK || synchronize(dmabuf, DMA_BUF_SYNC_START) != ACCEL_OK)
        return NULL;
    struct hold *hold = dmabuf->loan.tensor->hold;
    if (dmabuf->loan.is_counted) {
        /* A fork in the device's turn has left the other process in that turn. */
        if (has_other_holder(dmabuf))
            atomic_fetch_or(&hold->writers, HOLD_WRITER_ELSEWHERE);
        atomic_fetch_sub(&hold->writers, 1); /* pairs with hold_was_lent() */
    }
    accel_tensor *written = tensor_share(dmabuf->loan.tensor);
    if (written)
        dmabuf->is_devices_turn = false;
    else if (dmabuf->loan.is_counted)
        atomic_fetch_add(&hold->writers, 1);
    return written;
}

accel_tensor *accel_dmabuf_end_write(accel_dmabuf *dmabuf)
{
    if (REPORT_IF_NULL(dmabuf))
        return NULL;
    if (scope_current && scope_reserve(scope_current) != ACCEL_OK)
        return report_pointer(__func__, NULL);
    return tensor_return(__func__, end_write(dmabuf));
}

/* Once this holds it stays so, since only the caller could make another reference. */
static bool is_unread(const accel_dmabuf *dmabuf)
{
    const accel_tensor *tensor = dmabuf->loan.tensor;
    tensor_await_exclusive(tensor);
    return hold_has_one_handle(tensor->hold) && !has_other_holder(dmabuf);
}

/* It polls, because a release that could wake it would cost every other release a look. Each pause
 * is a small part of the wait so far, so a short wait ends promptly and a long one costs little. */
static accel_status await_readers(const accel_dmabuf *dmabuf, int64_t timeout_ns)
{
    int64_t start = clock_now();
    int64_t deadline = clock_after(start, timeout_ns);
    while (!is_unread(dmabuf)) {
        int64_t now = clock_now();
        int64_t left = deadline - now;
        int64_t pause = shorter(SHORTEST_PAUSE + (now - start) / 8, LONGEST_PAUSE);
        if (link_check_running(&dmabuf->context->link) != ACCEL_OK)
            return error_status();
        if (left <= 0)
            return fail(ACCEL_TIMED_OUT, "%s still holds the tensor after %lld ns",
                        has_other_holder(dmabuf) ? "another process, a queue or a variable"
                                                 : "a handle in this process",
                        (long long)timeout_ns);
        clock_sleep(shorter(pause, left));
    }
    return ACCEL_OK;
}

static accel_status begin_write(accel_dmabuf *dmabuf, int64_t timeout_ns)
{
    if (wait_check_timeout(timeout_ns) != ACCEL_OK || check_turn(dmabuf, false) != ACCEL_OK ||
        check_open(dmabuf) != ACCEL_OK)
        return error_status();
    if ((dmabuf->loan.is_counted && await_readers(dmabuf, timeout_ns) != ACCEL_OK) ||
        synchronize(dmabuf, DMA_BUF_SYNC_END) != ACCEL_OK)
        return error_status();
    /* With no other holder, there is no other writer either. */
    if (dmabuf->loan.is_counted)
        atomic_store(&dmabuf->loan.tensor->hold->writers, 1);
    dmabuf->is_devices_turn = true;
    return ACCEL_OK;
}

accel_status accel_dmabuf_begin_write(accel_dmabuf *dmabuf, int64_t timeout_ns)
{
    return REPORT_IF_NULL(dmabuf) ? error_status()
                                  : report(__func__, begin_write(dmabuf, timeout_ns));
}

static accel_status await_importers(const accel_dmabuf *dmabuf, int64_t timeout_ns)
{
    int64_t deadline = clock_after(clock_now(), timeout_ns);
    struct pollfd released = {.fd = dmabuf->released, .events = POLLIN};
    for (;;) {
        int ready = poll(&released, 1, clock_poll_timeout(deadline));
        if (ready > 0 && (released.revents & POLLIN))
            return ACCEL_OK;
        if (ready > 0)
            return fail(ACCEL_FAILED_PRECONDITION,
                        "the program has closed the export's descriptor");
        if (ready < 0 && errno != EINTR)
            return fail_errno("cannot wait for the dma-buf's release");
        if (clock_now() >= deadline)
            return fail(ACCEL_TIMED_OUT,
                        "an importer, a mapping or a descriptor still holds the dma-buf after "
                        "%lld ns",
                        (long long)timeout_ns);
    }
}

/* The completion is in the ring before the eventfd is signalled, so the daemon finds it there. */
static accel_status wait_released(accel_dmabuf *dmabuf, int64_t timeout_ns)
{
    if (wait_check_timeout(timeout_ns) != ACCEL_OK || context_check(dmabuf->context) != ACCEL_OK)
        return error_status();
    close_fd(&dmabuf->fd);
    if (dmabuf->is_released)
        return ACCEL_OK;
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_COLLECT);
    dmabuf->is_released = await_importers(dmabuf, timeout_ns) == ACCEL_OK &&
                          context_call(dmabuf->context, &call) == ACCEL_OK;
    return dmabuf->is_released ? ACCEL_OK : error_status();
}

accel_status accel_dmabuf_wait_released(accel_dmabuf *dmabuf, int64_t timeout_ns)
{
    return REPORT_IF_NULL(dmabuf) ? error_status()
                                  : report(__func__, wait_released(dmabuf, timeout_ns));
}
