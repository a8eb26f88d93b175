#include "daemon/acceld/domain.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

#define SWEEP_INTERVAL SECOND
#define LONGEST_RETRY (32 * MILLISECOND)

static void retry_now(struct retry *retry)
{
    *retry = (struct retry){.due = 0, .interval = MILLISECOND / 2};
}

/* In a domain so large that a try takes long, tries still take a twentieth of the time at most. */
static void retry_later(struct retry *retry, int64_t try_began)
{
    int64_t now = clock_now();
    retry->interval = retry->interval < LONGEST_RETRY ? 2 * retry->interval : LONGEST_RETRY;
    retry->due = now + retry->interval;
    if (retry->interval == LONGEST_RETRY)
        retry->due += 20 * (now - try_began);
}

static struct repair_scope scope_of(struct domain *domain)
{
    return (struct repair_scope){&domain->slabs, &domain->members, &domain->names,
                                 &domain->exports};
}

/* A new store is the same as one whose daemon died with nothing in it. */
static accel_status take_over(struct domain *domain, const struct home *home)
{
    domain->growth.slabs = &domain->slabs;
    if (heap_open(&domain->heap, &domain->store) != ACCEL_OK ||
        slabs_open(&domain->slabs, &domain->heap) != ACCEL_OK)
        return error_status();
    suspect_announced(&domain->store.region, domain->store.actor.intents);
    if (members_open(&domain->members, &domain->store) != ACCEL_OK ||
        exports_open(&domain->exports, &domain->store) != ACCEL_OK ||
        timelines_open(&domain->timelines, &domain->slabs, &domain->members) != ACCEL_OK ||
        names_open(&domain->names, &domain->growth, home) != ACCEL_OK ||
        endpoints_open(&domain->endpoints, &domain->names, &domain->members) != ACCEL_OK)
        return error_status();
    retry_now(&domain->probe);
    retry_now(&domain->repair);
    domain->sweep_due = clock_now() + SWEEP_INTERVAL;
    return ACCEL_OK;
}

static struct domain *open_domain(const struct home *home, int memory, uint64_t quota_bytes)
{
    struct domain *domain = calloc(1, sizeof *domain);
    if (!domain) {
        (void)fail_no_memory();
        return NULL;
    }
    accel_status status = memory < 0 ? store_create(&domain->store, home->domain, quota_bytes)
                                     : store_adopt(&domain->store, memory);
    if (status == ACCEL_OK && atomic_load(&domain->store.region.header->stopped))
        status = fail(ACCEL_UNAVAILABLE, "the domain has been stopped");
    if (status == ACCEL_OK && take_over(domain, home) == ACCEL_OK)
        return domain;
    domain_free(domain);
    return NULL;
}

struct domain *domain_create(const struct home *home, uint64_t quota_bytes)
{
    return open_domain(home, -1, quota_bytes);
}

struct domain *domain_adopt(const struct home *home, int memory)
{
    return open_domain(home, memory, 0);
}

void domain_free(struct domain *domain)
{
    if (!domain)
        return;
    endpoints_close(&domain->endpoints);
    names_close(&domain->names);
    timelines_close(&domain->timelines);
    exports_close(&domain->exports);
    members_close(&domain->members);
    slabs_close(&domain->slabs);
    heap_close(&domain->heap);
    store_close(&domain->store);
    free(domain);
}

static void repair(struct domain *domain)
{
    int64_t began = clock_now();
    if (repair_suspects(scope_of(domain)))
        domain->repair.due = NEVER;
    else
        retry_later(&domain->repair, began);
}

void domain_remove_member(struct domain *domain, uint32_t member, accel_status how)
{
    timelines_remove_member(&domain->timelines, member);
    /* Its memory goes first, so that a peer who learns of the death finds that done. */
    if (members_remove(&domain->members, member)) {
        retry_now(&domain->repair);
        repair(domain);
    }
    if (how == ACCEL_PEER_DIED)
        slabs_reopen(&domain->slabs);
    heap_forget_keeper(&domain->heap, member);
    endpoints_remove_member(&domain->endpoints, member, how);
}

