/* iceoryx through its C binding, with the settings that measure fastest: no history, wait set or
 * listener, a queue that never blocks, and polling with a pause before taking. */
#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>
#include <stdio.h>
#include <unistd.h>

#include "bench/bench.h"
#include "bench/transports/roudi.h"
#include "bench/transports/transport.h"

enum { QUEUE_CAPACITY = 16, CONNECT_ATTEMPTS = 30000, CONNECT_PAUSE_US = 1000 };

static char runtime_names[2][32];
static iox_pub_storage_t publisher_storage;
static iox_sub_storage_t subscriber_storage;
static iox_pub_t publisher;
static iox_sub_t subscriber;

static const char *prepare(void)
{
    for (int side = 0; side < 2; side++)
        snprintf(runtime_names[side], sizeof runtime_names[side], "accel-bench-%d-%d", getpid(),
                 side);
    return roudi_start();
}

static void clean_up(void)
{
    roudi_stop();
    /* A side that was killed has left its runtime's socket and lock. */
    for (int side = 0; side < 2; side++) {
        char path[sizeof runtime_names + 16];
        snprintf(path, sizeof path, "/tmp/%s", runtime_names[side]);
        unlink(path);
        snprintf(path, sizeof path, "/tmp/%s.lock", runtime_names[side]);
        unlink(path);
    }
}

static void attach(int side)
{
    static const char *const events[] = {"to-0", "to-1"};
    iox_set_loglevel(Iceoryx_LogLevel_Error);
    iox_runtime_init(runtime_names[side]);

    iox_pub_options_t publishing;
    iox_pub_options_init(&publishing);
    publishing.historyCapacity = 0;
    publisher = iox_pub_init(&publisher_storage, "bench", "handoff", events[!side], &publishing);

    iox_sub_options_t subscribing;
    iox_sub_options_init(&subscribing);
    subscribing.historyRequest = 0;
    subscribing.queueCapacity = QUEUE_CAPACITY;
    subscriber = iox_sub_init(&subscriber_storage, "bench", "handoff", events[side], &subscribing);

    /* What is published before the other side has subscribed is lost. */
    for (int attempt = 0; !iox_pub_has_subscribers(publisher); attempt++) {
        require(attempt < CONNECT_ATTEMPTS);
        usleep(CONNECT_PAUSE_US);
    }
}

static void detach(void)
{
    iox_sub_deinit(subscriber);
    iox_pub_deinit(publisher);
}

static void send(size_t bytes, uint32_t word)
{
    void *chunk;
    require(iox_pub_loan_chunk(publisher, &chunk, (uint32_t)bytes) == AllocationResult_SUCCESS);
    *(uint32_t *)chunk = word;
    iox_pub_publish_chunk(publisher, chunk);
}

static uint32_t receive(size_t bytes)
{
    (void)bytes;
    while (!iox_sub_has_chunks(subscriber))
        spin_pause();
    const void *chunk;
    require(iox_sub_take_chunk(subscriber, &chunk) == ChunkReceiveResult_SUCCESS);
    uint32_t word = *(const uint32_t *)chunk;
    iox_sub_release_chunk(subscriber, chunk);
    return word;
}

const struct transport iceoryx_transport = {
    .name = "iceoryx",
    .prepare = prepare,
    .clean_up = clean_up,
    .attach = attach,
    .detach = detach,
    .send = send,
    .receive = receive,
};
