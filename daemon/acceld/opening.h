/* What a request to open a name means for each kind of name. */
#ifndef ACCELD_OPENING_H
#define ACCELD_OPENING_H

#include "daemon/acceld/names.h"

/* Finds or creates the name, as a request that may hold anything says. If it begins a segment (see
 * growth.h), *name is NULL. The caller opens it, or calls names_tidy(). */
accel_status opening_obtain(struct names *names, const struct accel_msg_open *request,
                            struct name **name, uint32_t *segment);

#endif
