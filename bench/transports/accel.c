/* accel's full handoff, through the public API and the shared library. */
#include "bench/bench.h"
#include "bench/process.h"
#include "bench/transports/transport.h"

enum { RESERVE_MARGIN = 16 << 20 };

static const accel_device *device;
static accel_channel *outgoing, *incoming;

/* As iceoryx gets its pools beforehand: room for a tensor of each size on each side. */
static void reserve(void)
{
    size_t bytes = RESERVE_MARGIN;
    for (size_t i = 0; i < settings.size_count; i++)
        bytes += 2 * settings.sizes[i];
    require_ok(accel_device_reserve(device, bytes));
}

static void attach(int side)
{
    static const char *const names[] = {"to 0", "to 1"};
    device = accel_device_current(worker_context);
    require(device);
    if (side == 0)
        reserve();
    accel_channel_options options = {.size = sizeof options, .spin_ns = ACCEL_FOREVER};
    outgoing = accel_channel_open(worker_context, names[!side], ACCEL_SEND, &options);
    incoming = accel_channel_open(worker_context, names[side], ACCEL_RECV, &options);
    require(outgoing && incoming);
}

static void detach(void)
{
    accel_channel_close(outgoing);
    accel_channel_close(incoming);
}

static void send(size_t bytes, uint32_t word)
{
    give_word(outgoing, device, bytes, word);
}

static uint32_t receive(size_t bytes)
{
    (void)bytes;
    return receive_word(incoming);
}

const struct transport accel_transport = {
    .name = "accel",
    .attach = attach,
    .detach = detach,
    .send = send,
    .receive = receive,
};
