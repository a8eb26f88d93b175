/* Finding out which ranks share a domain, and opening their groups. */
#include "mpi/group.h"

#include <accel/private/mpi.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "mpi/bridge.h"

/* What is kept with a caller's communicator. The twin is never freed: a group that ends leaves
 * messages behind, and Open MPI would deliver them to a later communicator of the same number. */
struct twin {
    MPI_Comm communicator;
    int next_tag; /* the same on all ranks, since they open groups in the same order */
};

static int twin_key = MPI_KEYVAL_INVALID;

static int forget_twin(MPI_Comm communicator, int key, void *twin, void *unused)
{
    (void)communicator, (void)key, (void)unused;
    free(twin);
    return MPI_SUCCESS;
}

static void create_key(void)
{
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget_twin, &twin_key, NULL);
}

static struct twin *twin_of(MPI_Comm communicator)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    struct twin *twin = NULL;
    int found = 0;
    if (MPI_Comm_get_attr(communicator, twin_key, (void *)&twin, &found) != MPI_SUCCESS || found)
        return twin;
    twin = calloc(1, sizeof *twin);
    if (twin && MPI_Comm_dup(communicator, &twin->communicator) == MPI_SUCCESS &&
        MPI_Comm_set_errhandler(twin->communicator, MPI_ERRORS_RETURN) == MPI_SUCCESS &&
        MPI_Comm_set_attr(communicator, twin_key, twin) == MPI_SUCCESS)
        return twin;
    free(twin);
    return NULL;
}

/* The first of a group's tags, or -1 if they have run out. */
static int take_tags(struct twin *twin)
{
    const int *highest = NULL;
    int found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, (void *)&highest, &found);
    if (!found || twin->next_tag > *highest - BRIDGE_TAGS)
        return -1;
    twin->next_tag += BRIDGE_TAGS;
    return twin->next_tag - BRIDGE_TAGS;
}

struct opening {
    const char *function;
    MPI_Comm communicator;
    int rank, size, tag;
};

/* As accel_bridge_fail(), for a condition that should hold. */
static bool expect(const struct opening *opening, bool holds, accel_status status,
                   const char *cause)
{
    if (!holds)
        accel_bridge_fail(status, opening->function, cause);
    return holds;
}

static bool expect_success(const struct opening *opening, int code)
{
    char text[MPI_MAX_ERROR_STRING] = "MPI has failed";
    if (code != MPI_SUCCESS)
        MPI_Error_string(code, text, &(int){0});
    return expect(opening, code == MPI_SUCCESS, ACCEL_UNAVAILABLE, text);
}

/* Whether every rank has got this far. One that has not keeps its own error. */
static bool all_agree(const struct opening *opening, bool has_succeeded)
{
    int failed = has_succeeded ? opening->size : opening->rank;
    if (!expect_success(opening, MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_MIN,
                                               opening->communicator)))
        return false;
    char cause[80];
    snprintf(cause, sizeof cause, "rank %d could not take part, and has the cause", failed);
    return has_succeeded && expect(opening, failed == opening->size, ACCEL_UNAVAILABLE, cause);
}

static bool begin_opening(struct opening *opening, MPI_Comm communicator)
{
    int is_inter = 1;
    if (!expect(opening, mpi_is_running(), ACCEL_FAILED_PRECONDITION,
                "MPI has not been initialized, or has been finalized"))
        return false;
    if (communicator && communicator != MPI_COMM_NULL)
        MPI_Comm_test_inter(communicator, &is_inter);
    if (!expect(opening, !is_inter, ACCEL_INVALID_ARGUMENT,
                "the communicator is null, or an inter-communicator"))
        return false;
    struct twin *twin = twin_of(communicator);
    if (!twin)
        return expect(opening, false, ACCEL_UNAVAILABLE, "MPI cannot duplicate the communicator");
    opening->communicator = twin->communicator;
    opening->tag = take_tags(twin);
    MPI_Comm_rank(communicator, &opening->rank);
    MPI_Comm_size(communicator, &opening->size);
    return expect(opening, opening->tag >= 0, ACCEL_RESOURCE_EXHAUSTED,
                  "the communicator's tags are used up");
}

