// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * An export's life. While it is live, its dma-buf owns it, and it holds its pages and the arena.
 * Once released, the arena owns what is left of it, until that is acknowledged.
 */
#include <linux/dma-buf.h>
#include <linux/eventfd.h>
#include <linux/file.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "driver/internal.h"

#define KNOWN_FLAGS (ACCELMEM_EXPORT_READ_ONLY | ACCELMEM_EXPORT_SIGNAL)

/* The fixed part covers the export, and its dma-buf with file, dentry and inode. */
static size_t kernel_cost(struct span span)
{
	return SZ_4K + span.count * sizeof(struct page *);
}

static struct export *export_alloc(struct arena *arena, struct span span,
				   const struct accelmem_export *request)
{
	struct account *owner = account_get_current();
	struct export *export;
	int error;

	if (!owner)
		return ERR_PTR(-ENOMEM);
	export = kzalloc(sizeof(*export), GFP_KERNEL_ACCOUNT);
	error = export ? account_charge_kernel(owner, kernel_cost(span)) : -ENOMEM;
	if (error) {
		kfree(export);
		account_put(owner);
		return ERR_PTR(error);
	}
	export->entry.offset = request->offset;
	export->entry.length = request->length;
	export->entry.cookie = request->cookie;
	export->entry.flags = request->flags;
	export->arena = arena;
	export->owner = owner;
	export->span = span;
	mutex_init(&export->dma_lock);
	INIT_LIST_HEAD(&export->dma_mappings);
	return export;
}

static void refund_pages(struct export *export)
{
	if (export->charged)
		account_refund_pages(export->owner, export->span.count);
	export->charged = false;
}

/* For one that was released, or never published. */
void export_free(struct export *export)
{
	if (export->pages)
		pages_unpin(export->pages, export->span.count, false);
	if (export->eventfd)
		eventfd_ctx_put(export->eventfd);
	refund_pages(export);
	account_refund_kernel(export->owner, kernel_cost(export->span));
	account_put(export->owner);
	kfree(export);
}

static int take_eventfd(struct export *export, int fd)
{
	struct eventfd_ctx *eventfd;

	if (!(export->entry.flags & ACCELMEM_EXPORT_SIGNAL))
		return fd ? -EINVAL : 0;
	eventfd = eventfd_ctx_fdget(fd);
	if (IS_ERR(eventfd))
		return -EBADF;
	export->eventfd = eventfd;
	return 0;
}

static int charge_unless_covered(struct export *export)
{
	int error;

	if (export->charged || pins_cover(export->arena, export))
		return 0;
	error = account_charge_pages(export->owner, export->span.count);
	export->charged = !error;
	return error;
}

static int take_pages(struct export *export, u64 address)
{
	int error = charge_unless_covered(export);
	struct page **pages;

	if (error)
		return error;
	pages = pages_pin(export->arena, export->span, address);
	if (IS_ERR(pages))
		return PTR_ERR(pages);
	export->pages = pages;
	/* If a hole was punched under the pins, these are not the pages that they pay for. */
	return charge_unless_covered(export);
}

/* Making the dma-buf is the last step that can fail, since undoing it would post a release. */
static struct dma_buf *publish(struct arena *arena, struct export *export)
{
	struct dma_buf *dmabuf;
	int error;

	mutex_lock(&arena->lock);
	error = xa_insert(&arena->exports, export->entry.id, export, GFP_KERNEL);
	dmabuf = error ? ERR_PTR(error) : dmabuf_create(export);
	if (IS_ERR(dmabuf)) {
		xa_erase(&arena->exports, export->entry.id);
	} else {
		arena->live++;
		kref_get(&arena->refs);
	}
	mutex_unlock(&arena->lock);
	return dmabuf;
}

/* The lock keeps the pins that cover the export in place until exports_uncover() can see it. */
static struct dma_buf *pin_and_publish(struct export *export, u64 address, __u64 __user *id)
{
	struct arena *arena = export->arena;
	struct dma_buf *dmabuf;
	int error;

	if (mutex_lock_killable(&arena->pin_lock))
		return ERR_PTR(-EINTR);
	export->entry.id = ++arena->last_id;
	error = take_pages(export, address) ?: put_user(export->entry.id, id);
	dmabuf = error ? ERR_PTR(error) : publish(arena, export);
	mutex_unlock(&arena->pin_lock);
	return dmabuf;
}

/* On success, the export belongs to the descriptor that this returns. */
static int install(struct export *export, u64 address, __u64 __user *id)
{
	int fd = get_unused_fd_flags(O_CLOEXEC);
	struct dma_buf *dmabuf;

	if (fd < 0)
		return fd;
	dmabuf = pin_and_publish(export, address, id);
	if (IS_ERR(dmabuf)) {
		put_unused_fd(fd);
		return PTR_ERR(dmabuf);
	}
	fd_install(fd, dmabuf->file);
	return fd;
}

int export_ioctl(struct arena *arena, struct accelmem_export __user *argument)
{
	struct accelmem_export request;
	struct export *export;
	struct span span;
	int result;

	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if ((request.flags & ~KNOWN_FLAGS) || request.reserved)
		return -EINVAL;
	result = arena_span(arena, request.offset, request.length, &span) ?:
		 pages_check(request.address, request.length);
	if (result)
		return result;
	export = export_alloc(arena, span, &request);
	if (IS_ERR(export))
		return PTR_ERR(export);
	result = take_eventfd(export, request.eventfd) ?:
		 install(export, request.address, &argument->id);
	if (result < 0)
		export_free(export);
	return result;
}

/* The last importer has let go. Whoever learns of it may reuse the pages at once. */
void export_release(struct export *export)
{
	struct eventfd_ctx *eventfd = export->eventfd;
	struct arena *arena = export->arena;

	pages_unpin(export->pages, export->span.count, !export_is_read_only(export));
	export->pages = NULL;
	export->eventfd = NULL;

	mutex_lock(&arena->lock);
	refund_pages(export);
	export->entry.flags |= ACCELMEM_ENTRY_RELEASED;
	arena->live--;
	ring_post(arena, export);
	mutex_unlock(&arena->lock);

	if (eventfd) {
		eventfd_signal(eventfd);
		eventfd_ctx_put(eventfd);
	}
	arena_put(arena);
}

/* The span's pins are going, so the exports that they paid for must pay for themselves. */
void exports_uncover(struct arena *arena, struct span span)
{
	struct export *export;
	unsigned long id;

	mutex_lock(&arena->lock);
	xa_for_each(&arena->exports, id, export) {
		if (!export->charged && !(export->entry.flags & ACCELMEM_ENTRY_RELEASED) &&
		    spans_overlap(export->span, span)) {
			account_force_pages(export->owner, export->span.count);
			export->charged = true;
		}
		cond_resched();
	}
	mutex_unlock(&arena->lock);
}

/* Finds the first export from the cursor, which is an id. Returns 1 or 0. */
int exports_next(struct arena *arena, u64 *cursor, struct accelmem_entry *entry)
{
	unsigned long id = *cursor;
	struct export *export;

	mutex_lock(&arena->lock);
	export = xa_find(&arena->exports, &id, ULONG_MAX, XA_PRESENT);
	if (export) {
		*entry = export->entry;
		*cursor = id + 1;
	}
	mutex_unlock(&arena->lock);
	return !!export;
}
