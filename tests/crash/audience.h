/* A broadcast channel whose subscribers are in the peer, for the trials that ask for one. */
#ifndef TESTS_CRASH_AUDIENCE_H
#define TESTS_CRASH_AUDIENCE_H

#include "tests/crash/payload.h"

void audience_open(void);

/* One round of the peer's work: it laps what the subscribers may hold, and leaves that many queued.
 * With `may_call_daemon`, one subscriber leaves first. */
void audience_work(size_t leaves_queued, bool may_call_daemon);

/* Requires that nobody got a tensor twice, that only a dead sender has reached just some, and that
 * no vacant ring holds anything. */
void audience_close(bool sender_died);

/* For victims. Each acts on handles that the fork has brought, or on one of the victim's own. */
void audience_hold_parcel(void);
void audience_hold_view(void);
void audience_subscribe_with_backlog(void);
void audience_give(void);
void audience_receive(void);
void audience_subscribe_inherited(void);
void audience_unsubscribe(void);
void audience_conclude(void);

#endif
