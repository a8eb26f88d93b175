#include "daemon/acceld/server.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/acceld/access.h"

/* How long a daemon waits for the process that started it, which may have died. */
#define FIRST_MEMBER_PATIENCE (2 * SECOND)
#define SURVIVOR_POLL (100 * MILLISECOND)

/* Descriptors kept back from members, for the daemon's own files and for telling others why not. */
enum { OWN_DESCRIPTORS = 24, STRANGER_DESCRIPTORS = 16 };

struct client {
    int socket;
    struct session session;
    TAILQ_ENTRY(client) in_server; /* oldest first */
};

struct server {
    struct service *service;
    int epoll;
    int signals;
    bool ends_when_idle;
    bool is_signalled;
    bool watches_releases;
    int64_t started;
    TAILQ_HEAD(, client) clients;
    size_t client_count;
    size_t client_limit;
    size_t filling_count; /* of clients that wait for a segment */
};

static bool watch(const struct server *server, int fd, void *source)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = source};
    return epoll_ctl(server->epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

static void drop(struct server *server, struct client *client)
{
    server->filling_count -= client->session.segment != NO_SEGMENT;
    service_end_session(server->service, &client->session);
    close(client->socket);
    TAILQ_REMOVE(&server->clients, client, in_server);
    server->client_count--;
    free(client);
}

/* Connections that never join must not use up the descriptors that others need. */
static bool drop_oldest_stranger(struct server *server)
{
    for (struct client *each = TAILQ_FIRST(&server->clients); each;
         each = TAILQ_NEXT(each, in_server)) {
        if (each->session.member == 0) {
            drop(server, each);
            return true;
        }
    }
    return false;
}

/* GPU segments are descriptors too. */
static size_t room_for_clients(const struct server *server)
{
    const struct domain *domain = server->service->domain;
    size_t spare = server->client_limit - STRANGER_DESCRIPTORS;
    return server->client_limit - (domain ? min_u64(domain->heap.windows.count, spare) : 0);
}

static void accept_client(struct server *server)
{
    int socket = accept4(server->service->home->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    bool is_short = socket < 0 ? errno != EAGAIN : server->client_count >= room_for_clients(server);
    if (is_short && !drop_oldest_stranger(server) && socket < 0)
        clock_sleep(MILLISECOND); /* the whole system is short, and the listener stays readable */
    if (socket < 0)
        return;
    struct client *client = malloc(sizeof *client);
    if (!client || !watch(server, socket, client)) {
        free(client);
        close(socket);
        return;
    }
    *client = (struct client){.socket = socket, .session = NEW_SESSION};
    client->session.pid = access_peer_pid(socket);
    TAILQ_INSERT_TAIL(&server->clients, client, in_server);
    server->client_count++;
}

static bool has_members(const struct service *service)
{
    return service->domain ? service->domain->members.count > 0 : home_has_survivors(service->home);
}

static bool is_finished(const struct server *server)
{
    const struct service *service = server->service;
    if (service->is_stopping || server->is_signalled)
        return true;
    if (!server->ends_when_idle || has_members(service))
        return false;
    if (!service->domain || !service->has_had_member)
        return clock_now() - server->started >= FIRST_MEMBER_PATIENCE;
    const struct names *names = &service->domain->names;
    return service->home->domain[0] == ANONYMOUS_PREFIX || names->channels + names->variables == 0;
}

/* Replies, unless the request still waits for a segment. A client whose socket is full has not read
 * its earlier replies, and is dropped. */
static void conclude(struct server *server, struct client *client)
{
    struct session *session = &client->session;
    if (session->segment != NO_SEGMENT) {
        server->filling_count++;
        return;
    }
    bool is_alive = !session->is_over && wire_send(client->socket, &session->reply,
                                                   sizeof session->reply, &session->granted);
    wire_fds_close(&session->granted);
    if (!is_alive && !is_finished(server))
        drop(server, client);
}

static accel_status admit(const struct server *server, const struct client *client)
{
    const struct domain *domain = server->service->domain;
    size_t member_limit = room_for_clients(server) - STRANGER_DESCRIPTORS;
    if (client->session.request.type == ACCEL_MSG_JOIN && domain &&
        domain->members.count >= member_limit)
        return fail(
            ACCEL_RESOURCE_EXHAUSTED,
            "the daemon has descriptors for only %zu members; raise ulimit -n before it starts",
            member_limit);
    return access_check(server->service->home, client->socket);
}

static void serve(struct server *server, struct client *client)
{
    struct session *session = &client->session;
    /* While its segment is filled, a client has nothing to say but goodbye. */
    if (session->segment != NO_SEGMENT) {
        drop(server, client);
        return;
    }
    ssize_t length = wire_receive(client->socket, &session->request, sizeof session->request,
                                  &session->attached);
    bool is_spurious = length < 0 && errno == EAGAIN;
    if (length > 0 && session->member == 0 && admit(server, client) != ACCEL_OK)
        session_refuse(session);
    else if (length > 0)
        service_answer(server->service, session, (size_t)length);
    wire_fds_close(&session->attached);
    if (length > 0)
        conclude(server, client);
    else if (!is_spurious)
        drop(server, client);
}

static void continue_filling(struct server *server)
{
    struct client *next = NULL;
    for (struct client *each = TAILQ_FIRST(&server->clients); each; each = next) {
        next = TAILQ_NEXT(each, in_server);
        if (each->session.segment == NO_SEGMENT)
            continue;
        server->filling_count--;
        service_continue(server->service, &each->session);
        conclude(server, each);
    }
}

static void handle_events(struct server *server, int64_t deadline)
{
    struct epoll_event events[64];
    int count =
        epoll_wait(server->epoll, events, ARRAY_LENGTH(events), clock_poll_timeout(deadline));
    bool has_caller = false;
    for (int i = 0; i < count && !is_finished(server); i++) {
        if (events[i].data.ptr == &server->signals)
            server->is_signalled = true;
        else if (events[i].data.ptr == server)
            has_caller = true;
        else if (events[i].data.ptr != &server->watches_releases) /* the next tick takes those */
            serve(server, events[i].data.ptr);
    }
    if (has_caller) /* last, since it may drop a client that one of the events points at */
        accept_client(server);
}

/* The domain may come to have the kernel module at any time, and then keeps it. */
static void watch_releases(struct server *server)
{
    const struct domain *domain = server->service->domain;
    if (!server->watches_releases && domain && accelmem_is_attached(&domain->store.module))
        server->watches_releases =
            watch(server, domain->store.module.fd, &server->watches_releases);
}

static void run_loop(struct server *server)
{
    for (;;) {
        struct service *service = server->service;
        int64_t due = service->domain ? domain_tick(service->domain) : NEVER;
        if (is_finished(server))
            return;
        if (server->ends_when_idle && !service->has_had_member)
            due = clock_now() + SURVIVOR_POLL;
        watch_releases(server);
        handle_events(server, server->filling_count > 0 ? 0 : due);
        if (server->filling_count > 0 && !is_finished(server))
            continue_filling(server);
    }
}

static size_t find_client_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return max_u64(limit.rlim_cur, OWN_DESCRIPTORS + STRANGER_DESCRIPTORS + 1) - OWN_DESCRIPTORS;
}

accel_status server_run(struct service *service, int signals, bool ends_when_idle)
{
    struct server server = {.service = service,
                            .epoll = epoll_create1(EPOLL_CLOEXEC),
                            .signals = signals,
                            .ends_when_idle = ends_when_idle,
                            .started = clock_now(),
                            .client_limit = find_client_limit()};
    TAILQ_INIT(&server.clients);
    accel_status status = ACCEL_OK;
    if (server.epoll >= 0 && watch(&server, signals, &server.signals) &&
        watch(&server, service->home->listener, &server))
        run_loop(&server);
    else
        status = fail_errno("cannot set up epoll");

    home_leave(service->home, service->is_stopping || !has_members(service));
    domain_free(service->domain);
    struct client *next = NULL;
    for (struct client *each = TAILQ_FIRST(&server.clients); each; each = next) {
        next = TAILQ_NEXT(each, in_server);
        free(each);
    }
    close_fd(&server.epoll);
    return status;
}
