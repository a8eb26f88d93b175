/* Starting the executor, and talking to it. */
#include "tests/sim/driver/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct board *board;
pid_t executor;

static int connection = -1;
static char program[PATH_MAX + 16];

/* Now, since the library's path may be relative and the client may change its folder. */
__attribute__((constructor)) static void find_program(void)
{
    Dl_info library;
    if (dladdr(program, &library) && realpath(library.dli_fname, program))
        snprintf(strrchr(program, '/'), 16, "/executor");
}

/* No fork handler runs, and the executor gets none of the client's descriptors or signals. */
static bool spawn(int socket)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, socket, EXECUTOR_SOCKET);
    posix_spawn_file_actions_addclosefrom_np(&files, EXECUTOR_SOCKET + 1);
    for (int file = 0; file < EXECUTOR_SOCKET; file++)
        posix_spawn_file_actions_addopen(&files, file, "/dev/null", O_RDWR, 0);
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    pid_t child;
    int error =
        posix_spawn(&child, program, &files, &attributes, (char *[]){program, NULL}, (char *[]){0});
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    if (error)
        notice("cannot start %s: %s", program, strerror(error));
    while (!error && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return !error;
}

static bool connect_executor(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4 << 20}, sizeof(int));
    if (!spawn(ends[1])) {
        close_both(ends);
        return false;
    }
    close(ends[1]);
    connection = ends[0];
    return true;
}

CUresult link_start(void)
{
    if (executor)
        return CUDA_SUCCESS;
    int file = memfd_create("cusim-board", MFD_CLOEXEC);
    if (file < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    struct board *shared = MAP_FAILED;
    if (ftruncate(file, sizeof *shared) == 0)
        shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared != MAP_FAILED && connect_executor()) {
        board = shared;
        struct start start = {getpid(), settings.seed, settings.linger, settings.is_serial};
        executor =
            link_ask(&(struct message){MESSAGE_START, .start = start}, NULL, &file, 1).number;
        controls_apply();
    } else if (shared != MAP_FAILED) {
        munmap(shared, sizeof *shared);
    }
    close(file);
    return executor ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

static _Noreturn void lose_executor(void)
{
    undefined("the executor has gone, or the driver's descriptor was closed");
}

void link_send(const struct message *message, const void *payload)
{
    if (!wire_send(connection, message, sizeof *message, payload, message->payload_bytes, NULL, 0))
        lose_executor();
}

struct answer link_ask(const struct message *message, const void *payload, const int *files,
                       int file_count)
{
    struct answer answer;
    int none[2];
    if (!wire_send(connection, message, sizeof *message, payload, message->payload_bytes, files,
                   file_count) ||
        wire_receive(connection, &answer, sizeof answer, none, 0) != sizeof answer)
        lose_executor();
    return answer;
}

bool link_has_passed(struct point point)
{
    uint32_t finished = __atomic_load_n(&board->finished[point.stream], __ATOMIC_ACQUIRE);
    return (int32_t)(finished - point.count) >= 0;
}

void link_wait(struct point point)
{
    if (link_has_passed(point))
        return;
    uint32_t *word = &board->finished[point.stream];
    driver_unlock();
    for (;;) {
        /* In this order: whatever clears the flag afterwards has changed the word. */
        uint32_t finished = __atomic_load_n(word, __ATOMIC_SEQ_CST);
        if ((int32_t)(finished - point.count) >= 0)
            break;
        __atomic_store_n(&board->sleepers[point.stream], 1, __ATOMIC_SEQ_CST);
        if (syscall(SYS_futex, word, FUTEX_WAIT, finished, &(struct timespec){1, 0}, NULL, 0) < 0 &&
            errno == ETIMEDOUT && poll(&(struct pollfd){.fd = connection}, 1, 0) > 0)
            lose_executor();
    }
    driver_lock();
}
