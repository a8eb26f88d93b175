#include "tests/crash/marks.h"

#include <fcntl.h>
#include <limits.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 60 };

static struct board {
    _Atomic int armed; /* the store in mark_arm() pairs with the CAS in mark_begin() */
    pid_t pid;
    sem_t arrived;
    sem_t admitted;
} * board;

/* The daemon links this file too, and has none of the tests' support. */
static void insist(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        _exit(1);
    }
}

void marks_open(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/marks", getenv("ACCEL_RUNTIME_DIR"));
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    insist(fd >= 0, path);
    bool is_new = lseek(fd, 0, SEEK_END) == 0;
    insist(ftruncate(fd, sizeof *board) == 0, path);
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    insist(board != MAP_FAILED, path);
    close(fd);
    sigset_t signals; /* which whatever started the tests may have blocked */
    sigemptyset(&signals);
    sigaddset(&signals, SIGNAL_BEGIN);
    sigaddset(&signals, SIGNAL_END);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    if (is_new) {
        sem_init(&board->arrived, true, 0);
        sem_init(&board->admitted, true, 0);
    }
}

static void take(sem_t *semaphore)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    insist(sem_clockwait(semaphore, CLOCK_MONOTONIC, &deadline) == 0, "waiting at a mark");
}

bool mark_begin(enum mark mark)
{
    int armed = (int)mark;
    if (!atomic_compare_exchange_strong(&board->armed, &armed, MARK_NONE))
        return false;
    board->pid = getpid();
    sem_post(&board->arrived);
    take(&board->admitted);
    raise(SIGNAL_BEGIN);
    return true;
}

void mark_end(void)
{
    raise(SIGNAL_END);
}

void mark_arm(enum mark mark)
{
    atomic_store(&board->armed, (int)mark);
}

pid_t mark_await_process(void)
{
    take(&board->arrived);
    return board->pid;
}

void mark_admit_process(void)
{
    sem_post(&board->admitted);
}
