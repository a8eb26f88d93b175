/* The daemon's one thread: an event loop that never waits for any single client. */
#ifndef ACCELD_SERVER_H
#define ACCELD_SERVER_H

#include "daemon/acceld/requests.h"

/* Serves until the domain is stopped, a signal comes on `signals` (a signalfd) or, if it
 * `ends_when_idle`, nothing needs the domain any more. Then it leaves its home and frees the
 * domain. The clients' sockets stay open, so that they learn of the end when this process has
 * really gone. */
accel_status server_run(struct service *service, int signals, bool ends_when_idle);

#endif
