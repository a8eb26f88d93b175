/* What accelctl's commands share. */
#ifndef ACCELCTL_CTL_H
#define ACCELCTL_CTL_H

#include <jansson.h>

#include "base/error.h"
#include "base/escape.h"
#include "base/wire.h"

struct invocation {
    struct runtime_folder folder;
    char **arguments; /* after the command's name */
    int argument_count;
    bool json;
    const char *device;    /* or NULL */
    const char *node;      /* or NULL */
    const char **metadata; /* key, value, ... and NULL */
    int64_t interval;
    uint64_t count; /* or 0 */
};

/* Each prints its result, or fails with the last error set. */
typedef accel_status command_fn(const struct invocation *invocation);
command_fn command_ls, command_stat, command_check, command_rm, command_stop, command_doctor;
command_fn command_put, command_get, command_timeline, command_top, command_metrics;
command_fn command_run; /* returns only on failure */

/* Makes one call to a domain's daemon, without joining. If *socket is -1, it connects first. The
 * caller closes the socket. */
accel_status ctl_call(const struct invocation *invocation, const char *domain, int *socket,
                      struct wire_call *call);

/* The same on a connection of its own. */
accel_status ctl_ask(const struct invocation *invocation, const char *domain,
                     struct wire_call *call);

/* Visits the running domains, in order of name. One whose visit fails is reported on stderr, unless
 * its daemon is dead. */
typedef accel_status domain_visitor(const char *domain, void *argument);
accel_status ctl_each_domain(const struct invocation *invocation, domain_visitor *visit,
                             void *argument);

/* Visits a domain's names, in order of index, until a visit fails. */
typedef accel_status name_visitor(const struct accel_msg_entry *entry, const char *text,
                                  void *argument);
accel_status ctl_each_name(const struct invocation *invocation, const char *domain,
                           name_visitor *visit, void *argument);

/* A JSON string of a name or a message, with U+FFFD for each byte that is not UTF-8. */
json_t *ctl_json_text(const char *text);

/* Prints a value as one line, and takes it over. NULL means that there was no memory for it. */
accel_status ctl_print_json(json_t *value);

#endif
