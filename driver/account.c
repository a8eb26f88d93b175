// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * What each user has taken. Pins outlive processes, so a count in the mm could be neither trusted
 * nor refunded. Pages go to the counter that io_uring uses, which keeps RLIMIT_MEMLOCK one limit.
 */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/moduleparam.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "driver/internal.h"

static unsigned int max_user_kib = SZ_128M / SZ_1K;
module_param(max_user_kib, uint, 0644);
MODULE_PARM_DESC(max_user_kib, "Kernel memory for one user's memfds and exports (default: 131072)");

struct account {
	struct list_head link;
	unsigned long refs;
	struct user_struct *user;
	atomic_long_t kernel_bytes;
};

static DEFINE_MUTEX(accounts_lock);	/* for the list, and each account's refs */
static LIST_HEAD(accounts);

static struct account *find_or_add(struct user_struct *user)
{
	struct account *account;

	list_for_each_entry(account, &accounts, link)
		if (account->user == user)
			return account;
	account = kzalloc(sizeof(*account), GFP_KERNEL_ACCOUNT);
	if (account) {
		account->user = get_uid(user);
		list_add(&account->link, &accounts);
	}
	return account;
}

/* Returns a reference, or NULL for want of memory. */
struct account *account_get_current(void)
{
	struct account *account;

	mutex_lock(&accounts_lock);
	account = find_or_add(current_user());
	if (account)
		account->refs++;
	mutex_unlock(&accounts_lock);
	return account;
}

void account_put(struct account *account)
{
	mutex_lock(&accounts_lock);
	if (--account->refs == 0) {
		WARN_ON_ONCE(atomic_long_read(&account->kernel_bytes));
		list_del(&account->link);
		free_uid(account->user);
		kfree(account);
	}
	mutex_unlock(&accounts_lock);
}

/* The privileged are counted too, so that a refund need not remember who was. */
static bool add_within(atomic_long_t *total, unsigned long amount, unsigned long limit)
{
	long old = atomic_long_read(total);

	do {
		if (amount && old + amount > limit && !capable(CAP_IPC_LOCK))
			return false;
	} while (!atomic_long_try_cmpxchg(total, &old, old + amount));
	return true;
}

int account_charge_pages(struct account *account, unsigned long count)
{
	unsigned long limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;

	return add_within(&account->user->locked_vm, count, limit) ? 0 : -EDQUOT;
}

/* For pages that are pinned already, and that something else has stopped paying for. */
void account_force_pages(struct account *account, unsigned long count)
{
	atomic_long_add(count, &account->user->locked_vm);
}

void account_refund_pages(struct account *account, unsigned long count)
{
	atomic_long_sub(count, &account->user->locked_vm);
}

int account_charge_kernel(struct account *account, size_t bytes)
{
	unsigned long limit = (unsigned long)READ_ONCE(max_user_kib) * SZ_1K;

	return add_within(&account->kernel_bytes, bytes, limit) ? 0 : -ENOSPC;
}

void account_refund_kernel(struct account *account, size_t bytes)
{
	atomic_long_sub(bytes, &account->kernel_bytes);
}

u64 account_current_bytes(void)
{
	struct user_struct *user = current_user();

	return (u64)atomic_long_read(&user->locked_vm) << PAGE_SHIFT;
}
