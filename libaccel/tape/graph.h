/* What the tapes remember, and when they forget it.
 *
 * A tape is a list of entries. An entry is an op or a watched tensor, and has a node for each
 * output. An identity, which a handle shares with its saved copies, lists its nodes: one on each
 * tape that tracks it. So recording and releasing look nothing up, and touch no tape that is not
 * involved.
 *
 * Except where noted, the functions here need the graph's lock. */
#ifndef ACCEL_TAPE_GRAPH_H
#define ACCEL_TAPE_GRAPH_H

#include "tape/lock.h"

struct identity {
    struct tensor_identity base;
    /* The original while it lasts, and the handles that it was lent to. The acq_rel decrement pairs
     * with itself, and with the acquire load of a last handle. */
    _Atomic size_t handles;
    /* Changed under the lock. Relaxed, with no partner: without the lock it is only a hint. */
    _Atomic(struct node *) nodes;
    bool is_variable;
};

struct node {
    struct entry *entry;
    struct identity *identity; /* NULL once no handle leads here */
    struct node *next;         /* in the identity's list */
    bool held;                 /* whether a handle counts among the entry's references */
    bool used;                 /* whether an op has ever consumed it */
    bool is_variable;
    uint64_t source_of; /* the latest plan that it was a source of */
};

/* A plan's notes on an entry, which are stale unless `plan` is its own number. */
struct visit {
    uint64_t plan;
    size_t next_input;
    size_t first_slot;
    bool runs;
};

struct entry {
    accel_tape *tape;
    struct entry *newer, *older;
    struct entry *link;      /* for whichever list or stack the lock's holder is working through */
    struct closure *closure; /* NULL for a watched tensor */
    size_t references;       /* held outputs, and other entries' inputs */
    size_t input_count, output_count;
    struct node **inputs; /* NULL where this tape did not track the input */
    struct visit visit;
    struct node outputs[];
};

struct accel_tape {
    accel_context *context; /* or NULL */
    struct entry *newest;
    uint64_t recorder;                            /* the graph_thread that it records, or 0 */
    accel_tape *next_recording, **recording_link; /* a list of all that have a recorder */
    uint64_t plans;                               /* how many have been made */
    enum { TAPE_RUNNING, TAPE_PAUSED, TAPE_ENDED } state;
    bool persistent, watches_variables;
    bool used_up; /* and then it records in no state */
};

/* The tensor's node on the tape, or NULL. */
struct node *graph_find(const accel_tape *tape, const accel_tensor *tensor);

/* Needs no lock. */
static inline struct identity *identity_of(const accel_tensor *tensor)
{
    /* Pairs with the releases that attach one, in graph.c. */
    return (struct identity *)atomic_load_explicit(&tensor->identity, memory_order_acquire);
}

/* The identity at `place`, which gets one with one handle if it has none. Needs no lock. */
struct identity *identity_ensure(_Atomic(struct tensor_identity *) *place, bool is_variable);

/* For a handle that has no identity and that no other thread has: gives it a new one, or lends it
 * one. They need no lock. */
accel_status identity_attach(accel_tensor *handle);
void identity_lend(struct identity *identity, accel_tensor *handle);

accel_status graph_watch(accel_tape *tape, accel_tensor *tensor);

/* Adds an entry to each tape that is recording this thread and tracks an input, or on failure to
 * none. It takes over a reference to the closure. */
accel_status graph_record(struct closure *closure, accel_tensor *const *inputs,
                          accel_tensor *const *outputs);

/* Removes all the tape's entries. */
void graph_clear(accel_tape *tape);

#endif
