/* A snapshot as text, and as JSON. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/escape.h"
#include "base/text.h"
#include "profile/snapshot.h"

enum { MOST_LINES = 12, MOST_COLUMNS = 4, COUNT_WIDTH = 11 };
enum { BY_DEVICE = 1, BY_REASON = 2, BY_OP = 4, BY_SITE = 8 };

/* It lists what has some of its first count, or of `also`. */
static const struct section {
    const char *title;
    unsigned by;
    enum count also;
    int width;
    enum count columns[MOST_COLUMNS];
} sections[] = {
    {"Memory by device",
     BY_DEVICE,
     PEAK_BYTES,
     4,
     {LIVE_BYTES, PADDING_BYTES, LIVE_TENSORS, PEAK_BYTES}},
    {"Live memory by site",
     BY_DEVICE | BY_OP | BY_SITE,
     LIVE_BYTES,
     2,
     {LIVE_BYTES, PADDING_BYTES}},
    {"Live tensors by site",
     BY_DEVICE | BY_OP | BY_SITE,
     LIVE_TENSORS,
     2,
     {RETAINED_BYTES, LIVE_TENSORS}},
    {"Peak memory by site",
     BY_DEVICE | BY_OP | BY_SITE,
     PEAK_BYTES,
     2,
     {PEAK_BYTES, PEAK_PADDING_BYTES}},
    {"Memory by op",
     BY_OP,
     ALLOCATED_BYTES,
     4,
     {PEAK_BYTES, LIVE_BYTES, ALLOCATED_BYTES, ALLOCATIONS}},
    {"Hidden copies", BY_REASON | BY_OP | BY_SITE, COPIES, 2, {COPIED_BYTES, COPIES}},
    {"Time by op", BY_OP, CALLS, 2, {TIME_NS, CALLS}},
    {"Time by site", BY_OP | BY_SITE, CALLS, 2, {TIME_NS, CALLS}},
};

static const char *const headings[COUNTS] = {
    [LIVE_TENSORS] = "tensors", [RETAINED_BYTES] = "retained",
    [LIVE_BYTES] = "live",      [PADDING_BYTES] = "padding",
    [PEAK_BYTES] = "at peak",   [PEAK_PADDING_BYTES] = "padding",
    [ALLOCATIONS] = "blocks",   [ALLOCATED_BYTES] = "allocated",
    [COPIES] = "copies",        [COPIED_BYTES] = "copied",
    [CALLS] = "calls",          [TIME_NS] = "time"};

/* In integers, since a decimal point would follow the application's locale. */
static struct short_text time_text(uint64_t ns)
{
    uint64_t scale = ns >= SECOND ? SECOND : ns >= MILLISECOND ? MILLISECOND : MICROSECOND;
    const char *unit = scale == SECOND ? "s" : scale == MILLISECOND ? "ms" : "us";
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64 ".%02" PRIu64 " %s", ns / scale,
             ns % scale * 100 / scale, unit);
    return result;
}

static struct short_text count_text(enum count which, int64_t count, bool shows_plus)
{
    uint64_t size = count < 0 ? -(uint64_t)count : (uint64_t)count;
    struct short_text digits, result;
    if (which == TIME_NS)
        digits = time_text(size);
    else if (size > 0 && strstr(count_name(which), "bytes"))
        digits = bytes_text(size);
    else
        snprintf(digits.text, sizeof digits.text, "%" PRIu64, size);
    const char *sign = count < 0 ? "-" : count > 0 && shows_plus ? "+" : "";
    snprintf(result.text, sizeof result.text, "%s%.32s", sign, digits.text);
    return result;
}

static void print_site(FILE *stream, const accel_snapshot_row *row)
{
    escape_for_terminal(stream, *row->file ? row->file : "(unknown)", 0);
    if (row->line > 0)
        fprintf(stream, ":%" PRId64, row->line);
    if (*row->function)
        fputs(" in ", stream);
    escape_for_terminal(stream, row->function, 0);
}

/* All but the last label are padded. A NULL row is the heading. */
static void print_labels(FILE *stream, unsigned by, const accel_snapshot_row *row, int op_width)
{
    const struct {
        const char *text;
        int width;
    } labels[] = {{row ? row->device : "device", 6},
                  {row ? row->reason : "reason", 15},
                  {row ? row->op : "op", op_width}};
    for (size_t i = 0; i < ARRAY_LENGTH(labels); i++, by >>= 1) {
        if (by & 1) {
            fputs("  ", stream);
            escape_for_terminal(stream, labels[i].text, by > 1 ? labels[i].width : 0);
        }
    }
    if (by)
        fputs(row ? "  " : "  site", stream);
    if (by && row)
        print_site(stream, row);
    fputc('\n', stream);
}

