/* Answering requests, apart from any socket. A request may hold anything. */
#ifndef ACCELD_REQUESTS_H
#define ACCELD_REQUESTS_H

#include "base/wire.h"
#include "daemon/acceld/domain.h"

struct service {
    struct home *home;
    struct domain *domain; /* NULL until the first request */
    uint64_t quota_bytes;  /* from the command line, or 0 */
    bool has_had_member;
    bool has_logged_mismatch;
    bool is_stopping;
};

/* One connection, and the request that it has made. */
struct session {
    uint32_t member;  /* or 0 */
    pid_t pid;        /* that connected, or 0 if it is in a pid namespace out of sight */
    uint32_t segment; /* that must be filled before the reply, or NO_SEGMENT */
    bool is_over;     /* hang up, instead of replying */
    struct accel_msg_request request;
    struct wire_fds attached; /* to the request; closed by whoever received them */
    struct accel_msg_reply reply;
    struct wire_fds granted; /* for the reply; closed by whoever sends them */
};

#define NEW_SESSION ((struct session){.segment = NO_SEGMENT})

/* Answers session->request, which came as `length` bytes. The reply is ready unless
 * session->segment is set; then call service_continue() until it is not. */
void service_answer(struct service *service, struct session *session, size_t length);
void service_continue(struct service *service, struct session *session);

/* Makes the last error the reply. */
void session_refuse(struct session *session);

/* When the connection has ended. */
void service_end_session(struct service *service, struct session *session);

#endif
