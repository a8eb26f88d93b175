#include "domain/context.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/sized.h"
#include "domain/address_space.h"
#include "domain/fork.h"
#include "domain/gpu_memory.h"
#include "domain/padded_device.h"
#include "domain/seat.h"
#include "domain/streams.h"

static accel_status read_options(accel_context_options *options, const accel_context_options *given,
                                 uint32_t *policy)
{
    accel_status status = sized_read(options, sizeof *options, given);
    if (status != ACCEL_OK)
        return status;
    if (options->flags & ~(uint64_t)ACCEL_CONTEXT_NO_AUTOSTART)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown flags in %#llx",
                    (unsigned long long)options->flags);
    if ((unsigned)options->placement > ACCEL_PLACEMENT_INTERLEAVED)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown placement %d", (int)options->placement);
    if ((unsigned)options->pinning > ACCEL_PINNING_OFF)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown pinning %d", (int)options->pinning);
    *policy = (options->placement == ACCEL_PLACEMENT_STRICT ? ACCEL_SHM_POOL_STRICT : 0) |
              (options->placement == ACCEL_PLACEMENT_INTERLEAVED ? ACCEL_SHM_POOL_INTERLEAVED : 0) |
              (options->pinning == ACCEL_PINNING_REQUIRED ? ACCEL_SHM_POOL_MUST_LOCK : 0) |
              (options->pinning == ACCEL_PINNING_OFF ? ACCEL_SHM_POOL_NEVER_LOCK : 0);
    return ACCEL_OK;
}

void context_begin_membership(accel_context *context)
{
    const struct membership *self = &context->link.self;
    struct accel_shm_member *entry = region_member(&context->region, self->member);
    atomic_store(&entry->pid, (uint32_t)getpid()); /* pairs with member_read() */
    context->space = entry->space;
    context->address_space = address_space_text(&context->space);
    seats_reset(context, region_page(&context->region, self->intent_page));
}

static accel_status join(accel_context *context, const char *domain,
                         const accel_context_options *options, uint32_t policy,
                         const struct accel_msg_join *request)
{
    struct link *link = &context->link;
    accel_status status =
        link_join(link, domain, !(options->flags & ACCEL_CONTEXT_NO_AUTOSTART), request);
    if (status == ACCEL_OK)
        status = region_map(&context->region, link->self.memory, false);
    if (status == ACCEL_OK)
        status = devices_create(context, policy);
    if (status != ACCEL_OK)
        return status;
    link->header = context->region.header;
    context_begin_membership(context);
    /* The first holds come now, so that a first receive or read does not need the daemon. */
    struct seat *seat = seat_enter_with_hold(context);
    if (!seat)
        return error_status();
    seat_leave(context, seat);
    return link_start_keeper(link);
}

static void free_context(accel_context *context)
{
    streams_await(context);
    deferred_destroy(context);
    streams_destroy(context);
    gpu_memory_close(context);
    link_leave(&context->link);
    region_unmap(&context->region);
    seats_free(context);
    pthread_mutex_destroy(&context->lock);
    fork_free_cause(context->orphaned_because);
    free(context->devices);
    free(context);
}

static accel_context *open_context(const char *domain, const accel_context_options *options,
                                   uint32_t policy)
{
    struct accel_msg_join request = {.quota_bytes = options->quota_bytes};
    if (address_space_choose(&request, options->address_space) != ACCEL_OK)
        return NULL;
    accel_context *context = calloc(1, sizeof *context);
    if (!context) {
        (void)fail_no_memory();
        return NULL;
    }
    pthread_mutex_init(&context->lock, NULL);
    deferred_init(&context->deferred);
    context->child = NO_MEMBERSHIP;
    context->shared_seat = (struct seat){.charge = 1, .actor.region = &context->region};
    if (join(context, domain, options, policy, &request) == ACCEL_OK) {
        fork_add_context(context);
        return context;
    }
    struct error_trap cause;
    error_save(&cause);
    free_context(context);
    error_restore(&cause);
    return NULL;
}

