/* Making a fork's child a member of each of its parent's domains, with references of its own. */
#ifndef ACCEL_DOMAIN_FORK_H
#define ACCEL_DOMAIN_FORK_H

#include <accel/context.h>

/* How many forks this process is from the one that registered the handlers. It is written only in a
 * child that has one thread. */
extern unsigned process_forks;

/* Registers the fork handlers, once for the process. */
accel_status fork_install_handlers(void);

/* Other threads' forks wait between these two. A context is opened and destroyed there, or a child
 * could inherit descriptors that keep its parent's membership alive. */
void fork_forbid(void);
void fork_allow(void);

/* While forks are forbidden. */
void fork_add_context(accel_context *context);
void fork_remove_context(accel_context *context);

/* Calls `visit` for each context, with forks forbidden. */
void fork_visit_contexts(void (*visit)(accel_context *context));

/* Frees a context's orphaned_because. */
void fork_free_cause(char *cause);

#endif
