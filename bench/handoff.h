/* What the handoff benchmark measures, and hands to its report. */
#ifndef BENCH_HANDOFF_H
#define BENCH_HANDOFF_H

#include "bench/transports/transport.h"

/* One transport at one size. */
struct series {
    const struct transport *transport;
    size_t bytes;  /* 0 if the transport ignores size */
    size_t rounds; /* timed in each block */
    size_t period; /* it has a block in one pass of this many */

    double *one_way_ns; /* block after block */
    size_t count;
};

/* Prints percentiles and ratios. It reorders the samples. */
void handoff_report(struct series *all, size_t count);

#endif
