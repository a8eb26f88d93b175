// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * An arena lasts as long as its memfd. A reference to the file would keep it alive for ever, and
 * its holder's locks too. So the arena is an fsnotify mark that asks for no events: the kernel
 * takes the mark away when the last user of the file has gone.
 */
#include <linux/hashtable.h>
#include <linux/module.h>
#include <linux/overflow.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "driver/internal.h"

/* The ring, and a page for the arena and its mark's connector. */
#define ARENA_COST (PAGE_ALIGN(sizeof(struct accelmem_ring)) + PAGE_SIZE)

static struct fsnotify_group *watchers;
static DEFINE_MUTEX(arenas_lock);
static DEFINE_HASHTABLE(arenas, 8);

static void arena_free(struct kref *refs)
{
	struct arena *arena = container_of(refs, struct arena, refs);
	struct export *export;
	unsigned long id;

	/* These have been released, and nobody is left to acknowledge them. */
	xa_for_each(&arena->exports, id, export) {
		export_free(export);
		cond_resched();
	}
	xa_destroy(&arena->exports);
	vfree(arena->ring);
	account_refund_kernel(arena->creator, ARENA_COST);
	account_put(arena->creator);
	kfree(arena);
}

void arena_put(struct arena *arena)
{
	kref_put(&arena->refs, arena_free);
}

/* Called by the file's last user, before the inode is freed. Nobody is attached. */
static void memfd_gone(struct fsnotify_mark *mark, struct fsnotify_group *group)
{
	struct arena *arena = container_of(mark, struct arena, mark);

	mutex_lock(&arenas_lock);
	hash_del(&arena->hash_link);
	mutex_unlock(&arenas_lock);

	mutex_lock(&arena->pin_lock);
	pins_drop(arena, (struct span){ 0, ULONG_MAX });
	mutex_unlock(&arena->pin_lock);
}

/* Called a little later, by a worker that arenas_exit() waits for. */
static void mark_freed(struct fsnotify_mark *mark)
{
	arena_put(container_of(mark, struct arena, mark));
	module_put(THIS_MODULE);
}

static const struct fsnotify_ops watcher_ops = {
	.freeing_mark = memfd_gone,
	.free_mark = mark_freed,
};

static struct arena *arena_alloc(struct inode *inode, struct account *creator)
{
	struct arena *arena = kzalloc(sizeof(*arena), GFP_KERNEL_ACCOUNT);

	if (!arena)
		return NULL;
	arena->ring = vmalloc_user(sizeof(*arena->ring));
	if (!arena->ring) {
		kfree(arena);
		return NULL;
	}
	kref_init(&arena->refs);
	arena->inode = inode;
	arena->creator = creator;
	mutex_init(&arena->pin_lock);
	mutex_init(&arena->lock);
	xa_init_flags(&arena->pins, XA_FLAGS_ACCOUNT);
	xa_init_flags(&arena->exports, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&arena->in_ring);
	INIT_LIST_HEAD(&arena->waiting);
	init_waitqueue_head(&arena->readable);
	return arena;
}

/* Hands the arena over to its inode, or frees it. */
static int arena_watch(struct arena *arena)
{
	int error;

	__module_get(THIS_MODULE);
	fsnotify_init_mark(&arena->mark, watchers);
	error = fsnotify_add_inode_mark(&arena->mark, arena->inode, 0);
	if (!error)
		hash_add(arenas, &arena->hash_link, (unsigned long)arena->inode);
	fsnotify_put_mark(&arena->mark);
	return error;
}

static struct arena *arena_create(struct inode *inode)
{
	struct account *creator = account_get_current();
	struct arena *arena;
	int error;

	if (!creator)
		return ERR_PTR(-ENOMEM);
	error = account_charge_kernel(creator, ARENA_COST);
	if (error)
		goto put_account;
	arena = arena_alloc(inode, creator);
	if (!arena) {
		error = -ENOMEM;
		goto refund;
	}
	error = arena_watch(arena);
	return error ? ERR_PTR(error) : arena;

refund:
	account_refund_kernel(creator, ARENA_COST);
put_account:
	account_put(creator);
	return ERR_PTR(error);
}

static struct arena *arena_find(const struct inode *inode)
{
	struct arena *arena;

	hash_for_each_possible(arenas, arena, hash_link, (unsigned long)inode)
		if (arena->inode == inode)
			return arena;
	return NULL;
}

/* Finds or makes the memfd's arena, which is valid while the caller holds the file's dentry. */
struct arena *arena_for(struct inode *inode)
{
	struct arena *arena;

	mutex_lock(&arenas_lock);
	arena = arena_find(inode) ?: arena_create(inode);
	mutex_unlock(&arenas_lock);
	return arena;
}

/* Checks a range from user space. The seal keeps the answer true. */
int arena_span(const struct arena *arena, u64 offset, u64 length, struct span *span)
{
	u64 end;

	if (check_add_overflow(offset, length, &end))
		return -EOVERFLOW;
	if (!length || !PAGE_ALIGNED(offset | length) || end > i_size_read(arena->inode))
		return -EINVAL;
	*span = (struct span){ offset >> PAGE_SHIFT, length >> PAGE_SHIFT };
	return 0;
}

int arenas_init(void)
{
	watchers = fsnotify_alloc_group(&watcher_ops, 0);
	return PTR_ERR_OR_ZERO(watchers);
}

void arenas_exit(void)
{
	fsnotify_wait_marks_destroyed();
	fsnotify_put_group(watchers);
}
