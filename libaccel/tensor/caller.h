/* Finding the place in the program from which this thread entered the library. */
#ifndef ACCEL_TENSOR_CALLER_H
#define ACCEL_TENSOR_CALLER_H

/* Loads the compiler's unwinder, once for the process. */
void caller_prepare(void);

/* An address within the calling instruction, or NULL if it cannot be found. */
const void *caller_address(void);

#endif
