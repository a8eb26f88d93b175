/* Who may connect. Members can write each other's memory, so they must already trust each other. */
#ifndef ACCELD_ACCESS_H
#define ACCELD_ACCESS_H

#include "daemon/acceld/home.h"

/* PERMISSION_DENIED unless the socket's peer is the daemon's user, or in the group that it serves.
 */
accel_status access_check(const struct home *home, int socket);

/* The process that connected, as this one numbers it, or 0 if it cannot see it. */
pid_t access_peer_pid(int socket);

#endif
