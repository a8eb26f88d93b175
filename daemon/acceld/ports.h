/* The handles on services, and settling the calls that one leaves behind. */
#ifndef ACCELD_PORTS_H
#define ACCELD_PORTS_H

#include <sys/queue.h>

#include "daemon/acceld/ids.h"
#include "shm/call.h"

struct name;
struct names;

struct port {
    LIST_ENTRY(port) of_service; /* only a client is listed */
    bool is_client;
    bool has_fifos;
};

LIST_HEAD(port_list, port);

struct ports {
    struct ids ids;
    struct port table[ACCEL_SHM_MAX_PORTS];
};

/* An unused port, for ports_add(). */
accel_status ports_find(struct names *names, uint32_t *port);

/* Whether a number from the store is one that ports_find() could have given. */
bool ports_can_adopt(const struct names *names, uint32_t port);

void ports_add(struct names *names, struct name *service, uint32_t port, bool is_client);

/* Frees a client's calls, or fails a server's with `how`. Safe for a successor to repeat. */
void ports_remove(struct names *names, struct name *service, uint32_t port, accel_status how);

accel_status ports_make_fifos(struct names *names, uint32_t port);

/* Makes the service's clients look at all their calls again. */
void ports_alert(const struct names *names, const struct name *service);

/* How many of the service's calls are not free. */
uint32_t ports_count_calls(const struct name *service);

#endif
