/* A call's round trip, beside a handoff's one way, in blocks that take turns as in handoff.c. */
#include <stdio.h>
#include <stdlib.h>

#include "bench/bench.h"
#include "bench/measure.h"
#include "bench/process.h"
#include "bench/transports/transport.h"

enum { UNTIMED_ROUNDS = 64, ROUNDS = 128, IN_FLIGHT = 32, TARGET_HANDOFFS = 3 };

static const accel_device *device;
static accel_client *client;
static accel_server *server;

static void lead_handoff(void)
{
    accel_transport.send(sizeof(uint32_t), 1);
    require(accel_transport.receive(sizeof(uint32_t)) == 1);
}

static void follow_handoff(void)
{
    accel_transport.send(sizeof(uint32_t), accel_transport.receive(sizeof(uint32_t)));
}

static void call_empty(void)
{
    require_ok(accel_client_call(client, NULL, NULL, ACCEL_FOREVER));
}

static void answer_empty(void)
{
    accel_request request;
    require_ok(accel_server_recv(server, &request, ACCEL_FOREVER));
    require_ok(accel_server_reply(server, request.id, NULL));
}

static accel_tensor *new_word(uint32_t word)
{
    accel_tensor *tensor = new_tensor(device, sizeof word);
    uint32_t *data = accel_tensor_mutable_data(tensor);
    require(data);
    *data = word;
    return tensor;
}

static uint32_t consume_word(accel_tensor *tensor)
{
    uint32_t word = *(const uint32_t *)accel_tensor_data(tensor);
    accel_tensor_release(tensor);
    return word;
}

static void call_with_word(void)
{
    accel_tensor *argument = new_word(1), *result;
    require_ok(accel_client_call(client, argument, &result, ACCEL_FOREVER));
    require(consume_word(result) == 2);
    accel_tensor_release(argument);
}

static void answer_with_word(void)
{
    accel_request request;
    require_ok(accel_server_recv(server, &request, ACCEL_FOREVER));
    require_ok(accel_server_give(server, request.id, new_word(consume_word(request.argument) + 1)));
}

static void call_many(void)
{
    accel_completion completion;
    for (int i = 0; i < IN_FLIGHT; i++)
        require(accel_client_submit(client, NULL, 0, 0, ACCEL_FOREVER));
    for (int i = 0; i < IN_FLIGHT; i++)
        require_ok(accel_client_collect(client, &completion, ACCEL_FOREVER));
}

static void answer_many(void)
{
    for (int i = 0; i < IN_FLIGHT; i++)
        answer_empty();
}

enum { HANDOFF, EMPTY_CALL };

static const struct exchange {
    const char *name;
    void (*side[2])(void);
    int parts; /* of one round, each of which counts */
} exchanges[] = {
    [HANDOFF] = {"handoff of 4 B, one way", {lead_handoff, follow_handoff}, 2},
    [EMPTY_CALL] = {"empty call", {call_empty, answer_empty}, 1},
    {"call with 4 B each way", {call_with_word, answer_with_word}, 1},
    {"empty call, one of 32 at once", {call_many, answer_many}, IN_FLIGHT},
};

/* The clock is read only around a block, since a blocking call has no moment in which that is free.
 */
static double time_block(const struct exchange *exchange, int side)
{
    int rounds = exchange->parts == IN_FLIGHT ? ROUNDS / IN_FLIGHT : ROUNDS;
    for (int round = 0; round < rounds * UNTIMED_ROUNDS / ROUNDS; round++)
        exchange->side[side]();
    int64_t start = now_ns();
    for (int round = 0; round < rounds; round++)
        exchange->side[side]();
    return ns_each(start, (size_t)rounds * (size_t)exchange->parts);
}

/* `times` has each exchange's blocks together. */
static void report(double *times)
{
    double medians[ARRAY_LENGTH(exchanges)];
    for (size_t i = 0; i < ARRAY_LENGTH(exchanges); i++) {
        medians[i] = median(times + i * settings.passes, settings.passes);
        printf("  %-30s %9s  %5.2f handoffs\n", exchanges[i].name, format_ns(medians[i]).text,
               medians[i] / medians[HANDOFF]);
        record_ns(medians[i], "call", "%s", exchanges[i].name);
    }
    printf("  an empty call takes at most %d handoffs: %s\n", TARGET_HANDOFFS,
           verdict(medians[EMPTY_CALL] <= TARGET_HANDOFFS * medians[HANDOFF]));
}

static void run_side(int side)
{
    accel_service_options options = {.size = sizeof options, .spin_ns = ACCEL_FOREVER};
    settings.size_count = 0; /* so the transport reserves nothing for large messages */
    accel_transport.attach(side);
    device = accel_device_current(worker_context);
    client = side == 0 ? accel_client_open(worker_context, "call", &options) : NULL;
    server = side == 1 ? accel_server_open(worker_context, "call", &options) : NULL;
    double *times = calloc(ARRAY_LENGTH(exchanges) * settings.passes, sizeof *times);
    require(times && (client || server));
    for (size_t pass = 0; pass < settings.passes; pass++)
        for (size_t i = 0; i < ARRAY_LENGTH(exchanges); i++)
            times[i * settings.passes + pass] = time_block(&exchanges[i], side);
    if (side == 0)
        report(times);
    free(times);
    accel_client_close(client);
    accel_server_close(server);
    accel_transport.detach();
}

bool bench_call(void)
{
    printf("call: a round trip, between processors %d and %d; the median of %zu blocks\n",
           settings.cpus[0], settings.cpus[1], settings.passes);
    return run_workers(2, run_side, NULL);
}
