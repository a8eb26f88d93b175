/* Handles that read a named variable through a copy on one device. */
#ifndef ACCEL_VARIABLE_REPLICA_H
#define ACCEL_VARIABLE_REPLICA_H

#include "variable/variable.h"

/* As named_variable_open(). */
accel_variable *replica_open(const accel_device *device, const char *name);

/* As accel_variable_read_timed(), for a handle from that, but unrecorded. */
accel_tensor *replica_read(accel_variable *variable, uint64_t *version, int64_t timeout_ns);

/* As accel_variable_original(), for a handle from replica_open(). */
accel_variable *replica_original(accel_variable *variable);

#endif
