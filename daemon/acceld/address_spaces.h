/* Giving each member an address space that no other has. */
#ifndef ACCELD_ADDRESS_SPACES_H
#define ACCELD_ADDRESS_SPACES_H

#include "daemon/acceld/domain.h"
#include "uapi/message.h"

/* Chooses one for a newcomer. If a dead member has the one that it wants, that is reaped first.
 * INTERRUPTED while a dying one has it, and FAILED_PRECONDITION if a living one does. */
accel_status address_space_grant(struct domain *domain, const struct accel_msg_join *request,
                                 struct accel_shm_address_space *space);

#endif
