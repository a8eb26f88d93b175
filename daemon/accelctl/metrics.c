/* accelctl metrics: one domain or all, in Prometheus's text format. */
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/accelctl/tables.h"

struct samples {
    ROWS(struct sample) rows;
    const struct invocation *invocation;
};

static void print_series(const struct sample *sample, size_t table_number, size_t column)
{
    struct table table = sample_table(sample, table_number);
    for (const void *row = NULL; (row = table_next(&table, row));) {
        printf("accel_%s{domain=", table.columns[column].metric);
        escape_for_prometheus(stdout, sample->domain);
        for (const struct column *label = table.columns; label->key; label++) {
            if (table_number != TABLE_DOMAIN && column_is_text(label)) {
                printf(",%s=", label->key);
                escape_for_prometheus(stdout, column_text(label, row));
            } else if (label->type == COLUMN_ID) {
                printf(",%s=\"%" PRIu64 "\"", label->key, column_number(label, row));
            }
        }
        printf("} %" PRIu64 "\n", column_number(&table.columns[column], row));
    }
}

/* The format wants all of a metric's series together, whatever their domain. */
static void print_metrics(const struct samples *samples)
{
    static const struct sample none;
    for (size_t table = 0; table < TABLE_COUNT; table++) {
        const struct column *columns = sample_table(&none, table).columns;
        for (size_t i = 0; columns[i].key; i++) {
            if (!columns[i].metric)
                continue;
            printf("# HELP accel_%s %s\n# TYPE accel_%s %s\n", columns[i].metric, columns[i].help,
                   columns[i].metric, columns[i].type == COLUMN_COUNTER ? "counter" : "gauge");
            FOR_EACH_ROW (const struct sample, sample, samples->rows)
                print_series(sample, table, i);
        }
    }
}

static accel_status add_sample(const char *domain, void *argument)
{
    struct samples *samples = argument;
    struct sample *sample = rows_add(samples->rows);
    if (!sample)
        return error_status();
    accel_status status = sample_take(sample, samples->invocation, domain);
    if (status != ACCEL_OK) {
        sample_free(sample);
        samples->rows.count--;
    }
    return status;
}

accel_status command_metrics(const struct invocation *invocation)
{
    if (invocation->json)
        return fail(ACCEL_INVALID_ARGUMENT, "metrics has no JSON form; use top --json");
    struct samples samples = {.invocation = invocation};
    accel_status status = invocation->argument_count > 0
                              ? add_sample(invocation->arguments[0], &samples)
                              : ctl_each_domain(invocation, add_sample, &samples);
    if (status == ACCEL_OK)
        print_metrics(&samples);
    FOR_EACH_ROW (struct sample, sample, samples.rows)
        sample_free(sample);
    free(samples.rows.at);
    return status;
}
