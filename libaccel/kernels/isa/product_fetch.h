/* How products go through memory. This was measured on Zen 5 for AVX-512, and on Zen 3 for AVX2. */
#ifndef ACCEL_KERNELS_ISA_PRODUCT_FETCH_H
#define ACCEL_KERNELS_ISA_PRODUCT_FETCH_H

#include "kernels/isa/product_vector.h"
#include "kernels/product.h"

enum {
    CACHE_LINE = 64,
    BLOCK_ROWS = 48 * PRODUCT_ROW_UNIT,
    BLOCK_COLUMNS = 1024,
    MANY_COLUMNS = 512,
    WIDEST_BLOCK = 3072,
    FEW_ROWS_DEPTH = 8192,
    STREAMS = 4,
    MOST_ROWS_APART = VECTOR_BYTES == 64 ? 0 : 2,
    PANEL_COLUMN_BYTES = VECTOR_BYTES == 64 ? 512 : 1024, /* keeps a panel within NEAR_BYTES */
    WINDOW_BYTES = 12 << 10, /* of b, between where it is fetched and where it is used */
    NEAR_BYTES = 32 << 10    /* of the first-level cache, for what is read again and again */
};

/* Whether to read b at STREAMS places far apart, and leave the fetching to the processor, which
 * keeps only so many lines of each stream under way. That is half as fast again as a fetcher on
 * Zen 3, but fetches nothing while a second tile works on the same part of b. */
static inline bool reads_apart(int64_t rows)
{
    return rows <= MOST_ROWS_APART;
}

/* Fetches the part of b that is needed next, at an even pace during the work on this one. It goes
 * in the order of the addresses, whatever the order of the work, since memory is fastest that way.
 * It may stray outside the tensor, where a prefetch does no harm. */
struct fetcher {
    const char *next, *run_end;
    int64_t run_bytes, run_step, pace;
};

/* A tile gives its fetcher a turn of at most `bytes` for each `steps` rows of b. Both are
 * constants. */
struct turn {
    int steps;
    int64_t bytes;
};

/* For `runs` runs of `length` elements, `step` apart, to be fetched in that many turns. */
static ALWAYS_INLINE struct fetcher fetcher_for(struct matrix from, int64_t runs, int64_t length,
                                                int64_t step, int64_t turns)
{
    const int64_t bytes = stored_bytes(from.dtype);
    const char *first = from.data;
    return (struct fetcher){first, first + length * bytes, length * bytes, step * bytes,
                            (runs * length * bytes + turns - 1) / turns};
}

static ALWAYS_INLINE struct fetcher fetcher_skip(struct fetcher fetcher, int64_t runs)
{
    fetcher.next += runs * fetcher.run_step;
    fetcher.run_end += runs * fetcher.run_step;
    return fetcher;
}

/* How many runs to fetch ahead to cover memory's delay, when `at_once` of them are in use. */
static inline int64_t distance_ahead(int64_t at_once, int64_t run_bytes)
{
    const int64_t runs = WINDOW_BYTES / run_bytes;
    return runs > at_once ? runs : at_once;
}

/* How many rows of b a tile adds to c. More save passes over c, but then those that have been
 * fetched no longer fit in the first-level cache. This decides the rounding, so it must not depend
 * on the number of columns. */
static inline int64_t rows_at_once(int64_t rows, struct matrix b)
{
    if (rows > 1)
        return rows < PRODUCT_ROW_UNIT ? 4 : 16;
    const int64_t bytes = b.row_step * stored_bytes(b.dtype);
    int64_t count = 16;
    while (count > 1 && count * bytes > WINDOW_BYTES)
        count /= 2;
    return count;
}

/* One turn, whose pace should be at most `most` bytes. */
static ALWAYS_INLINE void fetch(struct fetcher *fetcher, int64_t most)
{
    unrolled_for (int offset = 0; offset < most; offset += CACHE_LINE)
        __builtin_prefetch(fetcher->next + offset);
    fetcher->next += fetcher->pace;
    if (unlikely(fetcher->next >= fetcher->run_end)) {
        fetcher->run_end += fetcher->run_step;
        fetcher->next = fetcher->run_end - fetcher->run_bytes;
    }
}

/* The most depth in one pass. By columns, all of a is read for every few of them. */
static inline int64_t depth_at_once(int64_t rows, int64_t element_bytes, enum product_method method)
{
    if (method == PRODUCT_BY_ROWS)
        return FEW_ROWS_DEPTH;
    return (method == PRODUCT_BY_PANELS ? PANEL_COLUMN_BYTES : NEAR_BYTES / rows) / element_bytes;
}

/* The width of a block of c. By rows, the block is what must stay in the first-level cache. */
static inline int64_t columns_at_once(int64_t rows, enum product_method method)
{
    if (method != PRODUCT_BY_ROWS)
        return BLOCK_COLUMNS;
    return rows == 1 ? WIDEST_BLOCK : WIDEST_BLOCK / 4;
}

#endif
