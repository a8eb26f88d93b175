/* One-way handoff time: half a round trip between two pinned processes.
 *
 * On a virtual machine the cost of moving a cache line changes severalfold from one moment to the
 * next. So a run is many short passes, each with one block of every transport at every size, in an
 * order shuffled anew. Both sides compute the same order, and need no other agreement. */
#include "bench/handoff.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/bench.h"
#include "bench/measure.h"
#include "bench/process.h"

enum {
    BLOCK_ROUNDS = 500,
    COPYING_BLOCK_ROUNDS = 50,
    COPIED_BYTES_PER_PASS = 4 << 20, /* for each size, in each direction */
    ROUNDS_PER_WARM_UP_ROUND = 5,
};

static const struct transport *const known[] = {&line_transport, &bare_transport, &accel_transport,
                                                &iceoryx_transport, &socket_transport};

static const struct transport *transports[ARRAY_LENGTH(known)];
static size_t transport_count;
static struct series all_series[ARRAY_LENGTH(known) * MAX_SIZES];
static size_t series_count;
static atomic_int *sides_finished;

/* Marks the transports that a list between commas names. False if one of its names is unknown. */
static bool choose_transports(const char *list, bool chosen[static ARRAY_LENGTH(known)])
{
    do {
        size_t length = strcspn(list, ",");
        size_t i = 0;
        while (i < ARRAY_LENGTH(known) &&
               (strncmp(known[i]->name, list, length) != 0 || known[i]->name[length] != '\0'))
            i++;
        if (i == ARRAY_LENGTH(known)) {
            fprintf(stderr, "accel-bench: there is no transport '%.*s'\n", (int)length, list);
            return false;
        }
        chosen[i] = true;
        list += length;
    } while (*list++ == ',');
    return true;
}

static void add_series(const struct transport *transport, size_t bytes)
{
    struct series series = {transport, bytes, .rounds = BLOCK_ROUNDS, .period = 1};
    if (transport->copies_payload && bytes > COPIED_BYTES_PER_PASS) {
        series.rounds = 1;
        series.period = bytes / COPIED_BYTES_PER_PASS;
    } else if (transport->copies_payload && bytes > 0) {
        size_t affordable = COPIED_BYTES_PER_PASS / bytes;
        series.rounds = affordable < COPYING_BLOCK_ROUNDS ? affordable : COPYING_BLOCK_ROUNDS;
    }
    all_series[series_count++] = series;
}

static void add_transport(const struct transport *transport)
{
    const char *obstacle = transport->prepare ? transport->prepare() : NULL;
    if (obstacle) {
        printf("%s: skipped: %s\n", transport->name, obstacle);
        return;
    }
    transports[transport_count++] = transport;
    if (transport->ignores_size)
        add_series(transport, 0);
    else
        for (size_t i = 0; i < settings.size_count; i++)
            add_series(transport, settings.sizes[i]);
}

/* Each block starts with untimed rounds, since the one before has taken over the caches. */
static size_t warm_up_rounds(const struct series *series)
{
    return 1 + series->rounds / ROUNDS_PER_WARM_UP_ROUND;
}

/* The clock is read once a round, just after sending, while this side would only be waiting. From
 * one reading to the next is then a whole round trip, and reading delays no message. */
static void lead_block(struct series *series)
{
    const struct transport *transport = series->transport;
    size_t untimed = warm_up_rounds(series), total = untimed + series->rounds;
    int64_t sent_at[BLOCK_ROUNDS + BLOCK_ROUNDS / ROUNDS_PER_WARM_UP_ROUND + 1] = {0};
    for (uint32_t round = 0; round < total; round++) {
        transport->send(series->bytes, round);
        sent_at[round] = now_ns();
        require(transport->receive(series->bytes) == ~round);
    }
    for (size_t round = untimed; round < total; round++)
        series->one_way_ns[series->count++] = (double)(sent_at[round] - sent_at[round - 1]) / 2;
}

static void follow_block(struct series *series)
{
    const struct transport *transport = series->transport;
    size_t total = warm_up_rounds(series) + series->rounds;
    for (size_t round = 0; round < total; round++)
        transport->send(series->bytes, ~transport->receive(series->bytes));
}

static void run_passes(void (*run_block)(struct series *))
{
    unsigned short seed[3] = {0};
    size_t order[ARRAY_LENGTH(all_series)] = {0};
    for (size_t pass = 0; pass < settings.passes; pass++) {
        for (size_t i = 0; i < series_count; i++) {
            size_t place = (size_t)nrand48(seed) % (i + 1);
            order[i] = order[place];
            order[place] = i;
        }
        for (size_t i = 0; i < series_count; i++)
            if (pass % all_series[order[i]].period == 0)
                run_block(&all_series[order[i]]);
    }
}

static void detach_together(void)
{
    /* Pairs with the other side's increment: neither leaves while a message is still under way. */
    atomic_fetch_add(sides_finished, 1);
    while (atomic_load(sides_finished) < 2)
        continue;
    for (size_t i = 0; i < transport_count; i++)
        if (transports[i]->detach)
            transports[i]->detach();
}

static void run_side(int side)
{
    for (size_t i = 0; i < transport_count; i++)
        transports[i]->attach(side);
    for (size_t i = 0; i < series_count && side == 0; i++) {
        all_series[i].one_way_ns = calloc(settings.passes * all_series[i].rounds, sizeof(double));
        require(all_series[i].one_way_ns);
    }
    run_passes(side == 0 ? lead_block : follow_block);
    detach_together();
    if (side == 0)
        handoff_report(all_series, series_count);
}

static void clean_up(void)
{
    for (size_t i = 0; i < transport_count; i++)
        if (transports[i]->clean_up)
            transports[i]->clean_up();
}

bool bench_handoff(void)
{
    bool chosen[ARRAY_LENGTH(known)] = {false};
    if (settings.transports && !choose_transports(settings.transports, chosen))
        return false;
    printf("handoff: one way, between processors %d and %d, in %zu passes\n", settings.cpus[0],
           settings.cpus[1], settings.passes);
    for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
        if (!settings.transports || chosen[i])
            add_transport(known[i]);
    if (transport_count == 0)
        return true;

    sides_finished = shared_memory(sizeof *sides_finished);
    return run_workers(2, run_side, clean_up);
}
