// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The queue of releases is two lists, and the ring is a read-only window on the first. An
 * acknowledgment has to enter the kernel anyway, to free exports and make room, so user space has
 * no word to write.
 */
#include <linux/poll.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "driver/internal.h"

static void refill(struct arena *arena)
{
	while (!list_empty(&arena->waiting) && arena->head - arena->tail < ACCELMEM_RING_ENTRIES) {
		struct export *export = list_first_entry(&arena->waiting, struct export, ring_link);

		list_move_tail(&export->ring_link, &arena->in_ring);
		arena->ring->entries[arena->head++ % ACCELMEM_RING_ENTRIES] = export->entry;
	}
	/* Pairs with the consumer's acquiring load of head. */
	smp_store_release(&arena->ring->head, arena->head);
	if (arena->head != arena->tail)
		wake_up_interruptible_poll(&arena->readable, EPOLLIN | EPOLLRDNORM);
}

/* Takes over a released export. The caller holds arena->lock. */
void ring_post(struct arena *arena, struct export *export)
{
	list_add_tail(&export->ring_link, &arena->waiting);
	arena->released++;
	refill(arena);
}

static void forget_until(struct arena *arena, u64 tail)
{
	for (; arena->tail < tail; arena->tail++) {
		struct export *export = list_first_entry(&arena->in_ring, struct export, ring_link);

		list_del(&export->ring_link);
		xa_erase(&arena->exports, export->entry.id);
		arena->released--;
		export_free(export);
	}
	WRITE_ONCE(arena->ring->tail, arena->tail);
	/* Whoever sees a slot overwritten, and then loads tail, must see that it has passed. */
	smp_wmb();
	refill(arena);
}

int acknowledge_ioctl(struct arena *arena, struct accelmem_acknowledge __user *argument)
{
	struct accelmem_acknowledge request;
	int error = 0;

	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if (request.flags || request.reserved)
		return -EINVAL;
	mutex_lock(&arena->lock);
	if (request.tail > arena->head)
		error = -ERANGE;
	else
		forget_until(arena, request.tail);
	mutex_unlock(&arena->lock);
	return error;
}

int ring_mmap(struct arena *arena, struct vm_area_struct *vma)
{
	if (vma->vm_pgoff || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	if (vma->vm_flags & VM_WRITE)
		return -EACCES;
	if (vma_pages(vma) > PFN_UP(sizeof(*arena->ring)))
		return -EINVAL;
	vm_flags_clear(vma, VM_MAYWRITE);
	return remap_vmalloc_range(vma, arena->ring, 0);
}

__poll_t ring_poll(struct arena *arena, struct file *file, struct poll_table_struct *table)
{
	bool is_empty;

	poll_wait(file, &arena->readable, table);
	mutex_lock(&arena->lock);
	is_empty = arena->head == arena->tail;
	mutex_unlock(&arena->lock);
	return is_empty ? 0 : EPOLLIN | EPOLLRDNORM;
}
