/* Which address space a new member asks for. */
#ifndef ACCEL_DOMAIN_ADDRESS_SPACE_H
#define ACCEL_DOMAIN_ADDRESS_SPACE_H

#include <accel/status.h>

#include "uapi/message.h"

/* Fills in the request from the option, which may be NULL, and the launcher's environment. */
accel_status address_space_choose(struct accel_msg_join *request, const char *option);

#endif
