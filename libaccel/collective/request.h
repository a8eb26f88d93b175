/* What ranks ask for, and whether they agree. */
#ifndef ACCEL_COLLECTIVE_REQUEST_H
#define ACCEL_COLLECTIVE_REQUEST_H

#include "uapi/group.h"
#include "variable/leaves.h"

/* Fills in what is to be reduced. */
accel_status request_describe(struct accel_shm_request *request, const accel_tensor *value,
                              const struct leaves *leaves);

/* Fails unless that rank made its offer, and asks for the same as the first. */
accel_status request_check(const struct accel_shm_request *request, int rank,
                           const struct accel_shm_request *first, int first_rank);

#endif
