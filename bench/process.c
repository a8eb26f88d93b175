#include "bench/process.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/bench.h"

accel_context *worker_context;

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t deferred_signal;

static void defer(int number)
{
    deferred_signal = number;
}

static void handle_stop_signals(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < ARRAY_LENGTH(stop_signals); i++)
        require(sigaction(stop_signals[i], &action, NULL) == 0);
}

void defer_stop_signals(void)
{
    handle_stop_signals(defer);
}

void raise_deferred_signal(void)
{
    handle_stop_signals(SIG_DFL);
    if (deferred_signal)
        raise(deferred_signal);
}

pid_t fork_dependent(int signal)
{
    fflush(stdout);
    pid_t parent = getpid(), child = fork();
    require(child >= 0);
    if (child == 0) {
        sigset_t none;
        sigemptyset(&none);
        handle_stop_signals(SIG_DFL);
        pthread_sigmask(SIG_SETMASK, &none, NULL);
        require(prctl(PR_SET_PDEATHSIG, signal) == 0 && getppid() == parent);
    }
    return child;
}

static pid_t start_worker(int side, void (*body)(int side))
{
    pid_t worker = fork_dependent(SIGKILL);
    if (worker != 0)
        return worker;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(settings.cpus[side], &cpus);
    require(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    body(side);
    exit(0);
}

/* How the worker ended, leaving it unreaped. With WNOHANG, si_pid is 0 if it has not. */
static siginfo_t peek_at_end(pid_t worker, int options)
{
    siginfo_t end = {0};
    require(waitid(P_PID, (id_t)worker, &end, WEXITED | WNOWAIT | options) == 0);
    return end;
}

/* Returns once all have succeeded, one has failed or a stop signal has come. */
static bool await_workers(const pid_t *workers, int count, const sigset_t *events)
{
    for (int ended = 0; ended < count;) {
        int event = deferred_signal ? deferred_signal : sigwaitinfo(events, NULL);
        if (event > 0 && event != SIGCHLD) {
            deferred_signal = event;
            return false;
        }
        ended = 0;
        for (int side = 0; side < count; side++) {
            siginfo_t end = peek_at_end(workers[side], WNOHANG);
            if (end.si_pid && end.si_code != CLD_EXITED)
                fprintf(stderr, "a worker ended: %s\n", strsignal(end.si_status));
            if (end.si_status != 0)
                return false;
            ended += end.si_pid != 0;
        }
    }
    return true;
}

static bool supervise_workers(pid_t *workers, int count, void (*body)(int side))
{
    sigset_t events, before;
    sigemptyset(&events);
    sigaddset(&events, SIGCHLD);
    for (size_t i = 0; i < ARRAY_LENGTH(stop_signals); i++)
        sigaddset(&events, stop_signals[i]);
    pthread_sigmask(SIG_BLOCK, &events, &before);

    for (int side = 0; side < count; side++)
        workers[side] = start_worker(side, body);
    bool succeeded = await_workers(workers, count, &events);
    for (int side = 0; side < count; side++) {
        kill(workers[side], SIGKILL);
        peek_at_end(workers[side], 0);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return succeeded;
}

bool run_workers(int count, void (*body)(int side), void (*clean_up)(void))
{
    /* Opened here, because a daemon started by a worker would inherit that worker's one core. */
    worker_context = accel_context_open(NULL, NULL);
    require(worker_context);
    pid_t workers[ARRAY_LENGTH(settings.cpus)] = {0};
    bool succeeded = supervise_workers(workers, count, body);
    if (clean_up)
        clean_up();
    for (int side = 0; side < count; side++)
        waitpid(workers[side], NULL, 0);
    accel_context_close(worker_context);
    return succeeded;
}

void *shared_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED);
    return memory;
}
