/* What victims do, and which part of it is traced. */
#ifndef TESTS_CRASH_OPERATIONS_H
#define TESTS_CRASH_OPERATIONS_H

#include "tests/crash/listener.h"
#include "tests/crash/marks.h"
#include "tests/crash/stage.h"

/* What the peer does besides its usual work, for an operation that needs another party. */
struct counterpart {
    void (*begin)(void);           /* before the victim starts */
    void (*meanwhile)(void);       /* while it is stopped */
    void (*end)(bool victim_died); /* once it has gone */
};

struct operation {
    void (*prepare)(void);
    void (*perform)(void);  /* the marked stretch */
    void (*conclude)(void); /* checks the outcome; may be NULL */
    unsigned may_lose;      /* messages that a death may take along */
    bool is_overtaken;      /* the peer leaves the queue full */
    bool has_audience;      /* see audience.h */
    enum listener listener;
    const struct counterpart *counterpart; /* may be NULL */
};

enum cue {
    CUE_OPERATION,    /* the member performs its operation */
    CUE_MEMBER_DEATH, /* it is killed halfway through */
    CUE_BOTH_DEATHS,  /* and so is the daemon */
};

struct scenario {
    const char *name;
    const struct operation *operation;
    bool needs_repair; /* some death in it leaves a count too high */
    bool runs_on_gpu;  /* as well, with its payloads there */
    /* Long paths are mostly loops over tables, and the C library. In these, a full run stops at
     * each instruction only that many times, or at that many steps in all. 0 is no limit. */
    unsigned most_visits;
    unsigned most_steps;
    enum mark daemon_mark; /* what to trace in the daemon, instead of the member's operation */
    enum cue cue;          /* what brings the daemon there */
};

extern const struct scenario scenarios[];
extern const int scenario_count;

/* The body of a victim, whose argument is its operation. */
void operation_run(void *operation);

#endif
