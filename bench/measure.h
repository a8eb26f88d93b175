/* Clocks, statistics and their printed and recorded forms. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* The time since `start`, divided among `count` operations. */
static inline double ns_each(int64_t start, size_t count)
{
    return (double)(now_ns() - start) / (double)count;
}

void sort_samples(double *samples, size_t count);

/* The value that `fraction` of the sorted samples lie below; there is at least one. */
double quantile(const double *sorted, size_t count, double fraction);

/* Sorts the samples too. */
double median(double *samples, size_t count);

/* Returned by value, so that one printf can have several: printf("%s", format_ns(t).text). */
struct label {
    char text[32];
};

struct label format_ns(double ns);
struct label format_bytes(size_t bytes);

/* "met" or "MISSED". */
const char *verdict(bool met);

/* Adds a headline figure to the file that $BENCH_FIGURES names, if it is set. The format makes the
 * figure's name. docs/performance.md describes the file. */
__attribute__((format(printf, 3, 4))) void record_ns(double ns, const char *part,
                                                     const char *format, ...);

#endif
