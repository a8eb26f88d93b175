/* Mirroring: the root broadcasts a version with its number, and each other host's leader assigns
 * it. An all-gather follows, so that every rank finds it in the variable, or hears that it is not.
 *
 * Only a call on the group shows that a rank has gone. So a root that has no new version broadcasts
 * an empty list now and then. */
#include <accel/private/mpi.h>
#include <stdlib.h>
#include <time.h>

#include "mpi/bridge.h"
#include "mpi/group.h"

#define LONGEST_SILENCE_NS INT64_C(200000000)

enum { VERSION_ITEM, VALUE_ITEM, ITEMS };

struct accel_mpi_mirror {
    accel_context *context;
    accel_group *group;
    accel_variable *variable;
    int root;
    bool assigns;
    uint64_t version, arriving; /* the last that all hosts have, and the one that is settling */
    int64_t last_broadcast;
    enum { IDLE, BROADCASTING, SETTLING } stage; /* which call is under way */
};

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* These two leave their tensors to the caller's scope. */

static accel_tensor *word(accel_context *context, uint64_t value)
{
    return accel_tensor_from_data(accel_device_host(context), ACCEL_UINT64, 0, NULL, &value);
}

static uint64_t word_in(const accel_tensor *tensor)
{
    uint64_t value = 0;
    accel_tensor_to_data(tensor, &value, sizeof value);
    return value;
}

/* It fails on every rank unless they all name the same root. */
static accel_status find_source(accel_mpi_mirror *mirror)
{
    accel_scope *scope = accel_scope_begin();
    if (!scope)
        return accel_last_status();
    const uint64_t own = accel_context_domain_id(mirror->context);
    const uint64_t source = word_in(accel_group_broadcast(mirror->group, word(mirror->context, own),
                                                          mirror->root, ACCEL_FOREVER));
    mirror->assigns = source != own && accel_group_local_rank(mirror->group) == 0;
    mirror->last_broadcast = now_ns();
    return accel_scope_end(scope);
}

static accel_mpi_mirror *open_mirror(const char *function, accel_context *context,
                                     MPI_Comm communicator, const char *name, int root)
{
    accel_mpi_mirror *mirror = calloc(1, sizeof *mirror);
    accel_variable *variable = NULL;
    if (!mirror)
        accel_bridge_fail(ACCEL_RESOURCE_EXHAUSTED, function, "this process is out of memory");
    else if (!name)
        accel_bridge_fail(ACCEL_INVALID_ARGUMENT, function, "name is NULL");
    else
        variable = accel_variable_open(context, name);
    accel_group *group = group_open_over(function, context, communicator, variable);
    if (mirror && group) {
        accel_variable_set_trainable(variable, false);
        *mirror = (accel_mpi_mirror){context, group, variable, root, .stage = IDLE};
        if (find_source(mirror) == ACCEL_OK)
            return mirror;
    }
    accel_group_close(group);
    accel_variable_close(variable);
    free(mirror);
    return NULL;
}

accel_mpi_mirror *accel_mpi_mirror_open(accel_context *context, MPI_Comm communicator,
                                        const char *name, int root)
{
    return open_mirror(__func__, context, communicator, name, root);
}

accel_mpi_mirror *accel_mpi_mirror_open_fortran(accel_context *context, const int *handle,
                                                const char *name, int root)
{
    return open_mirror(__func__, context, communicator_of_fortran(handle), name, root);
}

void accel_mpi_mirror_close(accel_mpi_mirror *mirror)
{
    if (!mirror)
        return;
    accel_group_close(mirror->group);
    accel_variable_close(mirror->variable);
    free(mirror);
}

struct timer {
    int64_t started, timeout_ns;
};

static int64_t time_left(struct timer timer)
{
    if (timer.timeout_ns <= 0)
        return timer.timeout_ns;
    int64_t left = timer.timeout_ns - (now_ns() - timer.started);
    return left > 0 ? left : 0;
}

/* The next four run in a scope, which has the tensors. */

/* The root's next message. NULL, as when the variable has just been cleared, leaves the others
 * waiting for the next try. */
