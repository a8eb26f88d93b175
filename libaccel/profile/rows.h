/* Arithmetic on a snapshot's rows. */
#ifndef ACCEL_PROFILE_ROWS_H
#define ACCEL_PROFILE_ROWS_H

#include <accel/profile.h>

/* A row's counts, in the order of its fields. */
enum count {
    LIVE_TENSORS,
    RETAINED_BYTES,
    LIVE_BYTES,
    PADDING_BYTES,
    PEAK_BYTES,
    PEAK_PADDING_BYTES,
    ALLOCATIONS,
    ALLOCATED_BYTES,
    COPIES,
    COPIED_BYTES,
    CALLS,
    TIME_NS,
    COUNTS
};

/* The field's name. */
const char *count_name(enum count which);

int64_t row_count(const accel_snapshot_row *row, enum count which);
void row_add(accel_snapshot_row *sum, const accel_snapshot_row *row, int64_t factor);

static inline accel_snapshot_row row_blank(void)
{
    return (accel_snapshot_row){.op = "", .function = "", .file = "", .device = "", .reason = ""};
}

/* Copies the row's texts to `room`, which has row_text_bytes(), and returns where they end. */
size_t row_text_bytes(const accel_snapshot_row *row);
char *row_move_texts(accel_snapshot_row *row, char *room);

/* Adds up rows that have the same texts and line, drops those that come to nothing, and returns how
 * many are left. */
size_t rows_merge(accel_snapshot_row *rows, size_t count);

/* Largest first by one count, and where that is the same, by the other. */
void rows_sort(accel_snapshot_row *rows, size_t count, enum count first, enum count second);

#endif