/* Fills `lines`, which has room for all the rows, and returns how many there are. */
static size_t gather(const struct section *section, const accel_snapshot *snapshot,
                     accel_snapshot_row *lines)
{
    for (size_t i = 0; i < snapshot->count; i++) {
        accel_snapshot_row *line = &lines[i];
        *line = snapshot->rows[i];
        line->device = section->by & BY_DEVICE ? line->device : "";
        line->reason = section->by & BY_REASON ? line->reason : "";
        line->op = section->by & BY_OP ? line->op : "";
        if (!(section->by & BY_SITE)) {
            line->file = line->function = "";
            line->line = 0;
        }
    }
    size_t merged = rows_merge(lines, snapshot->count), count = 0;
    for (size_t i = 0; i < merged; i++)
        if (row_count(&lines[i], section->columns[0]) || row_count(&lines[i], section->also))
            lines[count++] = lines[i];
    rows_sort(lines, count, section->columns[0], section->also);
    return count;
}

static void print_section(FILE *stream, const struct section *section,
                          const accel_snapshot *snapshot, accel_snapshot_row *lines)
{
    size_t count = gather(section, snapshot, lines), shown = min_u64(count, MOST_LINES);
    fprintf(stream, "\n%s%s\n", section->title, count ? "" : ": none");
    if (count == 0)
        return;
    size_t op_width = strlen("op");
    for (size_t i = 0; i < shown; i++)
        op_width = max_u64(op_width, strlen(lines[i].op));
    for (int column = 0; column < section->width; column++)
        fprintf(stream, " %*s", COUNT_WIDTH, headings[section->columns[column]]);
    print_labels(stream, section->by, NULL, (int)op_width);
    for (size_t i = 0; i < shown; i++) {
        for (int column = 0; column < section->width; column++) {
            enum count which = section->columns[column];
            fprintf(
                stream, " %*s", COUNT_WIDTH,
                count_text(which, row_count(&lines[i], which), snapshot->facts.is_difference).text);
        }
        print_labels(stream, section->by, &lines[i], (int)op_width);
    }
    if (count > shown)
        fprintf(stream, "  and %zu more\n", count - shown);
}

static bool print_text(FILE *stream, const accel_snapshot *snapshot)
{
    accel_snapshot_row *lines = calloc(snapshot->count + 1, sizeof *lines);
    if (!lines)
        return false;
    fputs(snapshot->facts.is_difference ? "Changes in " : "Profile of ", stream);
    escape_for_terminal(stream, program_invocation_short_name, 0);
    fprintf(stream, " (pid %d) over %s\n", (int)getpid(),
            count_text(TIME_NS, snapshot->facts.duration_ns, false).text);
    if (snapshot->facts.lost_events)
        fprintf(stream, "%" PRId64 " events were lost for want of memory.\n",
                snapshot->facts.lost_events);
    for (size_t i = 0; i < ARRAY_LENGTH(sections); i++)
        print_section(stream, &sections[i], snapshot, lines);
    free(lines);
    return true;
}

static void print_json_row(FILE *stream, const accel_snapshot_row *row)
{
    const char *const texts[][2] = {{"op", row->op},
                                    {"function", row->function},
                                    {"file", row->file},
                                    {"device", row->device},
                                    {"reason", row->reason}};
    fputc('{', stream);
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        fprintf(stream, "\"%s\": ", texts[i][0]);
        escape_for_json(stream, texts[i][1]);
        fputs(", ", stream);
    }
    fprintf(stream, "\"line\": %" PRId64, row->line);
    for (enum count which = 0; which < COUNTS; which++)
        fprintf(stream, ", \"%s\": %" PRId64, count_name(which), row_count(row, which));
    fputc('}', stream);
}

static bool print_json(FILE *stream, const accel_snapshot *snapshot)
{
    fputs("{\"version\": 1, \"program\": ", stream);
    escape_for_json(stream, program_invocation_short_name);
    fprintf(stream,
            ", \"pid\": %d, \"duration_ns\": %" PRId64 ", \"lost_events\": %" PRId64
            ", \"is_difference\": %s,\n\"total\": ",
            (int)getpid(), snapshot->facts.duration_ns, snapshot->facts.lost_events,
            snapshot->facts.is_difference ? "true" : "false");
    print_json_row(stream, &snapshot->total);
    fputs(",\n\"rows\": [", stream);
    for (size_t i = 0; i < snapshot->count; i++) {
        fputs(i > 0 ? ",\n" : "\n", stream);
        print_json_row(stream, &snapshot->rows[i]);
    }
    fputs("]}\n", stream);
    return true;
}

char *snapshot_report(const accel_snapshot *snapshot, accel_report_format format)
{
    if (format != ACCEL_REPORT_TEXT && format != ACCEL_REPORT_JSON) {
        error_set(ACCEL_INVALID_ARGUMENT, "unknown format %d", (int)format);
        return NULL;
    }
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    bool is_whole = stream &&
                    (format == ACCEL_REPORT_TEXT ? print_text : print_json)(stream, snapshot) &&
                    !ferror(stream);
    if (stream && fclose(stream) == 0 && is_whole && text)
        return text;
    free(text);
    (void)fail_no_memory();
    return NULL;
}

char *accel_snapshot_report(const accel_snapshot *snapshot, accel_report_format format)
{
    if (REPORT_IF_NULL(snapshot))
        return NULL;
    return report_pointer(__func__, snapshot_report(snapshot, format));
}
