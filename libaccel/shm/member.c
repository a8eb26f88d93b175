#include "shm/member.h"

uint32_t member_limit(struct region *region)
{
    (void)region_sync(region); /* if it fails, the latest members are not seen */
    uint64_t bytes = atomic_load(&region->accessible[ACCEL_SHM_MEMBERS]);
    uint64_t extent = atomic_load(&region->header->extent[ACCEL_SHM_MEMBERS]);
    return (uint32_t)min_u64(min_u64(bytes, extent) / sizeof(struct accel_shm_member),
                             ACCEL_SHM_MAX_MEMBERS);
}

struct accel_shm_address_space member_space(const struct accel_shm_member *entry)
{
    struct accel_shm_address_space space = entry->space;
    atomic_signal_fence(memory_order_seq_cst); /* it is the copy that must be checked */
    if (is_device_word(space.job) && space.replica >= 0 && space.task >= 0)
        return space;
    return (struct accel_shm_address_space){.job = "unknown"};
}

static bool read_entry(const struct region *region, uint32_t member,
                       struct member_identity *identity)
{
    const struct accel_shm_member *entry = region_member(region, member);
    /* These two loads pair with the daemon's increments, which enclose its writes. */
    uint64_t generation = atomic_load(&entry->generation);
    if (generation % 2 == 0)
        return false;
    *identity = (struct member_identity){generation, atomic_load(&entry->pid), member_space(entry)};
#ifndef __SANITIZE_THREAD__ /* which has no fences, and cannot see the daemon's writes anyway */
    atomic_thread_fence(memory_order_acquire);
#endif
    return member_is_present(region, member, generation);
}

bool member_read(struct region *region, uint32_t member, struct member_identity *identity)
{
    return member < member_limit(region) && read_entry(region, member, identity);
}

uint32_t member_find(struct region *region, const struct accel_shm_address_space *space,
                     struct member_identity *identity)
{
    uint32_t limit = member_limit(region);
    for (uint32_t member = 1; member < limit; member++)
        if (read_entry(region, member, identity) && spaces_are_equal(&identity->space, space))
            return member;
    return 0;
}
