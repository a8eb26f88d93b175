/* Profile: which lines of this process hold memory, cause copies and take time.
 *
 *     accel_profile *profile = accel_profile_start(NULL);
 *     work();
 *     accel_snapshot *snapshot = accel_profile_snapshot(profile);
 *     char *report = accel_snapshot_report(snapshot, ACCEL_REPORT_TEXT);
 *
 * For a program that does none of this, set ACCEL_PROFILE to a folder. */
#ifndef ACCEL_PROFILE_H
#define ACCEL_PROFILE_H

#include <accel/status.h>

ACCEL_BEGIN_DECLS

typedef struct accel_profile accel_profile;

typedef struct accel_profile_options {
    size_t size;
    /* Where this process, and each child that it forks, keeps its files from its first event on: a
     * report as text and as JSON, renewed every two seconds, and its timeline's events, which are
     * there even if it is killed. The folder is made if its parent exists. NULL for no files. */
    const char *folder;
    /* How many of the latest to keep, at 128 bytes each; 65,536 by default. */
    size_t timeline_events;
} accel_profile_options;

/* The most timeline_events, and the most rows that a profile tells apart. */
enum { ACCEL_PROFILE_MAX_EVENTS = 1 << 24, ACCEL_PROFILE_MAX_ROWS = 1 << 14 };

/* Watches all threads from now on; tensors that exist already do not count. Several profiles may
 * run at once. In a fork's child it goes on with the tensors that the child inherits, and all else
 * starts from zero. The caller frees the result. Errors: for the folder, as in <accel/file.h>. */
accel_profile *accel_profile_start(const accel_profile_options *options);

/* Stops watching and writes the last reports, unless it has stopped already. Snapshots then show
 * the state at this moment. Errors: the first failure to write one of the folder's files. */
accel_status accel_profile_stop(accel_profile *profile);

/* Stops the profile if need be, and frees it. Its snapshots stay valid. */
void accel_profile_free(accel_profile *profile);

/* The profile that ACCEL_PROFILE has started, which the library stops at exit. Never free it.
 * Errors: NOT_FOUND if the variable is unset or empty; otherwise why it could not start. */
accel_profile *accel_profile_from_environment(void);

/* A profile's counts at one moment, or the difference between two such. It never changes. */
typedef struct accel_snapshot accel_snapshot;

/* What one op has done at one site. Texts are never NULL. Later releases may add fields. */
typedef struct accel_snapshot_row {
    const char *op;
    /* For code without line numbers these are "symbol+0x1f", the program or library, and 0. */
    const char *function, *file;
    int64_t line;
    const char *device; /* empty in a row of calls */
    const char *reason; /* empty except in a row of hidden copies */

    int64_t live_tensors;   /* handles made here that have not ended */
    int64_t retained_bytes; /* blocks that one of those handles alone keeps in this process */
    /* Whole blocks that this process first got here, and still holds through any handle, and the
     * part of them that holds no elements. */
    int64_t live_bytes, padding_bytes;
    /* The same when the device's total was at its highest. */
    int64_t peak_bytes, peak_padding_bytes;
    int64_t allocations, allocated_bytes; /* ever */
    int64_t copies, copied_bytes;         /* that the program did not ask for */
    int64_t calls, time_ns; /* not counting the time of other rows' calls inside these */
} accel_snapshot_row;

/* Takes a snapshot, for the caller to free. The first that has a new site in C reads debug
 * information, which takes milliseconds; other threads work on meanwhile. */
accel_snapshot *accel_profile_snapshot(accel_profile *profile);

/* A new snapshot of the rows that differ, with each count of `later` less that of `earlier`. */
accel_snapshot *accel_snapshot_difference(const accel_snapshot *later,
                                          const accel_snapshot *earlier);

/* Frees the snapshot and its rows. */
void accel_snapshot_free(accel_snapshot *snapshot);

/* The number of rows (0 on failure), and each in turn. They belong to the snapshot. Those with the
 * most live bytes come first, and then those with the most copied. Errors: INVALID_ARGUMENT for an
 * index out of range. */
size_t accel_snapshot_count(const accel_snapshot *snapshot);
const accel_snapshot_row *accel_snapshot_at(const accel_snapshot *snapshot, size_t index);

/* The sum of the rows. */
const accel_snapshot_row *accel_snapshot_total(const accel_snapshot *snapshot);

typedef enum accel_report_format {
    ACCEL_REPORT_TEXT = 1, /* the largest entries, in tables that are safe for a terminal */
    ACCEL_REPORT_JSON = 2  /* every row */
} accel_report_format;

/* The snapshot as UTF-8 text, which the caller frees with free(). */
char *accel_snapshot_report(const accel_snapshot *snapshot, accel_report_format format);

/* These two write a timeline for Perfetto, in Chrome's trace format. They fail as the functions
 * that save in <accel/file.h> do. */

/* Of this process alone. */
accel_status accel_profile_save_timeline(accel_profile *profile, const char *path);

/* Of all processes that have files in a profile's folder, whether they ended, were killed or still
 * run, with an arrow from each send to its receive. NOT_FOUND if there are none, DATA_LOSS
 * for one that is not a file of events, and FAILED_PRECONDITION for one in a later release's
 * format. */
accel_status accel_profile_merge_timelines(const char *folder, const char *path);

ACCEL_END_DECLS

#endif
