/* Call N, counting from 1, goes like this:
 *
 * 1. Each rank writes its request, puts its offer in its slot, and counts up `arrivals`.
 * 2. One rank is the finisher: the last to arrive or, among several hosts, the leader. Once all
 *    have arrived, it compares their requests.
 * 3. For a large all-reduce it puts a new block in the result's slot, and sets `phase` to 2N - 1.
 *    Whoever is running claims chunks of that and fills them, so a rank without a core delays none.
 * 4. The finisher deals with other hosts, puts the result in its slot, empties the offers' slots,
 *    and sets `phase` to 2N.
 * 5. Each rank takes a reference to the result, and the last of these `takers` empties the slot.
 *
 * No rank begins a call before it has taken the last one's result, so one set of slots is enough.
 * A death or a departure leaves everything where it is: the slots keep alive what others are still
 * reading, and the daemon empties them when the last rank has gone.
 *
 * The counters are seq_cst. Each write pairs with the loads of those who wait for it, and with the
 * arming of their bell. */
#include "collective/round.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "collective/combine.h"
#include "collective/exchange.h"
#include "collective/request.h"
#include "collective/slots.h"

/* How much a chunk reads: some 10 microseconds' worth, against one contended increment. */
#define CHUNK_READ (256 * KIB)
#define SMALLEST_CHUNK (8 * KIB)

struct awaited {
    const accel_group *group;
    const _Atomic uint64_t *counter;
    uint64_t target;
};

static bool is_reached_or_ended(void *argument)
{
    const struct awaited *awaited = argument;
    return atomic_load(awaited->counter) >= awaited->target || group_has_ended(awaited->group);
}

static int64_t time_left(int64_t deadline)
{
    if (deadline == NEVER)
        return ACCEL_FOREVER;
    int64_t now = deadline ? clock_now() : 0;
    return deadline > now ? deadline - now : 0;
}

static accel_status await(accel_group *group, int bell, const _Atomic uint64_t *counter,
                          uint64_t target, int64_t deadline)
{
    if (atomic_load(counter) >= target)
        return ACCEL_OK;
    struct awaited awaited = {group, counter, target};
    struct wait wait =
        wait_begin(&group->endpoint.name->bell[bell], &group->waiter, time_left(deadline));
    for (;;) {
        /* Read first, since what a rank did before it left then shows in the counter. */
        bool has_ended = group_has_ended(group);
        uint64_t seen = atomic_load(counter);
        if (seen >= target || waiter_spin(&group->waiter, wait.timeout_ns, counter, seen) >= target)
            return ACCEL_OK;
        accel_status status =
            has_ended ? group_fail_ended(group) : wait_pause(&wait, is_reached_or_ended, &awaited);
        if (status != ACCEL_OK)
            return status;
    }
}

static uint64_t chunk_bytes(const accel_group *group)
{
    return align_up(max_u64(CHUNK_READ / (uint64_t)group->local_size, SMALLEST_CHUNK),
                    SMALLEST_CHUNK);
}

static uint64_t chunk_count(const accel_group *group)
{
    return (group->call.layout.bytes + chunk_bytes(group) - 1) / chunk_bytes(group);
}

static const void *locate_offer(const void *argument, int source, size_t part, int64_t element)
{
    const accel_group *group = argument;
    return slot_data(group, offer_slot(group, source), part) +
           (size_t)element * accel_dtype_size(group->call.layout.parts[part].given);
}

static void combine_offers(const accel_group *group, char *block, uint64_t begin, uint64_t end)
{
    const struct combination combination = {.layout = &group->call.layout,
                                            .reduction =
                                                (accel_reduction)group->call.request.argument,
                                            .divisor = group->hosts ? 1 : group->size,
                                            .sources = group->local_size,
                                            .locate = locate_offer,
                                            .argument = group};
    combine(&combination, block, begin, end);
}

