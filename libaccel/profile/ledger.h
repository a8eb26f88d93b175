/* Enters the hooks' events in the accounts. It follows each handle to its storage, so that a block
 * counts once however many handles, views and variants hold it. A zeroed ledger is empty. */
#ifndef ACCEL_PROFILE_LEDGER_H
#define ACCEL_PROFILE_LEDGER_H

#include "profile/accounts.h"

struct ledger {
    struct accounts accounts;
    struct lookup handles;  /* by address */
    struct lookup storages; /* by id */
    int64_t lost_events;    /* for want of memory */
};

/* Under the hooks' lock. */
void ledger_enter(struct ledger *ledger, const accel_hook_event *event);

void ledger_free(struct ledger *ledger);

#endif
