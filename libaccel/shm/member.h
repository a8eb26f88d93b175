/* Who the members are, as anyone who maps the domain can read it. */
#ifndef ACCEL_SHM_MEMBER_H
#define ACCEL_SHM_MEMBER_H

#include "base/device_name.h"
#include "shm/region.h"

struct member_identity {
    uint64_t generation; /* tells it from the others that have had its number */
    uint32_t pid;        /* in its own pid namespace; 0 if it has only just joined */
    struct accel_shm_address_space space; /* print it with address_space_text() */
};

/* Above every member's number. It brings the region up to date. */
uint32_t member_limit(struct region *region);

/* False if no member has that number now. A dead one has it until the daemon has reaped it. */
bool member_read(struct region *region, uint32_t member, struct member_identity *identity);

/* The number of the member with that address space, or 0. */
uint32_t member_find(struct region *region, const struct accel_shm_address_space *space,
                     struct member_identity *identity);

/* Whether that very member is still there. */
static inline bool member_is_present(const struct region *region, uint32_t member,
                                     uint64_t generation)
{
    /* Pairs with the daemon's increments. */
    return atomic_load(&region_member(region, member)->generation) == generation;
}

/* An entry's address space, made well-formed whatever has been written there. */
struct accel_shm_address_space member_space(const struct accel_shm_member *entry);

static inline bool spaces_share_replica(const struct accel_shm_address_space *a,
                                        const struct accel_shm_address_space *b)
{
    return a->replica == b->replica && strcmp(a->job, b->job) == 0;
}

static inline bool spaces_are_equal(const struct accel_shm_address_space *a,
                                    const struct accel_shm_address_space *b)
{
    return a->task == b->task && spaces_share_replica(a, b);
}

#endif
