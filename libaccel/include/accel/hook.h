/* Hook: a function of yours that is told what this process does with tensors. <accel/profile.h> is
 * built on it. While there is none, a call of the library pays one predictable branch. */
#ifndef ACCEL_HOOK_H
#define ACCEL_HOOK_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

/* Where the program called the library: an address in C, or a line of another language. */
typedef struct accel_hook_site {
    /* Within the calling instruction; NULL if unknown, or if there is a file. */
    const void *address;
    const char *file, *function; /* NULL in C */
    int line;
} accel_hook_site;

/* What has happened. Later releases may add kinds, which a hook must ignore. */
typedef enum accel_hook_event_kind {
    ACCEL_EVENT_CREATED = 1, /* a handle was made, the library's own included */
    ACCEL_EVENT_ENDED = 2, /* released or given; one that moves to other storage ends, and begins */
    ACCEL_EVENT_COPIED = 3, /* elements were copied, though the program asked for no copy */
    ACCEL_EVENT_RAN = 4,    /* an op, or another call that takes time, is over */
    ACCEL_EVENT_SENT = 5,   /* these two come before the RAN of their call */
    ACCEL_EVENT_RECEIVED = 6
} accel_hook_event_kind;

/* One event. It and its texts last until the hook returns. Fields that its kind lacks are zero, and
 * later releases may add more. */
typedef struct accel_hook_event {
    accel_hook_event_kind kind;
    /* CREATED, COPIED: the new tensor, whose elements may not be there yet. ENDED: only its address
     * still means anything. */
    const accel_tensor *tensor;
    const char *op; /* all but ENDED: "add", "recv", or "new", "share" or "view" outside any op */
    accel_hook_site site; /* all but ENDED */
    /* COPIED: the reason. RAN: the name of the channel, variable or the like, or NULL. */
    const char *detail;
    bool is_allocation;  /* CREATED: the storage is new too */
    accel_status status; /* RAN */
    uint64_t message;    /* SENT, RECEIVED: the same in both, in whichever processes they happen */
    /* On CLOCK_MONOTONIC. RAN has all three; SENT has its call's beginning, RECEIVED an end. */
    int64_t begin_ns, end_ns;
    int64_t own_ns; /* its time, less that of the calls that ran inside it */
} accel_hook_event;

/* Runs on the thread that caused the event, and never beside itself or another hook. It must not
 * wait or fork. Of the library, it may call only what gives the tensor's dtype, shape, strides,
 * device, storage id and sizes. */
typedef void accel_hook_fn(void *state, const accel_hook_event *event);

typedef struct accel_hook accel_hook;

/* From now on calls `function`, in the children of forks too, until the caller removes the result.
 * Other threads may be working. It can be told of the end of a tensor that is older than it is. */
accel_hook *accel_hook_add(accel_hook_fn *function, void *state);

/* Frees the hook. On return its function is not running, and will not run again. */
void accel_hook_remove(accel_hook *hook);

ACCEL_END_DECLS

#endif
