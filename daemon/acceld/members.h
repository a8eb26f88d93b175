/* Members, and the pages that hold their cells and intents. */
#ifndef ACCELD_MEMBERS_H
#define ACCELD_MEMBERS_H

#include <sys/types.h>

#include "daemon/acceld/ids.h"
#include "daemon/acceld/store.h"

struct members {
    struct store *store;
    struct ids ids;
    uint32_t count;
    uint32_t connections[ACCEL_SHM_MAX_MEMBERS]; /* one with none is watched through its lock */
    struct accel_shm_address_space spaces[ACCEL_SHM_MAX_MEMBERS]; /* the trusted copy */
    pid_t pids[ACCEL_SHM_MAX_MEMBERS]; /* of whoever connected last, as the daemon sees it, or 0 */
    struct ids pages;
    uint32_t owners[ACCEL_SHM_MAX_PAGES]; /* the trusted copy */
};

/* Takes over the members that own pages in the store, none of them connected. */
accel_status members_open(struct members *members, struct store *store);
void members_close(struct members *members);

/* Adds a member with a first page of intents. The caller passes *memory on to it, and closes it. */
accel_status members_add(struct members *members, const struct accel_shm_address_space *space,
                         bool is_dormant, uint32_t *member, uint32_t *page, int *memory);

/* `use` is ACCEL_SHM_OWNER_CELLS or ACCEL_SHM_OWNER_INTENTS. */
accel_status members_add_page(struct members *members, uint32_t member, uint32_t use,
                              uint32_t *page);

/* Releases all that a member held, which must be unable to run any more. True if it was in the
 * middle of something, and so has left suspect records. */
bool members_remove(struct members *members, uint32_t member);

/* Makes a dead thread's announced records suspect, and clears its intents. True if it had any. */
bool suspect_announced(const struct region *region, struct accel_shm_intents *intents);

#endif
