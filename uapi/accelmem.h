/* SPDX-License-Identifier: MIT */
/* The ioctls of /dev/accelmem, which pins ranges of a memfd and exports them as dma-bufs.
 *
 * Open the device, and ACCELMEM_ATTACH that descriptor to a memfd. Pins, exports and releases
 * belong to the memfd, and not to a process or a descriptor: they stay while the memfd is open,
 * mapped or attached anywhere, and whoever attaches later finds them. After that the pins go, and
 * each export keeps just its own pages until its last importer lets go. The driver holds no open
 * description of the memfd, so it prolongs nobody's lock.
 *
 * Offsets, lengths and addresses are in bytes, and are multiples of the page size. A call that
 * fails changes nothing, but for holes that it has filled. Any call may fail with:
 *
 *   EINVAL     an unknown flag, a reserved field that is not zero, or a range that is empty, is not
 *              aligned, or ends beyond the file
 *   EOVERFLOW  a range whose end does not fit in 64 bits
 *   ENOTCONN   the descriptor is not attached
 *   ENOTTY     an unknown ioctl
 *   EFAULT, ENOMEM; EINTR, only when the caller is being killed
 *
 * Any change here that an older program would notice needs a new ACCELMEM_VERSION. */
#ifndef ACCEL_UAPI_ACCELMEM_H
#define ACCEL_UAPI_ACCELMEM_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define ACCELMEM_PATH "/dev/accelmem"
#define ACCELMEM_VERSION 1

#define ACCELMEM_MAX_LENGTH (1ULL << 38) /* of one pin or export; E2BIG beyond it */
#define ACCELMEM_NO_NODE (-1)

/* Binds the descriptor to a memfd for good, and keeps that file alive as any descriptor would.
 *
 *   EPROTONOSUPPORT  the driver does not speak that version
 *   EBADF            `memfd` is not open
 *   EMEDIUMTYPE      it is not a memfd of ordinary memory, sealed with F_SEAL_SHRINK
 *   EACCES           it is not open for both reading and writing
 *   EISCONN          the descriptor is attached already
 *   ENOSPC           the user has used up the module's max_user_kib */
struct accelmem_attach {
    __u32 version; /* ACCELMEM_VERSION */
    __s32 memfd;
    __u32 flags; /* none yet */
    __u32 reserved;
};

/* Pins a range, so that the kernel neither moves nor evicts its pages. Pins do not nest: pages that
 * are pinned already stay so and cost nothing more, which makes the call safe to repeat. The rest
 * are charged to the caller's real user, whose total over all processes (with io_uring's buffers)
 * must fit the caller's RLIMIT_MEMLOCK, unless it has CAP_IPC_LOCK.
 *
 * A pin does not stop anyone from punching a hole, which leaves it holding pages that the file no
 * longer has. So unpin first.
 *
 *   EDQUOT  over RLIMIT_MEMLOCK
 *   EXDEV   once pinned, some page was not on `node`
 *   EFAULT  `address` is not a shared, writable mapping of that range of the memfd
 *   EPERM   the memfd has pins that are charged to another user */
struct accelmem_pin {
    __u64 offset;
    __u64 length;
    __u64 address;    /* where the caller has `offset` mapped; not used after the call */
    __s32 node;       /* the NUMA node that every page must be on, or ACCELMEM_NO_NODE */
    __s32 found_node; /* out: the node that they are all on, or ACCELMEM_NO_NODE for several */
    __u32 flags;      /* none yet */
    __u32 reserved;
};

/* Unpins whatever is pinned in a range, which may be part of a pin, several, or none. Exports keep
 * their pages. */
struct accelmem_unpin {
    __u64 offset;
    __u64 length;
    __u32 flags; /* none yet */
    __u32 reserved;
};

/* Importers cannot write: the dma-buf refuses writable mappings, mprotect, every DMA direction but
 * to the device, and kernel mappings, which have no read-only form. */
#define ACCELMEM_EXPORT_READ_ONLY (1U << 0)
/* Add 1 to `eventfd` on release, once the pages are unpinned and the release is recorded. That
 * happens even if the memfd has gone. */
#define ACCELMEM_EXPORT_SIGNAL (1U << 1)

/* Exports a range, and returns a close-on-exec descriptor of the new dma-buf. Exactly one release
 * follows each call that succeeds, when the last descriptor, mapping and importer have gone.
 *
 * The export pins its own pages, so the range need not be pinned. It is charged like a pin, except
 * while the same user's pins have covered all of it since it was made. Unpinning them moves the
 * charge to the export, even past the limit.
 *
 *   EDQUOT, EFAULT  as for a pin
 *   ENOSPC          the user has used up the module's max_user_kib; an export counts until its
 *                   release is acknowledged
 *   EBADF           `eventfd` is not an eventfd
 *   EMFILE          no descriptor is free */
