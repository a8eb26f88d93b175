/* One cache line that both sides write in turn: what the hardware charges for any message. */
#include <stdatomic.h>

#include "bench/process.h"
#include "bench/transports/transport.h"

static _Atomic uint64_t *line; /* the word, above a bit that says which side it is for */
static unsigned own_side;

static const char *prepare(void)
{
    line = shared_memory(sizeof *line);
    return NULL;
}

static void attach(int side)
{
    own_side = (unsigned)side;
}

/* Relaxed, here and in receive: the line is the whole message. */
static void send(size_t bytes, uint32_t word)
{
    (void)bytes;
    atomic_store_explicit(line, (uint64_t)word << 1 | !own_side, memory_order_relaxed);
}

static uint32_t receive(size_t bytes)
{
    (void)bytes;
    for (;;) {
        uint64_t value = atomic_load_explicit(line, memory_order_relaxed);
        if ((value & 1) == own_side)
            return (uint32_t)(value >> 1);
        spin_pause();
    }
}

const struct transport line_transport = {
    .name = "line",
    .ignores_size = true,
    .prepare = prepare,
    .attach = attach,
    .send = send,
    .receive = receive,
};
