/* Keeping memory near those who use it: finding the nearest node, moving a tensor, and reading a
 * variable through a copy on one's own device. accel_context_options says how memory is placed.
 * For a replica, a padded device stands for the one that it is derived from. */
#ifndef ACCEL_NUMA_H
#define ACCEL_NUMA_H

#include <accel/variable.h>

ACCEL_BEGIN_DECLS

/* The nearest node to some hardware, among those that accel_device_host() chooses from. For
 * hardware whose place the firmware does not tell, it is the nearest to the first node.
 * accel_device_nearest() does the same for a GPU. */

/* A CPU goes by the kernel's number, as in sched_getcpu(). NOT_FOUND if none such is online. */
const accel_device *accel_device_nearest_to_cpu(accel_context *context, unsigned cpu);

/* A network interface such as "eth0", or an RDMA device such as "mlx5_0". A bond, VLAN or bridge is
 * where the first interface under it is.
 *
 * Errors: INVALID_ARGUMENT for what can be no such name; NOT_FOUND; FAILED_PRECONDITION for one
 * that has no hardware, like "lo" or a container's end of a veth pair. */
const accel_device *accel_device_nearest_to_nic(accel_context *context, const char *name);

/* Any PCI device, as "0000:3b:00.0" or "3b:00.0". Errors: INVALID_ARGUMENT for text of another
 * form; NOT_FOUND. */
const accel_device *accel_device_nearest_to_pci(accel_context *context, const char *address);

/* Makes this handle hold the same value on `device`, which may be a GPU or of another context.
 * Other holders keep the old storage. For a variant it moves the items, at every level; those that
 * are the same tensor stay so.
 *
 * What is on that very device, and placed and pinned as its context requires, stays as it is. The
 * rest is copied as by accel_tensor_copy(), which is a mutation: the handle gets a new identity,
 * and pointers into it end. No tape records it; accel_to_device() is the op.
 *
 * Errors: FAILED_PRECONDITION if it would take the handle away from those who write its storage,
 * which is aliased or has a writable view; otherwise as accel_tensor_new(). */
accel_status accel_tensor_move(accel_tensor *tensor, const accel_device *device);

/* Opens a named variable so that reads through this handle give its value on `device`. In all else
 * the handle is as accel_variable_open()'s: versions, waits and writes are the variable's own.
 *
 * All such handles for one device, in contexts of the same placement and pinning, share one copy:
 * the replica. The first read of a new version copies the items that have changed, and reads that
 * come meanwhile wait for that, or take over if its process dies or stalls. A read gives one whole
 * version, no older than the variable's when the call began. Writers neither wait nor copy.
 *
 * A replica holds the version that it was made from too. Both are released by the next read of a
 * later version, soon after the variable is cleared, or when the last handle on the replica goes.
 *
 * Errors: as accel_variable_open(). Reads can fail as accel_tensor_copy() does, and with
 * INVALID_ARGUMENT for a value that is nested to ACCEL_VARIANT_MAX_DEPTH itself. */
accel_variable *accel_variable_open_replica(const accel_device *device, const char *name);

/* The device of such a handle. NULL for any other, which is no error, and on failure. */
const accel_device *accel_variable_replica_device(const accel_variable *variable);

/* A borrowed handle that reads the variable itself, and copies nothing: for example, to find the
 * device that an update's operand must be on. For any other handle, that handle. */
accel_variable *accel_variable_original(accel_variable *variable);

/* As accel_variable_read(), but TIMED_OUT once it has waited that long for another reader to bring
 * the replica up to date. Its own copying is not limited, and no interrupt ends it. */
accel_tensor *accel_variable_read_timed(accel_variable *variable, uint64_t *version,
                                        int64_t timeout_ns);

ACCEL_END_DECLS

#endif
