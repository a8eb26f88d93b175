/* Calls: a service is a named function that servers answer and clients call.
 *
 * The argument and the result are each one tensor, or NULL for none; a variant carries several.
 * Neither is copied. Each call goes to one server, at most once, in the order submitted.
 *
 * A client may open before any server, and its calls then wait for one. A call fails with PEER_DIED
 * or CLOSED if the server that took it dies or closes first. So does a call that none has taken
 * once a server has come and all have gone, until another opens.
 *
 * A fork's child keeps its handles, and joins their services anew when it first uses them. Calls
 * and requests from before the fork stay the parent's, and so do the descriptors. */
#ifndef ACCEL_CALL_H
#define ACCEL_CALL_H

#include <accel/channel.h>

ACCEL_BEGIN_DECLS

typedef struct accel_server accel_server;
typedef struct accel_client accel_client;

/* Names one call of a service, to its client and to its server. Never 0. */
typedef uint64_t accel_call_id;

/* In calls; see accel_service_options. */
enum { ACCEL_SERVICE_DEFAULT_CAPACITY = 1024, ACCEL_SERVICE_MAX_CAPACITY = 1 << 16 };

/* Flags of accel_service_options. */
enum {
    /* For a client: calls that no server has taken wait for the next one, instead of failing. */
    ACCEL_SERVICE_KEEP_OPEN = 1,
    /* For a client: calls fail with NOT_FOUND if no server has come yet, instead of waiting. */
    ACCEL_SERVICE_MUST_EXIST = 2,
    /* Sleep at once, whatever spin_ns says. */
    ACCEL_SERVICE_NO_SPIN = 4
};

typedef struct accel_service_options {
    size_t size;
    uint64_t flags; /* ACCEL_SERVICE_* */
    /* How many calls all clients together can have submitted and not yet finished. 0 takes the
     * service's own, or the default. */
    uint32_t capacity;
    uint32_t reserved; /* must be zero */
    int64_t spin_ns;   /* as a channel's */
} accel_service_options;

/* Each opens the service, creating it if need be. It lasts while anyone has it open, and shares the
 * set of names of channels and variables. The caller closes the result.
 *
 * Errors: INVALID_ARGUMENT for a bad name or options; FAILED_PRECONDITION if the name is of another
 * kind, or the capacity contradicts the existing service. */
accel_server *accel_server_open(accel_context *context, const char *name,
                                const accel_service_options *options);
accel_client *accel_client_open(accel_context *context, const char *name,
                                const accel_service_options *options);

/* Each frees the handle. A server's unanswered requests fail with CLOSED, and a client's unfinished
 * calls are cancelled. */
void accel_server_close(accel_server *server);
void accel_client_close(accel_client *client);

/* Each ends the handle's current waits or, if there is none, its next one, with INTERRUPTED. Safe
 * in a signal handler. Does nothing for NULL. */
void accel_server_interrupt(accel_server *server);
void accel_client_interrupt(accel_client *client);

/* Serving. */

/* A call that a server has taken. The library fills it in. */
typedef struct accel_request {
    accel_call_id id;
    accel_tensor *argument; /* for the server to release; NULL if there is none */
    uint64_t reserved[2];   /* zero; later releases may put fields here */
} accel_request;

/* Takes the oldest call. The server must then answer it with reply, give or fail: from any thread,
 * and in any order. Errors: TIMED_OUT, INTERRUPTED, or UNAVAILABLE once the domain is stopped. */
accel_status accel_server_recv(accel_server *server, accel_request *request, int64_t timeout_ns);

/* Waits for one call as above, and then takes more until it has `most`, or `linger_ns` has passed
 * since the first. Returns how many it stored in requests[], or 0 on failure. */
size_t accel_server_recv_batch(accel_server *server, size_t most, accel_request *requests,
                               int64_t linger_ns, int64_t timeout_ns);

