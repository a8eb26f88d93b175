/* Debug info: how a tensor lies in memory, where that memory is, and who holds it. */
#ifndef ACCEL_DEBUG_H
#define ACCEL_DEBUG_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

/* These four take a few nanoseconds, and give 0 on failure. */

/* Names the tensor's storage, by the same number in every process, and is never 0. Views and
 * sharing copies have one id. Like an inode's number, it is used again once the storage is free. */
uint64_t accel_tensor_storage_id(const accel_tensor *tensor);

/* The size of the tensor's own elements, without gaps. A variant's is that of its references. */
uint64_t accel_tensor_logical_bytes(const accel_tensor *tensor);

/* The size of the whole block that the tensor keeps alive. */
uint64_t accel_tensor_reserved_bytes(const accel_tensor *tensor);

/* How much of that block is a device's padding. */
uint64_t accel_tensor_padding_bytes(const accel_tensor *tensor);

/* A snapshot, which holds nothing, never changes, and outlives the tensor and its context. */
typedef struct accel_debug_info accel_debug_info;

/* The caller frees the result. It stops nobody and waits for no GPU, so a reference that moves
 * meanwhile may be missed or seen twice. Its time grows with the domain's tensors and the storage's
 * pages, which it maps. FAILED_PRECONDITION in a fork's child that is no member. */
accel_debug_info *accel_tensor_debug_info(const accel_tensor *tensor);

/* Frees the snapshot and its texts. */
void accel_debug_info_free(accel_debug_info *info);

/* For a NULL snapshot, or an index out of range, the rest set INVALID_ARGUMENT and give -1 where
 * the result is signed and otherwise zero. Text belongs to the snapshot. */

/* All of it in lines for a person, with users' names escaped for a terminal. */
const char *accel_debug_info_text(const accel_debug_info *info);

/* The shape on the device: fully padded, and with the slowest dimension first. A scalar and a
 * variant have none, and a complex number is one element. Each dimension has the tensor's axis that
 * it stands for, which differs from its index only for a view, such as a transposed one. */
int accel_debug_info_ndim(const accel_debug_info *info);
int64_t accel_debug_info_dim(const accel_debug_info *info, int index);
int accel_debug_info_axis(const accel_debug_info *info, int index);

/* How the elements lie in their block. */
typedef enum accel_layout {
    ACCEL_LAYOUT_DENSE = 1,   /* row-major, without gaps */
    ACCEL_LAYOUT_PADDED = 2,  /* the leading corner of a row-major array of the device's shape */
    ACCEL_LAYOUT_STRIDED = 3, /* any other view */
    ACCEL_LAYOUT_VARIANT = 4  /* references to items, each of which has debug info of its own */
} accel_layout;

/* The tensor's layout, dtype and device. */
accel_layout accel_debug_info_layout(const accel_debug_info *info);
accel_dtype accel_debug_info_dtype(const accel_debug_info *info);
const char *accel_debug_info_device(const accel_debug_info *info); /* its name */

/* Of the elements: ACCEL_OK if they were ready, TIMED_OUT if a GPU had yet to write them, and
 * DATA_LOSS if it never will. */
accel_status accel_debug_info_status(const accel_debug_info *info);

/* As the tensor's own. */
uint64_t accel_debug_info_storage_id(const accel_debug_info *info);
uint64_t accel_debug_info_logical_bytes(const accel_debug_info *info);
uint64_t accel_debug_info_reserved_bytes(const accel_debug_info *info);
uint64_t accel_debug_info_padding_bytes(const accel_debug_info *info);

/* The NUMA nodes on which the kernel says that the block's pages are, lowest first, and how much is
 * on each. There are none on a GPU, or where there are several nodes and the kernel will not say.
 */
size_t accel_debug_info_node_count(const accel_debug_info *info);
int accel_debug_info_node(const accel_debug_info *info, size_t index);
uint64_t accel_debug_info_node_bytes(const accel_debug_info *info, size_t index);

/* The size of the block's pages, in bytes. On a GPU it is the driver's granularity, or 0 if this
 * process has not used that GPU. */
uint64_t accel_debug_info_page_size(const accel_debug_info *info);

/* What the kernel may do with a block's pages. */
typedef enum accel_pin_state {
    ACCEL_PAGES_UNLOCKED = 1, /* they may be swapped out */
    ACCEL_PAGES_LOCKED = 2,   /* they stay in memory, but the kernel may move them */
    ACCEL_PAGES_PINNED = 3    /* they stay where they are, as a GPU's always do */
} accel_pin_state;

/* That of the tensor's block. */
accel_pin_state accel_debug_info_pin_state(const accel_debug_info *info);

/* What can hold a storage. */
typedef enum accel_holder_kind {
    ACCEL_HOLDER_MEMBER = 1,   /* through its handles, tapes and private variables */
    ACCEL_HOLDER_CHANNEL = 2,  /* in its queue */
    ACCEL_HOLDER_VARIABLE = 3, /* a named one */
    ACCEL_HOLDER_VARIANT = 4,  /* which has holders in turn */
    ACCEL_HOLDER_VIEW = 5,     /* a layout that is in a channel, variable or variant; likewise */
    ACCEL_HOLDER_EXPORT = 6,   /* dma-bufs */
    ACCEL_HOLDER_SERVICE = 7,  /* calls' arguments and results */
    ACCEL_HOLDER_REPLICA = 8,  /* of the variable with that name */
    ACCEL_HOLDER_GROUP = 9,    /* what its ranks offer, and their result */
    ACCEL_HOLDER_UNKNOWN = 10  /* references on the move, or a dead member's that await repair */
} accel_holder_kind;

/* One holder. Its name belongs to the snapshot. */
typedef struct accel_holder {
    size_t size; /* the caller sets this */
    accel_holder_kind kind;
    int depth;           /* 0 if it holds the storage itself; else 1 more than what it holds */
    uint64_t held_id;    /* the storage id of what it holds */
    uint64_t own_id;     /* a variant's or view's own; else 0 */
    uint64_t references; /* how many it has to that */
    /* A member's address space, an object's name or the first key in a dict; else "". It is as the
     * user gave it, not escaped. */
    const char *name;
    int64_t index;    /* the first position in a variant; else -1 */
    int64_t pid;      /* a member's, in its own pid namespace; else 0 */
    uint64_t handles; /* if the member is the tensor's context, its handles on that; else 0 */
} accel_holder;

/* The number of holders, and each in turn: each variant and view is followed by its own. One
 * that is reached in several ways has its holders listed only the first time. */
size_t accel_debug_info_holder_count(const accel_debug_info *info);
accel_status accel_debug_info_holder(const accel_debug_info *info, size_t index,
                                     accel_holder *holder);

ACCEL_END_DECLS

#endif