static accel_tensor *compose(const accel_mpi_mirror *mirror, int64_t timeout_ns)
{
    const int64_t silence = time_left((struct timer){mirror->last_broadcast, LONGEST_SILENCE_NS});
    const bool may_break_silence = timeout_ns == ACCEL_FOREVER || silence <= timeout_ns;
    if (accel_variable_wait(mirror->variable, mirror->version,
                            may_break_silence ? silence : timeout_ns) != ACCEL_OK)
        return may_break_silence && accel_scope_clear_error(ACCEL_TIMED_OUT)
                   ? accel_variant_list(mirror->context, 0, NULL)
                   : NULL;
    uint64_t version = 0;
    accel_tensor *items[ITEMS] = {[VALUE_ITEM] = accel_variable_read(mirror->variable, &version)};
    items[VERSION_ITEM] = word(mirror->context, version);
    return accel_variant_list(mirror->context, ITEMS, items);
}

/* The root's variable may have been cleared, and given another dtype. */
static accel_status adopt(accel_variable *variable, accel_tensor *value)
{
    accel_status status = accel_variable_assign(variable, value);
    if (status != ACCEL_INVALID_ARGUMENT || !value)
        return status;
    accel_scope_clear_error(status);
    accel_variable_clear(variable);
    return accel_variable_assign(variable, value);
}

static accel_status begin_broadcast(accel_mpi_mirror *mirror, struct timer timer,
                                    accel_tensor **message)
{
    if (accel_group_rank(mirror->group) == mirror->root &&
        !(*message = compose(mirror, time_left(timer))))
        return accel_last_status();
    mirror->stage = BROADCASTING;
    *message = accel_group_broadcast(mirror->group, *message, mirror->root, time_left(timer));
    return *message ? ACCEL_OK : accel_last_status();
}

/* Deals with one message. On success the stage is SETTLING if that had a version. */
static accel_status pass_message(accel_mpi_mirror *mirror, struct timer timer)
{
    accel_tensor *message = NULL;
    accel_status status = mirror->stage == IDLE
                              ? begin_broadcast(mirror, timer, &message)
                              : accel_group_wait(mirror->group, &message, time_left(timer));
    if (status != ACCEL_OK || mirror->stage == SETTLING)
        return status;
    mirror->last_broadcast = now_ns();
    if (accel_variant_count(message) == 0)
        return ACCEL_OK;
    accel_tensor *receipt = accel_variant_at(message, VERSION_ITEM);
    mirror->arriving = word_in(receipt);
    if (mirror->assigns &&
        adopt(mirror->variable, accel_variant_at(message, VALUE_ITEM)) != ACCEL_OK)
        receipt = NULL; /* which fails the call on every rank */
    mirror->stage = SETTLING;
    return accel_group_all_gather(mirror->group, receipt, time_left(timer)) ? ACCEL_OK
                                                                            : accel_last_status();
}

static accel_status step(accel_mpi_mirror *mirror, struct timer timer)
{
    accel_scope *scope = accel_scope_begin();
    if (!scope)
        return accel_last_status();
    const accel_status status = pass_message(mirror, timer);
    if (status == ACCEL_OK && mirror->stage == SETTLING)
        mirror->version = mirror->arriving;
    if (status != ACCEL_TIMED_OUT)
        mirror->stage = IDLE;
    return accel_scope_end(scope);
}

accel_status accel_mpi_mirror_update(accel_mpi_mirror *mirror, uint64_t *version,
                                     int64_t timeout_ns)
{
    if (!mirror)
        return accel_bridge_fail(ACCEL_INVALID_ARGUMENT, __func__, "mirror is NULL");
    if (timeout_ns < ACCEL_FOREVER)
        return accel_bridge_fail(ACCEL_INVALID_ARGUMENT, __func__,
                                 "the timeout is negative, and not ACCEL_FOREVER");
    const struct timer timer = {now_ns(), timeout_ns};
    accel_status status = ACCEL_OK;
    for (const uint64_t old = mirror->version; status == ACCEL_OK && mirror->version == old;)
        status = step(mirror, timer);
    if (status == ACCEL_OK && version)
        *version = mirror->version;
    return status;
}
