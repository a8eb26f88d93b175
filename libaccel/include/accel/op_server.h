/* Op server: a thread that runs the ops that other members place in this context's address space,
 * through <accel/device_scope.h>. Open several to run that many ops at once. A fork's child serves
 * nothing, but closes its copy. */
#ifndef ACCEL_OP_SERVER_H
#define ACCEL_OP_SERVER_H

#include <accel/context.h>

ACCEL_BEGIN_DECLS

typedef struct accel_op_server accel_op_server;

/* Starts the thread. The caller closes the result, which keeps the context until then. Errors: as
 * accel_server_open(). */
accel_op_server *accel_op_server_open(accel_context *context);

/* Finishes the op that is running, and frees the server. */
void accel_op_server_close(accel_op_server *server);

/* How many ops, creations and copies it has carried out, or 0 on failure. */
uint64_t accel_op_server_completed(const accel_op_server *server);

/* Waits until a task, which need not have joined yet, has answered as an op server. The name is
 * completed as by accel_device_find(), and its device is ignored. Errors: TIMED_OUT. */
accel_status accel_op_server_wait(accel_context *context, const char *task, int64_t timeout_ns);

ACCEL_END_DECLS

#endif
