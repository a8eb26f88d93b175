#include "tests/support/peer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/support.h"

struct sockaddr_un peer_address(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *folder = getenv("ACCEL_RUNTIME_DIR");
    require(folder);
    snprintf(address.sun_path, sizeof address.sun_path, "%s/" TEST_DOMAIN ".sock", folder);
    return address;
}

int peer_connect(void)
{
    struct sockaddr_un address = peer_address();
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    require(fd >= 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

struct accel_msg_request peer_request(enum accel_msg_type type)
{
    return (struct accel_msg_request){.preamble = ACCEL_MSG_PREAMBLE, .type = type};
}

static void keep_first_descriptor(const struct cmsghdr *attached, int *first)
{
    size_t count = attached ? (attached->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    if (first)
        *first = -1;
    for (size_t i = 0; i < count; i++) {
        int fd;
        memcpy(&fd, CMSG_DATA(attached) + i * sizeof fd, sizeof fd);
        if (first && i == 0)
            *first = fd;
        else
            close(fd);
    }
}

struct accel_msg_reply peer_exchange(int socket, const void *message, size_t size, int *memory)
{
    struct accel_msg_reply reply;
    alignas(struct cmsghdr) char control[CMSG_SPACE(4 * sizeof(int))];
    struct iovec body = {&reply, sizeof reply};
    struct msghdr header = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof control};
    require(send(socket, message, size, MSG_NOSIGNAL) == (ssize_t)size);
    require(recvmsg(socket, &header, MSG_CMSG_CLOEXEC) == sizeof reply);
    keep_first_descriptor(CMSG_FIRSTHDR(&header), memory);
    return reply;
}

struct accel_msg_reply peer_ask(int socket, enum accel_msg_type type, int *memory)
{
    struct accel_msg_request request = peer_request(type);
    return peer_exchange(socket, &request, sizeof request, memory);
}

struct accel_msg_reply peer_ask_with(int socket, struct accel_msg_request request, int fd,
                                     size_t copies)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(8 * sizeof fd)] = {0};
    struct accel_msg_reply reply;
    struct iovec body = {&request, sizeof request};
    struct msghdr header = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = CMSG_SPACE(copies * sizeof fd)};
    struct cmsghdr *attached = (struct cmsghdr *)control;
    attached->cmsg_len = CMSG_LEN(copies * sizeof fd);
    attached->cmsg_level = SOL_SOCKET;
    attached->cmsg_type = SCM_RIGHTS;
    for (size_t i = 0; i < copies; i++)
        memcpy(control + CMSG_LEN(i * sizeof fd), &fd, sizeof fd);
    require(sendmsg(socket, &header, 0) == sizeof request);
    require(recv(socket, &reply, sizeof reply, 0) == sizeof reply);
    return reply;
}

int peer_join(int *memory)
{
    int socket = peer_connect();
    require(socket >= 0);
    require(peer_ask(socket, ACCEL_MSG_JOIN, memory).status == ACCEL_OK);
    return socket;
}
