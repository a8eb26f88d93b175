#include "daemon/accelctl/sample.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/accelctl/census.h"

bool rows_grow(void *array, size_t count, size_t row_bytes)
{
    char *rows;
    memcpy(&rows, array, sizeof rows);
    bool is_full = (count & (count - 1)) == 0; /* the room doubles */
    if (is_full && !(rows = reallocarray(rows, count ? 2 * count : 1, row_bytes))) {
        (void)fail_no_memory();
        return false;
    }
    memcpy(array, &rows, sizeof rows);
    memset(rows + count * row_bytes, 0, row_bytes);
    return true;
}

static accel_status add_name(const struct accel_msg_entry *entry, const char *text, void *argument)
{
    struct sample *sample = argument;
    struct name_row *row = rows_add(sample->names);
    if (!row)
        return error_status();
    row->entry = *entry;
    snprintf(row->text, sizeof row->text, "%s", text);
    return ACCEL_OK;
}

static accel_status take_census(struct sample *sample, const struct invocation *invocation)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_OBSERVE);
    if (ctl_ask(invocation, sample->domain, &call) != ACCEL_OK)
        return error_status();
    sample->stats = call.reply.stats;
    accel_status status = call.received.count == 1 ? census_take(sample, call.received.fd[0])
                                                   : fail(ACCEL_RESOURCE_EXHAUSTED,
                                                          "the domain's memory did not arrive");
    wire_fds_close(&call.received);
    return status;
}

accel_status sample_take(struct sample *sample, const struct invocation *invocation,
                         const char *domain)
{
    *sample = (struct sample){0};
    snprintf(sample->domain, sizeof sample->domain, "%s", domain);
    if (ctl_each_name(invocation, domain, add_name, sample) != ACCEL_OK)
        return error_status();
    sample->time = clock_now();
    return take_census(sample, invocation);
}

void sample_free(struct sample *sample)
{
    free(sample->devices.at);
    free(sample->members.at);
    free(sample->names.at);
    free(sample->replicas.at);
    free(sample->old.at);
    *sample = (struct sample){0};
}

static int compare_index(const void *index, const void *row)
{
    return (int)*(const uint32_t *)index - (int)((const struct name_row *)row)->entry.index;
}

struct name_row *sample_find_name(const struct sample *sample, uint32_t index)
{
    if (sample->names.count == 0)
        return NULL;
    return bsearch(&index, sample->names.at, sample->names.count, sizeof *sample->names.at,
                   compare_index);
}

/* A count that has fallen belongs to a name that was deleted and made again. */
static double rate_of(uint64_t count, uint64_t before, int64_t elapsed)
{
    return (double)(count >= before ? count - before : count) * SECOND / (double)elapsed;
}

void sample_set_rates(struct sample *sample, const struct sample *earlier)
{
    int64_t elapsed = sample->time - earlier->time;
    FOR_EACH_ROW (struct name_row, row, sample->names) {
        const struct name_row *then = sample_find_name(earlier, row->entry.index);
        struct accel_msg_entry before = {0};
        if (then && strcmp(then->text, row->text) == 0 && then->entry.kind == row->entry.kind)
            before = then->entry;
        row->sent_rate = row->entry.kind == ACCEL_SHM_VARIABLE
                             ? rate_of(row->entry.version, before.version, elapsed)
                             : rate_of(row->entry.sent, before.sent, elapsed);
        row->received_rate = rate_of(row->entry.received, before.received, elapsed);
    }
}
