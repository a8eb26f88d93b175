#include "domain/link.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "domain/launch.h"
#include "shm/segment.h"

#define HANDSHAKE_PATIENCE (10 * SECOND)
#define LEAVE_PATIENCE SECOND
#define LONGEST_RETRY_PAUSE (20 * MILLISECOND)
#define KEEPER_PAUSE (100 * MILLISECOND)

struct unsent_close {
    struct unsent_close *next;
    uint32_t handle;
};

struct held_window {
    struct held_window *next;
    uint32_t window;
    int descriptor;
};

/* Connects and makes the call that opens a connection. INTERRUPTED if it is worth another try. */
static accel_status try_handshake(const struct link *link, struct wire_call *call, bool may_launch,
                                  int64_t deadline, int *socket)
{
    accel_status status = wire_connect(&link->folder, link->domain, socket);
    if (status == ACCEL_NOT_FOUND && may_launch) {
        status = launch_daemon(&link->folder, link->domain, deadline);
        if (status == ACCEL_OK)
            status = wire_connect(&link->folder, link->domain, socket);
        if (status == ACCEL_NOT_FOUND) /* another daemon is still starting, or just ending */
            return ACCEL_INTERRUPTED;
    }
    if (status == ACCEL_OK)
        status = wire_call(*socket, call, deadline);
    if (status != ACCEL_OK)
        close_fd(socket);
    return status == ACCEL_PEER_DIED ? ACCEL_INTERRUPTED : status;
}

/* Sleeps before another try, a little longer each time. False once the deadline has passed. */
static bool pause_before_retry(int64_t *pause, int64_t deadline)
{
    *pause = *pause < LONGEST_RETRY_PAUSE / 2 ? *pause * 2 + MILLISECOND / 4 : LONGEST_RETRY_PAUSE;
    clock_sleep(*pause);
    return clock_now() < deadline;
}

static accel_status unreachable(accel_status status)
{
    if (status != ACCEL_INTERRUPTED && status != ACCEL_TIMED_OUT && status != ACCEL_NOT_FOUND)
        return status;
    return fail(ACCEL_UNAVAILABLE, "%s", accel_last_error());
}

static accel_status handshake(const struct link *link, struct wire_call *call, bool may_launch,
                              int *socket)
{
    int64_t deadline = clock_now() + HANDSHAKE_PATIENCE;
    int64_t pause = 0;
    accel_status status;
    do
        status = try_handshake(link, call, may_launch, deadline, socket);
    while (status == ACCEL_INTERRUPTED && pause_before_retry(&pause, deadline));
    return status;
}

static accel_status accept_membership(struct membership *membership, struct wire_call *call,
                                      int socket)
{
    if (call->received.count != WIRE_MAX_FDS) {
        wire_fds_close(&call->received);
        close(socket);
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "this process has no room for the domain's descriptors; raise ulimit -n");
    }
    *membership = (struct membership){.member = call->reply.joined.member,
                                      .intent_page = call->reply.joined.intent_page,
                                      .socket = above_stdio(socket),
                                      .memory = above_stdio(call->received.fd[0]),
                                      .presence = above_stdio(call->received.fd[1])};
    return ACCEL_OK;
}

static accel_status choose_name(struct link *link, const char *domain)
{
    if (domain) {
        snprintf(link->domain, sizeof link->domain, "%s", domain);
        return check_domain_name(domain);
    }
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail_errno("cannot get a random name");
    snprintf(link->domain, sizeof link->domain, "%c%016" PRIx64, ANONYMOUS_PREFIX, random);
    return link->autostart ? ACCEL_OK
                           : fail(ACCEL_INVALID_ARGUMENT,
                                  "an anonymous domain cannot have ACCEL_CONTEXT_NO_AUTOSTART");
}

accel_status link_join(struct link *link, const char *domain, bool autostart,
                       const struct accel_msg_join *request)
{
    pthread_mutex_init(&link->lock, NULL);
    link->self = NO_MEMBERSHIP;
    link->watched = -1;
    link->autostart = autostart;
    accel_status status = choose_name(link, domain);
    if (status == ACCEL_OK)
        status = runtime_locate(&link->folder, NULL);
    if (status != ACCEL_OK)
        return status;

    int socket;
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_JOIN);
    call.request.join = *request;
    bool must_exist = domain && domain[0] == ANONYMOUS_PREFIX;
    bool may_launch = autostart && (!must_exist || runtime_has_members(&link->folder, domain));
    status = handshake(link, &call, may_launch, &socket);
    if (status == ACCEL_INTERRUPTED &&
        request->is_flexible) { /* its holder may never finish dying */
        call.request.join.wanted = (struct accel_shm_address_space){0};
        status = try_handshake(link, &call, may_launch, clock_now() + SECOND, &socket);
    }
    if (status == ACCEL_OK)
        return accept_membership(&link->self, &call, socket);
    return must_exist && status == ACCEL_NOT_FOUND ? status : unreachable(status);
}

