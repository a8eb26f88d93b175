#include "domain/address_space.h"

#include <accel/private/binding.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/device_name.h"
#include "base/error.h"
#include "base/text.h"

/* Innermost first: srun may start mpirun, and either may start torchrun, whose workers then inherit
 * the outer launcher's rank too. */
static const struct launcher {
    const char *rank;
    const char *witness; /* must be set as well, where the rank's name could be anyone's */
} launchers[] = {
    {"RANK", "WORLD_SIZE"},         /* torchrun */
    {"OMPI_COMM_WORLD_RANK", NULL}, /* Open MPI */
    {"PMI_RANK", NULL},             /* MPICH and its descendants */
    {"PMIX_RANK", NULL},
    {"SLURM_PROCID", NULL},
};

/* The process that loaded the library, and where its environment had each rank. */
static pid_t first_process;
static const char *first_ranks[ARRAY_LENGTH(launchers)];

__attribute__((constructor)) static void note_first_process(void)
{
    first_process = getpid();
    for (size_t i = 0; i < ARRAY_LENGTH(launchers); i++)
        first_ranks[i] = getenv(launchers[i].rank);
}

/* A fork's child leaves that rank to its parent, which may not have opened the domain yet. One that
 * the program has set since, even to the same number, is at another address. */
static bool is_parents(size_t launcher, const char *text)
{
    return text == first_ranks[launcher] && getpid() != first_process;
}

static atomic_bool works_for_parent; /* it publishes nothing else */

void accel_leave_rank_to_parent(void)
{
    atomic_store(&works_for_parent, true);
}

/* Whether a variable's text came with the program's start. The kernel puts those on the stack,
 * between these two, and setenv() puts its own on the heap. */
static bool came_with_exec(const char *text)
{
    return (uintptr_t)text > getauxval(AT_RANDOM) && (uintptr_t)text < getauxval(AT_EXECFN);
}

/* Whether the parent was started with the same rank. One that it has set for this process is not in
 * the environment that /proc shows. */
static bool was_parents_at_launch(const char *variable, int32_t rank)
{
    char path[32], *entry = NULL;
    snprintf(path, sizeof path, "/proc/%d/environ", (int)getppid());
    FILE *environment = fopen(path, "re");
    if (!environment)
        return false;
    size_t room = 0, length = strlen(variable);
    bool is_same = false;
    while (!is_same && getdelim(&entry, &room, '\0', environment) > 0)
        is_same = strncmp(entry, variable, length) == 0 && entry[length] == '=' &&
                  device_number(entry + length + 1) == rank;
    free(entry);
    fclose(environment);
    return is_same;
}

/* Scripts set RANK=-1 to say that they run alone, so what is not a number is no error. */
static int32_t launcher_rank(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(launchers); i++) {
        const char *text = getenv(launchers[i].rank);
        int32_t rank = text ? device_number(text) : FIELD_UNSET;
        if (rank == FIELD_UNSET || (launchers[i].witness && !getenv(launchers[i].witness)))
            continue;
        if (is_parents(i, text) || (atomic_load(&works_for_parent) && came_with_exec(text) &&
                                    was_parents_at_launch(launchers[i].rank, rank)))
            return FIELD_UNSET;
        return rank;
    }
    return FIELD_UNSET;
}

accel_status address_space_choose(struct accel_msg_join *request, const char *option)
{
    accel_device_fields fields;
    if (fields_parse_full(option ? option : "", &fields) != ACCEL_OK)
        return fail(ACCEL_INVALID_ARGUMENT, "bad address space: %s", accel_last_error());
    if (fields.type[0] || fields.id != FIELD_UNSET)
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the address space %s names a device; give only job, replica and task",
                    quoted(option).text);

    int32_t rank = launcher_rank();
    request->is_flexible = fields.task == FIELD_UNSET && rank != FIELD_UNSET;
    /* Ranks have a job of their own, so that one rank's child never takes another's place. */
    fields_fill(&fields, rank == FIELD_UNSET
                             ? &(accel_device_fields){.job = ACCEL_MSG_DEFAULT_JOB, .task = rank}
                             : &(accel_device_fields){.job = "worker", .task = rank});
    request->wanted =
        (struct accel_shm_address_space){.replica = fields.replica, .task = fields.task};
    memcpy(request->wanted.job, fields.job, sizeof fields.job);
    return ACCEL_OK;
}
