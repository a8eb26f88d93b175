/* Opening, closing and ending groups, and their properties. */
#include "collective/group.h"

#include <stdlib.h>
#include <unistd.h>

#include "collective/hosts.h"
#include "domain/fork.h"

static_assert((int)ACCEL_GROUP_MAX_SIZE == (int)ACCEL_SHM_GROUP_MAX_RANKS, "one limit");

accel_status group_check_rank(int rank, int size, int most)
{
    if (size < 1 || size > most)
        return fail(ACCEL_INVALID_ARGUMENT, "the size is %d; use 1 to %d", size, most);
    if (rank < 0 || rank >= size)
        return fail(ACCEL_INVALID_ARGUMENT, "the rank is %d; use 0 to %d", rank, size - 1);
    return ACCEL_OK;
}

accel_status group_check_owner(const accel_group *group)
{
    if (likely(group->forks == process_forks))
        return ACCEL_OK;
    return fail(ACCEL_FAILED_PRECONDITION,
                "rank %d of the group %s stayed with the parent of this forked process",
                group->rank, group->label.text);
}

static void set_up(accel_group *group, int rank, int size)
{
    const struct accel_shm_name *name = group->endpoint.name;
    char *range = group_context(group)->region.heap + name->ring_offset;
    group->slots = (accel_shm_slot *)range;
    group->shared = (struct accel_shm_group *)(range + accel_shm_group_offset(name->capacity));
    group->rank = group->local_rank = rank;
    group->size = group->local_size = size;
    group->forks = process_forks;
    group->label = quoted(name->text);
    atomic_flag_clear(&group->is_busy);
    /* With more ranks than cores, a spin only keeps the awaited rank from running. */
    if (size > sysconf(_SC_NPROCESSORS_ONLN))
        waiter_init_fixed(&group->waiter, 0);
    else
        waiter_init_adaptive(&group->waiter);
}

accel_group *group_open(accel_context *context, const char *name, int local_rank, int local_size)
{
    if (group_check_rank(local_rank, local_size, ACCEL_GROUP_MAX_SIZE) != ACCEL_OK)
        return NULL;
    accel_group *group = calloc(1, sizeof *group);
    if (!group) {
        (void)fail_no_memory();
        return NULL;
    }
    const struct accel_msg_open request = {
        .kind = ACCEL_SHM_GROUP,
        .roles = (uint32_t)local_rank << ACCEL_SHM_GROUP_RANK_SHIFT | 1 << ACCEL_SHM_RECEIVERS,
        .capacity = ACCEL_SHM_GROUP_OFFERS + (uint32_t)local_size};
    if (endpoint_open(&group->endpoint, context, name, &request) != ACCEL_OK) {
        free(group);
        return NULL;
    }
    set_up(group, local_rank, local_size);
    return group;
}

accel_group *accel_group_open(accel_context *context, const char *name, int rank, int size)
{
    if (REPORT_IF_NULL(context) || REPORT_IF_NULL(name))
        return NULL;
    return report_pointer(__func__, group_open(context, name, rank, size));
}

void collective_clear(struct collective *call)
{
    leaves_clear(&call->leaves);
    accel_tensor_release(call->value);
    accel_tensor_release(call->block);
    free(call->refusal);
    *call = (struct collective){.leaves = call->leaves, .layout = call->layout};
}

void accel_group_close(accel_group *group)
{
    if (!group)
        return;
    if (group->hosts)
        hosts_close(group, group->forks == process_forks);
    collective_clear(&group->call);
    leaves_free(&group->call.leaves);
    layout_free(&group->call.layout);
    endpoint_close(&group->endpoint);
    free(group);
}

void accel_group_interrupt(accel_group *group)
{
    if (group && group->forks == process_forks)
        waiter_interrupt(&group->waiter, group->endpoint.name->bell, ACCEL_SHM_SIDES);
}

int group_rank_of(const accel_group *group, int local_rank)
{
    return group->hosts ? hosts_rank(group->hosts, group->hosts->own, local_rank) : local_rank;
}

uint32_t group_ending_by(int rank, accel_status status)
{
    return (uint32_t)rank << ACCEL_SHM_GROUP_RANK_SHIFT | ACCEL_SHM_ENDING_ALL_HOSTS | status;
}

static uint32_t for_all_hosts(const accel_group *group, uint32_t ending)
{
    if (ending & ACCEL_SHM_ENDING_ALL_HOSTS)
        return ending;
    return group_ending_by(group_rank_of(group, (int)(ending >> ACCEL_SHM_GROUP_RANK_SHIFT)),
                           ending & ACCEL_SHM_ENDING_STATUS_MASK);
}

uint32_t group_end(const accel_group *group, uint32_t ending)
{
    uint32_t earlier = 0; /* pairs with group_has_ended() */
    if (!atomic_compare_exchange_strong(&group->shared->ending, &earlier, ending))
        return for_all_hosts(group, earlier);
    group_ring(group, RANKS_BELL);
    return ending;
}

accel_status group_fail_ended(const accel_group *group)
{
    if (link_is_stopped(&group_context(group)->link))
        return link_check_running(&group_context(group)->link);
    uint32_t ending = for_all_hosts(group, atomic_load(&group->shared->ending));
    accel_status status = ending & ACCEL_SHM_ENDING_STATUS_MASK;
    const char *deed = status == ACCEL_CLOSED      ? "has closed it"
                       : status == ACCEL_PEER_DIED ? "has ended without closing it"
                                                   : "has failed between hosts";
    return fail(status, "rank %u of the group %s %s",
                (unsigned)(ending >> ACCEL_SHM_GROUP_RANK_SHIFT), group->label.text, deed);
}

int accel_group_rank(const accel_group *group)
{
    return REPORT_IF_NULL(group) ? -1 : group->rank;
}

int accel_group_size(const accel_group *group)
{
    return REPORT_IF_NULL(group) ? -1 : group->size;
}

int accel_group_local_rank(const accel_group *group)
{
    return REPORT_IF_NULL(group) ? -1 : group->local_rank;
}

int accel_group_local_size(const accel_group *group)
{
    return REPORT_IF_NULL(group) ? -1 : group->local_size;
}

int accel_group_host_count(const accel_group *group)
{
    if (REPORT_IF_NULL(group))
        return -1;
    return group->hosts ? group->hosts->count : 1;
}