/* Its name is random, since other jobs may be using the same domains. */
static accel_group *open_named(const struct opening *opening, accel_context *context,
                               const uint64_t *domain_ids, uint64_t nonce)
{
    char name[32];
    snprintf(name, sizeof name, "mpi.%016" PRIx64, nonce);
    accel_bridge bridge;
    if (!expect(opening, bridge_create(&bridge, opening->communicator, opening->tag),
                ACCEL_RESOURCE_EXHAUSTED, "this process is out of memory"))
        return NULL;
    accel_group *group =
        accel_group_open_bridged(context, name, opening->rank, opening->size, domain_ids, &bridge);
    if (!group)
        bridge.close(bridge.state);
    return group;
}

static accel_group *open_with_room(const struct opening *opening, accel_context *context,
                                   uint64_t *domain_ids, bool is_ready)
{
    uint64_t own_id = is_ready ? accel_context_domain_id(context) : 0, nonce = 0;
    is_ready =
        own_id != 0 &&
        expect(opening, domain_ids, ACCEL_RESOURCE_EXHAUSTED, "this process is out of memory") &&
        expect(opening, getrandom(&nonce, sizeof nonce, 0) == sizeof nonce, ACCEL_UNAVAILABLE,
               "the system gives no random numbers");
    if (!all_agree(opening, is_ready) ||
        !expect_success(opening, MPI_Bcast(&nonce, 1, MPI_UINT64_T, 0, opening->communicator)) ||
        !expect_success(opening, MPI_Allgather(&own_id, 1, MPI_UINT64_T, domain_ids, 1,
                                               MPI_UINT64_T, opening->communicator)))
        return NULL;
    accel_group *group = open_named(opening, context, domain_ids, nonce);
    /* The barrier connects the leaders, so that a later notice needs no answer to get through. */
    if (all_agree(opening, group) && accel_group_barrier(group, ACCEL_FOREVER) == ACCEL_OK)
        return group;
    accel_group_close(group);
    return NULL;
}

accel_group *group_open_over(const char *function, accel_context *context, MPI_Comm communicator,
                             bool is_ready)
{
    struct opening opening = {.function = function};
    if (!begin_opening(&opening, communicator))
        return NULL;
    is_ready = is_ready && expect(&opening, context, ACCEL_INVALID_ARGUMENT, "context is NULL");
    uint64_t *domain_ids = calloc((size_t)opening.size, sizeof *domain_ids);
    accel_group *group = open_with_room(&opening, context, domain_ids, is_ready);
    free(domain_ids);
    return group;
}

accel_group *accel_mpi_group_open(accel_context *context, MPI_Comm communicator)
{
    return group_open_over(__func__, context, communicator, true);
}

MPI_Comm communicator_of_fortran(const int *handle)
{
    if (!mpi_is_running())
        return MPI_COMM_NULL;
    return handle ? MPI_Comm_f2c(*handle) : MPI_COMM_WORLD;
}

accel_group *accel_mpi_group_open_fortran(accel_context *context, const int *handle)
{
    return group_open_over(__func__, context, communicator_of_fortran(handle), true);
}

static atomic_bool has_started_mpi; /* seq_cst, though callers must not overlap anyway */

accel_status accel_mpi_initialize(void)
{
    int initialized = 0, provided;
    MPI_Initialized(&initialized);
    if (!initialized && MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided) == MPI_SUCCESS)
        atomic_store(&has_started_mpi, true);
    if (mpi_is_running())
        return ACCEL_OK;
    return accel_bridge_fail(ACCEL_FAILED_PRECONDITION, __func__,
                             "MPI has been finalized, or cannot start");
}

void accel_mpi_finalize(void)
{
    if (atomic_exchange(&has_started_mpi, false) && mpi_is_running())
        MPI_Finalize();
}
