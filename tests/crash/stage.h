/* What a trial's victim and its peer share, and the peer's work on it. The peer is the process that
 * runs the trials, and each victim is its child. */
#ifndef TESTS_CRASH_STAGE_H
#define TESTS_CRASH_STAGE_H

#include "tests/crash/payload.h"

enum {
    SMALL_WORDS = 8,  /* nearly all payloads, so that victim and peer reuse each other's blocks */
    RARE_WORDS = 128, /* a size whose slab is mostly empty, and so can be retired */
    SEGMENT_WORDS = 1 << 18, /* the quota has room for just one of these */
    QUEUE_CAPACITY = 2,
};

extern struct stage {
    accel_channel *queue;
    accel_channel *latest; /* drops the oldest */
    accel_variable *value;
    accel_variable *counter;
    accel_variable *weight; /* unassigned, or a float64 scalar that equals its version */
} stage;

/* Joins the domain, and takes the blocks that let the peer work without the daemon. */
void stage_build(void);

/* Opens the names afresh, so that each victim takes the same path; and removes them again. */
void stage_open(void);
void stage_close(void);

/* Opens the same names in a victim that has not inherited them. */
void stage_attach(void);

/* A small payload that has been entered in the ledger. */
accel_tensor *stage_parcel(enum parcel kind);

void stage_fill(accel_channel *channel, size_t messages);
void stage_drain(accel_channel *channel);
void stage_assign(accel_tensor *value);
void stage_assign_weight(void);

/* One round of the peer's work. It laps both rings, replaces each variable, and overwrites every
 * small block that has been freed. It keeps those blocks until stage_close(), and on request also
 * the value that it replaced. It leaves that many messages in the queue. */
void peer_work(bool keeps_value, size_t leaves_queued);

#endif
