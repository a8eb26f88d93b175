/* Messages, with descriptors attached, on a domain's socket. */
#ifndef ACCEL_BASE_WIRE_H
#define ACCEL_BASE_WIRE_H

#include <sys/types.h>

#include "base/runtime.h"
#include "uapi/message.h"

enum { WIRE_MAX_FDS = 2 };

struct wire_fds {
    int count;
    int fd[WIRE_MAX_FDS];
};

void wire_fds_close(struct wire_fds *fds);

/* Moves a descriptor to a number above 2 if it can, and returns where it is. In a process that has
 * closed its standard streams, a later printf must not land in the domain. */
int above_stdio(int fd);

/* Closes a descriptor unless it is -1, and sets it to -1. */
void close_fd(int *fd);

/* Sends one message, with `fds` unless that is NULL. Never waits or raises SIGPIPE. Sets errno. */
bool wire_send(int socket, const void *message, size_t size, const struct wire_fds *fds);

/* Receives one message without waiting, and returns its full length, which may exceed `size`: 0 at
 * the end, and -1 with errno set. The caller closes `fds`. */
ssize_t wire_receive(int socket, void *message, size_t size, struct wire_fds *fds);

/* FAILED_PRECONDITION, naming both sides' versions, unless the other side's are ours. */
accel_status wire_check_versions(const struct accel_msg_preamble *theirs, const char *them,
                                 const char *us);

/* Connects to a domain's daemon, for the caller to close. NOT_FOUND if none listens. */
accel_status wire_connect(const struct runtime_folder *folder, const char *domain, int *socket);

/* One request and its reply. */
struct wire_call {
    struct accel_msg_request request;
    struct accel_msg_reply reply;
    struct wire_fds attached; /* borrowed */
    struct wire_fds received; /* for the caller to close, if the call succeeds */
};

/* A call of that type, with every other field zero. */
void wire_call_init(struct wire_call *call, enum accel_msg_type type);

/* Makes the call, and fails with the reply's error if it has one. PEER_DIED means that the daemon
 * hung up; after that or TIMED_OUT the socket is of no more use. */
accel_status wire_call(int socket, struct wire_call *call, int64_t deadline);

#endif
