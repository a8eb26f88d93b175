/* Closing the last descriptor of a GPU segment frees its memory. That waits for the GPU's driver,
 * for ever if the GPU has hung, and so must not happen on the thread that answers requests. */
#ifndef ACCELD_CLOSER_H
#define ACCELD_CLOSER_H

#include <stdbool.h>
#include <stdint.h>

/* Takes over the descriptor, which may be -1, and closes it on a thread of its own. */
void closer_take(int descriptor);

/* Whether some are still being closed, and the latest began less than `patience` ago. */
bool closer_is_busy(int64_t patience);

#endif
