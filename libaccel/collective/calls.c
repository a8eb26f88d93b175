/* The public calls: what each rank offers, and what it gets. */
#include <accel/private/binding.h>
#include <stdlib.h>

#include "base/clock.h"
#include "collective/combine.h"
#include "collective/hosts.h"
#include "collective/request.h"
#include "collective/round.h"
#include "collective/slots.h"
#include "tensor/gpu.h"
#include "tensor/hook.h"
#include "tensor/padded.h"
#include "tensor/variant.h"

/* A list of the leaves' replacements, or of the leaves themselves. */
static accel_tensor *list_leaves(accel_context *context, const struct leaves *leaves)
{
    accel_tensor **items = calloc(leaves->count + 1, sizeof(accel_tensor *));
    if (!items) {
        (void)fail_no_memory();
        return NULL;
    }
    for (size_t i = 0; i < leaves->count; i++)
        items[i] = leaves->at[i].replacement ? leaves->at[i].replacement : leaves->at[i].value;
    accel_tensor *list = variant_new(context, leaves->count, NULL, items);
    free(items);
    return list;
}

/* Gives a replacement to each leaf that other ranks could not simply read. */
static accel_status make_plain(struct leaves *leaves)
{
    for (size_t i = 0; i < leaves->count; i++) {
        struct leaf *leaf = &leaves->at[i];
        if (leaf->value->contiguous && !tensor_is_on_gpu(leaf->value))
            continue;
        leaf->replacement = tensor_copy_unasked(
            leaf->value, device_here(tensor_context(leaf->value)), "collective");
        if (!leaf->replacement)
            return error_status();
    }
    return ACCEL_OK;
}

static accel_status offer_to_reduce(accel_group *group, const accel_tensor *value)
{
    struct collective *call = &group->call;
    struct leaves *leaves = &call->leaves;
    if (tensor_check_reachable(value, group_context(group)) != ACCEL_OK ||
        !(call->value = tensor_share(value)) ||
        leaves_collect(leaves, call->value, NULL, NULL) != ACCEL_OK ||
        combine_check((accel_reduction)call->request.argument, leaves) != ACCEL_OK ||
        request_describe(&call->request, call->value, leaves) != ACCEL_OK ||
        layout_plan(&call->layout, leaves, group->hosts != NULL) != ACCEL_OK ||
        make_plain(leaves) != ACCEL_OK)
        return error_status();
    accel_shm_slot *slot = offer_slot(group, group->local_rank);
    if (leaves->is_dense)
        return slot_put(group, slot,
                        leaves->at->replacement ? leaves->at->replacement : call->value);
    accel_tensor *list = list_leaves(group_context(group), leaves);
    accel_status status = list ? slot_put(group, slot, list) : error_status();
    accel_tensor_release(list);
    return status;
}

static accel_status offer(accel_group *group, const accel_tensor *value)
{
    const struct accel_shm_request *request = &group->call.request;
    const bool is_broadcast = request->collective == ACCEL_SHM_BROADCAST;
    if (is_broadcast && (request->argument < 0 || request->argument >= group->size))
        return fail(ACCEL_INVALID_ARGUMENT, "the root is %d; use 0 to %d", (int)request->argument,
                    group->size - 1);
    if (request->collective == ACCEL_SHM_BARRIER ||
        (is_broadcast && request->argument != group->rank))
        return ACCEL_OK;
    if (!value)
        return fail(ACCEL_INVALID_ARGUMENT, "value is NULL");
    if (request->collective == ACCEL_SHM_ALL_REDUCE)
        return offer_to_reduce(group, value);
    return slot_put(group, offer_slot(group, group->local_rank), value);
}

static accel_status check_may_begin(accel_group *group)
{
    if (unlikely(group->call.step != STEP_NONE))
        return fail(ACCEL_FAILED_PRECONDITION,
                    "an earlier call on the group %s is still under way; wait for it, or close "
                    "the group",
                    group->label.text);
    if (group->hosts)
        hosts_apply_notice(group);
    if (likely(!group_has_ended(group)))
        return ACCEL_OK;
    if (group->hosts)
        hosts_spread_ending(group);
    return group_fail_ended(group);
}

/* A rank that cannot make its offer arrives all the same, or the others would wait for ever. */
static void begin(accel_group *group, enum accel_shm_collective collective, int argument,
                  const accel_tensor *value)
{
    struct collective *call = &group->call;
    call->request.collective = (uint16_t)collective;
    call->request.argument = argument;
    call->request.status = offer(group, value);
    if (unlikely(call->request.status != ACCEL_OK) &&
        (call->refusal = malloc(sizeof *call->refusal)))
        error_save(call->refusal);
    round_arrive(group);
}

static bool has_gpu_leaf(const struct leaves *leaves)
{
    for (size_t i = 0; i < leaves->count; i++)
        if (tensor_is_on_gpu(leaves->at[i].value))
            return true;
    return false;
}

/* Takes over an all-reduce's result, and puts its items on the GPUs that the input's were on. */
static accel_tensor *return_to_gpus(const struct leaves *inputs, accel_tensor *result)
{
    struct leaves leaves = {0};
    bool is_done = leaves_collect(&leaves, result, NULL, NULL) == ACCEL_OK;
    for (size_t i = 0; is_done && i < leaves.count; i++) {
        const accel_tensor *input = inputs->at[i].value;
        if (tensor_is_on_gpu(input))
            is_done = (leaves.at[i].replacement = accel_hook_note_copy(
                           padded_copy(leaves.at[i].value, input->device), "collective"));
    }
    accel_tensor *moved = is_done ? leaves_rebuild(&leaves, result, tensor_context(result)) : NULL;
    leaves_free(&leaves);
    accel_tensor_release(result);
    return moved;
}

