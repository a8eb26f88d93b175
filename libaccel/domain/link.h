/* A member's connection to its domain's daemon, which outlasts any one daemon. */
#ifndef ACCEL_DOMAIN_LINK_H
#define ACCEL_DOMAIN_LINK_H

#include <pthread.h>

#include "base/wire.h"

/* What makes a process a member. It is alive, to every daemon, while `memory` is open or mapped. */
struct membership {
    uint32_t member;
    uint32_t intent_page; /* the first */
    int socket;
    int memory;
    int presence; /* holds a lock that tells a new daemon to wait for this memory */
};

#define NO_MEMBERSHIP ((struct membership){.socket = -1, .memory = -1, .presence = -1})

struct link {
    struct runtime_folder folder;
    char domain[DOMAIN_NAME_BYTES];
    bool autostart;
    const struct accel_shm_header *header; /* set by the owner, once it has mapped the memory */
    pthread_mutex_t lock;                  /* one call at a time; guards the fields below */
    struct membership self;
    struct unsent_close *unsent; /* for the next daemon */
    struct held_window *windows; /* the same */
    bool leaving;
    bool has_keeper;
    pthread_t keeper;
    /* The socket that the keeper polls, or -1. Only the keeper changes this, or closes it once it
     * has been replaced: poll() sleeps on the socket that it first finds, but checks whichever has
     * the number when it wakes, and so would miss the hangup and sleep on for good. */
    int watched;
};

/* Joins the domain, or makes an anonymous one for a NULL name. Call link_leave() whatever the
 * result. */
accel_status link_join(struct link *link, const char *domain, bool autostart,
                       const struct accel_msg_join *request);

/* Starts the thread that replaces the daemon if it dies. */
accel_status link_start_keeper(struct link *link);

/* For a fork's child, which that thread did not come along to, before it closes `self`. */
void link_forget_keeper(struct link *link);

/* Makes the call, repeating it to a new daemon if this one dies, and for a while if the daemon is
 * not ready. */
accel_status link_call(struct link *link, struct wire_call *call);

/* Gets the GPU segment in a window from the daemon, and attaches to it. The link owns the
 * descriptor, and gives it to any later daemon, until link_drop_window(). */
accel_status link_fetch_window(struct link *link, uint32_t window, struct accel_msg_range *range,
                               int *descriptor);
void link_drop_window(struct link *link, uint32_t window);

/* For a fork's child: closes them all. */
void link_forget_windows(struct link *link);

/* Closes an open name. If there is no daemon now, the next one is told. */
void link_close_name(struct link *link, uint32_t handle);

/* Ends the membership and frees everything. */
void link_leave(struct link *link);

static inline bool link_is_stopped(const struct link *link)
{
    /* Pairs with the daemon's store, which comes before it rings the bells and hangs up. */
    return atomic_load(&link->header->stopped);
}

/* UNAVAILABLE if the domain has been stopped. */
accel_status link_check_running(const struct link *link);

/* For a fork, with link->lock held: makes a membership for the child, and calls in its name. */
accel_status link_join_child(struct link *link, struct membership *child);
accel_status link_call_as(struct link *link, struct membership *as, struct wire_call *call);

/* Closes this process's descriptors, without a word to the daemon. */
void membership_close(struct membership *membership);

#endif
