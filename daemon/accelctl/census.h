/* Counting who holds what, by reading a domain's memory. Here and not in the daemon, so that
 * watching a large domain delays nobody. */
#ifndef ACCELCTL_CENSUS_H
#define ACCELCTL_CENSUS_H

#include "daemon/accelctl/sample.h"

/* Adds the devices, members and old versions to a sample that has its names, and fills in what
 * those hold. `memory` is borrowed. */
accel_status census_take(struct sample *sample, int memory);

#endif
