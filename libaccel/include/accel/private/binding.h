/* What the Python extension needs beyond the public API. It is not installed, and may change in any
 * release. */
#ifndef ACCEL_PRIVATE_BINDING_H
#define ACCEL_PRIVATE_BINDING_H

#include <accel/dlpack.h>
#include <accel/hook.h>

ACCEL_BEGIN_DECLS

/* Gives this thread's file, function and line, which must last until its call of the library
 * returns, or false to leave the site to C. It may run on any thread, and must not wait. */
typedef bool accel_locate_fn(accel_hook_site *site);

/* Replaces the process's one locator. NULL for none. */
void accel_hook_set_locator(accel_locate_fn *locate);

/* Tells the hooks that the binding has made that tensor as a copy that its user did not ask for.
 * Returns its argument, NULL included, and cannot fail. */
accel_tensor *accel_hook_note_copy(accel_tensor *copy, const char *reason);

/* Runs a function of the program's, and tells the hooks that it RAN, under that op and detail.
 * Returns its status. */
accel_status accel_hook_run(const char *op, const char *detail,
                            accel_status (*function)(void *state), void *state);

/* Writes `values` into a GPU tensor that accel_tensor_mutable_data() has readied. The
 * values' axes from `axis` on that the int64 `offsets` have pick one of those, and each other axis
 * steps by its entry in `strides`. Both count elements from the tensor's first. Of writes to one
 * place, the last stays. No tape records it.
 *
 * Errors: INVALID_ARGUMENT for a place outside the span of the tensor's elements;
 * FAILED_PRECONDITION if anyone else holds the storage. */
accel_status accel_put(accel_tensor *tensor, accel_tensor *offsets, int axis,
                       const int64_t *strides, accel_tensor *values);

/* Waits only for what work on the thread's current stream would block on before it used a dense
 * tensor, so that the caller can give that wait a timeout. Errors: as accel_tensor_wait(). */
accel_status accel_tensor_wait_to_use(const accel_tensor *tensor, int64_t timeout_ns);

/* Whether the handle has a writable view that makes sharing copy. Never for aliased storage. */
bool accel_dlpack_has_writers(const accel_tensor *tensor);

/* As accel_dlpack_export_on(), in the form before DLPack 1.0. */
struct DLManagedTensor *accel_dlpack_export_legacy_on(accel_tensor *tensor,
                                                      accel_dlpack_access access, void *stream);

/* Says that this process works for its parent, as a data loader's worker does. Contexts that it
 * opens from now on leave the launcher's rank to that one, even if it has yet to join. */
void accel_leave_rank_to_parent(void);

ACCEL_END_DECLS

#endif
