#include "profile/rows.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define FIELD(name)                                                                                \
    {                                                                                              \
#name, offsetof(accel_snapshot_row, name)                                                  \
    }

static const struct {
    const char *name;
    size_t offset;
} fields[COUNTS] = {FIELD(live_tensors),  FIELD(retained_bytes),  FIELD(live_bytes),
                    FIELD(padding_bytes), FIELD(peak_bytes),      FIELD(peak_padding_bytes),
                    FIELD(allocations),   FIELD(allocated_bytes), FIELD(copies),
                    FIELD(copied_bytes),  FIELD(calls),           FIELD(time_ns)};

const char *count_name(enum count which)
{
    return fields[which].name;
}

int64_t row_count(const accel_snapshot_row *row, enum count which)
{
    return *(const int64_t *)((const char *)row + fields[which].offset);
}

void row_add(accel_snapshot_row *sum, const accel_snapshot_row *row, int64_t factor)
{
    for (enum count which = 0; which < COUNTS; which++)
        *(int64_t *)((char *)sum + fields[which].offset) += factor * row_count(row, which);
}

size_t row_text_bytes(const accel_snapshot_row *row)
{
    const char *texts[] = {row->op, row->function, row->file, row->device, row->reason};
    size_t bytes = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        bytes += strlen(texts[i]) + 1;
    return bytes;
}

char *row_move_texts(accel_snapshot_row *row, char *room)
{
    const char **texts[] = {&row->op, &row->function, &row->file, &row->device, &row->reason};
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        const char *text = *texts[i];
        *texts[i] = room;
        room = stpcpy(room, text) + 1;
    }
    return room;
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_labels(const void *left, const void *right)
{
    const accel_snapshot_row *a = left, *b = right;
    int order = strcmp(a->file, b->file);
    order = order ? order : compare_numbers(a->line, b->line);
    order = order ? order : strcmp(a->function, b->function);
    order = order ? order : strcmp(a->op, b->op);
    order = order ? order : strcmp(a->device, b->device);
    return order ? order : strcmp(a->reason, b->reason);
}

static bool is_nothing(const accel_snapshot_row *row)
{
    for (enum count which = 0; which < COUNTS; which++)
        if (row_count(row, which) != 0)
            return false;
    return true;
}

size_t rows_merge(accel_snapshot_row *rows, size_t count)
{
    qsort(rows, count, sizeof *rows, compare_labels);
    size_t kept = 0;
    for (size_t next = 0; next < count;) {
        accel_snapshot_row sum = rows[next++];
        while (next < count && compare_labels(&sum, &rows[next]) == 0)
            row_add(&sum, &rows[next++], 1);
        if (!is_nothing(&sum))
            rows[kept++] = sum;
    }
    return kept;
}

static int compare_counts(const void *left, const void *right, void *argument)
{
    const enum count *which = argument;
    int order = compare_numbers(row_count(right, which[0]), row_count(left, which[0]));
    order = order ? order : compare_numbers(row_count(right, which[1]), row_count(left, which[1]));
    return order ? order : compare_labels(left, right);
}

void rows_sort(accel_snapshot_row *rows, size_t count, enum count first, enum count second)
{
    qsort_r(rows, count, sizeof *rows, compare_counts, (enum count[]){first, second});
}
