/* A replica is a slot of its own, which the daemon keeps while anybody has it open. Its word has a
 * version of the variable, and a list of two: that version's value, and the copy. So one CAS
 * publishes both, and a death at any point leaves a whole replica, the old or the new.
 *
 * Readers keep it up to date. They take turns by a claim, but only so as not to make the same copy
 * twice: nothing goes wrong if two believe that they have it. */
#include "variable/replica.h"

#include <stdlib.h>

#include "base/clock.h"
#include "domain/point.h"
#include "shm/origin.h"
#include "shm/value.h"
#include "tensor/hook.h"
#include "tensor/variant.h"
#include "variable/relocation.h"
#include "variable/write.h"

/* A claim lasts this long, and then as long as its bytes take at a rate that any healthy copy
 * beats.
 */
enum { CLAIM_MS = 1000, CLAIM_BYTES_PER_MS = 100000, CLAIM_MEMBER_BITS = 16 };
static_assert(ACCEL_SHM_MAX_MEMBERS <= 1 << CLAIM_MEMBER_BITS, "a claim must hold any member");

enum { PAIR_VALUE, PAIR_COPY, PAIR_ITEMS };

struct replica {
    accel_variable base;
    struct variable_kind kind;
    accel_variable *source;
    struct endpoint endpoint;
    accel_variable pair; /* the replica's slot, read and written as a named variable's is */
    /* The latest pair that is known to have lost no GPU segment, as a slot's word. Only a hint that
     * saves looking again, so relaxed. */
    _Atomic uint64_t found_whole;
};

/* The monotonic clock may differ between containers. */
static uint64_t wall_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)((now.tv_sec * SECOND + now.tv_nsec) / MILLISECOND);
}

/* Puts a claim for copying `bytes` in the place of *claim. */
static bool claim_for(struct replica *self, uint64_t *claim, uint64_t bytes)
{
    uint64_t until = wall_clock_ms() + CLAIM_MS + bytes / CLAIM_BYTES_PER_MS;
    uint64_t seen = *claim;
    *claim = until << CLAIM_MEMBER_BITS | self->base.context->link.self.member;
    return atomic_compare_exchange_strong(&self->endpoint.name->claim, &seen, *claim);
}

static bool is_unclaimed(void *argument)
{
    const struct replica *self = argument;
    return atomic_load(&self->endpoint.name->claim) == 0;
}

static bool try_to_claim(struct replica *self, uint64_t *claim)
{
    *claim = atomic_load(&self->endpoint.name->claim);
    bool is_held = *claim >> CLAIM_MEMBER_BITS > wall_clock_ms() &&
                   member_is_alive(self->base.context, *claim % (1 << CLAIM_MEMBER_BITS));
    return !is_held && claim_for(self, claim, 0);
}

/* The seq_cst CAS is a waker's step, and pairs with is_unclaimed(). */
static void drop_claim(struct replica *self, uint64_t claim)
{
    atomic_compare_exchange_strong(&self->endpoint.name->claim, &claim, 0);
    bell_ring(self->pair.bell);
}

/* A GPU segment is lost if the daemon dies while nobody has it mapped. The variable may be
 * unharmed.
 */
static bool is_whole(struct replica *self, uint64_t seen, accel_tensor *copy)
{
    if (!device_is_gpu(self->base.replica_device) ||
        atomic_load_explicit(&self->found_whole, memory_order_relaxed) == seen)
        return true;
    struct leaves items = {0};
    bool whole = true;
    leaves_collect(&items, copy, NULL, NULL);
    for (size_t i = 0; whole && i < items.count; i++)
        whole = !segment_was_lost(items.at[i].value);
    leaves_free(&items);
    if (whole)
        atomic_store_explicit(&self->found_whole, seen, memory_order_relaxed);
    return whole;
}

