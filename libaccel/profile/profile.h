/* A profile, shared by the files of this layer. */
#ifndef ACCEL_PROFILE_PROFILE_H
#define ACCEL_PROFILE_PROFILE_H

#include <pthread.h>
#include <semaphore.h>

#include "base/error.h"
#include "profile/journal.h"
#include "profile/ledger.h"

/* What a profile has in one process. A fork's child starts it afresh. */
struct stint {
    int64_t begin_ns, end_ns; /* the end is 0 while it runs */
    uint64_t events;
    struct journal journal;    /* opened by the first event */
    struct error_trap failure; /* the first that could not be returned to anyone */
    /* With a folder, from the first event on: the files' path, less its suffix, and the thread that
     * renews the reports until the semaphore is posted. */
    char *stem;
    bool has_reporter;
    pthread_t reporter;
    sem_t stop;
};

struct accel_profile {
    char *folder; /* absolute, or NULL */
    size_t timeline_events;
    /* The hooks' lock guards the rest. */
    accel_hook *hook; /* NULL once it is being stopped */
    unsigned fork_count;
    struct ledger ledger;
    struct stint stint;
};

/* As the public functions, but these leave the error unreported. */
accel_profile *profile_start(const accel_profile_options *options);
accel_snapshot *profile_snapshot(accel_profile *profile);

/* files.c */

/* The absolute path of a folder that exists and may be written, for the caller to free. */
char *files_prepare_folder(const char *folder);

/* Under the lock: opens the journal in a file, and starts the reporter. */
accel_status files_begin(accel_profile *profile);

/* Once the hook is gone: ends the reporter, and writes the last reports. */
accel_status files_end(accel_profile *profile);

#endif
