/* What a leader does with the other hosts' leaders in one call. */
#ifndef ACCEL_COLLECTIVE_EXCHANGE_H
#define ACCEL_COLLECTIVE_EXCHANGE_H

#include "collective/hosts.h"

struct exchange *exchange_new(int hosts);

/* Each takes NULL too. The second is for one whose memory a transfer may still use. */
void exchange_free(struct exchange *exchange);
void exchange_abandon(struct exchange *exchange);

/* Follows this domain's part of the call, whose outcome is ACCEL_OK or the last error's status. */
void exchange_begin(accel_group *group, accel_status outcome);

/* As round_continue(); any other failure has ended the group. On success *outcome is as above, and
 * the same on every host, and an all-reduce's block is complete. */
accel_status exchange_continue(accel_group *group, int64_t deadline, accel_status *outcome);

/* A new handle on the result of a broadcast or an all-gather. */
accel_tensor *exchange_result(const accel_group *group);

/* Follows a success of exchange_continue(). */
void exchange_end(accel_group *group);

#endif
