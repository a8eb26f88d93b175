/* The table of names. One lasts while it is open, or holds a tensor. */
#ifndef ACCELD_NAMES_H
#define ACCELD_NAMES_H

#include "daemon/acceld/growth.h"
#include "daemon/acceld/home.h"
#include "daemon/acceld/name.h"
#include "uapi/message.h"

struct names {
    struct growth *growth;
    struct store *store;
    const struct home *home;
    struct ids ids;
    struct name *by_index[ACCEL_SHM_MAX_NAMES];
    void *by_text; /* a tsearch tree */
    uint32_t channels;
    uint32_t variables;
    uint32_t replicas;
    uint32_t groups;
    uint32_t services;
    uint32_t subscriptions;
    struct ports ports;
};

/* Takes over the names that the store lists, none of them open. */
accel_status names_open(struct names *names, struct growth *growth, const struct home *home);
void names_close(struct names *names);

/* NULL if there is none such. */
struct name *names_find(const struct names *names, const char *text);

/* Enters a copy of a name whose index, text and ring range are not in use. NULL if there is no
 * memory; the range then goes back to the heap. */
struct name *names_insert(struct names *names, const struct name *fields);

/* Frees a group's text for a later one. */
accel_status names_supersede(struct names *names, struct name *name);

/* Releases what a channel or its subscriptions hold, and wakes whoever waits on it. */
void names_empty_channel(struct names *names, struct name *name);

/* Deletes the name if it is neither open nor holds anything. A replica holds nothing once it is
 * closed. Nor does a subscription, which stays as long as its channel, and may take that along. */
void names_tidy(struct names *names, struct name *name);

/* Empties the replicas of variables that have been cleared. Called about once a second. */
void names_sweep(struct names *names);

/* Releases what the name holds. NOT_FOUND if there is none such. */
accel_status names_remove(struct names *names, const char *text);

accel_status names_make_fifos(struct names *names, struct name *name);

/* Wakes whoever waits on it, in case they missed something. */
void names_ring(const struct names *names, const struct name *name);

/* The same, but not a service's clients that wait for answers. */
void names_ring_sides(const struct names *names, const struct name *name);

/* Makes a FIFO readable, if its word is armed. */
void names_ring_fifo(const struct names *names, _Atomic uint32_t *pollers, uint32_t owner,
                     unsigned fifo);

/* The first name whose index is at least `from`. NOT_FOUND if there is none. */
accel_status names_describe(const struct names *names, uint32_t from,
                            struct accel_msg_reply *reply);

#endif
