// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Long-term pins on a memfd's pages. They are found through the caller's mapping, since 6.1 has no
 * way to pin by file, and then checked against the file, since the mapping may change at any time.
 */
#include <linux/overflow.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "driver/internal.h"

/* The fast path runs with interrupts off. */
#define BATCH_PAGES 4096UL

/* Checks what arena_span() does not. */
int pages_check(u64 address, u64 length)
{
	u64 end;

	if (check_add_overflow(address, length, &end))
		return -EOVERFLOW;
	if (!PAGE_ALIGNED(address))
		return -EINVAL;
	return length > ACCELMEM_MAX_LENGTH ? -E2BIG : 0;
}

static bool are_in_file(struct page **pages, int count, const struct inode *inode, pgoff_t first)
{
	for (int i = 0; i < count; i++) {
		struct folio *folio = page_folio(pages[i]);

		if (READ_ONCE(folio->mapping) != inode->i_mapping ||
		    folio->index + folio_page_idx(folio, pages[i]) != first + i)
			return false;
	}
	return true;
}

/* Returns how many it pinned, which is at least one, or an error. */
static int pin_batch(const struct inode *inode, struct span span, u64 address, struct page **pages)
{
	int got;

	if (fatal_signal_pending(current))
		return -EINTR;
	got = pin_user_pages_fast(address, min(span.count, BATCH_PAGES),
				  FOLL_WRITE | FOLL_LONGTERM, pages);
	if (got == -ENOMEM || got == -EINTR)
		return got;
	if (got <= 0)
		return -EFAULT;
	if (!are_in_file(pages, got, inode, span.first)) {
		unpin_user_pages(pages, got);
		return -EFAULT;
	}
	return got;
}

/* Pins all of the span or none. The caller has paid for the array, which pages_unpin() frees. */
struct page **pages_pin(const struct arena *arena, struct span span, u64 address)
{
	struct page **pages;
	int got;

	pages = kvmalloc_array(span.count, sizeof(*pages), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!pages)
		return ERR_PTR(-ENOMEM);
	for (unsigned long done = 0; done < span.count; done += got) {
		struct span rest = { span.first + done, span.count - done };

		got = pin_batch(arena->inode, rest, address + done * PAGE_SIZE, pages + done);
		if (got < 0) {
			pages_unpin(pages, done, false);
			return ERR_PTR(got);
		}
		cond_resched();
	}
	return pages;
}

/* What a device may have written must be marked dirty, or reclaim could prefer a stale copy. */
void pages_unpin(struct page **pages, unsigned long count, bool dirty)
{
	for (unsigned long done = 0; done < count; done += BATCH_PAGES) {
		unpin_user_pages_dirty_lock(pages + done, min(count - done, BATCH_PAGES), dirty);
		cond_resched();
	}
	kvfree(pages);
}

/* Only meaningful once they are pinned, since pinning moves pages out of movable zones. */
int pages_node(struct page **pages, unsigned long count)
{
	int node = page_to_nid(pages[0]);

	for (unsigned long i = 1; i < count; i++) {
		if (page_to_nid(pages[i]) != node)
			return ACCELMEM_NO_NODE;
		cond_resched();
	}
	return node;
}
