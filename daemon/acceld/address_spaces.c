#include "daemon/acceld/address_spaces.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "shm/member.h"

/* The field of /proc/PID/stat that has that number in proc_pid_stat(5), from the text that starts
 * with the end of the second. */
static uint64_t stat_field(const char *text, int number)
{
    for (int field = 2; text && field < number; field++)
        text = strchr(text + 1, ' ');
    return text ? strtoull(text, NULL, 10) : 0;
}

/* A large process keeps its lock for a good while after it is killed, as its memory is freed. From
 * the moment that kill() returns, it has SIGKILL pending, or is exiting. */
static bool is_process_ending(pid_t pid)
{
    enum { FLAGS = 9, PENDING = 31, EXIT_CODE = 52, PF_EXITING = 0x4, PF_SIGNALED = 0x400 };
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);
    FILE *file = fopen(text, "re");
    size_t length = file ? fread(text, 1, sizeof text - 1, file) : 0;
    if (file)
        fclose(file);
    text[length] = '\0';
    const char *fields = strrchr(text, ')');
    if (!fields)
        return getpgid(pid) < 0 && errno == ESRCH;
    return (stat_field(fields, FLAGS) & (PF_EXITING | PF_SIGNALED)) ||
           (stat_field(fields, PENDING) & 1U << (SIGKILL - 1)) ||
           stat_field(fields, EXIT_CODE) == SIGKILL;
}

/* Without a pid, all that tells is that it has no connection. */
static bool may_be_ending(const struct members *members, uint32_t member)
{
    pid_t pid = members->pids[member];
    return pid ? is_process_ending(pid) : members->connections[member] == 0;
}

static uint32_t holder_of(const struct members *members,
                          const struct accel_shm_address_space *space)
{
    FOR_EACH_ID (member, &members->ids)
        if (spaces_are_equal(&members->spaces[member], space))
            return member;
    return 0;
}

/* There are fewer members than these bits, so one of them stays clear. */
static int32_t lowest_free_task(const struct members *members,
                                const struct accel_shm_address_space *space)
{
    uint64_t taken[ACCEL_SHM_MAX_MEMBERS / 64] = {0};
    FOR_EACH_ID (member, &members->ids) {
        uint32_t task = (uint32_t)members->spaces[member].task;
        if (task < ACCEL_SHM_MAX_MEMBERS && spaces_share_replica(&members->spaces[member], space))
            taken[task / 64] |= UINT64_C(1) << task % 64;
    }
    int32_t word = 0;
    while (taken[word] == UINT64_MAX)
        word++;
    return 64 * word + __builtin_ctzll(~taken[word]);
}

static accel_status check_free(struct domain *domain, const struct accel_shm_address_space *space)
{
    uint32_t holder = holder_of(&domain->members, space);
    if (holder == 0)
        return ACCEL_OK;
    /* In this order, since it may finish dying in between. */
    bool is_ending = may_be_ending(&domain->members, holder);
    if (domain_reap_if_dead(domain, holder))
        return ACCEL_OK;
    return fail(is_ending ? ACCEL_INTERRUPTED : ACCEL_FAILED_PRECONDITION,
                "the address space %s belongs to process %u, which %s",
                address_space_text(space).text,
                (unsigned)atomic_load(&region_member(&domain->store.region, holder)->pid),
                is_ending ? "has not finished ending, or is suspended"
                          : "is still a member; choose another task");
}

accel_status address_space_grant(struct domain *domain, const struct accel_msg_join *request,
                                 struct accel_shm_address_space *space)
{
    static const struct accel_shm_address_space any = {ACCEL_MSG_DEFAULT_JOB, 0, FIELD_UNSET};
    *space = request->wanted.job[0] ? request->wanted : any;
    if (!is_device_word(space->job) || space->replica < 0)
        return fail(ACCEL_INVALID_ARGUMENT, "the address space in the request is malformed");
    if (space->task >= 0) {
        accel_status status = check_free(domain, space);
        if (status != ACCEL_FAILED_PRECONDITION || !request->is_flexible)
            return status;
        *space = any;
    }
    space->task = lowest_free_task(&domain->members, space);
    return ACCEL_OK;
}
