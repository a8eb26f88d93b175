#include "profile/chrome.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/escape.h"
#include "io/output.h"
#include "io/path.h"
#include "profile/lookup.h"

enum { PID_BITS = 22, MOST_NAMESAKES = 1 << 9, ARRIVAL_NS = 2 };

/* A moment on one thread's track. */
struct spot {
    int64_t time_ns;
    uint32_t pid, thread;
};

struct send {
    uint64_t message;
    struct spot spot;
};

struct merge {
    size_t count;
    journal_source_fn *source;
    void *state;
    /* For each journal, what to add to its ids. Processes in different containers, or one before
     * and after an exec, may have the same. */
    uint32_t *id_offsets;
    int64_t origin_ns;
    struct send *sends; /* by message, and then by time */
    size_t send_count;
};

struct printer {
    const struct merge *merge;
    struct output *output;
    uint64_t written;
    accel_status status; /* of the first write that failed */
    FILE *stream;
    uint64_t events, arrows;
};

static struct spot spot_of(const struct merge *merge, size_t index, const struct journal_copy *copy,
                           const struct journal_entry *entry)
{
    const uint32_t offset = merge->id_offsets[index], mask = (1 << PID_BITS) - 1;
    return (struct spot){entry->begin_ns, offset + (copy->pages->pid & mask),
                         offset + (entry->thread & mask)};
}

static int compare_sends(const void *left, const void *right)
{
    const struct send *a = left, *b = right;
    if (a->message != b->message)
        return a->message > b->message ? 1 : -1;
    return (a->spot.time_ns > b->spot.time_ns) - (a->spot.time_ns < b->spot.time_ns);
}

/* `namesakes` leads from a pid to the offset of the latest journal that had it. */
static accel_status survey_journal(struct merge *merge, size_t index,
                                   const struct journal_copy *copy, struct lookup *namesakes)
{
    const uint32_t *taken = lookup_find(namesakes, copy->pages->pid);
    if (taken)
        merge->id_offsets[index] = ((*taken >> PID_BITS) + 1) % MOST_NAMESAKES << PID_BITS;
    size_t room = merge->send_count + 1;
    for (size_t i = 0; i < copy->count; i++)
        room += copy->pages->entries[i].kind == ENTRY_SENT;
    struct send *sends = reallocarray(merge->sends, room, sizeof *sends);
    merge->sends = sends ? sends : merge->sends;
    if (!sends || !lookup_put(namesakes, copy->pages->pid, &merge->id_offsets[index]))
        return fail_no_memory();
    for (size_t i = 0; i < copy->count; i++) {
        const struct journal_entry *entry = &copy->pages->entries[i];
        merge->origin_ns = shorter(merge->origin_ns, entry->begin_ns);
        if (entry->kind == ENTRY_SENT)
            sends[merge->send_count++] =
                (struct send){entry->value, spot_of(merge, index, copy, entry)};
    }
    return ACCEL_OK;
}

static accel_status survey(struct merge *merge)
{
    struct lookup namesakes = {0};
    accel_status status = ACCEL_OK;
    for (size_t i = 0; i < merge->count && status == ACCEL_OK; i++) {
        struct journal_copy copy;
        status = merge->source(merge->state, i, &copy);
        if (status != ACCEL_OK)
            break;
        status = survey_journal(merge, i, &copy, &namesakes);
        free(copy.pages);
    }
    lookup_free(&namesakes, NULL);
    if (merge->send_count > 0)
        qsort(merge->sends, merge->send_count, sizeof *merge->sends, compare_sends);
    return status;
}