accel_status link_check_running(const struct link *link)
{
    if (link_is_stopped(link))
        return fail(ACCEL_UNAVAILABLE, "the domain \"%s\" has been stopped", link->domain);
    return ACCEL_OK;
}

static bool await_hangup(int socket, int timeout_ms)
{
    struct pollfd hangup = {.fd = socket, .events = POLLRDHUP};
    return poll(&hangup, 1, timeout_ms) > 0;
}

static struct wire_call close_call(uint32_t handle)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_CLOSE);
    call.request.open.handle = handle;
    return call;
}

static void forget_first_unsent(struct link *link)
{
    struct unsent_close *first = link->unsent;
    link->unsent = first->next;
    free(first);
}

static void send_unsent(struct link *link)
{
    while (link->unsent) {
        struct wire_call call = close_call(link->unsent->handle);
        if (wire_call(link->self.socket, &call, NEVER) != ACCEL_OK)
            return;
        forget_first_unsent(link);
    }
}

static void restore_windows(struct link *link)
{
    for (const struct held_window *each = link->windows; each; each = each->next) {
        struct wire_call call;
        wire_call_init(&call, ACCEL_MSG_RESTORE);
        call.request.window = each->window;
        call.attached = (struct wire_fds){1, {each->descriptor}};
        if (wire_call(link->self.socket, &call, NEVER) == ACCEL_PEER_DIED)
            return;
    }
}

/* If the daemon has gone, hands the domain's memory to the next one. */
static accel_status recover(struct link *link, struct membership *membership)
{
    if (!await_hangup(membership->socket, 0))
        return ACCEL_OK;
    accel_status status = link_check_running(link);
    if (status != ACCEL_OK)
        return status;

    int socket;
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_RESUME);
    call.request.resume.member = membership->member;
    call.attached = (struct wire_fds){1, {membership->memory}};
    status = handshake(link, &call, link->autostart, &socket);
    if (status != ACCEL_OK)
        return unreachable(status);
    if (membership->socket != link->watched)
        close(membership->socket);
    membership->socket = above_stdio(socket);
    send_unsent(link);
    restore_windows(link);
    return ACCEL_OK;
}

accel_status link_call_as(struct link *link, struct membership *as, struct wire_call *call)
{
    /* A request that kills every daemon, by running it out of memory perhaps, must end somewhere.
     */
    enum { MOST_DAEMONS = 16 };
    for (int i = 0; i < MOST_DAEMONS; i++) {
        accel_status status = wire_call(as->socket, call, NEVER);
        if (status != ACCEL_PEER_DIED)
            return status;
        status = recover(link, as);
        if (status != ACCEL_OK)
            return status;
    }
    return fail(ACCEL_UNAVAILABLE, "%d daemons in a row died on this request", MOST_DAEMONS);
}

/* A thread that was cancelled in a call would leave the lock held. */
static int lock_link(struct link *link)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&link->lock);
    return cancel_state;
}

static void unlock_link(struct link *link, int cancel_state)
{
    pthread_mutex_unlock(&link->lock);
    pthread_setcancelstate(cancel_state, NULL);
}

/* `conclude`, unless it is NULL, follows a successful call under the same lock. */
static accel_status call_patiently(struct link *link, struct wire_call *call,
                                   accel_status (*conclude)(struct link *, struct wire_call *))
{
    int64_t deadline = clock_now() + HANDSHAKE_PATIENCE;
    int64_t pause = 0;
    accel_status status;
    do {
        int cancel_state = lock_link(link);
        status = link_call_as(link, &link->self, call);
        if (status == ACCEL_OK && conclude)
            status = conclude(link, call);
        unlock_link(link, cancel_state);
    } while (status == ACCEL_INTERRUPTED && pause_before_retry(&pause, deadline));
    return status == ACCEL_INTERRUPTED ? unreachable(status) : status;
}

accel_status link_call(struct link *link, struct wire_call *call)
{
    return call_patiently(link, call, NULL);
}

/* A new daemon takes an attachment as a promise that the descriptor will be brought to it. */
static accel_status hold_window(struct link *link, struct wire_call *call)
{
    uint32_t window = call->request.window;
    struct held_window *held = malloc(sizeof *held);
    accel_status status = held ? ACCEL_OK : fail_no_memory();
    if (call->received.count != 1)
        status = fail(ACCEL_RESOURCE_EXHAUSTED,
                      "this process has no room for a GPU segment's descriptor; raise ulimit -n");
    if (status == ACCEL_OK &&
        !segment_attach(link->self.memory, window_offset(window), ACCEL_SHM_WINDOW_BYTES))
        status = fail_errno("cannot attach to a GPU segment");
    if (status != ACCEL_OK) {
        wire_fds_close(&call->received);
        free(held);
        return status;
    }
    call->received.fd[0] = above_stdio(call->received.fd[0]);
    *held = (struct held_window){link->windows, window, call->received.fd[0]};
    link->windows = held;
    return ACCEL_OK;
}

