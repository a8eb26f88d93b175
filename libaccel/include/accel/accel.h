/* accel: reference-counted tensors shared between the processes of one host.
 *
 * These rules hold for every declaration, unless it says otherwise.
 *
 * Errors.    A function returns a status, or a pointer that is NULL on failure; any other says what
 *            it gives then. Either way accel_last_error() names the function and the cause. A call
 *            that fails changes nothing. A NULL handle, an unknown flag and a bad timeout are
 *            ACCEL_INVALID_ARGUMENT; releasing, closing or freeing NULL does nothing. Whatever
 *            allocates can fail with ACCEL_RESOURCE_EXHAUSTED, and whatever needs the daemon with
 *            ACCEL_UNAVAILABLE. Comments name statuses without their prefix.
 * Ownership. Every returned tensor is a new handle for the caller to release. Close what you open,
 *            and free other objects. A const pointer that is returned is borrowed. Arguments are
 *            borrowed too, unless they are given. Tensors outlive accel_context_close().
 * Callbacks. Each gets the caller's `state` first. A deleter of that state runs exactly once; if
 *            the call that was to take it fails, only accel_tape_record() runs it.
 * Layout.    A new tensor that is called row-major has room between its rows on a device from
 *            <accel/padding.h>, and on no other.
 * Scopes.    An open scope adopts the tensors returned to its thread; see <accel/scope.h>.
 * Threads.   Any handle may be used from any thread. Only mutating, releasing, closing or freeing a
 *            handle needs the caller to exclude other users of that same handle.
 * Fork.      Parent and child each keep every handle, and each releases its own. That needs the
 *            daemon: if it cannot admit the child, the child's handles give FAILED_PRECONDITION,
 *            and data pointers from before the fork fault.
 * Options.   NULL means defaults, and so does zero in any field.
 * Growth.    Later releases may add enumerators, flags, and fields at the end of a struct. So the
 *            caller sets the `size` of any struct that starts with one, whichever side fills in the
 *            rest: `accel_channel_options o = {.size = sizeof o};`. An option that this release
 *            lacks must be zero, and a result that it lacks is made zero. */
#ifndef ACCEL_ACCEL_H
#define ACCEL_ACCEL_H

#include <accel/call.h>
#include <accel/channel.h>
#include <accel/context.h>
#include <accel/debug.h>
#include <accel/device.h>
#include <accel/device_name.h>
#include <accel/device_scope.h>
#include <accel/dlpack.h>
#include <accel/dmabuf.h>
#include <accel/file.h>
#include <accel/group.h>
#include <accel/hook.h>
#include <accel/host_function.h>
#include <accel/numa.h>
#include <accel/op_server.h>
#include <accel/ops.h>
#include <accel/optimizer.h>
#include <accel/padding.h>
#include <accel/profile.h>
#include <accel/scope.h>
#include <accel/status.h>
#include <accel/stream.h>
#include <accel/tape.h>
#include <accel/tensor.h>
#include <accel/variable.h>
#include <accel/variant.h>
#include <accel/weak.h>

#endif
