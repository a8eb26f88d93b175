#include "daemon/accelctl/screen.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/accelctl/tables.h"

/* The text that is not a row's name is a device's, and the start of a GPU's UUID will do. */
enum { NUMBER_WIDTH = 10, TEXT_WIDTH = 12, NARROWEST_NAME = 8 };

/* Every table but the domain's has a blank line above its headings. */
enum { LINES_ABOVE_ROWS = 2 };

struct ranked_row {
    const void *row;
    uint64_t bytes;
};

/* The most memory first, and equals in the sample's order, so that rows do not jump about. */
static int compare_rows(const void *left, const void *right)
{
    const struct ranked_row *a = left;
    const struct ranked_row *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

/* Gives the number of rows and, unless `ranked` is NULL, fills that in. */
static size_t rank_rows(const struct table *table, struct ranked_row *ranked)
{
    size_t count = 0;
    for (const void *row = NULL; (row = table_next(table, row)); count++) {
        uint64_t bytes = 0;
        for (const struct column *column = table->columns; column->key; column++)
            bytes += column->type == COLUMN_BYTES ? column_number(column, row) : 0;
        if (ranked)
            ranked[count] = (struct ranked_row){row, bytes};
    }
    if (ranked)
        qsort(ranked, count, sizeof *ranked, compare_rows);
    return count;
}

static struct short_text cell_text(const struct column *column, const void *row)
{
    struct short_text cell;
    if (!row)
        snprintf(cell.text, sizeof cell.text, "%s", column->heading);
    else if (column_is_text(column))
        snprintf(cell.text, sizeof cell.text, "%.*s", TEXT_WIDTH, column_text(column, row));
    else if (column->type == COLUMN_BYTES)
        cell = column_number(column, row) ? bytes_text(column_number(column, row))
                                          : (struct short_text){"-"};
    else if (column->type == COLUMN_RATE)
        snprintf(cell.text, sizeof cell.text, "%.*f", column_rate(column, row) < 100,
                 column_rate(column, row));
    else
        snprintf(cell.text, sizeof cell.text, "%" PRIu64, column_number(column, row));
    return cell;
}

static void end_line(const struct screen *screen)
{
    fputs(screen->is_terminal ? "\033[m\n\033[K" : "\n", stdout);
}

/* With the space before it. */
static int width_of(const struct column *column)
{
    return column->heading ? 1 + (column_is_text(column) ? TEXT_WIDTH : NUMBER_WIDTH) : 0;
}

/* With no row, the headings. The name gets whatever width the numbers leave. A number that does not
 * fit is left out, since a part of it would read as another. */
static void draw_row(const struct screen *screen, const struct table *table, const void *row)
{
    int name_width = screen->columns;
    const struct column *end = table->columns + 1;
    for (; end->key && name_width - width_of(end) >= NARROWEST_NAME; end++)
        name_width -= width_of(end);
    if (!row && screen->is_terminal)
        fputs("\033[7m", stdout);
    escape_for_column(stdout, row ? column_text(table->columns, row) : table->columns->heading,
                      name_width < NARROWEST_NAME ? NARROWEST_NAME : name_width);
    for (const struct column *column = table->columns + 1; column < end; column++)
        if (column->heading)
            printf(" %*s", width_of(column) - 1, cell_text(column, row).text);
    end_line(screen);
}

static accel_status draw_table(const struct screen *screen, const struct table *table, size_t lines)
{
    struct ranked_row *ranked = calloc(table->row_count, sizeof *ranked);
    if (!ranked)
        return fail_no_memory();
    size_t count = rank_rows(table, ranked);
    size_t shown = count <= lines ? count : lines - 1;
    draw_row(screen, table, NULL);
    for (size_t i = 0; i < shown; i++)
        draw_row(screen, table, ranked[i].row);
    if (shown < count) {
        printf("... and %zu more", count - shown);
        end_line(screen);
    }
    free(ranked);
    return ACCEL_OK;
}

/* Deals the lines out to the tables in turn, so that a long one crowds out no other. Gives the
 * number of tables that have rows, and get no line. */
static size_t share_lines(const struct sample *sample, size_t lines, size_t given[TABLE_COUNT])
{
    size_t wanted[TABLE_COUNT];
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        struct table table = sample_table(sample, i);
        wanted[i] = rank_rows(&table, NULL);
        given[i] = 0;
    }
    for (bool has_dealt = true; has_dealt;) {
        has_dealt = false;
        for (size_t i = 0; i < TABLE_COUNT; i++) {
            /* It starts with a row, and if there are more, the line that says so. */
            size_t more = given[i] > 0 ? 1 : min_u64(wanted[i], 2);
            size_t cost = more + (given[i] > 0 ? 0 : LINES_ABOVE_ROWS - (i == TABLE_DOMAIN));
            if (given[i] == wanted[i] || cost > lines)
                continue;
            given[i] += more;
            lines -= cost;
            has_dealt = true;
        }
    }
    size_t left_out = 0;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        left_out += wanted[i] > 0 && given[i] == 0;
    return left_out;
}

static void name_left_out(const struct screen *screen, const struct sample *sample,
                          const size_t given[TABLE_COUNT])
{
    char line[128] = "... and no room for";
    const char *before = " ";
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        struct table table = sample_table(sample, i);
        if (given[i] == 0 && table_next(&table, NULL)) {
            size_t used = strlen(line);
            snprintf(line + used, sizeof line - used, "%s%s", before, table.key);
            before = ", ";
        }
    }
    escape_for_column(stdout, line, screen->columns - 1); /* what follows erases from the cursor */
}

accel_status screen_draw(const struct screen *screen, const struct sample *sample)
{
    size_t given[TABLE_COUNT];
    size_t left_out = share_lines(sample, screen->lines, given);
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        struct table table = sample_table(sample, i);
        if (given[i] == 0)
            continue;
        if (i != TABLE_DOMAIN)
            end_line(screen);
        if (draw_table(screen, &table, given[i]) != ACCEL_OK)
            return error_status();
    }
    if (left_out > 0) /* on the last line, which has no newline, and so is not among the `lines` */
        name_left_out(screen, sample, given);
    return ACCEL_OK;
}