/* Stores the copy if it is of that version or a later one, and otherwise NULL. */
static accel_status take_copy(struct replica *self, const struct variable_write *pair,
                              uint64_t least_version, accel_tensor **copy)
{
    *copy = NULL;
    if (!pair->current || value_version(pair->seen) < least_version)
        return ACCEL_OK;
    accel_tensor *found = variant_item(pair->current, PAIR_COPY);
    if (!found)
        return error_status();
    *copy = release_unless(is_whole(self, pair->seen, found), found);
    return ACCEL_OK;
}

/* Unless another reader has meanwhile put in that version or a later one. */
static accel_status publish(struct replica *self, struct variable_write *pair, uint64_t version,
                            accel_tensor *const items[PAIR_ITEMS])
{
    accel_context *context = self->base.context;
    if (write_stage(pair, variant_new(context, PAIR_ITEMS, NULL, items), STORAGE_ALLOCATED) !=
        ACCEL_OK)
        return error_status();
    /* Now, since it may be the daemon that lets go of it. */
    origin_note(&context->region, pair->packed->record,
                origin_at(version, self->base.origin_label));
    const uint64_t next = version * ACCEL_SHM_SLOT_STEP + pair->packed->record;
    atomic_store_explicit(&self->found_whole, next, memory_order_relaxed);
    for (uint64_t seen = pair->seen;;) {
        struct seat *seat = seat_enter(context);
        bool is_written = value_replace(&seat->actor, self->pair.slot, seen, next);
        seat_leave(context, seat);
        seen = atomic_load(self->pair.slot);
        if (is_written || (slot_record(seen) && value_version(seen) >= version))
            return ACCEL_OK;
        if (region_sync(&context->region) != ACCEL_OK)
            return error_status();
    }
}

/* The copy is finished before anybody sees it, or this process's death would lose it for them all.
 */
static accel_tensor *make_copy(struct replica *self, accel_tensor *value, const accel_tensor *old,
                               uint64_t *claim)
{
    struct relocation relocation = {.device = self->base.replica_device, .value = value};
    accel_tensor *copy = NULL;
    if (old) {
        relocation.old_value = variant_item(old, PAIR_VALUE);
        relocation.old_result = variant_item(old, PAIR_COPY);
    }
    if ((!old || (relocation.old_value && relocation.old_result)) &&
        relocation_plan(&relocation) == ACCEL_OK) {
        claim_for(self, claim, relocation.bytes);
        copy = relocation_run(&relocation);
        copy = release_unless(copy && relocation_finish(&relocation) == ACCEL_OK, copy);
    }
    relocation_free(&relocation);
    accel_tensor_release(relocation.old_value);
    accel_tensor_release(relocation.old_result);
    return copy;
}

static accel_status check_depth(const accel_tensor *value)
{
    if (tensor_record(value)->depth < ACCEL_VARIANT_MAX_DEPTH)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "a replica can nest only %d variants deep",
                ACCEL_VARIANT_MAX_DEPTH - 1);
}

/* Does nothing if another reader got there between the look at `pair` and the claim. */
static accel_status refresh(struct replica *self, struct variable_write *pair, uint64_t *claim)
{
    if (atomic_load(self->pair.slot) != pair->seen)
        return ACCEL_OK;
    uint64_t version = 0;
    accel_tensor *items[PAIR_ITEMS] = {self->source->kind->read(self->source, &version)};
    if (!items[PAIR_VALUE])
        return error_status();
    if (check_depth(items[PAIR_VALUE]) == ACCEL_OK)
        items[PAIR_COPY] = make_copy(self, items[PAIR_VALUE], pair->current, claim);
    accel_status status = items[PAIR_COPY] ? publish(self, pair, version, items) : error_status();
    accel_tensor_release(items[PAIR_COPY]);
    accel_tensor_release(items[PAIR_VALUE]);
    if (status != ACCEL_OK)
        return fail(status, "cannot copy version %llu of the variable %s to %s: %s",
                    (unsigned long long)version, self->base.label.text,
                    device_name(self->base.replica_device), accel_last_error());
    return ACCEL_OK;
}

