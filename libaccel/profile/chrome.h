/* Journals as one timeline, in the JSON of Chrome's trace event format. */
#ifndef ACCEL_PROFILE_CHROME_H
#define ACCEL_PROFILE_CHROME_H

#include "profile/journal.h"

/* Gives one of the journals, which the caller frees. Each is asked for twice, and may have moved on
 * meanwhile. */
typedef accel_status journal_source_fn(void *state, size_t index, struct journal_copy *copy);

/* Holds one journal at a time, and a few words for each send. Errors name the file at fault. */
accel_status chrome_save(const char *path, size_t count, journal_source_fn *source, void *state);

#endif