accel_status link_fetch_window(struct link *link, uint32_t window, struct accel_msg_range *range,
                               int *descriptor)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_FETCH);
    call.request.window = window;
    accel_status status = call_patiently(link, &call, hold_window);
    if (status == ACCEL_OK) {
        *range = call.reply.range;
        *descriptor = call.received.fd[0];
    }
    return status;
}

static void close_window(struct held_window **place)
{
    struct held_window *held = *place;
    *place = held->next;
    close(held->descriptor);
    free(held);
}

void link_drop_window(struct link *link, uint32_t window)
{
    int cancel_state = lock_link(link);
    struct held_window **place = &link->windows;
    while (*place && (*place)->window != window)
        place = &(*place)->next;
    if (*place) {
        close_window(place);
        segment_let_go(link->self.memory, window_offset(window), ACCEL_SHM_WINDOW_BYTES);
    }
    unlock_link(link, cancel_state);
}

void link_forget_windows(struct link *link)
{
    while (link->windows)
        close_window(&link->windows);
}

void link_close_name(struct link *link, uint32_t handle)
{
    struct wire_call call = close_call(handle);
    int cancel_state = lock_link(link);
    struct unsent_close *unsent = NULL;
    if (link_call_as(link, &link->self, &call) != ACCEL_OK)
        unsent = malloc(sizeof *unsent); /* without it, the end of the membership closes the name */
    if (unsent) {
        *unsent = (struct unsent_close){link->unsent, handle};
        link->unsent = unsent;
    }
    unlock_link(link, cancel_state);
}

accel_status link_join_child(struct link *link, struct membership *child)
{
    int socket = -1;
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_JOIN);
    call.request.join.parent = link->self.member;
    call.request.join.parent_domain = link->header->id;

    int64_t deadline = clock_now() + HANDSHAKE_PATIENCE;
    int64_t pause = 0;
    accel_status status;
    do {
        status = recover(link, &link->self);
        if (status == ACCEL_OK)
            status = try_handshake(link, &call, false, deadline, &socket);
        if (status == ACCEL_NOT_FOUND && await_hangup(link->self.socket, 100))
            status = ACCEL_INTERRUPTED; /* the daemon has died just now */
    } while (status == ACCEL_INTERRUPTED && pause_before_retry(&pause, deadline));
    return status == ACCEL_OK ? accept_membership(child, &call, socket) : unreachable(status);
}

/* Closes the socket that was watched, if recover() has replaced it. */
static void watch(struct link *link, int socket)
{
    if (link->watched != link->self.socket)
        close_fd(&link->watched);
    link->watched = socket;
}

static void *keep_daemon(void *argument)
{
    struct link *link = argument;
    for (bool is_over = false; !is_over;) {
        await_hangup(link->watched, -1);
        pthread_mutex_lock(&link->lock);
        is_over = link->leaving || link_is_stopped(link);
        bool failed = !is_over && recover(link, &link->self) != ACCEL_OK;
        watch(link, is_over ? -1 : link->self.socket);
        pthread_mutex_unlock(&link->lock);
        if (failed)
            clock_sleep(KEEPER_PAUSE);
    }
    return NULL;
}

accel_status link_start_keeper(struct link *link)
{
    watch(link, link->self.socket);
    int error = thread_start_unsignalled(&link->keeper, keep_daemon, link);
    link->has_keeper = error == 0;
    if (link->has_keeper)
        return ACCEL_OK;
    watch(link, -1);
    errno = error;
    return fail_errno("cannot start the thread that watches the daemon");
}

void link_forget_keeper(struct link *link)
{
    watch(link, -1);
    link->has_keeper = false;
}

void membership_close(struct membership *membership)
{
    close_fd(&membership->socket);
    close_fd(&membership->memory);
    close_fd(&membership->presence);
}

void link_leave(struct link *link)
{
    pthread_mutex_lock(&link->lock);
    link->leaving = true;
    if (link->self.socket >= 0) {
        /* This may be the last process that has the domain's variables. */
        if (link->header)
            recover(link, &link->self);
        struct wire_call call;
        wire_call_init(&call, ACCEL_MSG_LEAVE);
        wire_call(link->self.socket, &call, clock_now() + LEAVE_PATIENCE);
        shutdown(link->self.socket, SHUT_RDWR); /* wakes the keeper, unless a hangup has */
    }
    pthread_mutex_unlock(&link->lock);
    if (link->has_keeper)
        pthread_join(link->keeper, NULL);
    link_forget_windows(link);
    membership_close(&link->self);
    while (link->unsent)
        forget_first_unsent(link);
    pthread_mutex_destroy(&link->lock);
}
