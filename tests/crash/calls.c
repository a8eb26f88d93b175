#include "tests/crash/calls.h"

#include <poll.h>

enum { CAPACITY = 4 };

static accel_client *open_client(void)
{
    accel_service_options options = {.size = sizeof options, .capacity = CAPACITY};
    accel_client *client = accel_client_open(context, "echo", &options);
    require(client);
    return client;
}

static accel_server *open_server(void)
{
    accel_server *server = accel_server_open(context, "echo", NULL);
    require(server);
    return server;
}

/* The tag is the argument's digest, and every server gives the argument back. */
static accel_call_id submit_payload(accel_client *client)
{
    struct holding argument = holding_of(payload_new(ledger_ticket(), SMALL_WORDS));
    accel_call_id id =
        accel_client_submit(client, argument.tensor, argument.digest, ACCEL_CALL_GIVE, 0);
    if (!id)
        holding_release(&argument);
    return id;
}

static void check_echo(const accel_completion *completion)
{
    require(completion->status == ACCEL_OK);
    holding_release(&(struct holding){completion->result, completion->tag});
}

static void echo_all(accel_server *server)
{
    accel_request request;
    while (accel_server_recv(server, &request, 0) == ACCEL_OK) {
        payload_digest(request.argument);
        require(accel_server_give(server, request.id, request.argument) == ACCEL_OK);
    }
}

/* The peer. */

static struct {
    accel_client *client;
    accel_server *server;
    struct pollfd answers;
    accel_call_id victims; /* its call that the victim is about to take */
    unsigned unfinished;
    unsigned may_lose; /* the one call that a dead server had taken */
} peer;

static void peer_submit(void)
{
    peer.victims = submit_payload(peer.client);
    require(peer.victims);
    peer.unfinished++;
}

static void peer_collect(void)
{
    accel_completion completion;
    while (accel_client_collect(peer.client, &completion, 0) == ACCEL_OK) {
        require(peer.unfinished-- > 0);
        if (completion.status == ACCEL_PEER_DIED)
            require(peer.may_lose-- > 0);
        else if (completion.status == ACCEL_DATA_LOSS)
            require(strstr(completion.message, "the victim's message"));
        else
            check_echo(&completion);
    }
}

static void peer_open(void)
{
    peer.client = open_client();
    peer.server = open_server();
    peer.answers = (struct pollfd){accel_client_fd(peer.client, ACCEL_RECV), POLLIN, 0};
    peer.may_lose = 0;
}

/* One for the victim's unmarked run, and one for the marked. */
static void peer_call(void)
{
    peer_open();
    peer_submit();
    peer_submit();
}

/* Laps the submission ring past whatever the victim has left there. */
static void peer_overtake(void)
{
    for (int i = 0; i <= CAPACITY; i++) {
        echo_all(peer.server);
        peer_collect();
        require(submit_payload(peer.client));
        peer.unfinished++;
    }
}

static void peer_cancel(void)
{
    require(accel_client_cancel(peer.client, peer.victims) == ACCEL_OK);
    peer.unfinished--;
    peer_overtake();
}

/* Fills the ring with one call and the tickets of cancelled ones, so that the victim's finds no
 * room.
 */
static void peer_clog(void)
{
    peer_overtake();
    for (accel_call_id id; (id = submit_payload(peer.client)) != 0;)
        require(accel_client_cancel(peer.client, id) == ACCEL_OK);
}

/* Every call ends, with the descriptor's word for it, and then the whole capacity is free again. */
static void peer_close(bool victim_died)
{
    peer.may_lose = victim_died && peer.victims != 0;
    echo_all(peer.server);
    while (peer.unfinished > 0) {
        require(poll(&peer.answers, 1, PATIENCE / MILLISECONDS) == 1);
        peer_collect();
    }
    for (int i = 0; i < CAPACITY; i++)
        require(submit_payload(peer.client));
    accel_client_close(peer.client);
    accel_server_close(peer.server);
}

static const struct counterpart caller = {peer_call, peer_overtake, peer_close};
static const struct counterpart canceller = {peer_call, peer_cancel, peer_close};
static const struct counterpart bystander = {peer_open, peer_overtake, peer_close};
static const struct counterpart clogger = {peer_open, peer_clog, peer_close};

/* The victim. */

static struct {
    accel_client *client;
    accel_server *server;
    struct holding argument;
    accel_call_id id;
    accel_completion completion;
} own;

static void become_server(void)
{
    own.server = open_server();
}

static void hold_argument(void)
{
    own.client = open_client();
    own.argument = holding_of(payload_new(ledger_ticket(), SMALL_WORDS));
}

static void hold_view(void)
{
    hold_argument();
    struct holding view = holding_of(payload_view(own.argument.tensor, 1, 2));
    holding_release(&own.argument);
    own.argument = view;
}

static void have_call_queued(void)
{
    own.client = open_client();
    own.id = submit_payload(own.client);
    require(own.id);
}

static void have_answer(void)
{
    have_call_queued();
    become_server();
    echo_all(own.server);
}

static void have_answer_and_call(void)
{
    have_answer();
    require(submit_payload(own.client));
}

static void take_and_give(void)
{
    accel_request request;
    if (accel_server_recv(own.server, &request, 0) == ACCEL_OK)
        require(accel_server_give(own.server, request.id, request.argument) == ACCEL_OK);
}

static void take_and_fail(void)
{
    accel_request request;
    if (accel_server_recv(own.server, &request, 0) != ACCEL_OK)
        return;
    require(accel_server_fail(own.server, request.id, ACCEL_DATA_LOSS, "the victim's message") ==
            ACCEL_OK);
    own.argument.tensor = request.argument;
}

static void submit_shared(void)
{
    own.id = accel_client_submit(own.client, own.argument.tensor, 0, 0, 0);
}

static void submit_given(void)
{
    if (accel_client_submit(own.client, own.argument.tensor, 0, ACCEL_CALL_GIVE, 0))
        own.argument.tensor = NULL;
}

static void cancel(void)
{
    require(accel_client_cancel(own.client, own.id) == ACCEL_OK);
}

static void collect(void)
{
    require(accel_client_collect(own.client, &own.completion, 0) == ACCEL_OK);
}

static void close_client(void)
{
    accel_client_close(own.client);
    own.client = NULL;
}

static void leave(void)
{
    if (own.completion.id)
        check_echo(&own.completion);
    if (own.argument.digest)
        holding_release(&own.argument);
    accel_tensor_release(own.argument.tensor);
    accel_client_close(own.client);
    accel_server_close(own.server);
    memset(&own, 0, sizeof own);
}

const struct operation serving = {become_server, take_and_give, leave, .counterpart = &caller};
const struct operation serving_cancelled = {become_server, take_and_give, leave,
                                            .counterpart = &canceller};
const struct operation failing = {become_server, take_and_fail, leave, .counterpart = &caller};
const struct operation submitting = {hold_argument, submit_shared, leave,
                                     .counterpart = &bystander};
const struct operation submitting_view = {hold_view, submit_given, leave, .counterpart = &clogger};
const struct operation cancelling = {have_call_queued, cancel, leave, .counterpart = &bystander};
const struct operation collecting = {have_answer, collect, leave, .counterpart = &bystander};
const struct operation closing_service = {have_answer_and_call, close_client, leave,
                                          .counterpart = &bystander};