struct accelmem_export {
    __u64 offset;
    __u64 length;
    __u64 address; /* as for a pin, and writable even for a read-only export */
    __u64 cookie;  /* the caller's own; need not be unique */
    __u64 id;      /* out: above 0, and never used again for this memfd */
    __u32 flags;   /* ACCELMEM_EXPORT_* */
    __s32 eventfd; /* 0 without ACCELMEM_EXPORT_SIGNAL */
    __u64 reserved;
};

/* The last importer has let go, and the release has not been acknowledged. */
#define ACCELMEM_ENTRY_RELEASED (1U << 31)

/* An export, or a run of pinned pages, for which all but `offset` and `length` are zero. */
struct accelmem_entry {
    __u64 offset;
    __u64 length;
    __u64 cookie;
    __u64 id;
    __u32 flags; /* the export's, and ACCELMEM_ENTRY_RELEASED */
    __u32 reserved;
};

/* Lists the exports, by id, whose release has not been acknowledged; or the longest runs of pinned
 * pages, by offset. Start with a cursor of 0, and repeat until `count` comes back 0. Whatever
 * exists throughout is listed exactly once. */
struct accelmem_list {
    __u64 cursor;   /* in and out */
    __u64 entries;  /* the address of `capacity` of struct accelmem_entry */
    __u32 capacity; /* at least 1 */
    __u32 count;    /* out */
    __u32 flags;    /* none yet */
    __u32 reserved;
};

#define ACCELMEM_RING_ENTRIES 256

/* The memfd's releases, in order. Map it from an attached descriptor at offset 0, with PROT_READ
 * and MAP_SHARED; only the driver writes to it. The descriptor polls readable while head != tail.
 *
 * To consume: load `head` with acquire ordering, act on entries[n % ACCELMEM_RING_ENTRIES] for each
 * n from `tail` up to it, and then acknowledge them. A consumer that dies before that leaves them
 * to the next one, so acting twice on an id must be harmless. Releases that find the ring full wait
 * in the driver, and enter as acknowledgements make room. */
struct accelmem_ring {
    __u64 head; /* releases that have entered */
    __u64 tail; /* releases that have been acknowledged */
    __u64 reserved[6];
    struct accelmem_entry entries[ACCELMEM_RING_ENTRIES];
};

/* Forgets the releases before `tail`. One that is not ahead of the ring's does nothing.
 *
 *   ERANGE  `tail` is beyond the ring's head */
struct accelmem_acknowledge {
    __u64 tail;
    __u32 flags; /* none yet */
    __u32 reserved;
};

/* All out. It needs no attachment, and without one the memfd's figures are zero. This structure and
 * its ioctl are the same in every version. */
struct accelmem_info {
    __u32 version;
    __u32 reserved;
    __u64 user_charged_bytes; /* what counts against the caller's RLIMIT_MEMLOCK */
    __u64 pinned_bytes;       /* of the memfd, by ACCELMEM_PIN */
    __u64 live_exports;
    __u64 released_exports; /* not yet acknowledged, in the ring or waiting for room */
};

#define ACCELMEM_IOCTL_TYPE 0xAD

#define ACCELMEM_INFO _IOR(ACCELMEM_IOCTL_TYPE, 0x40, struct accelmem_info)
#define ACCELMEM_ATTACH _IOW(ACCELMEM_IOCTL_TYPE, 0x41, struct accelmem_attach)
#define ACCELMEM_PIN _IOWR(ACCELMEM_IOCTL_TYPE, 0x42, struct accelmem_pin)
#define ACCELMEM_UNPIN _IOW(ACCELMEM_IOCTL_TYPE, 0x43, struct accelmem_unpin)
#define ACCELMEM_EXPORT _IOWR(ACCELMEM_IOCTL_TYPE, 0x44, struct accelmem_export)
#define ACCELMEM_ACKNOWLEDGE _IOW(ACCELMEM_IOCTL_TYPE, 0x45, struct accelmem_acknowledge)
#define ACCELMEM_LIST_PINS _IOWR(ACCELMEM_IOCTL_TYPE, 0x46, struct accelmem_list)
#define ACCELMEM_LIST_EXPORTS _IOWR(ACCELMEM_IOCTL_TYPE, 0x47, struct accelmem_list)

#endif