static COLD accel_status explain_pause(const accel_group *group, accel_status status,
                                       int64_t timeout_ns)
{
    if (status == ACCEL_INTERRUPTED)
        return fail(status, "the wait on the group %s was interrupted", group->label.text);
    uint64_t size = (uint64_t)group->local_size;
    uint64_t arrived = atomic_load(&group->shared->arrivals) - (group->calls - 1) * size;
    return fail(status,
                "the call on the group %s is still under way after %lld ns; %d of this domain's %d "
                "ranks have made it",
                group->label.text, (long long)timeout_ns, (int)min_u64(arrived, size),
                group->local_size);
}

/* Every rank sends it, and so a timeline's arrows start at the one that came last. */
static uint64_t message_of_call(const accel_group *group)
{
    return hook_message_id(group_context(group), group->endpoint.index, group->calls);
}

static accel_status carry_on(accel_group *group, int64_t timeout_ns, accel_tensor **result)
{
    struct collective *call = &group->call;
    int64_t deadline = timeout_ns > 0 ? clock_after(clock_now(), timeout_ns)
                       : timeout_ns   ? NEVER
                                      : 0;
    accel_status status = round_continue(group, deadline, result);
    if (status == ACCEL_TIMED_OUT || status == ACCEL_INTERRUPTED)
        return explain_pause(group, status, timeout_ns);
    if (status == ACCEL_OK && hooks_are_set())
        hook_note_received(message_of_call(group));
    if (status == ACCEL_OK && has_gpu_leaf(&call->leaves) &&
        !(*result = return_to_gpus(&call->leaves, *result)))
        status = error_status();
    if (unlikely(status != ACCEL_OK) && group->hosts)
        hosts_spread_ending(group);
    if (unlikely(call->refusal)) {
        error_restore(call->refusal);
        status = call->refusal->status;
    }
    collective_clear(call);
    return status;
}

static accel_status enter(accel_group *group, int64_t timeout_ns)
{
    if (wait_check_timeout(timeout_ns) != ACCEL_OK || group_check_owner(group) != ACCEL_OK)
        return error_status();
    if (unlikely(atomic_flag_test_and_set_explicit(&group->is_busy, memory_order_acquire)))
        return fail(ACCEL_FAILED_PRECONDITION, "another thread is in a call on the group %s",
                    group->label.text);
    return ACCEL_OK;
}

static void leave(accel_group *group)
{
    atomic_flag_clear_explicit(&group->is_busy, memory_order_release);
}

/* *result is NULL on failure, and for a barrier. */
static accel_status run(accel_group *group, enum accel_shm_collective collective, int argument,
                        const accel_tensor *value, int64_t timeout_ns, accel_tensor **result)
{
    static const char *const ops[] = {[ACCEL_SHM_BARRIER] = "barrier",
                                      [ACCEL_SHM_BROADCAST] = "broadcast",
                                      [ACCEL_SHM_ALL_REDUCE] = "all_reduce",
                                      [ACCEL_SHM_ALL_GATHER] = "all_gather"};
    *result = NULL;
    accel_status status = enter(group, timeout_ns);
    if (status != ACCEL_OK)
        return status;
    struct span span;
    span_begin(&span, ops[collective], group->endpoint.name->text);
    status = check_may_begin(group);
    if (status == ACCEL_OK) {
        begin(group, collective, argument, value);
        if (hooks_are_set())
            hook_note_sent(message_of_call(group));
        status = carry_on(group, timeout_ns, result);
    }
    span_end(&span, status);
    leave(group);
    return status;
}

accel_status accel_group_barrier(accel_group *group, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(group))
        return error_status();
    accel_tensor *none;
    return report(__func__, run(group, ACCEL_SHM_BARRIER, 0, NULL, timeout_ns, &none));
}

accel_tensor *accel_group_broadcast(accel_group *group, accel_tensor *value, int root,
                                    int64_t timeout_ns)
{
    if (REPORT_IF_NULL(group))
        return NULL;
    accel_tensor *result;
    run(group, ACCEL_SHM_BROADCAST, root, value, timeout_ns, &result);
    return tensor_return(__func__, result);
}

accel_tensor *accel_group_all_reduce(accel_group *group, accel_tensor *value,
                                     accel_reduction reduction, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(group))
        return NULL;
    accel_tensor *result;
    run(group, ACCEL_SHM_ALL_REDUCE, (int)reduction, value, timeout_ns, &result);
    return tensor_return(__func__, result);
}

accel_tensor *accel_group_all_gather(accel_group *group, accel_tensor *value, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(group))
        return NULL;
    accel_tensor *result;
    run(group, ACCEL_SHM_ALL_GATHER, 0, value, timeout_ns, &result);
    return tensor_return(__func__, result);
}

accel_status accel_group_wait(accel_group *group, accel_tensor **result, int64_t timeout_ns)
{
    if (result)
        *result = NULL;
    if (REPORT_IF_NULL(group) || report(__func__, enter(group, timeout_ns)) != ACCEL_OK)
        return error_status();
    accel_tensor *value = NULL;
    struct span span;
    span_begin(&span, "group_wait", group->endpoint.name->text);
    accel_status status = group->call.step != STEP_NONE
                              ? carry_on(group, timeout_ns, &value)
                              : fail(ACCEL_FAILED_PRECONDITION,
                                     "no call on the group %s is under way", group->label.text);
    span_end(&span, status);
    leave(group);
    if (value && result)
        return (*result = tensor_return(__func__, value)) ? ACCEL_OK : error_status();
    accel_tensor_release(value);
    return report(__func__, status);
}
