/* A server handle, shared by the files of this layer. */
#ifndef ACCEL_CALL_SERVER_H
#define ACCEL_CALL_SERVER_H

#include "call/service.h"

enum { SERVER_CACHED_FIFOS = 32 };

struct accel_server {
    struct service service;
    /* Descriptors of polling clients, by port; see call/answer.c. A thread takes one out to use it,
     * so the exchanges pair with each other. */
    _Atomic uint64_t client_fifos[SERVER_CACHED_FIFOS];
};

void server_close_client_fifos(accel_server *server);

#endif
