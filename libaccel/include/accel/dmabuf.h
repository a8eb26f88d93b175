/* Export: a host tensor as a Linux dma-buf, which a camera, NIC or accelerator transfers straight
 * into or out of. The domain's daemon needs /dev/accelmem for it; its members do not.
 *
 * The dma-buf holds the storage as a sharing copy does, until every descriptor of it is closed and
 * every importer has let go. That outlasts this handle, this process and the daemon.
 *
 * A writable export alternates between the device's turn, in which whatever would share the storage
 * takes a copy, and the readers' turn, in which the storage is a value like any other.
 *
 * The functions whose handle is not const mutate it. */
#ifndef ACCEL_DMABUF_H
#define ACCEL_DMABUF_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

typedef struct accel_dmabuf accel_dmabuf;

/* Flags of accel_dmabuf_export(). */
enum { ACCEL_DMABUF_WRITABLE = 1 };

/* Exports the elements in row-major order, with the padding of a padded device, and up to a whole
 * page. All but the elements is made zero. The caller closes the result. A tensor that has another
 * layout, or shares a page with other elements, is copied first. With 4 KiB pages, that is no new
 * tensor above 14 KiB.
 *
 * Without flags, importers can only read. ACCEL_DMABUF_WRITABLE mutates the handle: as
 * accel_tensor_mutable_data() does, it moves to a copy if anyone else holds the storage. The
 * device's turn begins at once, and `tensor` shows what the device writes.
 *
 * Errors: INVALID_ARGUMENT for a variant, an empty tensor, one on a GPU, an aliased one that would
 * have to be copied, or an unknown flag; UNAVAILABLE, with the cause, if the daemon cannot use the
 * kernel module; RESOURCE_EXHAUSTED if the pages cannot be pinned within its limit. */
accel_dmabuf *accel_dmabuf_export(accel_tensor *tensor, unsigned flags);

/* Closes the handle's descriptors. If that is in the device's turn, the turn lasts until the last
 * importer has let go. */
void accel_dmabuf_close(accel_dmabuf *dmabuf);

/* The dma-buf's descriptor, which is close-on-exec and owned by the handle. -1 on failure:
 * FAILED_PRECONDITION after accel_dmabuf_wait_released(). */
int accel_dmabuf_fd(const accel_dmabuf *dmabuf);

/* Its size in bytes, which is whole pages. 0 on failure. */
size_t accel_dmabuf_size(const accel_dmabuf *dmabuf);

/* Ends the device's turn, and returns what it wrote, without a copy. By this the caller promises
 * that no importer writes until accel_dmabuf_begin_write() has succeeded. The two bracket the
 * readers' turn with DMA_BUF_IOCTL_SYNC, so this one waits for any fences on the dma-buf.
 *
 * Errors: FAILED_PRECONDITION unless it is the device's turn. */
accel_tensor *accel_dmabuf_end_write(accel_dmabuf *dmabuf);

/* Begins the device's next turn, once nothing but this export holds the storage: no queue, variable
 * or handle in any process, the exported one included. Releasing a tensor wakes nobody, so a wait
 * polls: it may end late by an eighth of its length, and by 8 ms at most.
 *
 * Errors: TIMED_OUT; FAILED_PRECONDITION for a read-only export, in the device's turn, or after
 * accel_dmabuf_wait_released(). */
accel_status accel_dmabuf_begin_write(accel_dmabuf *dmabuf, int64_t timeout_ns);

/* Closes the handle's own descriptor of the dma-buf, whatever the result, and waits until the last
 * importer has let go and the dma-buf no longer holds the storage. Errors: TIMED_OUT. */
accel_status accel_dmabuf_wait_released(accel_dmabuf *dmabuf, int64_t timeout_ns);

/* A descriptor for poll or epoll, owned by the handle and not to be read. It becomes readable for
 * good once that call would not wait, so make the call first, with a timeout of 0. It is -1 on
 * failure. */
int accel_dmabuf_released_fd(const accel_dmabuf *dmabuf);

ACCEL_END_DECLS

#endif
