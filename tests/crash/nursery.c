#include "tests/crash/nursery.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/crash/oversight.h"

struct order {
    void (*body)(void *argument);
    void *argument;
};

static int line[2]; /* the caller's end, and the nursery's */
static pid_t guardian;

/* Its parent ends at once, so that the guardian adopts it. */
static void start_orphan(void *argument)
{
    const struct order *order = argument;
    if (fork() != 0)
        return;
    await(getppid() == guardian);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pid_t self = getpid();
    require(write(line[1], &self, sizeof self) == sizeof self);
    order->body(order->argument);
}

static void take_orders(void *unused)
{
    (void)unused;
    for (struct order order; read(line[1], &order, sizeof order) == sizeof order;)
        require(waitpid(child_start(start_orphan, &order), NULL, 0) > 0);
}

void nursery_open(void)
{
    guardian = getpid();
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, line) == 0);
    child_start(take_orders, NULL);
}

pid_t nursery_start(void (*body)(void *argument), void *argument)
{
    pid_t child = 0;
    require(write(line[0], &(struct order){body, argument}, sizeof(struct order)) > 0);
    require(read(line[0], &child, sizeof child) == sizeof child);
    return child;
}
