/* Finding the place in the program from which this thread entered the library. */
#ifndef ACCEL_TENSOR_CALLER_H
#define ACCEL_TENSOR_CALLER_H

#include <stdbool.h>
#include <stdint.h>

/* Loads the compiler's unwinder, once for the process. */
void caller_prepare(void);

/* An address within the calling instruction, or NULL if it cannot be found. */
const void *caller_address(void);

/* Whether the code at that address is the library's own, as far as can be told. */
bool caller_is_library(uintptr_t address);

#endif
