/* Private variables: a handle behind a mutex. No other process can see one, so an update may write
 * in place when nobody else holds the storage. */
#include <stdlib.h>
#include <sys/queue.h>

#include "shm/value.h"
#include "tensor/pack.h"
#include "variable/write.h"

struct private_variable {
    accel_variable base;
    pthread_mutex_t lock;
    accel_tensor *value;
    accel_shm_slot slot; /* only for waiters, so it is no reference */
    struct accel_shm_bell bell;
    LIST_ENTRY(private_variable) in_process;
};

/* A fork takes every variable's lock, so that the child inherits none that is held. The newest
 * variable is first in the list, and has the highest lock_rank. */
static pthread_mutex_t all_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, private_variable) all = LIST_HEAD_INITIALIZER(all);
static uint64_t last_rank;
static int install_error;

static void lock_all(void)
{
    pthread_mutex_lock(&all_lock);
    for (struct private_variable *each = LIST_FIRST(&all); each; each = LIST_NEXT(each, in_process))
        pthread_mutex_lock(&each->lock);
}

static void unlock_all(void)
{
    for (struct private_variable *each = LIST_FIRST(&all); each; each = LIST_NEXT(each, in_process))
        pthread_mutex_unlock(&each->lock);
    pthread_mutex_unlock(&all_lock);
}

/* A context exists by now, so these are registered after the contexts' handlers, and run before
 * them. They must: a thread that has a variable's lock may still need its context. */
static void install_fork_handlers(void)
{
    install_error = pthread_atfork(lock_all, unlock_all, unlock_all);
}

static struct private_variable *lock(accel_variable *variable)
{
    struct private_variable *self = (struct private_variable *)variable;
    pthread_mutex_lock(&self->lock);
    return self;
}

static accel_tensor *read_private(accel_variable *variable, uint64_t *version)
{
    struct private_variable *self = lock(variable);
    accel_tensor *value = NULL;
    if (self->value)
        value = tensor_share(self->value);
    else
        variable_fail_unassigned(variable);
    *version = value_version(atomic_load(&self->slot));
    pthread_mutex_unlock(&self->lock);
    return value;
}

static accel_status begin_private(struct variable_write *write)
{
    struct private_variable *self = lock(write->variable);
    write->seen = atomic_load(&self->slot);
    write->current = self->value;
    write->may_reuse = true;
    return ACCEL_OK;
}

static accel_status stage_private(struct variable_write *write)
{
    return tensor_check_reachable(write->next, write->variable->context);
}

/* The seq_cst store pairs with waiters, as a named variable's CAS does. */
static bool commit_private(struct variable_write *write)
{
    struct private_variable *self = (struct private_variable *)write->variable;
    if (write->fate != STORAGE_REUSED) {
        accel_tensor_release(self->value);
        self->value = write->next;
        write->next = NULL;
    }
    atomic_store(&self->slot,
                 value_successor(write->seen, self->value ? self->value->hold->record : 0));
    return true;
}

static void end_private(struct variable_write *write)
{
    pthread_mutex_unlock(&((struct private_variable *)write->variable)->lock);
}

static void close_private(accel_variable *variable)
{
    struct private_variable *self = (struct private_variable *)variable;
    pthread_mutex_lock(&all_lock);
    LIST_REMOVE(self, in_process);
    pthread_mutex_unlock(&all_lock);
    pthread_mutex_destroy(&self->lock);
    accel_tensor_release(self->value);
    context_drop(variable->context);
    free(self);
}

accel_variable *private_variable_open(accel_context *context)
{
    static const struct variable_kind kind = {read_private,  close_private,  begin_private,
                                              stage_private, commit_private, end_private};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_fork_handlers);
    struct private_variable *self = install_error ? NULL : malloc(sizeof *self);
    if (!self) {
        (void)fail_no_memory();
        return NULL;
    }
    *self = (struct private_variable){
        .base = {.kind = &kind, .slot = &self->slot, .bell = &self->bell, .label = {"(private)"}},
        .lock = PTHREAD_MUTEX_INITIALIZER};
    context_retain(context);
    pthread_mutex_lock(&all_lock);
    self->base.lock_rank = ++last_rank;
    LIST_INSERT_HEAD(&all, self, in_process);
    pthread_mutex_unlock(&all_lock);
    return &self->base;
}
