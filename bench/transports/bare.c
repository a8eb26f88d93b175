/* The floor for a handoff: a message moves one ring slot, one record and one payload line, and does
 * nothing else. There are no handles, checks, wake-ups or crash safety.
 *
 * It is tuned to be hard to beat. A receiver fetches record and payload together, ready for
 * writing, and as their only holder keeps them for its next message, which spares the count any
 * atomic instruction. It spins without a pause. Slots change by compare-and-swap, which measures
 * faster than a load and a store since it fetches the line once. */
#include <stdatomic.h>

#include "bench/bench.h"
#include "bench/process.h"
#include "bench/transports/transport.h"

enum { SLOTS = ACCEL_CHANNEL_DEFAULT_CAPACITY, RECORDS = 3 /* none, and one for each side */ };

struct slot {
    _Alignas(LINE_SPACING) _Atomic uint32_t record;
};

struct record {
    _Alignas(LINE_SPACING) uint32_t references;
    uint64_t bytes;
};

struct payload {
    _Alignas(LINE_SPACING) uint32_t word;
};

static struct {
    struct slot rings[2][SLOTS];
    struct record records[RECORDS];
    struct payload payloads[RECORDS];
} * shared;

static struct slot *outgoing, *incoming;
static uint32_t sent, received;
static uint32_t spare_record; /* the sides take turns, so each send follows a release */

static void prefetch_for_write(const void *address)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

static const char *prepare(void)
{
    shared = shared_memory(sizeof *shared);
    return NULL;
}

static void attach(int side)
{
    outgoing = shared->rings[!side];
    incoming = shared->rings[side];
    spare_record = 1 + (uint32_t)side;
}

static void send(size_t bytes, uint32_t word)
{
    uint32_t index = spare_record;
    shared->records[index].references = 1;
    shared->records[index].bytes = bytes;
    shared->payloads[index].word = word;

    /* Pairs with the acquire load in receive(), and with the exchange there that empties a slot. */
    struct slot *slot = &outgoing[sent++ % SLOTS];
    for (uint32_t empty = 0; !atomic_compare_exchange_weak(&slot->record, &empty, index);)
        empty = 0;
}

static uint32_t receive(size_t bytes)
{
    struct slot *slot = &incoming[received++ % SLOTS];
    uint32_t index;
    /* Both this load and the exchange below pair with the exchange in send(). */
    while (!(index = atomic_load_explicit(&slot->record, memory_order_acquire)))
        continue;
    struct record *record = &shared->records[index];
    prefetch_for_write(record);
    prefetch_for_write(&shared->payloads[index]);
    require(atomic_compare_exchange_strong(&slot->record, &(uint32_t){index}, 0));

    require(record->bytes == bytes && record->references == 1);
    uint32_t word = shared->payloads[index].word;
    record->references = 0;
    spare_record = index;
    return word;
}

const struct transport bare_transport = {
    .name = "bare",
    .ignores_size = true,
    .prepare = prepare,
    .attach = attach,
    .send = send,
    .receive = receive,
};
