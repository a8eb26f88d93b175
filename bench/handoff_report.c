/* The handoff benchmark's tables. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/bench.h"
#include "bench/handoff.h"
#include "bench/measure.h"

enum { CLOCK_READINGS = 100000 };

struct summary {
    const struct series *series;
    double p50;
    double *block_medians; /* in the order run */
    size_t blocks;
};

static struct summary summarise(struct series *series)
{
    struct summary summary = {series, .blocks = series->count / series->rounds};
    summary.block_medians = calloc(summary.blocks, sizeof(double));
    require(summary.block_medians);
    for (size_t i = 0; i < summary.blocks; i++)
        summary.block_medians[i] = median(series->one_way_ns + i * series->rounds, series->rounds);
    summary.p50 = median(series->one_way_ns, series->count);
    return summary;
}

/* The time that one round in `rarity` exceeds, if there were rounds enough to tell. */
static struct label tail(const struct series *series, size_t rarity)
{
    if (series->count < rarity)
        return (struct label){"-"};
    return format_ns(quantile(series->one_way_ns, series->count, 1 - 1 / (double)rarity));
}

static void print_row(const struct summary *summary)
{
    const struct series *series = summary->series;
    struct label size = series->bytes ? format_bytes(series->bytes) : (struct label){"-"};
    printf("  %-9s %8s %10s %10s %10s %9zu\n", series->transport->name, size.text,
           format_ns(summary->p50).text, tail(series, 100).text, tail(series, 1000).text,
           series->count);
    record_ns(summary->p50, "handoff", "%s%s%s", series->transport->name, series->bytes ? ", " : "",
              series->bytes ? size.text : "");
}

/* The spread shows the steps that the clock counts in, which clock_getres() does not. */
static void print_clock(void)
{
    static double gaps[CLOCK_READINGS];
    int64_t last = now_ns();
    for (size_t i = 0; i < CLOCK_READINGS; i++) {
        int64_t now = now_ns();
        gaps[i] = (double)(now - last);
        last = now;
    }
    sort_samples(gaps, CLOCK_READINGS);
    printf("  Reading the clock takes %s (p1 %s, p99 %s), while the message travels.\n",
           format_ns(quantile(gaps, CLOCK_READINGS, 0.5)).text,
           format_ns(quantile(gaps, CLOCK_READINGS, 0.01)).text,
           format_ns(quantile(gaps, CLOCK_READINGS, 0.99)).text);
}

static const struct summary *find(const struct summary *summaries, size_t count,
                                  const struct transport *transport, size_t bytes)
{
    for (size_t i = 0; i < count; i++)
        if (summaries[i].series->transport == transport && summaries[i].series->bytes == bytes)
            return &summaries[i];
    return NULL;
}

/* The ratio of medians decides. Beside it go the ratios within single passes, which no drift of the
 * machine can skew: if the two disagree, the run was disturbed. */
static void print_ratio(const char *name, const struct summary *top, const struct summary *bottom,
                        double low, double high)
{
    if (!top || !bottom || top == bottom)
        return;
    size_t passes = top->blocks;
    double *ratios = calloc(passes, sizeof *ratios);
    require(ratios);
    for (size_t i = 0; i < passes; i++)
        ratios[i] = top->block_medians[i] / bottom->block_medians[i];
    sort_samples(ratios, passes);

    double ratio = top->p50 / bottom->p50;
    printf("  %-24s %7.2f     %5.2f %5.2f %5.2f", name, ratio, quantile(ratios, passes, 0.25),
           quantile(ratios, passes, 0.5), quantile(ratios, passes, 0.75));
    if (low > 0)
        printf("    %.2f to %.2f: %s", low, high, verdict(ratio >= low && ratio <= high));
    else if (isfinite(high))
        printf("    at most %.2f: %s", high, verdict(ratio <= high));
    putchar('\n');
    free(ratios);
}

/* The median of a series' blocks, in the passes whose cache line took from `low` to below `high`.
 */
static double median_where(const struct summary *summary, const struct summary *line, double low,
                           double high, size_t *passes)
{
    double *chosen = calloc(summary->blocks, sizeof *chosen);
    require(chosen);
    *passes = 0;
    for (size_t i = 0; i < summary->blocks; i++)
        if (line->block_medians[i] >= low && line->block_medians[i] < high)
            chosen[(*passes)++] = summary->block_medians[i];
    double result = *passes > 0 ? median(chosen, *passes) : NAN;
    free(chosen);
    return result;
}

/* The library's own instructions weigh more the quicker a line moves, and a host may move the cores
 * in mid-run. So the passes are also grouped by that time, in steps of a factor of four. */
static void print_by_distance(const struct summary *line, const struct summary *bare,
                              const struct summary *accel)
{
    static const double bounds[] = {0, 25, 100, 400, INFINITY};
    if (!line || !bare || !accel)
        return;
    printf("\n  %6s %10s %10s %10s %14s\n", "passes", "line", "bare", "accel", "accel / bare");
    for (size_t i = 0; i + 1 < ARRAY_LENGTH(bounds); i++) {
        size_t passes;
        double line_ns = median_where(line, line, bounds[i], bounds[i + 1], &passes);
        double bare_ns = median_where(bare, line, bounds[i], bounds[i + 1], &passes);
        double accel_ns = median_where(accel, line, bounds[i], bounds[i + 1], &passes);
        if (passes * 20 >= line->blocks)
            printf("  %6zu %10s %10s %10s %14.2f\n", passes, format_ns(line_ns).text,
                   format_ns(bare_ns).text, format_ns(accel_ns).text, accel_ns / bare_ns);
    }
}

static void print_ratios(const struct summary *summaries, size_t count)
{
    size_t smallest = settings.sizes[0], largest = settings.sizes[settings.size_count - 1];
    const struct summary *accel = find(summaries, count, &accel_transport, smallest);
    const struct summary *bare = find(summaries, count, &bare_transport, 0);
    char sizes[2 * sizeof(struct label) + 16];
    snprintf(sizes, sizeof sizes, "accel %s / %s", format_bytes(largest).text,
             format_bytes(smallest).text);

    printf("\n  %-24s %7s     %-17s    %s\n", "ratio", "of p50s", "by pass: quartiles", "target");
    print_ratio("bare / line", bare, find(summaries, count, &line_transport, 0), 0, INFINITY);
    print_ratio("accel / bare", accel, bare, 0, 1.2);
    print_ratio("accel / iceoryx", accel, find(summaries, count, &iceoryx_transport, smallest), 0,
                0.2);
    print_ratio(sizes, find(summaries, count, &accel_transport, largest), accel, 0.9, 1.1);
    print_by_distance(find(summaries, count, &line_transport, 0), bare, accel);
}

void handoff_report(struct series *all, size_t count)
{
    struct summary *summaries = calloc(count, sizeof *summaries);
    require(summaries);
    print_clock();
    printf("  %-9s %8s %10s %10s %10s %9s\n", "transport", "size", "p50", "p99", "p99.9", "rounds");
    for (size_t i = 0; i < count; i++) {
        summaries[i] = summarise(&all[i]);
        print_row(&summaries[i]);
    }
    print_ratios(summaries, count);
    for (size_t i = 0; i < count; i++)
        free(summaries[i].block_medians);
    free(summaries);
}
