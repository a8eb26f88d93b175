// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* /dev/accelmem, and the attachment of its descriptors to memfds. */
#include <linux/file.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/path.h>
#include <linux/poll.h>
#include <linux/sched/signal.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "driver/internal.h"

static_assert(sizeof(unsigned long) == sizeof(u64), "offsets and ids index xarrays");

struct attachment {
	struct mutex lock;	/* for attaching */
	struct arena *arena;
	struct path memfd;	/* keeps the file and so the arena, but nobody's description */
};

static struct arena *arena_of(const struct file *file)
{
	const struct attachment *attachment = file->private_data;

	/* Pairs with attach(). */
	return smp_load_acquire(&attachment->arena);
}

static int attach(struct attachment *attachment, struct file *memfd)
{
	struct inode *inode = file_inode(memfd);
	struct arena *arena;

	if (attachment->arena)
		return -EISCONN;
	/* Of all tmpfs files only memfds can be sealed, and they can never get a name. */
	if (!shmem_mapping(inode->i_mapping) || !(READ_ONCE(SHMEM_I(inode)->seals) & F_SEAL_SHRINK))
		return -EMEDIUMTYPE;
	if (!(memfd->f_mode & FMODE_READ) || !(memfd->f_mode & FMODE_WRITE))
		return -EACCES;
	arena = arena_for(inode);
	if (IS_ERR(arena))
		return PTR_ERR(arena);
	attachment->memfd = memfd->f_path;
	path_get(&attachment->memfd);
	/* Pairs with arena_of(). */
	smp_store_release(&attachment->arena, arena);
	return 0;
}

static int attach_ioctl(struct attachment *attachment, struct accelmem_attach __user *argument)
{
	struct accelmem_attach request;
	struct file *memfd;
	int error;

	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if (request.version != ACCELMEM_VERSION)
		return -EPROTONOSUPPORT;
	if (request.flags || request.reserved)
		return -EINVAL;
	memfd = fget(request.memfd);
	if (!memfd)
		return -EBADF;
	mutex_lock(&attachment->lock);
	error = attach(attachment, memfd);
	mutex_unlock(&attachment->lock);
	fput(memfd);
	return error;
}

static int info_ioctl(struct arena *arena, struct accelmem_info __user *argument)
{
	struct accelmem_info info = {
		.version = ACCELMEM_VERSION,
		.user_charged_bytes = account_current_bytes(),
	};

	if (arena) {
		info.pinned_bytes = READ_ONCE(arena->pinned) << PAGE_SHIFT;
		mutex_lock(&arena->lock);
		info.live_exports = arena->live;
		info.released_exports = arena->released;
		mutex_unlock(&arena->lock);
	}
	return copy_to_user(argument, &info, sizeof(info)) ? -EFAULT : 0;
}

static int list_ioctl(struct arena *arena, struct accelmem_list __user *argument,
		      int (*next)(struct arena *arena, u64 *cursor, struct accelmem_entry *entry))
{
	struct accelmem_entry __user *entries;
	struct accelmem_entry entry;
	struct accelmem_list list;

	if (copy_from_user(&list, argument, sizeof(list)))
		return -EFAULT;
	if (list.flags || list.reserved || !list.capacity)
		return -EINVAL;
	entries = u64_to_user_ptr(list.entries);
	for (list.count = 0; list.count < list.capacity; list.count++) {
		int found = next(arena, &list.cursor, &entry);

		if (found < 0)
			return found;
		if (!found)
			break;
		if (copy_to_user(&entries[list.count], &entry, sizeof(entry)))
			return -EFAULT;
		cond_resched();
	}
	return copy_to_user(argument, &list, sizeof(list)) ? -EFAULT : 0;
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long address)
{
	void __user *argument = (void __user *)address;
	struct arena *arena = arena_of(file);

	switch (command) {
	case ACCELMEM_INFO:
		return info_ioctl(arena, argument);
	case ACCELMEM_ATTACH:
		return attach_ioctl(file->private_data, argument);
	case ACCELMEM_PIN:
		return arena ? pin_ioctl(arena, argument) : -ENOTCONN;
	case ACCELMEM_UNPIN:
		return arena ? unpin_ioctl(arena, argument) : -ENOTCONN;
	case ACCELMEM_EXPORT:
		return arena ? export_ioctl(arena, argument) : -ENOTCONN;
	case ACCELMEM_ACKNOWLEDGE:
		return arena ? acknowledge_ioctl(arena, argument) : -ENOTCONN;
	case ACCELMEM_LIST_PINS:
		return arena ? list_ioctl(arena, argument, pins_next) : -ENOTCONN;
	case ACCELMEM_LIST_EXPORTS:
		return arena ? list_ioctl(arena, argument, exports_next) : -ENOTCONN;
	default:
		return -ENOTTY;
	}
}

static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct arena *arena = arena_of(file);

	return arena ? ring_mmap(arena, vma) : -ENOTCONN;
}

static __poll_t device_poll(struct file *file, struct poll_table_struct *table)
{
	struct arena *arena = arena_of(file);

	return arena ? ring_poll(arena, file, table) : EPOLLERR;
}

static int device_open(struct inode *inode, struct file *file)
{
	struct attachment *attachment = kzalloc(sizeof(*attachment), GFP_KERNEL_ACCOUNT);

	if (!attachment)
		return -ENOMEM;
	mutex_init(&attachment->lock);
	file->private_data = attachment;
	return nonseekable_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
	struct attachment *attachment = file->private_data;

	if (attachment->arena)
		path_put(&attachment->memfd);
	kfree(attachment);
	return 0;
}

static const struct file_operations device_ops = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.unlocked_ioctl = device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = device_mmap,
	.poll = device_poll,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "accelmem",
	.fops = &device_ops,
};

static int __init accelmem_init(void)
{
	int error = arenas_init();

	if (error)
		return error;
	error = misc_register(&device);
	if (error)
		arenas_exit();
	return error;
}
module_init(accelmem_init);

static void __exit accelmem_exit(void)
{
	misc_deregister(&device);
	arenas_exit();
}
module_exit(accelmem_exit);

MODULE_DESCRIPTION("Long-term pins and dma-buf exports for ranges of a memfd");
MODULE_AUTHOR("The accel authors");
MODULE_LICENSE("Dual MIT/GPL");