/* The latest before the receive, since a channel that is made anew numbers its messages anew. */
static const struct send *find_send(const struct merge *merge, const struct send *receive)
{
    size_t low = 0;
    for (size_t high = merge->send_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_sends(&merge->sends[middle], receive) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    const struct send *send = low > 0 ? &merge->sends[low - 1] : NULL;
    return send && send->message == receive->message ? send : NULL;
}

static void print_microseconds(FILE *stream, const char *key, int64_t ns)
{
    fprintf(stream, ",\"%s\":%" PRId64 ".%03" PRId64, key, ns / MICROSECOND, ns % MICROSECOND);
}

/* The caller may add fields, and closes the object. */
static void begin_event(struct printer *printer, char phase, const char *name, struct spot spot)
{
    fprintf(printer->stream,
            "%s\n{\"ph\":\"%c\",\"cat\":\"accel\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32,
            printer->events++ ? "," : "", phase, spot.pid, spot.thread);
    print_microseconds(printer->stream, "ts", spot.time_ns - printer->merge->origin_ns);
    fputs(",\"name\":", printer->stream);
    escape_for_json(printer->stream, name);
}

static void print_call(struct printer *printer, const struct journal_entry *entry, struct spot spot)
{
    char name[sizeof entry->op + sizeof entry->detail];
    snprintf(name, sizeof name, "%s%s%s", entry->op, *entry->detail ? " " : "", entry->detail);
    begin_event(printer, 'X', name, spot);
    print_microseconds(printer->stream, "dur", entry->end_ns - entry->begin_ns);
    if (entry->status != ACCEL_OK)
        fprintf(printer->stream, ",\"args\":{\"status\":\"%s\"}", accel_status_name(entry->status));
    fputc('}', printer->stream);
}

static void print_copy(struct printer *printer, const struct journal_entry *entry, struct spot spot)
{
    begin_event(printer, 'i', "hidden copy", spot);
    fprintf(printer->stream,
            ",\"s\":\"t\",\"args\":{\"bytes\":%" PRIu64 ",\"reason\":", entry->value);
    escape_for_json(printer->stream, entry->detail);
    fputs("}}", printer->stream);
}

/* Each end binds to the innermost slice around it, and Perfetto draws from whichever began first. A
 * receive often begins before the send, so the head gets a tiny slice of its own.
 *
 * An arrow has its own id, since a flow ends at its first receive, and a message may have several.
 */
static void print_arrow(struct printer *printer, uint64_t message, struct spot head)
{
    head.time_ns -= ARRIVAL_NS;
    const struct send *send = find_send(printer->merge, &(struct send){message, head});
    if (!send)
        return;
    begin_event(printer, 'X', "arrival", head);
    print_microseconds(printer->stream, "dur", ARRIVAL_NS);
    fputc('}', printer->stream);
    struct spot tail = send->spot;
    tail.time_ns++;
    head.time_ns++;
    begin_event(printer, 's', "message", tail);
    fprintf(printer->stream, ",\"id\":%" PRIu64 "}", ++printer->arrows);
    begin_event(printer, 'f', "message", head);
    fprintf(printer->stream, ",\"id\":%" PRIu64 ",\"bp\":\"e\"}", printer->arrows);
}

static void print_entry(struct printer *printer, const struct journal_entry *entry,
                        struct spot spot)
{
    if (entry->kind == ENTRY_CALL) {
        print_call(printer, entry, spot);
    } else if (entry->kind == ENTRY_COPY) {
        print_copy(printer, entry, spot);
    } else if (entry->kind == ENTRY_RECEIVED) {
        print_arrow(printer, entry->value, spot);
    } else if (entry->kind == ENTRY_MEMORY) {
        begin_event(printer, 'C', "live", spot);
        fprintf(printer->stream, ",\"args\":{\"bytes\":%" PRIu64 "}}", entry->value);
    }
}

static void print_journal(struct printer *printer, size_t index, const struct journal_copy *copy)
{
    const struct merge *merge = printer->merge;
    if (copy->count == 0)
        return;
    struct spot process = spot_of(merge, index, copy, copy->pages->entries);
    process.time_ns = merge->origin_ns;
    begin_event(printer, 'M', "process_name", process);
    fputs(",\"args\":{\"name\":", printer->stream);
    escape_for_json(printer->stream, copy->pages->program);
    fputs("}}", printer->stream);
    for (size_t i = 0; i < copy->count; i++) {
        const struct journal_entry *entry = &copy->pages->entries[i];
        /* A call that was still running during the survey can have begun before all else. */
        if (entry->begin_ns >= merge->origin_ns)
            print_entry(printer, entry, spot_of(merge, index, copy, entry));
    }
}

static ssize_t pass_on(void *cookie, const char *bytes, size_t count)
{
    struct printer *printer = cookie;
    printer->written += count;
    if (printer->status == ACCEL_OK)
        printer->status = output_check_size(printer->written);
    if (printer->status == ACCEL_OK)
        printer->status = output_write(printer->output, bytes, count);
    return (ssize_t)count;
}

static accel_status fill(struct output *output, const void *state)
{
    const struct merge *merge = state;
    struct printer printer = {.merge = merge, .output = output};
    printer.stream = fopencookie(&printer, "w", (cookie_io_functions_t){.write = pass_on});
    if (!printer.stream)
        return fail_no_memory();
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", printer.stream);
    for (size_t i = 0; i < merge->count && printer.status == ACCEL_OK; i++) {
        struct journal_copy copy;
        printer.status = merge->source(merge->state, i, &copy);
        if (printer.status != ACCEL_OK)
            break;
        print_journal(&printer, i, &copy);
        free(copy.pages);
    }
    fputs("\n]}\n", printer.stream);
    fclose(printer.stream);
    return printer.status;
}

accel_status chrome_save(const char *path, size_t count, journal_source_fn *source, void *state)
{
    struct merge merge = {count, source, state, calloc(count, sizeof(uint32_t)),
                          .origin_ns = NEVER};
    accel_status status = merge.id_offsets ? survey(&merge) : fail_no_memory();
    if (status == ACCEL_OK)
        status = path_blame(path, output_save(path, 0, fill, &merge));
    free(merge.id_offsets);
    free(merge.sends);
    return status;
}
