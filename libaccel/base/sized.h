/* Structs that start with their own size, so that programs and libraries of different releases can
 * exchange them. */
#ifndef ACCEL_BASE_SIZED_H
#define ACCEL_BASE_SIZED_H

#include <accel/status.h>

/* Copies a caller's options, which may be NULL, into this release's struct of `size` bytes. Fields
 * that the caller lacks become zero. Fields that this release lacks must be zero. */
accel_status sized_read(void *ours, size_t size, const void *theirs);

/* Copies a result to a caller's struct, as far as that reaches, leaving its size field alone. */
accel_status sized_write(void *theirs, const void *ours, size_t size);

#endif
