/* Releases that must wait for a stream, and the thread that finishes them.
 *
 * That thread starts with the context's first stream. It also looks after the streams: it releases
 * one that waits for a dead member, and notices a fault, after which a timeline would stand still.
 */
#ifndef ACCEL_DOMAIN_DEFERRED_H
#define ACCEL_DOMAIN_DEFERRED_H

#include <accel/context.h>
#include <pthread.h>
#include <stdatomic.h>

struct hold;

/* From malloc. */
struct deferral {
    struct deferral *next;
    uint64_t until;    /* a point of one of the context's streams */
    struct hold *hold; /* with one handle's count to give up then; or NULL, and */
    uint64_t awaited;  /* another member's point, for which that stream waits first */
};

struct deferred {
    pthread_mutex_t lock; /* taken before the context's */
    pthread_cond_t wake;
    struct deferral *first, **end;
    /* Of those with holds. Written under the lock; others read them only as hints. */
    _Atomic uint64_t count, bytes;
    bool is_closed; /* the thread must never be the one to end the context */
    bool is_dozing;
    bool is_over;
    bool has_thread;
    pthread_t thread;
};

void deferred_init(struct deferred *deferred);
accel_status deferred_start(accel_context *context);

/* Takes over a list. In a closed context it waits, and releases the holds itself. */
void deferred_add(accel_context *context, struct deferral *list);

/* Gives up the last handle's count on a hold that a stream has read, now or when that is safe. */
void deferred_release_read(accel_context *context, struct hold *hold);

/* Releases what is due, and says whether there was any. */
bool deferred_collect(accel_context *context);

/* Waits for all that is deferred now, and releases it. */
void deferred_finish(accel_context *context);

/* If deferrals are all that share the caller's handle's hold, waits for them and releases them. */
void deferred_finish_hold(accel_context *context, const struct hold *hold);

/* Waits while more is deferred than a thread may be ahead of its GPU by. */
enum { RUN_AHEAD_BLOCKS = 1024, RUN_AHEAD_BYTES = 256 << 20 };
void deferred_throttle(accel_context *context);

/* For accel_context_close(), and then for the context's end. */
void deferred_close(accel_context *context);
void deferred_destroy(accel_context *context);

/* For a fork's child, which was made with the lock held. What was deferred is the parent's. */
void deferred_after_fork(accel_context *context);

#endif