/* Takes the copy, or else brings the replica up to date if nobody else is doing so. */
static accel_status take_turn(struct replica *self, uint64_t least_version, accel_tensor **copy,
                              uint64_t *version, bool *must_wait)
{
    struct variable_write pair;
    uint64_t claim;
    if (write_begin(&pair, &self->pair) != ACCEL_OK)
        return error_status();
    accel_status status = take_copy(self, &pair, least_version, copy);
    *version = value_version(pair.seen);
    bool is_stale = status == ACCEL_OK && !*copy;
    *must_wait = is_stale && !try_to_claim(self, &claim);
    if (is_stale && !*must_wait) {
        struct span span;
        span_begin(&span, "replica_refresh", self->base.name);
        status = span_end(&span, refresh(self, &pair, &claim));
        drop_claim(self, claim);
    }
    write_end(&pair);
    return status;
}

accel_tensor *replica_read(accel_variable *variable, uint64_t *version, int64_t timeout_ns)
{
    struct replica *self = (struct replica *)variable;
    const uint64_t latest = atomic_load(variable->slot);
    struct waiter waiter = {0}; /* it never spins, since the copy needs the processors */
    struct wait wait = wait_begin(self->pair.bell, &waiter, timeout_ns);
    accel_tensor *copy = NULL;
    accel_status status = slot_record(latest) ? ACCEL_OK : variable_fail_unassigned(variable);
    while (status == ACCEL_OK && !copy) {
        bool must_wait = false;
        status = take_turn(self, value_version(latest), &copy, version, &must_wait);
        if (must_wait && wait_pause(&wait, is_unclaimed, self) != ACCEL_OK)
            status = fail(ACCEL_TIMED_OUT,
                          "another reader is still copying the variable %s to %s after %lld ns",
                          variable->label.text, device_name(variable->replica_device),
                          (long long)timeout_ns);
    }
    return copy;
}

static accel_tensor *read_replica(accel_variable *variable, uint64_t *version)
{
    return replica_read(variable, version, ACCEL_FOREVER);
}

accel_variable *replica_original(accel_variable *variable)
{
    return ((struct replica *)variable)->source;
}

/* The replica goes first, since the daemon knows it by the variable's place in its table. */
static void close_replica(accel_variable *variable)
{
    struct replica *self = (struct replica *)variable;
    endpoint_close(&self->endpoint);
    accel_variable_close(self->source);
    free(self);
}

/* Writes, waits and versions are those of the source. */
static void stand_in_for_source(struct replica *self, const accel_device *device)
{
    const accel_variable *source = self->source;
    struct accel_shm_name *shared = self->endpoint.name;
    self->kind = *source->kind;
    self->kind.read = read_replica;
    self->kind.close = close_replica;
    self->base = (accel_variable){.kind = &self->kind,
                                  .slot = source->slot,
                                  .bell = source->bell,
                                  .name = source->name,
                                  .replica_device = device,
                                  .origin_label = source->origin_label,
                                  .label = source->label};
    self->pair = (accel_variable){.kind = source->kind,
                                  .context = source->context,
                                  .slot = &shared->value.word,
                                  .bell = &shared->bell[ACCEL_SHM_RECEIVERS]};
}

accel_variable *replica_open(const accel_device *device, const char *name)
{
    const struct accel_msg_open request = {
        .kind = ACCEL_SHM_VARIABLE, .roles = 1 << ACCEL_SHM_RECEIVERS, .pool = device->pool};
    struct replica *self = calloc(1, sizeof *self);
    if (!self) {
        (void)fail_no_memory();
        return NULL;
    }
    self->source = variable_open(device->context, name);
    if (self->source &&
        endpoint_open(&self->endpoint, device->context, name, &request) == ACCEL_OK) {
        stand_in_for_source(self, device);
        return &self->base;
    }
    accel_variable_close(self->source);
    free(self);
    return NULL;
}
