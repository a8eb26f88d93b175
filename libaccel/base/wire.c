#include "base/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

union control {
    char bytes[CMSG_SPACE(WIRE_MAX_FDS * sizeof(int))];
    struct cmsghdr aligned;
};

int above_stdio(int fd)
{
    int moved = fd > STDERR_FILENO ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (moved < 0)
        return fd;
    close(fd);
    return moved;
}

void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void wire_fds_close(struct wire_fds *fds)
{
    while (fds->count > 0)
        close(fds->fd[--fds->count]);
}

bool wire_send(int socket, const void *message, size_t size, const struct wire_fds *fds)
{
    union control control = {{0}};
    struct iovec body = {(void *)message, size};
    struct msghdr header = {.msg_iov = &body, .msg_iovlen = 1};
    if (fds && fds->count > 0) {
        size_t bytes = (size_t)fds->count * sizeof(int);
        header.msg_control = control.bytes;
        header.msg_controllen = CMSG_SPACE(bytes);
        control.aligned.cmsg_level = SOL_SOCKET;
        control.aligned.cmsg_type = SCM_RIGHTS;
        control.aligned.cmsg_len = CMSG_LEN(bytes);
        memcpy(control.bytes + CMSG_LEN(0), fds->fd, bytes);
    }
    return sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)size;
}

ssize_t wire_receive(int socket, void *message, size_t size, struct wire_fds *fds)
{
    union control control;
    struct iovec body = {message, size};
    struct msghdr header = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = control.bytes,
                            .msg_controllen = sizeof control.bytes};
    fds->count = 0;
    ssize_t length = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC | MSG_TRUNC);
    /* The kernel closes whichever descriptors do not fit. */
    struct cmsghdr *first = length < 0 ? NULL : CMSG_FIRSTHDR(&header);
    if (first && first->cmsg_level == SOL_SOCKET && first->cmsg_type == SCM_RIGHTS) {
        fds->count = (int)min_u64((first->cmsg_len - CMSG_LEN(0)) / sizeof(int), WIRE_MAX_FDS);
        memcpy(fds->fd, control.bytes + CMSG_LEN(0), (size_t)fds->count * sizeof(int));
    }
    return length;
}

accel_status wire_check_versions(const struct accel_msg_preamble *theirs, const char *them,
                                 const char *us)
{
    if (theirs->magic != ACCEL_MSG_MAGIC)
        return fail(ACCEL_FAILED_PRECONDITION, "%s does not speak accel's protocol", them);
    if (theirs->message_version != ACCEL_MSG_VERSION || theirs->layout_version != ACCEL_SHM_VERSION)
        return fail(ACCEL_FAILED_PRECONDITION,
                    "%s has message version %u and layout version %u, but %s has message version "
                    "%u and layout version %u; run both from one release",
                    them, theirs->message_version, theirs->layout_version, us, ACCEL_MSG_VERSION,
                    ACCEL_SHM_VERSION);
    return ACCEL_OK;
}

static accel_status connect_to(const struct sockaddr_un *address, const char *folder, int *fd)
{
    *fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd < 0)
        return fail_errno("cannot create a socket");
    if (connect(*fd, (const struct sockaddr *)address, sizeof *address) == 0)
        return ACCEL_OK;
    accel_status status;
    if (errno == ENOENT || errno == ECONNREFUSED)
        status = ACCEL_NOT_FOUND;
    else if (errno == EAGAIN)
        status = fail(ACCEL_INTERRUPTED, "the daemon is not accepting connections");
    else
        status = fail_errno("cannot connect to the domain's socket in %s", folder);
    close_fd(fd);
    return status;
}

accel_status wire_connect(const struct runtime_folder *folder, const char *domain, int *socket)
{
    int folder_fd;
    *socket = -1;
    accel_status status = runtime_open(folder, &folder_fd);
    if (status == ACCEL_OK) {
        struct sockaddr_un address = runtime_address(folder, folder_fd, domain);
        status = connect_to(&address, folder->path, socket);
        close(folder_fd);
    }
    if (status == ACCEL_NOT_FOUND)
        return fail(status, "no daemon serves the domain \"%s\" in %s", domain, folder->path);
    return status;
}

void wire_call_init(struct wire_call *call, enum accel_msg_type type)
{
    memset(call, 0, sizeof *call);
    call->request.preamble = ACCEL_MSG_PREAMBLE;
    call->request.type = type;
}

static accel_status hung_up(void)
{
    return fail(ACCEL_PEER_DIED, "the daemon closed the connection");
}

static accel_status check_reply(struct accel_msg_reply *reply, size_t length)
{
    accel_status status = wire_check_versions(&reply->preamble, "the daemon", "this library");
    if (status != ACCEL_OK)
        return status;
    if (length != sizeof *reply || reply->status > ACCEL_INTERNAL)
        return fail(ACCEL_INTERNAL, "the daemon's reply is malformed");
    reply->text[sizeof reply->text - 1] = '\0';
    if (reply->status != ACCEL_OK)
        return fail((accel_status)reply->status, "%s", reply->text);
    return ACCEL_OK;
}

static accel_status await_reply(int socket, struct wire_call *call, int64_t deadline)
{
    for (;;) {
        struct pollfd readable = {.fd = socket, .events = POLLIN};
        if (poll(&readable, 1, clock_poll_timeout(deadline)) == 0)
            return fail(ACCEL_TIMED_OUT, "the daemon does not answer; it may have been suspended");
        ssize_t length = wire_receive(socket, &call->reply, sizeof call->reply, &call->received);
        if (length > 0)
            return check_reply(&call->reply, (size_t)length);
        if (length == 0 || errno == ECONNRESET)
            return hung_up();
        if (errno != EAGAIN && errno != EINTR)
            return fail_errno("cannot receive from the daemon");
    }
}

accel_status wire_call(int socket, struct wire_call *call, int64_t deadline)
{
    if (!wire_send(socket, &call->request, sizeof call->request, &call->attached))
        return errno == EPIPE || errno == ECONNRESET || errno == ENOTCONN
                   ? hung_up()
                   : fail_errno("cannot send to the daemon");
    accel_status status = await_reply(socket, call, deadline);
    if (status != ACCEL_OK)
        wire_fds_close(&call->received);
    return status;
}
