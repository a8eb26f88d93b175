#include "bench/measure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/bench.h"

static int compare_samples(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void sort_samples(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_samples);
}

double quantile(const double *sorted, size_t count, double fraction)
{
    size_t index = (size_t)(fraction * (double)count);
    return sorted[index < count ? index : count - 1];
}

double median(double *samples, size_t count)
{
    sort_samples(samples, count);
    return quantile(samples, count, 0.5);
}

struct label format_ns(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    int unit = 0;
    for (; unit < 3 && ns >= 999.5; unit++)
        ns /= 1000;
    int decimals = (ns < 9.995) + (ns < 99.95);
    struct label label;
    snprintf(label.text, sizeof label.text, "%.*f %s", decimals, ns, units[unit]);
    return label;
}

struct label format_bytes(size_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    int unit = 0;
    for (; unit < 3 && bytes >= 1024 && bytes % 1024 == 0; unit++)
        bytes /= 1024;
    struct label label;
    snprintf(label.text, sizeof label.text, "%zu %s", bytes, units[unit]);
    return label;
}

const char *verdict(bool met)
{
    return met ? "met" : "MISSED";
}

void record_ns(double ns, const char *part, const char *format, ...)
{
    const char *path = getenv("BENCH_FIGURES");
    if (!path)
        return;
    FILE *file = fopen(path, "ae");
    require(file);
    va_list arguments;
    va_start(arguments, format);
    fprintf(file, "%s\t", part);
    vfprintf(file, format, arguments);
    fprintf(file, "\t%g\n", ns / 1e9);
    va_end(arguments);
    require(fclose(file) == 0);
}
