/* Snapshots, as the rest of the profiler sees them. */
#ifndef ACCEL_PROFILE_SNAPSHOT_H
#define ACCEL_PROFILE_SNAPSHOT_H

#include "profile/rows.h"

/* What a snapshot has besides its rows. */
struct snapshot_facts {
    int64_t duration_ns;
    int64_t lost_events;
    bool is_difference;
};

/* One block of memory, which ends with the rows' texts. */
struct accel_snapshot {
    struct snapshot_facts facts;
    accel_snapshot_row total;
    size_t count;
    accel_snapshot_row rows[];
};

/* Each sets the last error and returns NULL on failure. */

/* It reorders and merges the rows, and copies their texts. */
accel_snapshot *snapshot_new(accel_snapshot_row *rows, size_t count, struct snapshot_facts facts);

char *snapshot_report(const accel_snapshot *snapshot, accel_report_format format);

#endif
