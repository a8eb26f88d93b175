#include "tape/plan.h"

#include <string.h>

#include "tape/graph.h"
#include "tape/notes.h"

/* What a search from the targets has found. */
struct survey {
    uint64_t plan;
    struct entry *steps; /* the entries to run, in order, through their links */
    size_t step_count, slot_count, input_count;
    size_t widest; /* the most inputs or outputs of any step */
    bool reads_variable;
};

/* For a node that the search has finished with. */
static bool leads_to_source(const struct node *node, const struct survey *survey)
{
    return node && (node->source_of == survey->plan || node->entry->visit.runs);
}

static void finish_entry(struct entry *entry, struct survey *survey)
{
    entry->visit.first_slot = survey->slot_count;
    survey->slot_count += entry->output_count;
    survey->reads_variable |= entry->outputs[0].is_variable;
    for (size_t i = 0; i < entry->input_count; i++)
        entry->visit.runs |= leads_to_source(entry->inputs[i], survey);
    if (!entry->visit.runs)
        return;
    /* Producers finish first, so each step goes ahead of those that wait for it. */
    entry->link = survey->steps;
    survey->steps = entry;
    survey->step_count++;
    survey->input_count += entry->input_count;
    survey->widest = max_u64(survey->widest, max_u64(entry->input_count, entry->output_count));
}

/* Returns the new top of the stack. */
static struct entry *push_if_new(struct entry *top, const struct node *node, uint64_t plan)
{
    if (!node || node->entry->visit.plan == plan)
        return top;
    node->entry->visit = (struct visit){.plan = plan};
    node->entry->link = top;
    return node->entry;
}

/* Depth first, with the stack threaded through the entries, since a chain can be millions long. */
static void search(const struct node *target, struct survey *survey)
{
    struct entry *top = push_if_new(NULL, target, survey->plan);
    while (top) {
        if (top->visit.next_input < top->input_count) {
            top = push_if_new(top, top->inputs[top->visit.next_input++], survey->plan);
        } else {
            struct entry *finished = top;
            top = finished->link;
            finish_entry(finished, survey);
        }
    }
}

/* One block holds the plan and its arrays. The steps' input slots follow the sources' own. */
static struct plan *allocate(const struct survey *survey, const struct request *request)
{
    size_t pointer_count = request->target_count + request->source_count + survey->input_count;
    size_t bytes = sizeof(struct plan) + survey->step_count * sizeof(struct step) +
                   survey->slot_count * sizeof(struct slot) +
                   pointer_count * sizeof(struct slot *) +
                   survey->widest * (2 * sizeof(accel_tensor *) + sizeof(bool));
    struct plan *plan = note_new(note_units(bytes));
    if (!plan)
        return NULL;
    memset(plan, 0, bytes);
    plan->units = note_units(bytes);
    plan->reads_variable = survey->reads_variable;
    plan->step_count = survey->step_count;
    plan->slot_count = survey->slot_count;
    plan->steps = (struct step *)(plan + 1);
    plan->slots = (struct slot *)(plan->steps + survey->step_count);
    plan->targets = (struct slot **)(plan->slots + survey->slot_count);
    plan->sources = plan->targets + request->target_count;
    plan->output_gradients = (accel_tensor **)(plan->targets + pointer_count);
    plan->input_gradients = plan->output_gradients + survey->widest;
    plan->needed = (bool *)(plan->input_gradients + survey->widest);
    return plan;
}

/* NULL unless the node lies on a path from a source to a target. */
static struct slot *slot_of(const struct plan *plan, const struct node *node,
                            const struct survey *survey)
{
    if (!node || node->entry->visit.plan != survey->plan || !leads_to_source(node, survey))
        return NULL;
    return plan->slots + node->entry->visit.first_slot + (node - node->entry->outputs);
}

static void fill_steps(struct plan *plan, struct slot **room, const struct survey *survey)
{
    struct step *step = plan->steps;
    for (const struct entry *entry = survey->steps; entry; entry = entry->link) {
        closure_retain(entry->closure);
        *step++ = (struct step){entry->closure, plan->slots + entry->visit.first_slot, room};
        for (size_t i = 0; i < entry->input_count; i++)
            *room++ = slot_of(plan, entry->inputs[i], survey);
    }
}

struct plan *plan_new(accel_tape *tape, const struct request *request)
{
    struct survey survey = {.plan = ++tape->plans};
    for (size_t i = 0; i < request->source_count; i++) {
        struct node *source = graph_find(tape, request->sources[i]);
        if (source)
            source->source_of = survey.plan;
    }
    for (size_t i = 0; i < request->target_count; i++)
        search(graph_find(tape, request->targets[i]), &survey);

    struct plan *plan = allocate(&survey, request);
    if (!plan)
        return NULL;
    for (size_t i = 0; i < request->target_count; i++)
        plan->targets[i] = slot_of(plan, graph_find(tape, request->targets[i]), &survey);
    for (size_t i = 0; i < request->source_count; i++) {
        plan->sources[i] = slot_of(plan, graph_find(tape, request->sources[i]), &survey);
        if (plan->sources[i])
            plan->sources[i]->is_source = true;
    }
    fill_steps(plan, plan->sources + request->source_count, &survey);
    return plan;
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->slot_count; i++)
        sum_clear(&plan->slots[i].sum);
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i].closure)
            closure_drop(plan->steps[i].closure);
    closure_delete_due();
    note_free(plan, plan->units);
}