/* Answers with a sharing copy of `result`, which may be NULL. It never waits, and succeeds even if
 * the caller has gone.
 *
 * Errors, after which the request is as it was: NOT_FOUND unless this handle has taken that call
 * and not answered it; INVALID_ARGUMENT for a tensor of another domain. */
accel_status accel_server_reply(accel_server *server, accel_call_id id, accel_tensor *result);

/* As reply, but on success the tensor's handle is gone, so the caller can be its only holder. */
accel_status accel_server_give(accel_server *server, accel_call_id id, accel_tensor *result);

/* Makes the call fail with that status, and that message, which may be accel_last_error() and is
 * cut to fit a last error. Errors: as reply; INVALID_ARGUMENT for OK or an unknown status. */
accel_status accel_server_fail(accel_server *server, accel_call_id id, accel_status status,
                               const char *message);

/* Whether the caller of an unanswered request still wants it, for a server that would rather stop
 * long work. It must answer either way. */
bool accel_server_is_awaited(accel_server *server, accel_call_id id);

/* A descriptor for poll or epoll, or -1 on failure. It is readable whenever a receive would not
 * wait, under the rules of accel_channel_fd(). */
int accel_server_fd(accel_server *server);

/* Calling. */

/* Calls the service, and waits for its answer. On success *result, unless `result` is NULL, is a
 * new handle or NULL. A call that times out or is interrupted is cancelled.
 *
 * Errors: whatever the server failed it with, and its message; TIMED_OUT, INTERRUPTED, CLOSED,
 * PEER_DIED; UNAVAILABLE once the domain is stopped; INVALID_ARGUMENT for a tensor of another
 * domain. */
accel_status accel_client_call(accel_client *client, accel_tensor *argument, accel_tensor **result,
                               int64_t timeout_ns);

/* Flags of accel_client_submit(). */
enum {
    ACCEL_CALL_GIVE = 1, /* on success the argument's handle is gone, as in accel_channel_give() */
    ACCEL_CALL_UNLISTED = 2 /* accel_client_collect() passes it over, for accel_client_wait() */
};

/* Starts a call, which collect, wait or cancel must finish, and returns its id, or 0 on failure.
 * `tag` comes back in its completion. It waits only while the service is at its capacity, to which
 * this client's own unfinished calls count. Errors: as accel_client_call(), but none from a
 * server. */
accel_call_id accel_client_submit(accel_client *client, accel_tensor *argument, uint64_t tag,
                                  unsigned flags, int64_t timeout_ns);

/* How a call ended. The library fills it in. */
typedef struct accel_completion {
    accel_call_id id;
    uint64_t tag;         /* as submitted */
    accel_status status;  /* the call's own */
    const char *message;  /* "" for OK; lasts as accel_last_error() does */
    accel_tensor *result; /* for the caller to release; NULL if there is none */
    uint64_t reserved[2]; /* zero; later releases may put fields here */
} accel_completion;

/* Finishes any submitted call that has ended, well or badly. Errors, which leave every call as it
 * is: TIMED_OUT, INTERRUPTED, or UNAVAILABLE once the domain is stopped. */
accel_status accel_client_collect(accel_client *client, accel_completion *completion,
                                  int64_t timeout_ns);

/* The same for one call. NOT_FOUND if it is finished already, or is not this client's. */
accel_status accel_client_wait(accel_client *client, accel_call_id id, accel_completion *completion,
                               int64_t timeout_ns);

/* Finishes a call without its answer. If no server has taken it, none will; otherwise its result is
 * freed when it comes. NOT_FOUND as above. */
accel_status accel_client_cancel(accel_client *client, accel_call_id id);

/* A descriptor for poll or epoll, or -1 on failure. It is readable whenever a submit (ACCEL_SEND)
 * or a collect (ACCEL_RECV) would not wait, under the rules of accel_channel_fd(). */
int accel_client_fd(accel_client *client, unsigned role);

ACCEL_END_DECLS

#endif
