/* A sample as tables, from which the screen, the JSON and the metrics are all made, so that they
 * cannot disagree. */
#ifndef ACCELCTL_TABLES_H
#define ACCELCTL_TABLES_H

#include "daemon/accelctl/sample.h"

enum column_type {
    COLUMN_TEXT,    /* an array of char, which tells the row from the others */
    COLUMN_ID,      /* a number that measures nothing */
    COLUMN_COUNT,   /* a number that rises and falls */
    COLUMN_COUNTER, /* one that only rises */
    COLUMN_BYTES,
    COLUMN_RATE, /* a double, for each second */
};

struct column {
    const char *key; /* in JSON, and for a label; NULL ends the columns */
    enum column_type type;
    size_t offset;
    size_t size;
    const char *heading; /* NULL if it is not on the screen */
    const char *metric;  /* NULL if it is none */
    const char *help;
};

struct table {
    const char *key;
    const struct column *columns;
    const char *rows;
    size_t row_count;
    size_t row_bytes;
    uint32_t kind; /* if they are names, of which kind it has; else 0 */
};

/* The first has one row, the domain itself. */
enum { TABLE_DOMAIN = 0, TABLE_COUNT = 10 };

struct table sample_table(const struct sample *sample, size_t number);

/* The row after `row`, or with NULL the first. NULL at the end. */
const void *table_next(const struct table *table, const void *row);

static inline bool column_is_text(const struct column *column)
{
    return column->type == COLUMN_TEXT;
}

/* A row's value in a column of the matching type. */
const char *column_text(const struct column *column, const void *row);
uint64_t column_number(const struct column *column, const void *row);
double column_rate(const struct column *column, const void *row);

#endif
