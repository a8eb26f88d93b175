#include "tape/graph.h"

#include "tape/notes.h"
#include "tape/tape.h"

/* Forgetting. */

static struct node *first_node(const struct identity *identity)
{
    return identity ? atomic_load_explicit(&identity->nodes, memory_order_relaxed) : NULL;
}

static void unlink_node(struct node *node)
{
    if (!node->identity)
        return;
    struct node *before = first_node(node->identity);
    if (before == node) {
        atomic_store_explicit(&node->identity->nodes, node->next, memory_order_relaxed);
    } else {
        while (before->next != node)
            before = before->next;
        before->next = node->next;
    }
    node->identity = NULL;
}

static size_t entry_units(size_t input_count, size_t output_count)
{
    return note_units(sizeof(struct entry) + output_count * sizeof(struct node) +
                      input_count * sizeof(struct node *));
}

static void free_unlisted(struct entry *entry)
{
    note_free(entry, entry_units(entry->input_count, entry->output_count));
}

static void free_entry(struct entry *entry)
{
    if (entry->newer)
        entry->newer->older = entry->older;
    else
        entry->tape->newest = entry->older;
    if (entry->older)
        entry->older->newer = entry->newer;
    for (size_t i = 0; i < entry->output_count; i++)
        unlink_node(&entry->outputs[i]);
    if (entry->closure)
        closure_drop(entry->closure);
    free_unlisted(entry);
}

/* Takes the handle's reference away, and frees whatever can then no longer be reached. Consumers go
 * before producers, so the deleters, which run latest first, start upstream. */
static void let_go(struct node *node)
{
    bool was_held = node->held;
    node->held = false;
    if (!was_held || --node->entry->references > 0)
        return;
    struct entry *dead = node->entry;
    dead->link = NULL;
    while (dead) {
        struct entry *entry = dead;
        dead = entry->link;
        for (size_t i = 0; i < entry->input_count; i++) {
            struct entry *producer = entry->inputs[i] ? entry->inputs[i]->entry : NULL;
            if (producer && --producer->references == 0) {
                producer->link = dead;
                dead = producer;
            }
        }
        free_entry(entry);
    }
}

void graph_clear(accel_tape *tape)
{
    for (struct entry *entry = tape->newest, *older; entry; entry = older) {
        older = entry->older;
        free_entry(entry);
    }
}

/* Identities. */

static bool drop_handle(struct identity *identity)
{
    return atomic_load_explicit(&identity->handles, memory_order_acquire) == 1 ||
           atomic_fetch_sub_explicit(&identity->handles, 1, memory_order_acq_rel) == 1;
}

/* A saved handle must not hold an op's entry, whose closure may own it. It does hold a watch, which
 * owns nothing, so that a backward function can watch what it saved on a tape of its own. */
static void detach(struct tensor_identity *base, bool weak)
{
    struct identity *identity = (struct identity *)base;
    if (weak && !drop_handle(identity))
        return;
    /* The original counts itself out under the lock, so that the identity lasts while it works. */
    graph_lock();
    bool last = weak || drop_handle(identity);
    for (struct node *node = first_node(identity), *next; node; node = next) {
        next = node->next; /* on another tape, and so beyond the reach of let_go() */
        if (last)
            unlink_node(node);
        if (last || node->entry->closure)
            let_go(node);
    }
    if (last)
        note_free(identity, note_units(sizeof *identity));
    graph_unlock();
}

static inline struct identity *new_identity(bool is_variable)
{
    struct identity *identity = note_new(note_units(sizeof *identity));
    if (identity)
        *identity =
            (struct identity){.base.detach = detach, .handles = 1, .is_variable = is_variable};
    return identity;
}

accel_status identity_attach(accel_tensor *handle)
{
    struct identity *identity = new_identity(false);
    if (!identity)
        return error_status();
    atomic_store_explicit(&handle->identity, &identity->base, memory_order_release);
    return ACCEL_OK;
}

struct identity *identity_ensure(_Atomic(struct tensor_identity *) *place, bool is_variable)
{
    struct tensor_identity *found = atomic_load_explicit(place, memory_order_acquire);
    if (found)
        return (struct identity *)found;
    struct identity *identity = new_identity(is_variable);
    if (!identity)
        return NULL;
    /* Pairs with the acquire loads here and in the tensor layer. */
    if (atomic_compare_exchange_strong_explicit(place, &found, &identity->base,
                                                memory_order_acq_rel, memory_order_acquire))
        return identity;
    note_free(identity, note_units(sizeof *identity));
    return (struct identity *)found;
}

void identity_lend(struct identity *identity, accel_tensor *handle)
{
    atomic_fetch_add_explicit(&identity->handles, 1, memory_order_relaxed);
    handle->identity_is_weak = true;
    atomic_store_explicit(&handle->identity, &identity->base, memory_order_release);
}

