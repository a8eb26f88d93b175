/* What the profiler's suites share. start() and finish() are a fixture. */
#ifndef TESTS_PROFILES_H
#define TESTS_PROFILES_H

#include "tests/support/devices.h"

static accel_profile *profile;
static accel_snapshot *snapshot;

static inline void start(void)
{
    profile = accel_profile_start(NULL);
    ck_assert_ptr_nonnull(profile);
}

static inline void finish(void)
{
    accel_snapshot_free(snapshot);
    accel_profile_free(profile);
}

/* Takes a new snapshot, and gives its total. */
static inline const accel_snapshot_row *look(void)
{
    accel_snapshot_free(snapshot);
    snapshot = accel_profile_snapshot(profile);
    ck_assert_ptr_nonnull(snapshot);
    return accel_snapshot_total(snapshot);
}

/* The first row with that op and reason. A NULL op stands for any. */
static inline const accel_snapshot_row *row_of(const char *op, const char *reason)
{
    for (size_t i = 0; i < accel_snapshot_count(snapshot); i++) {
        const accel_snapshot_row *row = accel_snapshot_at(snapshot, i);
        if ((!op || strcmp(row->op, op) == 0) && strcmp(row->reason, reason) == 0)
            return row;
    }
    ck_abort_msg("no row of %s \"%s\" in %s", op ? op : "any op", reason,
                 accel_snapshot_report(snapshot, ACCEL_REPORT_JSON));
    return NULL;
}

static inline accel_tensor *floats(int64_t count)
{
    return accel_tensor_zeros(test_device(), ACCEL_FLOAT32, 1, &count);
}

#endif
