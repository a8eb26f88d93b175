/* Child processes, interrupts and failures. None of this cleans up for accel, which needs no help:
 * it only makes sure that every child is gone by the time the demo is. */
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "demo.h"

enum { MAX_CHILDREN = 8 };

static pid_t children[MAX_CHILDREN]; /* 0 where there is none */
static volatile sig_atomic_t interrupted_by;

void die(const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    kill_children();
    if (interrupted_by) {
        /* Ending by the signal itself tells the shell to stop too. */
        signal(interrupted_by, SIG_DFL);
        raise(interrupted_by);
    }
    fprintf(stderr, "demo: %s\n", message);
    _exit(1);
}

void check(bool succeeded)
{
    if (!succeeded)
        die("%s", accel_last_error());
}

static void note_interrupt(int number)
{
    interrupted_by = number;
}

void catch_interrupts(void)
{
    signal(SIGINT, note_interrupt);
    signal(SIGTERM, note_interrupt);
}

/* The child's place in the list or, for 0, a free one. */
static pid_t *place_of(pid_t pid)
{
    for (int i = 0; i < MAX_CHILDREN; i++)
        if (children[i] == pid)
            return &children[i];
    die("too many children");
}

pid_t start_child(role *body, const struct demo *demo)
{
    pid_t *place = place_of(0);
    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        die("cannot fork: %s", strerror(errno));
    if (child > 0)
        return *place = child;

    memset(children, 0, sizeof children);
    signal(SIGINT, SIG_IGN); /* Ctrl-C is for the parent to act on */
    signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent)
        body(demo);
    accel_gpu_finish(); /* as exit() would */
    _exit(0);
}

static void kill_and_forget(pid_t *child)
{
    kill(*child, SIGKILL);
    waitpid(*child, NULL, 0);
    *child = 0;
}

void kill_child(pid_t pid)
{
    kill_and_forget(place_of(pid));
}

void kill_children(void)
{
    for (int i = 0; i < MAX_CHILDREN; i++)
        if (children[i])
            kill_and_forget(&children[i]);
}

void check_processes(void)
{
    if (interrupted_by)
        die("interrupted");
    for (int i = 0; i < MAX_CHILDREN; i++) {
        pid_t child = children[i];
        int status;
        if (!child || waitpid(child, &status, WNOHANG) != child)
            continue;
        children[i] = 0;
        if (WIFSIGNALED(status))
            die("process %d died: %s", child, strsignal(WTERMSIG(status)));
        if (status != 0)
            die("process %d failed", child);
    }
}