static struct node *nodes_of(const accel_tensor *tensor)
{
    return first_node(identity_of(tensor));
}

struct node *graph_find(const accel_tape *tape, const accel_tensor *tensor)
{
    struct node *node = nodes_of(tensor);
    while (node && node->entry->tape != tape)
        node = node->next;
    return node;
}

/* Remembering. */

static struct entry *new_entry(accel_tape *tape, size_t input_count, size_t output_count)
{
    struct entry *entry = note_new(entry_units(input_count, output_count));
    if (!entry)
        return NULL;
    entry->tape = tape;
    entry->newer = NULL;
    entry->closure = NULL;
    entry->references = 0;
    entry->input_count = input_count;
    entry->output_count = output_count;
    entry->inputs = (struct node **)(entry->outputs + output_count);
    entry->visit.plan = 0;
    return entry;
}

/* Makes the node the tensor's own on its tape. An earlier one stays for the ops that consumed it.
 */
static void claim(struct node *node, const accel_tensor *tensor)
{
    struct node *earlier = graph_find(node->entry->tape, tensor);
    if (earlier) {
        unlink_node(earlier);
        let_go(earlier);
    }
    node->identity = identity_of(tensor);
    node->next = first_node(node->identity);
    atomic_store_explicit(&node->identity->nodes, node, memory_order_relaxed);
    node->is_variable = node->identity->is_variable;
    node->held = true;
    node->entry->references++;
}

static ALWAYS_INLINE void add_entry(struct entry *entry, accel_tensor *const *inputs,
                                    accel_tensor *const *outputs)
{
    accel_tape *tape = entry->tape;
    entry->older = tape->newest;
    if (tape->newest)
        tape->newest->newer = entry;
    tape->newest = entry;
    for (size_t i = 0; i < entry->input_count; i++) {
        entry->inputs[i] = graph_find(tape, inputs[i]);
        if (entry->inputs[i]) {
            entry->inputs[i]->entry->references++;
            entry->inputs[i]->used = true;
        }
    }
    for (size_t i = 0; i < entry->output_count; i++) {
        entry->outputs[i] = (struct node){.entry = entry};
        if (tape_can_track(outputs[i]->dtype))
            claim(&entry->outputs[i], outputs[i]);
    }
}

accel_status graph_watch(accel_tape *tape, accel_tensor *tensor)
{
    if (!tape_can_track(tensor->dtype) || graph_find(tape, tensor))
        return ACCEL_OK;
    if (!identity_ensure(&tensor->identity, false))
        return error_status();
    struct entry *entry = new_entry(tape, 0, 1);
    if (!entry)
        return error_status();
    add_entry(entry, NULL, &tensor);
    return ACCEL_OK;
}

static bool has_entry_for(const struct entry *list, const accel_tape *tape)
{
    while (list && list->tape != tape)
        list = list->link;
    return list != NULL;
}

/* Lists an entry, not yet added, for each tape that wants the op. */
static accel_status prepare_entries(const struct closure *closure, accel_tensor *const *inputs,
                                    struct entry **list)
{
    for (size_t i = 0; i < closure->input_count; i++) {
        for (struct node *node = nodes_of(inputs[i]); node; node = node->next) {
            accel_tape *tape = node->entry->tape;
            if (tape->recorder != graph_thread || has_entry_for(*list, tape))
                continue;
            struct entry *entry = new_entry(tape, closure->input_count, closure->output_count);
            if (!entry)
                return error_status();
            entry->link = *list;
            *list = entry;
        }
    }
    return ACCEL_OK;
}

/* Leaves the list empty if no output can be tracked. */
static accel_status prepare(const struct closure *closure, accel_tensor *const *inputs,
                            accel_tensor *const *outputs, struct entry **list)
{
    bool any_output = false;
    for (size_t i = 0; i < closure->output_count; i++) {
        if (!tape_can_track(outputs[i]->dtype))
            continue;
        if (!identity_of(outputs[i]) && !identity_ensure(&outputs[i]->identity, false))
            return error_status();
        any_output = true;
    }
    return any_output ? prepare_entries(closure, inputs, list) : ACCEL_OK;
}

accel_status graph_record(struct closure *closure, accel_tensor *const *inputs,
                          accel_tensor *const *outputs)
{
    struct entry *list = NULL;
    accel_status status = prepare(closure, inputs, outputs, &list);
    if (status != ACCEL_OK || !list)
        closure_drop(closure);
    while (list) {
        struct entry *entry = list;
        list = entry->link;
        if (status != ACCEL_OK) {
            free_unlisted(entry);
            continue;
        }
        if (list)
            closure_retain(closure);
        entry->closure = closure;
        add_entry(entry, inputs, outputs);
    }
    return status;
}
