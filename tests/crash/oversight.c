#include "tests/crash/oversight.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECONDS + now.tv_nsec;
}

void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = MILLISECONDS / 10}, NULL);
}

uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return otherwise;
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    require(*end == '\0');
    return number;
}

/* False if no daemon is ready to answer. */
static bool try_request(const struct accel_msg_request *request, struct accel_msg_reply *reply)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/" TEST_DOMAIN ".sock",
             getenv("ACCEL_RUNTIME_DIR"));
    struct pollfd daemon = {socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), POLLIN, 0};
    require(daemon.fd >= 0);
    bool answered = connect(daemon.fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                    send(daemon.fd, request, sizeof *request, MSG_NOSIGNAL) == sizeof *request &&
                    poll(&daemon, 1, PATIENCE / MILLISECONDS) == 1 &&
                    recv(daemon.fd, reply, sizeof *reply, 0) == sizeof *reply;
    close(daemon.fd);
    return answered && reply->status != ACCEL_INTERRUPTED;
}

static struct accel_msg_reply ask(enum accel_msg_type type, const char *name)
{
    struct accel_msg_request request = {.preamble = ACCEL_MSG_PREAMBLE, .type = type};
    struct accel_msg_reply reply;
    snprintf(request.open.name, sizeof request.open.name, "%s", name);
    await(try_request(&request, &reply));
    if (reply.status != ACCEL_OK)
        child_failed(reply.text, __FILE__, __LINE__);
    return reply;
}

struct accel_msg_stats domain_usage(void)
{
    return ask(ACCEL_MSG_STATS, "").stats;
}

void domain_remove_name(const char *name)
{
    ask(ACCEL_MSG_REMOVE, name);
}

uint64_t domain_check_counts(void)
{
    struct accel_msg_check found = ask(ACCEL_MSG_CHECK, "").check;
    require(found.too_low == 0);
    require(found.too_high == 0);
    return found.busy;
}

void adopt_orphans(void)
{
    require(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
}

static bool was_killed(int status)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

void fail_for_status(pid_t pid, int status)
{
    fprintf(stderr, "process %d ended with wait status %#x\n", (int)pid, (unsigned)status);
    _exit(1);
}

void reap_orphans(void)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        if (status != 0 && !was_killed(status))
            fail_for_status(pid, status);
}

void kill_and_reap(pid_t pid)
{
    int status;
    require(pid > 0 && kill(pid, SIGKILL) == 0);
    /* A new daemon is adopted only once the process that it forked away from has gone. */
    await(waitpid(pid, &status, 0) == pid);
    if (!was_killed(status))
        fail_for_status(pid, status);
}
