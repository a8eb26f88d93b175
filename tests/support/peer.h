/* Speaking the daemon's protocol without the library. These end the process on failure, so they
 * suit children as well as the test itself. */
#ifndef TESTS_SUPPORT_PEER_H
#define TESTS_SUPPORT_PEER_H

#include <sys/un.h>

#include "uapi/message.h"

/* Where TEST_DOMAIN's socket is in the test's runtime folder. */
struct sockaddr_un peer_address(void);

/* A connection to it for the caller to close, or -1 with errno set. */
int peer_connect(void);

/* A request of that type, with every other field zero. */
struct accel_msg_request peer_request(enum accel_msg_type type);

/* Sends any bytes as one message, and waits for the reply. *memory gets the first descriptor that
 * came with it, or -1; all others are closed, as is that one if `memory` is NULL. */
struct accel_msg_reply peer_exchange(int socket, const void *message, size_t size, int *memory);

/* The same for a request that has nothing but its type. */
struct accel_msg_reply peer_ask(int socket, enum accel_msg_type type, int *memory);

/* Sends the request with up to 8 copies of a descriptor attached, and waits for the reply. */
struct accel_msg_reply peer_ask_with(int socket, struct accel_msg_request request, int fd,
                                     size_t copies);

/* A connection that is a member's, for the caller to close. */
int peer_join(int *memory);

#endif
