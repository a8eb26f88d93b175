#include "tape/unconnected.h"

#include "tape/tape.h"

#define WHAT_CUTS                                                                                  \
    "no gradient flows through an op run while the tape was not recording, an assignment, a "      \
    "channel, a sharing copy, a write, an integer or accel_stop_gradient()"

static accel_status fail_because(size_t source, const char *reason)
{
    return fail(ACCEL_NOT_FOUND, "source %zu has no gradient: %s", source, reason);
}

static const char *why_untracked(const accel_tape *tape, const accel_tensor *source)
{
    const struct identity *identity = identity_of(source);
    if (!tape_can_track(source->dtype))
        return "integers and booleans have none";
    if (!identity || !identity->is_variable)
        return "the tape does not watch this handle; it was never watched, or was written since";
    if (!tape->watches_variables)
        return "the variable was not watched, and this tape does not watch variables unasked";
    return "the variable was not read through this handle while the tape was recording, or is "
           "not trainable";
}

static bool tracks_a_target(const accel_tape *tape, const struct request *request)
{
    for (size_t i = 0; i < request->target_count; i++)
        if (graph_find(tape, request->targets[i]))
            return true;
    return false;
}

static const char *why_unconnected(const accel_tape *tape, const struct request *request,
                                   const struct plan *plan, const accel_tensor *source)
{
    const struct node *node = graph_find(tape, source);
    if (!node)
        return why_untracked(tape, source);
    if (!tracks_a_target(tape, request))
        return "the tape did not record how the target was made; " WHAT_CUTS;
    if (!node->used)
        return "it is watched, but no recorded op used it; " WHAT_CUTS;
    if (plan->reads_variable)
        return "the ops that used it do not lead to the target. That does read a variable, but no "
               "gradient flows through an assignment";
    return "the ops that used it do not lead to the target; " WHAT_CUTS;
}

accel_status unconnected_check(const accel_tape *tape, const struct request *request,
                               const struct plan *plan)
{
    for (size_t i = 0; i < request->source_count; i++)
        if (!plan->sources[i])
            return fail_because(i, why_unconnected(tape, request, plan, request->sources[i]));
    return ACCEL_OK;
}

accel_status unconnected_fail_unreached(size_t source)
{
    return fail_because(source, "on each path to the target, a backward function gave none");
}
