/* Takes a client's messages, runs its work, and outlives it for a while. */
#include "tests/sim/executor/executor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct board *board;
struct start client;
bool is_orphan;

enum { SOCKET, PROCESS };
static struct pollfd watched[] = {{EXECUTOR_SOCKET, POLLIN, 0}, {-1, POLLIN, 0}};

/* Borrowed for the moment, since to keep it would hold the client's pipes open. */
static int borrow_stderr(void)
{
    int file = (int)syscall(SYS_pidfd_getfd, watched[PROCESS].fd, STDERR_FILENO, 0);
    if (file >= 0 || is_orphan)
        return file;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/2", client.pid);
    return open(path, O_WRONLY | O_APPEND | O_NONBLOCK);
}

__attribute__((format(printf, 1, 0))) static void print(const char *format, va_list arguments)
{
    char text[512];
    vsnprintf(text, sizeof text, format, arguments);
    int file = borrow_stderr();
    if (file < 0)
        return;
    dprintf(file, "cusim: process %d: %s\n", client.pid, text);
    close(file);
}

void notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(format, arguments);
    va_end(arguments);
}

void violation(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(format, arguments);
    va_end(arguments);
    syscall(SYS_pidfd_send_signal, watched[PROCESS].fd, SIGABRT, NULL, 0);
    /* So that the client ends with this report, and not with one about a missing executor. */
    poll(&watched[PROCESS], 1, 5000);
    _exit(1);
}

static int start(const struct start *settings, int board_file)
{
    client = *settings;
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, board_file, 0);
    if (board == MAP_FAILED)
        _exit(1);
    close(board_file);
    watched[PROCESS].fd = (int)syscall(SYS_pidfd_open, client.pid, 0);
    return getpid();
}

static void obey(const struct message *message, const char *payload, const int files[2])
{
    struct answer answer = {0};
    switch (message->kind) {
    case MESSAGE_START:
        answer.number = start(&message->start, files[0]);
        break;
    case MESSAGE_MAP:
        answer.number = memory_map(&message->map, files);
        break;
    case MESSAGE_UNMAP:
        memory_unmap(message->map.address);
        break;
    case MESSAGE_FIND:
        answer.number = grid_find(payload, &answer.parameters);
        break;
    case MESSAGE_ACCESS:
        memory_set_access(&message->map);
        return;
    case MESSAGE_HOLD:
    case MESSAGE_RELEASE:
        schedule_hold(message->stream, message->kind == MESSAGE_HOLD);
        return;
    default:
        schedule_add(message, payload);
        return;
    }
    wire_send(EXECUTOR_SOCKET, &answer, sizeof answer, NULL, 0, NULL, 0);
}

/* Returns false once the client has closed its end. */
static bool receive_all(void)
{
    static struct {
        struct message message;
        char payload[MAX_PAYLOAD];
    } buffer;
    for (;;) {
        int files[2];
        long bytes = wire_receive(EXECUTOR_SOCKET, &buffer, sizeof buffer, files, MSG_DONTWAIT);
        if (bytes > 0)
            obey(&buffer.message, buffer.payload, files);
        else if (bytes == 0 || errno != ECONNRESET)
            return bytes < 0 && errno == EAGAIN;
    }
}

static void wait_until(int64_t time, nfds_t watched_count)
{
    int64_t left = time - now_ns();
    left = left > 0 ? left : 0;
    struct timespec timeout = {left / 1000000000, left % 1000000000};
    ppoll(watched, watched_count, time == NEVER ? NULL : &timeout, NULL);
}

static void serve(void)
{
    for (int64_t next = NEVER;; next = schedule_step()) {
        wait_until(next, LENGTH(watched));
        if ((watched[SOCKET].revents && !receive_all()) || watched[PROCESS].revents)
            return;
    }
}

/* A process's death does not stop its GPU at once. What was held runs at the last moment. */
static void linger(void)
{
    is_orphan = true;
    if (client.linger == 0)
        return;
    int64_t end = now_ns() + client.linger;
    while (!schedule_is_empty() && now_ns() < end) {
        int64_t next = schedule_step();
        if (!schedule_is_empty())
            wait_until(next < end ? next : end, 0);
    }
    schedule_hold(ALL_STREAMS, false);
    end += client.linger;
    while (schedule_step() == 0 && now_ns() < end)
        continue;
}

int main(void)
{
    /* The client reaps this process at once, and so is left with no child. */
    pid_t child = fork();
    if (child != 0)
        return child < 0;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    prctl(PR_SET_TIMERSLACK, 1000);
    signal(SIGPIPE, SIG_IGN);
    run_prepare();
    serve();
    linger();
    return 0;
}
