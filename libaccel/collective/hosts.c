#include "collective/hosts.h"

#include <stdlib.h>

#include "base/sized.h"
#include "collective/exchange.h"

enum { NOTICE_CALLS_SHIFT = 32 };

static_assert(ACCEL_BRIDGE_MAX_RANKS <= 1 << (NOTICE_CALLS_SHIFT - ACCEL_SHM_GROUP_RANK_SHIFT),
              "an ending must have room for any rank");

struct seating {
    uint64_t key; /* the domain's id, and later its leader */
    int rank;
};

static int compare_seatings(const void *a, const void *b)
{
    const struct seating *left = a, *right = b;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    return left->rank - right->rank;
}

/* Orders the ranks by leader, and then by rank. */
static void sort_by_host(struct seating *seatings, int size, const uint64_t *domain_ids)
{
    for (int i = 0; i < size; i++)
        seatings[i] = (struct seating){domain_ids[i], i};
    qsort(seatings, (size_t)size, sizeof *seatings, compare_seatings);
    for (int i = 0, leader = seatings[0].rank; i < size; i++) {
        if (domain_ids[seatings[i].rank] != domain_ids[leader])
            leader = seatings[i].rank;
        seatings[i].key = (uint64_t)leader;
    }
    qsort(seatings, (size_t)size, sizeof *seatings, compare_seatings);
}

static struct hosts *hosts_new(int size, const uint64_t *domain_ids)
{
    struct hosts *hosts = calloc(1, sizeof *hosts + (2 * (size_t)size + 1) * sizeof(int));
    struct seating *seatings = calloc((size_t)size, sizeof *seatings);
    if (!hosts || !seatings) {
        free(hosts);
        free(seatings);
        (void)fail_no_memory();
        return NULL;
    }
    hosts->ranks = (int *)(hosts + 1);
    hosts->starts = hosts->ranks + size;
    sort_by_host(seatings, size, domain_ids);
    for (int i = 0; i < size; i++) {
        hosts->ranks[i] = seatings[i].rank;
        if (seatings[i].key == (uint64_t)seatings[i].rank)
            hosts->starts[hosts->count++] = i;
    }
    hosts->starts[hosts->count] = size;
    free(seatings);
    return hosts;
}

void hosts_find(const struct hosts *hosts, int rank, int *host, int *local_rank)
{
    int place = 0;
    for (*host = 0; hosts->ranks[place] != rank;)
        *host += ++place == hosts->starts[*host + 1];
    *local_rank = place - hosts->starts[*host];
}

uint64_t accel_context_domain_id(const accel_context *context)
{
    if (REPORT_IF_NULL(context) || report(__func__, context_check(context)) != ACCEL_OK)
        return 0;
    return context->region.header->id;
}

accel_status accel_bridge_fail(accel_status status, const char *function, const char *cause)
{
    if (REPORT_IF_NULL(function) || REPORT_IF_NULL(cause))
        return error_status();
    return report(function, fail(status, "%s", cause));
}

static accel_status check_bridge(const accel_bridge *bridge)
{
    if (bridge->send && bridge->receive && bridge->poll && bridge->notify && bridge->close)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "the bridge lacks a function");
}

/* Otherwise it would wait for ever for ranks that are elsewhere. */
static accel_status check_own_domain(const accel_context *context, int rank, uint64_t domain_id)
{
    if (context_check(context) != ACCEL_OK)
        return error_status();
    if (context->region.header->id == domain_id)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "domain_ids[%d] is not the id of the context's domain",
                rank);
}

static accel_group *open_among(accel_context *context, const char *name, int rank,
                               struct hosts *hosts)
{
    int local_rank;
    hosts_find(hosts, rank, &hosts->own, &local_rank);
    if (local_rank == 0 && hosts->count > 1 && !(hosts->exchange = exchange_new(hosts->count)))
        return NULL;
    accel_group *group = group_open(context, name, local_rank, hosts_size(hosts, hosts->own));
    if (!group) {
        exchange_free(hosts->exchange);
        return NULL;
    }
    group->rank = rank;
    group->size = hosts->starts[hosts->count];
    return group;
}

accel_group *accel_group_open_bridged(accel_context *context, const char *name, int rank, int size,
                                      const uint64_t *domain_ids, const accel_bridge *bridge)
{
    if (REPORT_IF_NULL(context) || REPORT_IF_NULL(name) || REPORT_IF_NULL(domain_ids) ||
        REPORT_IF_NULL(bridge))
        return NULL;
    accel_bridge known;
    struct hosts *hosts = NULL;
    if (sized_read(&known, sizeof known, bridge) != ACCEL_OK || check_bridge(&known) != ACCEL_OK ||
        group_check_rank(rank, size, ACCEL_BRIDGE_MAX_RANKS) != ACCEL_OK ||
        check_own_domain(context, rank, domain_ids[rank]) != ACCEL_OK ||
        !(hosts = hosts_new(size, domain_ids)))
        return report_pointer(__func__, NULL);
    hosts->bridge = known;
    accel_group *group = open_among(context, name, rank, hosts);
    if (group && hosts->count > 1) {
        group->hosts = hosts;
        return group;
    }
    if (group)
        known.close(known.state);
    free(hosts);
    return report_pointer(__func__, group);
}

bool hosts_take_notice(accel_group *group, uint64_t notice)
{
    if (!group->hosts->notice)
        group->hosts->notice = notice;
    if (!notice || (uint32_t)(notice >> NOTICE_CALLS_SHIFT) == (uint32_t)group->calls)
        return false;
    group_end(group, (uint32_t)notice);
    return true;
}

void hosts_apply_notice(accel_group *group)
{
    if (group->hosts->notice)
        group_end(group, (uint32_t)group->hosts->notice);
}

/* Ends the group here, as `how` says unless it has ended already, and tells the others. */
static void end_everywhere(accel_group *group, accel_status how)
{
    struct hosts *hosts = group->hosts;
    if (!hosts->exchange || hosts->has_notified)
        return;
    hosts->has_notified = true;
    uint64_t notice =
        hosts->finished << NOTICE_CALLS_SHIFT | group_end(group, group_ending_by(group->rank, how));
    for (int host = 0; host < hosts->count; host++)
        if (host != hosts->own)
            hosts->bridge.notify(hosts->bridge.state, hosts_rank(hosts, host, 0), notice);
}

void hosts_spread_ending(accel_group *group)
{
    if (group_has_ended(group))
        end_everywhere(group, ACCEL_UNAVAILABLE); /* a stopped domain has no ending of its own */
}

void hosts_close(accel_group *group, bool is_owner)
{
    struct hosts *hosts = group->hosts;
    if (is_owner)
        end_everywhere(group, ACCEL_CLOSED);
    if (!is_owner || hosts->bridge.close(hosts->bridge.state))
        exchange_free(hosts->exchange);
    else
        exchange_abandon(hosts->exchange);
    free(hosts);
    group->hosts = NULL;
}
