/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What the driver's files share. uapi/accelmem.h states what each ioctl promises.
 *
 * Locks nest in this order: arena->pin_lock, then either mmap_lock or arena->lock. A page fault
 * can take for ever, so none happens under arena->lock, which an importer needs in order to let go.
 */
#ifndef ACCELMEM_INTERNAL_H
#define ACCELMEM_INTERNAL_H

#include <linux/fs.h>
#include <linux/fsnotify_backend.h>
#include <linux/kref.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/wait.h>
#include <linux/xarray.h>

#include "driver/compat.h"
#include "uapi/accelmem.h"

struct account;
struct dma_buf;
struct eventfd_ctx;

/* Pages of the memfd, by index. */
struct span {
	pgoff_t first;
	unsigned long count;
};

static inline pgoff_t span_last(struct span span)
{
	return span.first + span.count - 1;
}

static inline bool spans_overlap(struct span a, struct span b)
{
	return a.first <= span_last(b) && b.first <= span_last(a);
}

/* All that the driver knows of one memfd. */
struct arena {
	struct kref refs;		/* the mark, and each live export */
	struct fsnotify_mark mark;
	struct hlist_node hash_link;
	struct inode *inode;		/* valid for whoever is attached */
	struct account *creator;

	struct mutex pin_lock;		/* for the next four */
	struct xarray pins;		/* page index -> struct page */
	unsigned long pinned;
	struct account *pinner;		/* pays for the pins; NULL if there are none */
	u64 last_id;

	struct mutex lock;		/* for the rest, and for the exports' changing fields */
	struct xarray exports;		/* id -> struct export, until it is acknowledged */
	unsigned long live;
	unsigned long released;
	struct list_head in_ring;	/* the exports from tail to head */
	struct list_head waiting;	/* those released since the ring filled */
	u64 head;
	u64 tail;
	struct accelmem_ring *ring;	/* a copy for user space, which is never read here */
	wait_queue_head_t readable;
};

/* It is also its own release, so that releasing allocates nothing and cannot fail. */
struct export {
	struct accelmem_entry entry;
	struct arena *arena;
	struct account *owner;
	struct span span;
	struct page **pages;
	struct eventfd_ctx *eventfd;
	bool charged;			/* false while the owner's pins pay for the pages */
	struct list_head ring_link;

	struct mutex dma_lock;		/* for dma_mappings */
	struct list_head dma_mappings;
};

static inline bool export_is_read_only(const struct export *export)
{
	return export->entry.flags & ACCELMEM_EXPORT_READ_ONLY;
}

/* account.c */
struct account *account_get_current(void);
void account_put(struct account *account);
int account_charge_pages(struct account *account, unsigned long count);
void account_force_pages(struct account *account, unsigned long count);
void account_refund_pages(struct account *account, unsigned long count);
int account_charge_kernel(struct account *account, size_t bytes);
void account_refund_kernel(struct account *account, size_t bytes);
u64 account_current_bytes(void);

/* arena.c */
int arenas_init(void);
void arenas_exit(void);
struct arena *arena_for(struct inode *inode);
void arena_put(struct arena *arena);
int arena_span(const struct arena *arena, u64 offset, u64 length, struct span *span);

/* pages.c */
int pages_check(u64 address, u64 length);
struct page **pages_pin(const struct arena *arena, struct span span, u64 address);
void pages_unpin(struct page **pages, unsigned long count, bool dirty);
int pages_node(struct page **pages, unsigned long count);

/* pin.c */
int pin_ioctl(struct arena *arena, struct accelmem_pin __user *argument);
int unpin_ioctl(struct arena *arena, struct accelmem_unpin __user *argument);
void pins_drop(struct arena *arena, struct span span);
bool pins_cover(struct arena *arena, const struct export *export);
int pins_next(struct arena *arena, u64 *cursor, struct accelmem_entry *entry);

/* export.c */
int export_ioctl(struct arena *arena, struct accelmem_export __user *argument);
void export_release(struct export *export);
void export_free(struct export *export);
void exports_uncover(struct arena *arena, struct span span);
int exports_next(struct arena *arena, u64 *cursor, struct accelmem_entry *entry);

/* dmabuf.c */
struct dma_buf *dmabuf_create(struct export *export);

/* ring.c */
void ring_post(struct arena *arena, struct export *export);
int acknowledge_ioctl(struct arena *arena, struct accelmem_acknowledge __user *argument);
int ring_mmap(struct arena *arena, struct vm_area_struct *vma);
__poll_t ring_poll(struct arena *arena, struct file *file, struct poll_table_struct *table);

#endif