/* The slots cannot change while a chunk is claimed and not done. */
static void work(accel_group *group)
{
    struct accel_shm_group *shared = group->shared;
    const uint64_t count = chunk_count(group), bytes = chunk_bytes(group);
    uint64_t done = 0;
    for (uint64_t chunk; (chunk = atomic_fetch_add(&shared->chunks_claimed, 1)) < count; done++)
        combine_offers(group, slot_data(group, result_slot(group), 0), chunk * bytes,
                       (chunk + 1) * bytes);
    if (done > 0 && atomic_fetch_add(&shared->chunks_done, done) + done == count)
        group_ring(group, FINISHER_BELL);
}

static void enter_phase(accel_group *group, uint64_t phase)
{
    atomic_store(&group->shared->phase, phase);
    group_ring(group, RANKS_BELL);
}

static accel_status begin_reducing(accel_group *group)
{
    struct collective *call = &group->call;
    call->block = layout_new_block(&call->layout, &call->leaves, group_context(group));
    if (!call->block)
        return error_status();
    if (chunk_count(group) < 2 || group->local_size == 1) {
        combine_offers(group, call->block->data, 0, call->layout.bytes);
        return ACCEL_OK;
    }
    if (slot_put(group, result_slot(group), call->block) != ACCEL_OK)
        return error_status();
    atomic_store(&group->shared->chunks_claimed, 0);
    atomic_store(&group->shared->chunks_done, 0);
    enter_phase(group, 2 * group->calls - 1);
    work(group);
    call->step = STEP_AWAIT_CHUNKS;
    return ACCEL_OK;
}

/* The finisher's first step. An error here is the call's outcome, for every rank. */
static accel_status review(accel_group *group)
{
    const struct accel_shm_rank *ranks = group->shared->ranks;
    for (int i = 0; i < group->local_size; i++)
        if (request_check(&ranks[i].request, group_rank_of(group, i), &ranks[0].request,
                          group_rank_of(group, 0)) != ACCEL_OK)
            return error_status();
    return group->call.request.collective == ACCEL_SHM_ALL_REDUCE ? begin_reducing(group)
                                                                  : ACCEL_OK;
}

static accel_tensor *make_result(accel_group *group)
{
    struct collective *call = &group->call;
    if (call->request.collective == ACCEL_SHM_ALL_REDUCE)
        return layout_unfold(&call->layout, &call->leaves, call->value, call->block);
    if (group->hosts)
        return exchange_result(group);
    if (call->request.collective == ACCEL_SHM_ALL_GATHER)
        return slots_list_offers(group);
    return slot_get(group, offer_slot(group, (int)call->request.argument));
}

/* `outcome` is ACCEL_OK, or the last error's status. */
static void finish(accel_group *group, accel_status outcome)
{
    struct accel_shm_group *shared = group->shared;
    if (outcome == ACCEL_OK && group->call.request.collective != ACCEL_SHM_BARRIER) {
        accel_tensor *result = make_result(group);
        outcome = result ? slot_put(group, result_slot(group), result) : error_status();
        accel_tensor_release(result);
    }
    if (outcome != ACCEL_OK) {
        snprintf(shared->cause, sizeof shared->cause, "%s", accel_last_error());
        slot_clear(group, result_slot(group));
    }
    shared->status = outcome;
    for (int i = 0; i < group->local_size; i++)
        slot_clear(group, offer_slot(group, i));
    if (group->hosts)
        exchange_end(group);
    enter_phase(group, 2 * group->calls);
    group->call.step = STEP_AWAIT_RESULT;
}

/* This domain's part is done, with that outcome. */
static void conclude(accel_group *group, accel_status outcome)
{
    if (!group->hosts) {
        finish(group, outcome);
        return;
    }
    exchange_begin(group, outcome);
    group->call.step = STEP_EXCHANGE;
}