accel_context *accel_context_open(const char *domain, const accel_context_options *options)
{
    accel_context_options known;
    uint32_t policy = 0;
    if (read_options(&known, options, &policy) != ACCEL_OK || fork_install_handlers() != ACCEL_OK)
        return report_pointer(__func__, NULL);
    fork_forbid();
    accel_context *context = open_context(domain, &known, policy);
    fork_allow();
    return report_pointer(__func__, context);
}

void context_destroy(accel_context *context)
{
    struct error_trap last; /* a release between a failure and its handling must not hide it */
    error_save(&last);
    struct padded_device *padded_devices = atomic_load(&context->padded_devices);
    fork_forbid();
    fork_remove_context(context);
    free_context(context);
    fork_allow();
    padded_devices_free(padded_devices); /* last, since it calls the user's deleters */
    error_restore(&last);
}

void accel_context_close(accel_context *context)
{
    if (!context)
        return;
    deferred_close(context);
    seats_pause(context);
    seats_merge(context);
    constants_clear(context);
    context->closed = true;
    context->shared_seat.charge--;
    seat_leave(context, &context->shared_seat);
}

void context_retain(accel_context *context)
{
    struct seat *seat = seat_enter_now(context);
    seat->charge++;
    seat_leave(context, seat);
}

/* It sets up no seat, so a child that only closes what it inherited stays dormant. */
void context_drop(accel_context *context)
{
    struct seat *seat = seat_enter_own(context);
    if (!seat) {
        pthread_mutex_lock(&context->lock);
        seat = &context->shared_seat;
    }
    seat->charge--;
    seat_leave(context, seat);
}

accel_status context_fail_orphaned(const accel_context *context)
{
    return fail(ACCEL_FAILED_PRECONDITION,
                "this process was forked but could not join the domain, so what it inherited is "
                "unusable: %s",
                context->orphaned_because);
}

accel_status context_call(accel_context *context, struct wire_call *call)
{
    accel_status status = context_check(context);
    if (status == ACCEL_OK)
        status = link_call(&context->link, call);
    return status == ACCEL_OK ? region_sync(&context->region) : status;
}

const char *accel_context_domain(const accel_context *context)
{
    return REPORT_IF_NULL(context) ? NULL : context->link.domain;
}

const char *accel_context_address_space(const accel_context *context)
{
    return REPORT_IF_NULL(context) ? NULL : context->address_space.text;
}

accel_status accel_context_stats(accel_context *context, accel_domain_stats *stats)
{
    if (REPORT_IF_NULL(context) || REPORT_IF_NULL(stats))
        return error_status();
    pthread_mutex_lock(&context->lock);
    constants_clear(context);
    pthread_mutex_unlock(&context->lock);
    deferred_collect(context);
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_STATS);
    accel_status status = context_call(context, &call);
    if (status != ACCEL_OK)
        return report(__func__, status);
    const struct accel_msg_stats *from = &call.reply.stats;
    accel_domain_stats ours = {.members = from->members,
                               .tensors = from->tensors,
                               .bytes_used = from->bytes_used,
                               .bytes_reserved = from->bytes_reserved,
                               .bytes_locked = from->bytes_locked,
                               .bytes_huge = from->bytes_huge,
                               .bytes_control = from->bytes_control,
                               .channels = from->channels,
                               .variables = from->variables,
                               .daemon_pid = from->daemon_pid,
                               .quota_bytes = from->quota_bytes,
                               .gpu_bytes_used = from->gpu_bytes_used,
                               .gpu_bytes_reserved = from->gpu_bytes_reserved,
                               .bytes_pinned = from->bytes_pinned,
                               .exports = from->exports};
    return report(__func__, sized_write(stats, &ours, sizeof ours));
}
