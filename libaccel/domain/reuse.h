/* Finding a block that no stream uses any more.
 *
 * A free block keeps the point of its last use on a GPU. So whoever releases it need not wait, or
 * even have CUDA, and the stream that used it last can have it again at once. */
#ifndef ACCEL_DOMAIN_REUSE_H
#define ACCEL_DOMAIN_REUSE_H

#include "domain/context.h"

/* A hold on such a block, growing the pool if need be, or NULL. The record's point is left only if
 * it is of the thread's current stream. */
struct hold *reuse_find(accel_context *context, uint32_t pool, uint64_t bytes);

#endif
