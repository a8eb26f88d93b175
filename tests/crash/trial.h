/* One trial: a victim is stopped at one step, meets its fate while the peer works, and then the
 * domain must be sound. The process ends if it is not. */
#ifndef TESTS_CRASH_TRIAL_H
#define TESTS_CRASH_TRIAL_H

#include "tests/crash/operations.h"
#include "tests/crash/tracer.h"

enum fate {
    FATE_KILLED,
    FATE_RESUMED,      /* after the peer has worked */
    FATE_KILLED_LATER, /* the same, but only for a few instructions, which may be its recovery */
    FATES
};

struct series {
    const struct scenario *scenario;
    bool expects_leaks; /* the daemon does not repair, so a leak is counted instead of fatal */
    uint64_t random;
    struct path member_path;
    struct path daemon_path;
    uint64_t leaks;
};

/* Sets up the stage, and records the paths. Returns the one that trials stop on. */
const struct path *series_begin(struct series *series);

/* False if the victim strayed from the path, and met its fate at the end instead. */
bool trial_run(struct series *series, size_t step, enum fate fate);

#endif
