/* Mirroring: the root broadcasts a version with its number, and each other host's leader assigns
 * it. A barrier follows, so that every rank finds it in the variable. */
#include <stdlib.h>
#include <time.h>

#include "mpi/bridge.h"
#include "mpi/group.h"

enum { VERSION_ITEM, VALUE_ITEM, SOURCE_ITEM, ITEMS };

struct accel_mpi_mirror {
    accel_context *context;
    accel_group *group;
    accel_variable *variable;
    int root;
    uint64_t domain_id;
    uint64_t version;
    enum { IDLE, BROADCASTING, SETTLING } stage; /* which call is under way */
};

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
    if (mirror && group && root >= 0 && root < accel_group_size(group)) {
        accel_variable_set_trainable(variable, false);
        *mirror = (accel_mpi_mirror){context, group, variable, root,
                                     .domain_id = accel_context_domain_id(context)};
        return mirror;
    }
    if (group)
        accel_bridge_fail(ACCEL_INVALID_ARGUMENT, function, "the root is no rank");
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

accel_mpi_mirror *accel_mpi_mirror_open_handle(accel_context *context, const int *handle,
                                               const char *name, int root)
{
    return open_mirror(__func__, context, communicator_of_handle(handle), name, root);
}

void accel_mpi_mirror_close(accel_mpi_mirror *mirror)
{
    if (!mirror)
        return;
    accel_group_close(mirror->group);
    accel_variable_close(mirror->variable);
    free(mirror);
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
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

/* The rest runs in a scope, which has the tensors. */

static accel_tensor *word(const accel_mpi_mirror *mirror, uint64_t value)
{
    return accel_tensor_from_data(accel_device_at(mirror->context, 0), ACCEL_UINT64, 0, NULL,
                                  &value);
}

static uint64_t word_at(const accel_tensor *message, size_t index)
{
    uint64_t value = 0;
    accel_tensor_to_data(accel_variant_at(message, index), &value, sizeof value);
    return value;
}

static accel_tensor *compose(const accel_mpi_mirror *mirror)
{
    uint64_t version = 0;
    accel_tensor *items[ITEMS] = {[VALUE_ITEM] = accel_variable_read(mirror->variable, &version)};
    items[VERSION_ITEM] = word(mirror, version);
    items[SOURCE_ITEM] = word(mirror, mirror->domain_id);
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
    if (accel_group_rank(mirror->group) == mirror->root) {
        if (accel_variable_wait(mirror->variable, mirror->version, time_left(timer)) != ACCEL_OK)
            return accel_last_status();
        /* A failure, as when it has just been cleared, leaves the others waiting for the next try.
         */
        if (!(*message = compose(mirror)))
            return accel_last_status();
    }
    mirror->stage = BROADCASTING;
    *message = accel_group_broadcast(mirror->group, *message, mirror->root, time_left(timer));
    return *message ? ACCEL_OK : accel_last_status();
}

static accel_status update(accel_mpi_mirror *mirror, struct timer timer)
{
    accel_tensor *message = NULL;
    accel_status status = mirror->stage == IDLE
                              ? begin_broadcast(mirror, timer, &message)
                              : accel_group_wait(mirror->group, &message, time_left(timer));
    if (status != ACCEL_OK || mirror->stage == SETTLING)
        return status;
    mirror->version = word_at(message, VERSION_ITEM);
    if (accel_group_local_rank(mirror->group) == 0 &&
        word_at(message, SOURCE_ITEM) != mirror->domain_id)
        adopt(mirror->variable, accel_variant_at(message, VALUE_ITEM));
    mirror->stage = SETTLING;
    return accel_group_barrier(mirror->group, time_left(timer));
}

accel_status accel_mpi_mirror_update(accel_mpi_mirror *mirror, uint64_t *version,
                                     int64_t timeout_ns)
{
    if (!mirror)
        return accel_bridge_fail(ACCEL_INVALID_ARGUMENT, __func__, "mirror is NULL");
    if (timeout_ns < ACCEL_FOREVER)
        return accel_bridge_fail(ACCEL_INVALID_ARGUMENT, __func__,
                                 "the timeout is negative, and not ACCEL_FOREVER");
    accel_scope *scope = accel_scope_begin();
    if (!scope)
        return accel_last_status();
    if (update(mirror, (struct timer){now_ns(), timeout_ns}) != ACCEL_TIMED_OUT)
        mirror->stage = IDLE;
    accel_status status = accel_scope_end(scope);
    if (status == ACCEL_OK && version)
        *version = mirror->version;
    return status;
}
