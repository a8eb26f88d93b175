#include "profile/snapshot.h"

#include <stdlib.h>

#include "base/error.h"

accel_snapshot *snapshot_new(accel_snapshot_row *rows, size_t count, struct snapshot_facts facts)
{
    count = rows_merge(rows, count);
    rows_sort(rows, count, LIVE_BYTES, COPIED_BYTES);
    size_t bytes = sizeof(accel_snapshot) + count * sizeof *rows;
    for (size_t i = 0; i < count; i++)
        bytes += row_text_bytes(&rows[i]);
    accel_snapshot *snapshot = malloc(bytes);
    if (!snapshot) {
        (void)fail_no_memory();
        return NULL;
    }
    *snapshot = (accel_snapshot){facts, row_blank(), count};
    char *texts = (char *)(snapshot->rows + count);
    for (size_t i = 0; i < count; i++) {
        snapshot->rows[i] = rows[i];
        texts = row_move_texts(&snapshot->rows[i], texts);
        row_add(&snapshot->total, &rows[i], 1);
    }
    return snapshot;
}

accel_snapshot *accel_snapshot_difference(const accel_snapshot *later,
                                          const accel_snapshot *earlier)
{
    if (REPORT_IF_NULL(later) || REPORT_IF_NULL(earlier))
        return NULL;
    accel_snapshot_row *rows = calloc(later->count + earlier->count + 1, sizeof *rows);
    if (!rows) {
        (void)fail_no_memory();
        return report_pointer(__func__, NULL);
    }
    size_t count = 0;
    for (size_t i = 0; i < later->count; i++)
        rows[count++] = later->rows[i];
    for (size_t i = 0; i < earlier->count; i++) {
        rows[count] = earlier->rows[i];
        row_add(&rows[count++], &earlier->rows[i], -2);
    }
    struct snapshot_facts facts = {later->facts.duration_ns - earlier->facts.duration_ns,
                                   later->facts.lost_events, true};
    accel_snapshot *difference = snapshot_new(rows, count, facts);
    free(rows);
    return report_pointer(__func__, difference);
}

void accel_snapshot_free(accel_snapshot *snapshot)
{
    free(snapshot);
}

size_t accel_snapshot_count(const accel_snapshot *snapshot)
{
    return REPORT_IF_NULL(snapshot) ? 0 : snapshot->count;
}

const accel_snapshot_row *accel_snapshot_at(const accel_snapshot *snapshot, size_t index)
{
    if (REPORT_IF_NULL(snapshot))
        return NULL;
    if (index < snapshot->count)
        return &snapshot->rows[index];
    error_set(ACCEL_INVALID_ARGUMENT, "index %zu is out of range for %zu rows", index,
              snapshot->count);
    return report_pointer(__func__, NULL);
}

const accel_snapshot_row *accel_snapshot_total(const accel_snapshot *snapshot)
{
    return REPORT_IF_NULL(snapshot) ? NULL : &snapshot->total;
}
