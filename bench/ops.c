/* What the smallest op costs, and what a tape adds to it. */
#include <stdio.h>

#include "bench/bench.h"
#include "bench/measure.h"
#include "bench/process.h"

enum { BLOCK_OPS = 1000, BLOCKS = 1001, QUICK_BLOCKS = 31, TARGET_NS = 100 };
enum { CHAIN_TRIALS = 5, SHORTEST_CHAIN = 1000 };

static accel_tensor *pair_of_ones(void)
{
    accel_tensor *pair =
        accel_fill(accel_device_current(worker_context), ACCEL_FLOAT32, 1, (const int64_t[]){2}, 1);
    require(pair);
    return pair;
}

static accel_tape *tape_watching(accel_tensor *x)
{
    accel_tape *tape = accel_tape_begin(worker_context, 0);
    require(tape);
    require_ok(accel_tape_watch(tape, x));
    return tape;
}

/* x + x + ..., of which each sum is released once it has been used. */
static accel_tensor *add_in_a_chain(accel_tensor *x, size_t length)
{
    accel_tensor *sum = accel_add(x, x);
    for (size_t i = 1; i < length; i++) {
        accel_tensor *next = accel_add(sum, x);
        accel_tensor_release(sum);
        sum = next;
    }
    require(sum);
    return sum;
}

static void add_and_drop(accel_tensor *x)
{
    for (int i = 0; i < BLOCK_OPS; i++) {
        accel_tensor *sum = accel_add(x, x);
        require(sum);
        accel_tensor_release(sum);
    }
}

static void add_and_keep(accel_tensor *x)
{
    accel_tensor_release(add_in_a_chain(x, BLOCK_OPS));
}

/* The time includes the tape's beginning, and the freeing of all that it recorded. */
static double time_block(void (*block)(accel_tensor *), accel_tensor *x, bool recorded)
{
    int64_t start = now_ns();
    accel_tape *tape = recorded ? tape_watching(x) : NULL;
    block(x);
    accel_tape_free(tape);
    return ns_each(start, BLOCK_OPS);
}

static void report_cost(const char *name, double ns)
{
    printf("  %-40s %9s   target %d ns: %s\n", name, format_ns(ns).text, TARGET_NS,
           verdict(ns <= TARGET_NS));
    record_ns(ns, "ops", "%s", name);
}

static void measure_ops(int side)
{
    (void)side;
    static double dropped[2][BLOCKS], chained[2][BLOCKS];
    accel_tensor *operands[] = {pair_of_ones(), pair_of_ones()}; /* one is never watched */
    const size_t blocks = settings.quick ? QUICK_BLOCKS : BLOCKS;
    for (size_t block = 0; block < blocks; block++) {
        for (int recorded = 0; recorded < 2; recorded++) {
            dropped[recorded][block] = time_block(add_and_drop, operands[recorded], recorded);
            chained[recorded][block] = time_block(add_and_keep, operands[recorded], recorded);
        }
    }
    report_cost("add and release", median(dropped[0], blocks));
    report_cost("more if recorded, and dropped at once",
                median(dropped[1], blocks) - median(dropped[0], blocks));
    report_cost("more if recorded in a chain, then freed",
                median(chained[1], blocks) - median(chained[0], blocks));
}

bool bench_ops(void)
{
    puts("ops: two float32 elements, median of interleaved blocks");
    return run_workers(1, measure_ops, NULL);
}

enum phase { RECORD, DIFFERENTIATE, FREE_UNUSED, PHASES };

/* Differentiating frees the entries as it goes, so freeing alone needs a chain of its own. */
static void time_chain(accel_tensor *x, size_t length, double (*times)[CHAIN_TRIALS], int trial)
{
    accel_tape *tape = tape_watching(x);
    int64_t start = now_ns();
    accel_tensor *sum = add_in_a_chain(x, length), *gradient = NULL;
    times[RECORD][trial] = ns_each(start, length);

    start = now_ns();
    require_ok(accel_tape_gradient(tape, sum, 1, &x, &gradient));
    accel_tape_free(tape);
    accel_tensor_release(sum);
    times[DIFFERENTIATE][trial] = ns_each(start, length);
    require(gradient && *(const float *)accel_tensor_data(gradient) == (float)(length + 1));
    accel_tensor_release(gradient);

    tape = tape_watching(x);
    sum = add_in_a_chain(x, length);
    start = now_ns();
    accel_tensor_release(sum);
    accel_tape_free(tape);
    times[FREE_UNUSED][trial] = ns_each(start, length);
}

static void measure_chains(int side)
{
    (void)side;
    accel_tensor *x = pair_of_ones();
    const size_t longest = settings.quick ? 10000 : 1000000;
    for (size_t length = SHORTEST_CHAIN; length <= longest; length *= 10) {
        double times[PHASES][CHAIN_TRIALS];
        for (int trial = 0; trial < CHAIN_TRIALS; trial++)
            time_chain(x, length, times, trial);
        printf("  %9zu", length);
        for (int phase = 0; phase < PHASES; phase++)
            printf(" %22s", format_ns(median(times[phase], CHAIN_TRIALS)).text);
        putchar('\n');
        record_ns(median(times[DIFFERENTIATE], CHAIN_TRIALS), "chain", "differentiate, one of %zu",
                  length);
    }
}

bool bench_chain(void)
{
    printf("chain: time for each op in a chain of additions, median of %d\n", CHAIN_TRIALS);
    printf("  %9s %22s %22s %22s\n", "ops", "compute and record", "differentiate and free",
           "free alone");
    return run_workers(1, measure_chains, NULL);
}