/* A rank that cannot reach the offers can neither use nor release them. */
static accel_status sync_or_end(accel_group *group)
{
    accel_status status = region_sync(&group_context(group)->region);
    if (unlikely(status != ACCEL_OK))
        group_end(group, group_ending_by(group->rank, status));
    return status;
}

static accel_status await_ranks(accel_group *group, int64_t deadline)
{
    accel_status status = await(group, FINISHER_BELL, &group->shared->arrivals,
                                group->calls * (uint64_t)group->local_size, deadline);
    if (status != ACCEL_OK || (status = sync_or_end(group)) != ACCEL_OK)
        return status;
    accel_status outcome = review(group);
    if (group->call.step != STEP_AWAIT_CHUNKS)
        conclude(group, outcome);
    return ACCEL_OK;
}

static accel_status await_chunks(accel_group *group, int64_t deadline)
{
    accel_status status =
        await(group, FINISHER_BELL, &group->shared->chunks_done, chunk_count(group), deadline);
    if (status == ACCEL_OK)
        conclude(group, ACCEL_OK);
    return status;
}

static accel_status await_hosts(accel_group *group, int64_t deadline)
{
    accel_status outcome;
    accel_status status = exchange_continue(group, deadline, &outcome);
    if (status == ACCEL_OK)
        finish(group, outcome);
    return status;
}

static accel_status await_work(accel_group *group, int64_t deadline)
{
    const uint64_t working = 2 * group->calls - 1;
    accel_status status = await(group, RANKS_BELL, &group->shared->phase, working, deadline);
    if (status != ACCEL_OK || (status = sync_or_end(group)) != ACCEL_OK)
        return status;
    if (atomic_load(&group->shared->phase) == working)
        work(group);
    group->call.step = STEP_AWAIT_RESULT;
    return ACCEL_OK;
}

static accel_status take_result(accel_group *group, accel_tensor **result)
{
    struct accel_shm_group *shared = group->shared;
    accel_status status = shared->status;
    if (unlikely(status != ACCEL_OK))
        return fail(status, "%.*s", (int)sizeof shared->cause, shared->cause);
    if (group->call.request.collective == ACCEL_SHM_BARRIER)
        return ACCEL_OK;
    if (sync_or_end(group) != ACCEL_OK)
        return error_status();
    *result = slot_get(group, result_slot(group));
    if ((atomic_fetch_add(&shared->takers, 1) + 1) % (uint64_t)group->local_size == 0)
        slot_clear(group, result_slot(group));
    return *result ? ACCEL_OK : error_status();
}

void round_arrive(accel_group *group)
{
    group->calls++;
    group->shared->ranks[group->local_rank].request = group->call.request;
    const bool is_last = atomic_fetch_add(&group->shared->arrivals, 1) + 1 ==
                         group->calls * (uint64_t)group->local_size;
    if (is_last && group->hosts)
        group_ring(group, FINISHER_BELL);
    const bool finishes = group->hosts ? group->local_rank == 0 : is_last;
    group->call.step = finishes ? STEP_AWAIT_RANKS : STEP_AWAIT_WORK;
}

accel_status round_continue(accel_group *group, int64_t deadline, accel_tensor **result)
{
    static accel_status (*const steps[])(accel_group *,
                                         int64_t) = {[STEP_AWAIT_WORK] = await_work,
                                                     [STEP_AWAIT_RANKS] = await_ranks,
                                                     [STEP_AWAIT_CHUNKS] = await_chunks,
                                                     [STEP_EXCHANGE] = await_hosts};
    *result = NULL;
    accel_status status = ACCEL_OK;
    while (status == ACCEL_OK && group->call.step != STEP_AWAIT_RESULT)
        status = steps[group->call.step](group, deadline);
    if (status == ACCEL_OK)
        status = await(group, RANKS_BELL, &group->shared->phase, 2 * group->calls, deadline);
    return status == ACCEL_OK ? take_result(group, result) : status;
}
