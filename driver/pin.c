// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A memfd's pins are a set of pages, so any part can be unpinned without allocating. Whatever is
 * not an ioctl or pins_next() wants arena->pin_lock held.
 */
#include <linux/nodemask.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "driver/internal.h"

static unsigned long count_pinned(struct arena *arena, struct span span)
{
	unsigned long index, count = 0;
	struct page *page;

	xa_for_each_range(&arena->pins, index, page, span.first, span_last(span)) {
		count++;
		cond_resched();
	}
	return count;
}

/* Makes room for the span's entries, so that storing them cannot fail half way. */
static int reserve_entries(struct arena *arena, struct span span)
{
	for (unsigned long i = 0; i < span.count; i++) {
		if (xa_reserve(&arena->pins, span.first + i, GFP_KERNEL | __GFP_NOWARN)) {
			while (i-- > 0)
				xa_release(&arena->pins, span.first + i);
			return -ENOMEM;
		}
		cond_resched();
	}
	return 0;
}

/* Takes over the pages' pins and their array. */
static void store_entries(struct arena *arena, struct span span, struct page **pages)
{
	unsigned long replaced = 0;
	bool were_punched = false;

	for (unsigned long i = 0; i < span.count; i++) {
		struct page *old = xa_store(&arena->pins, span.first + i, pages[i], GFP_KERNEL);

		if (old) {
			were_punched |= old != pages[i];
			pages[replaced++] = old;
		}
		cond_resched();
	}
	if (were_punched)
		exports_uncover(arena, span);
	WRITE_ONCE(arena->pinned, arena->pinned + span.count - replaced);
	pages_unpin(pages, replaced, false);
}

static int pin_on_node(struct arena *arena, struct span span, const struct accelmem_pin *request,
		       __s32 __user *found_node)
{
	struct page **pages = pages_pin(arena, span, request->address);
	int node, error;

	if (IS_ERR(pages))
		return PTR_ERR(pages);
	node = pages_node(pages, span.count);
	if (request->node != ACCELMEM_NO_NODE && request->node != node)
		error = -EXDEV;
	else
		error = put_user(node, found_node) ?: reserve_entries(arena, span);
	if (error)
		pages_unpin(pages, span.count, false);
	else
		store_entries(arena, span, pages);
	return error;
}

static int charge_and_pin(struct arena *arena, struct span span, const struct accelmem_pin *request,
			  __s32 __user *found_node)
{
	unsigned long added = span.count - count_pinned(arena, span);
	struct account *caller = account_get_current();
	int error = -EPERM;

	if (!caller)
		return -ENOMEM;
	if (arena->pinner && arena->pinner != caller)
		goto put_account;
	error = account_charge_pages(caller, added);
	if (error)
		goto put_account;
	error = pin_on_node(arena, span, request, found_node);
	if (error) {
		account_refund_pages(caller, added);
	} else if (!arena->pinner) {
		arena->pinner = caller;
		return 0;
	}
put_account:
	account_put(caller);
	return error;
}

int pin_ioctl(struct arena *arena, struct accelmem_pin __user *argument)
{
	struct accelmem_pin request;
	struct span span;
	int error;

	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if (request.flags || request.reserved)
		return -EINVAL;
	if (request.node < ACCELMEM_NO_NODE || request.node >= MAX_NUMNODES)
		return -EINVAL;
	error = arena_span(arena, request.offset, request.length, &span) ?:
		pages_check(request.address, request.length) ?:
		mutex_lock_killable(&arena->pin_lock);
	if (error)
		return error;
	error = charge_and_pin(arena, span, &request, &argument->found_node);
	mutex_unlock(&arena->pin_lock);
	return error;
}

void pins_drop(struct arena *arena, struct span span)
{
	unsigned long index, dropped = 0;
	struct page *page;

	xa_for_each_range(&arena->pins, index, page, span.first, span_last(span)) {
		xa_erase(&arena->pins, index);
		unpin_user_page(page);
		dropped++;
		cond_resched();
	}
	if (!dropped)
		return;
	/* In this order, the user's total is never less than what it has pinned. */
	exports_uncover(arena, span);
	account_refund_pages(arena->pinner, dropped);
	WRITE_ONCE(arena->pinned, arena->pinned - dropped);
	if (!arena->pinned) {
		account_put(arena->pinner);
		arena->pinner = NULL;
	}
}

int unpin_ioctl(struct arena *arena, struct accelmem_unpin __user *argument)
{
	struct accelmem_unpin request;
	struct span span;
	int error;

	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if (request.flags || request.reserved)
		return -EINVAL;
	error = arena_span(arena, request.offset, request.length, &span) ?:
		mutex_lock_killable(&arena->pin_lock);
	if (error)
		return error;
	pins_drop(arena, span);
	mutex_unlock(&arena->pin_lock);
	return 0;
}

/* Whether the owner's pins cover the export's span, and if it has pages yet, those very pages. */
bool pins_cover(struct arena *arena, const struct export *export)
{
	if (arena->pinner != export->owner)
		return false;
	for (unsigned long i = 0; i < export->span.count; i++) {
		struct page *page = xa_load(&arena->pins, export->span.first + i);

		if (!page || (export->pages && page != export->pages[i]))
			return false;
		cond_resched();
	}
	return true;
}

/* Finds the first run from the cursor, which is a page's index. Returns 1, 0 or an error. */
int pins_next(struct arena *arena, u64 *cursor, struct accelmem_entry *entry)
{
	unsigned long first = *cursor, end;
	bool found;

	if (mutex_lock_killable(&arena->pin_lock))
		return -EINTR;
	found = xa_find(&arena->pins, &first, ULONG_MAX, XA_PRESENT);
	if (found) {
		for (end = first + 1; xa_load(&arena->pins, end); end++)
			cond_resched();
		*entry = (struct accelmem_entry){
			.offset = first << PAGE_SHIFT,
			.length = (end - first) << PAGE_SHIFT,
		};
		*cursor = end;
	}
	mutex_unlock(&arena->pin_lock);
	return found;
}
