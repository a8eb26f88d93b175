/* accelctl top: a domain's memory and traffic, sampled again and again. */
#include <inttypes.h>
#include <locale.h>

#include "base/clock.h"
#include "daemon/accelctl/tables.h"
#include "daemon/accelctl/terminal.h"

enum { PLAIN_COLUMNS = 120 };

struct watch {
    const struct invocation *invocation;
    struct sample sample;
    int64_t due;
};

static void print_json_fields(const struct table *table, const void *row)
{
    for (const struct column *column = table->columns; column->key; column++) {
        printf("%s\"%s\": ", column == table->columns ? "" : ", ", column->key);
        if (column_is_text(column))
            escape_for_json(stdout, column_text(column, row));
        else if (column->type == COLUMN_RATE)
            printf("%.2f", column_rate(column, row));
        else
            printf("%" PRIu64, column_number(column, row));
    }
}

static void print_json(const struct sample *sample)
{
    struct table table = sample_table(sample, TABLE_DOMAIN);
    putchar('{');
    print_json_fields(&table, sample);
    for (size_t number = TABLE_DOMAIN + 1; number < TABLE_COUNT; number++) {
        table = sample_table(sample, number);
        printf(", \"%s\": [", table.key);
        const char *opening = "{";
        for (const void *row = NULL; (row = table_next(&table, row)); opening = ", {") {
            fputs(opening, stdout);
            print_json_fields(&table, row);
            putchar('}');
        }
        putchar(']');
    }
    puts("}");
}

/* Keeps the sample that it has if it cannot take another. */
static accel_status take_next(struct watch *watch)
{
    struct sample next;
    accel_status status = sample_take(&next, watch->invocation, watch->invocation->arguments[0]);
    watch->due = clock_after(clock_now(), watch->invocation->interval);
    if (status == ACCEL_OK && watch->sample.time != 0)
        sample_set_rates(&next, &watch->sample);
    sample_free(status == ACCEL_OK ? &watch->sample : &next);
    if (status == ACCEL_OK)
        watch->sample = next;
    return status;
}

static accel_status print_frames(struct watch *watch)
{
    static const struct screen page = {PLAIN_COLUMNS, SIZE_MAX, false};
    uint64_t count = watch->invocation->count ? watch->invocation->count : 1;
    for (uint64_t frame = 0; frame < count && fflush(stdout) == 0; frame++) {
        while (clock_now() < watch->due)
            clock_sleep(watch->due - clock_now());
        if (take_next(watch) != ACCEL_OK)
            return error_status();
        if (frame > 0 && !watch->invocation->json)
            putchar('\n');
        if (watch->invocation->json)
            print_json(&watch->sample);
        else if (screen_draw(&page, &watch->sample) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

/* A daemon that has died is soon replaced, so a failure is shown, and ends nothing. */
static accel_status draw_live(const struct watch *watch, bool has_failed)
{
    struct screen screen = terminal_begin_frame();
    if (has_failed && screen.lines > 0) {
        escape_for_terminal(stdout, accel_last_error(), 0);
        fputs("\n\033[K", stdout);
        screen.lines--;
    }
    accel_status status = screen_draw(&screen, &watch->sample);
    terminal_end_frame();
    return status;
}

static accel_status show_live(struct watch *watch)
{
    struct terminal terminal;
    if (terminal_enter(&terminal) != ACCEL_OK)
        return error_status();
    accel_status status = ACCEL_OK;
    bool has_failed = false;
    enum terminal_event event = TERMINAL_REDRAW;
    while (event != TERMINAL_QUIT && (status = draw_live(watch, has_failed)) == ACCEL_OK)
        if ((event = terminal_wait(&terminal, watch->due)) == TERMINAL_TIME_IS_UP)
            has_failed = take_next(watch) != ACCEL_OK;
    terminal_leave(&terminal);
    return status;
}

accel_status command_top(const struct invocation *invocation)
{
    setlocale(LC_CTYPE, ""); /* for the widths of characters */
    struct watch watch = {.invocation = invocation};
    if (take_next(&watch) != ACCEL_OK)
        return error_status();
    bool is_live = !invocation->json && invocation->count == 0 && terminal_is_usable();
    accel_status status = is_live ? show_live(&watch) : print_frames(&watch);
    sample_free(&watch.sample);
    return status;
}