/* A closed socket proves nothing: the program may have closed it by mistake, and be running still.
 */
bool domain_reap_if_dead(struct domain *domain, uint32_t member)
{
    if (store_is_member_alive(&domain->store, member))
        return false;
    domain_remove_member(domain, member, ACCEL_PEER_DIED);
    return true;
}

void domain_disconnect(struct domain *domain, uint32_t member)
{
    if (--domain->members.connections[member] == 0 && !domain_reap_if_dead(domain, member))
        retry_now(&domain->probe);
}

static void probe(struct domain *domain)
{
    int64_t began = clock_now();
    bool any_left = false;
    FOR_EACH_ID (member, &domain->members.ids)
        if (domain->members.connections[member] == 0)
            any_left |= !domain_reap_if_dead(domain, member);
    if (any_left)
        retry_later(&domain->probe, began);
    else
        domain->probe.due = NEVER;
}

int64_t domain_tick(struct domain *domain)
{
    int64_t now = clock_now();
    if (now >= domain->probe.due)
        probe(domain);
    exports_collect(&domain->exports);
    if (now >= domain->repair.due)
        repair(domain);
    if (now >= domain->sweep_due) {
        timelines_sweep(&domain->timelines);
        names_sweep(&domain->names);
        growth_sweep(&domain->growth);
        domain->sweep_due = now + SWEEP_INTERVAL;
    }
    int64_t due = domain->probe.due < domain->repair.due ? domain->probe.due : domain->repair.due;
    bool has_segments = domain->heap.reserved_bytes + domain->heap.gpu_bytes > 0;
    return has_segments && domain->sweep_due < due ? domain->sweep_due : due;
}

void domain_stop(struct domain *domain)
{
    atomic_store(&domain->store.region.header->stopped, 1); /* pairs with link_is_stopped() */
    FOR_EACH_ID (index, &domain->names.ids)
        names_ring(&domain->names, domain->names.by_index[index]);
}

void domain_stats(const struct domain *domain, struct accel_msg_stats *stats)
{
    const struct region *region = &domain->store.region;
    uint64_t allocated = store_allocated_bytes(&domain->store);
    *stats = (struct accel_msg_stats){
        .members = domain->members.count,
        .bytes_reserved = domain->heap.reserved_bytes,
        .bytes_locked = domain->heap.pinned_bytes + domain->heap.mlocked_bytes,
        .bytes_huge = heap_flagged_bytes(&domain->heap, ACCEL_SHM_SEGMENT_HUGE),
        .bytes_control = allocated - min_u64(allocated, domain->heap.reserved_bytes),
        .channels = domain->names.channels,
        .variables = domain->names.variables,
        .daemon_pid = (uint64_t)getpid(),
        .quota_bytes = domain->store.quota_bytes,
        .gpu_bytes_reserved = domain->heap.gpu_bytes,
        .bytes_pinned = domain->heap.pinned_bytes,
        .exports = domain->exports.count};
    FOR_EACH_RECORD (index, &domain->slabs) {
        if (!(atomic_load(&record_at(region, index)->state) & ACCEL_SHM_USED))
            continue;
        const struct accel_shm_slab *slab = record_slab(region, index);
        uint32_t bucket = slab_field(slab, bucket);
        *(bucket & ACCEL_SHM_POOL_GPU ? &stats->gpu_bytes_used : &stats->bytes_used) +=
            slab_field(slab, block_bytes);
        stats->tensors += bucket_has_tensors(bucket);
    }
}

accel_status domain_check(struct domain *domain, struct accel_msg_check *found)
{
    probe(domain);
    retry_now(&domain->repair);
    return repair_check(scope_of(domain), found);
}
