/* What the suites of calls share: a service "f" that negates numbers. */
#ifndef TESTS_CALLS_H
#define TESTS_CALLS_H

#include "tests/support/members.h"

#define OPTIONS(...) (&(accel_service_options){.size = sizeof(accel_service_options), __VA_ARGS__})

static inline accel_server *server_with(const accel_service_options *options)
{
    accel_server *server = accel_server_open(context, "f", options);
    require(server);
    return server;
}

static inline accel_client *client_with(const accel_service_options *options)
{
    accel_client *client = accel_client_open(context, "f", options);
    require(client);
    return client;
}

/* The value is the tag too. */
static inline accel_call_id submit_number(accel_client *client, int64_t value)
{
    accel_call_id id =
        accel_client_submit(client, number(cpu, value), (uint64_t)value, ACCEL_CALL_GIVE, PATIENCE);
    require(id);
    return id;
}

static inline accel_request take(accel_server *server)
{
    accel_request request = {.reserved = {1, 1}};
    require(accel_server_recv(server, &request, PATIENCE) == ACCEL_OK);
    require(!request.reserved[0] && !request.reserved[1]);
    return request;
}

static inline void negate(accel_server *server, accel_request request)
{
    accel_tensor *result = number(cpu, -take_number(request.argument));
    require(accel_server_give(server, request.id, result) == ACCEL_OK);
}

static inline accel_completion collect(accel_client *client)
{
    accel_completion completion = {.reserved = {1, 1}};
    require(accel_client_collect(client, &completion, PATIENCE) == ACCEL_OK);
    require(!completion.reserved[0] && !completion.reserved[1]);
    return completion;
}

static inline accel_status call_number(accel_client *client, int64_t value, int64_t timeout_ns)
{
    accel_tensor *argument = number(cpu, value);
    accel_tensor *result = NULL;
    accel_status status = accel_client_call(client, argument, &result, timeout_ns);
    require(status != ACCEL_OK || take_number(result) == -value);
    accel_tensor_release(argument);
    return status;
}

static inline void serve_for_ever(void *unused)
{
    (void)unused;
    accel_server *server = server_with(NULL);
    for (;;)
        negate(server, take(server));
}

static inline void submit_slowly(void *unused)
{
    (void)unused;
    accel_client *client = client_with(NULL);
    for (int i = 0; i < 3; i++, sleep_ms(2))
        submit_number(client, i);
    sleep_until_killed();
}

#endif
