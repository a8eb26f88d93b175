#include "domain/launch.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

/* The folder of the file that this code is in, or "". */
static char own_folder[PATH_MAX];

/* At load time, since the loader's path may be relative, and the program may change folder later.
 */
__attribute__((constructor)) static void find_own_folder(void)
{
    Dl_info info;
    struct link_map *object = NULL;
    bool is_shared = dladdr1(own_folder, &info, (void **)&object, RTLD_DL_LINKMAP) && object &&
                     object->l_name[0] != '\0';
    if (realpath(is_shared ? object->l_name : "/proc/self/exe", own_folder))
        *strrchr(own_folder, '/') = '\0';
    else
        own_folder[0] = '\0';
}

/* A neighbouring folder may be anybody's: for a program in /tmp/x, it is /tmp/bin. */
static bool is_trusted(const char *path)
{
    struct stat program;
    struct stat folder;
    return access(path, X_OK) == 0 && stat(path, &program) == 0 && stat(own_folder, &folder) == 0 &&
           (program.st_uid == 0 || program.st_uid == geteuid() || program.st_uid == folder.st_uid);
}

/* Without a slash, the result is for a search of PATH. */
static void find_daemon(char *path, size_t room)
{
    static const char *const places[] = {"acceld", "../bin/acceld", "../../bin/acceld"};
    const char *chosen = secure_getenv("ACCEL_DAEMON");
    if (chosen && *chosen) {
        snprintf(path, room, "%s", chosen);
        return;
    }
    for (size_t i = 0; own_folder[0] && i < ARRAY_LENGTH(places); i++) {
        snprintf(path, room, "%s/%s", own_folder, places[i]);
        if (is_trusted(path))
            return;
    }
    snprintf(path, room, "acceld");
}

/* posix_spawn, unlike fork, runs no fork handlers and copies no page tables. Returns an errno. */
static int spawn(pid_t *child, const char *const *arguments, int error_fd)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    /* A session of its own from the start, out of reach of the terminal's Ctrl-C. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
    int error = posix_spawn_file_actions_adddup2(&actions, error_fd, STDERR_FILENO);
    if (error == 0)
        error = posix_spawnp(child, arguments[0], &actions, &attributes, (char *const *)arguments,
                             environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* The daemon closes its stderr when it is ready. False if it has not by the deadline. */
static bool read_complaint(int fd, char *text, size_t room, int64_t deadline)
{
    size_t length = 0;
    ssize_t got = 1;
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    while (got != 0 && poll(&readable, 1, clock_poll_timeout(deadline)) != 0) {
        got = read(fd, text + length, room - 1 - length);
        length += got > 0 ? (size_t)got : 0;
    }
    while (length > 0 && text[length - 1] == '\n')
        length--;
    text[length] = '\0';
    return got == 0;
}

static accel_status await_daemon(const char *path, pid_t child, int error_fd, int64_t deadline)
{
    char complaint[ERROR_TEXT_BYTES];
    bool finished = read_complaint(error_fd, complaint, sizeof complaint, deadline);
    if (!finished)
        kill(child, SIGKILL);
    /* If the application reaps every child itself, the status stays 0, and connecting will tell. */
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (!finished)
        return fail(ACCEL_UNAVAILABLE, "%s did not become ready in time", path);
    if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
        return fail(ACCEL_UNAVAILABLE, "%s failed with status %d: %s", path, WEXITSTATUS(status),
                    complaint);
    return ACCEL_OK;
}

accel_status launch_daemon(const struct runtime_folder *folder, const char *domain,
                           int64_t deadline)
{
    char path[PATH_MAX + 32];
    find_daemon(path, sizeof path);
    const char *const arguments[] = {path,         "--background", "--runtime-dir",
                                     folder->path, domain,         NULL};

    int errors[2];
    if (pipe2(errors, O_CLOEXEC | O_NONBLOCK) != 0)
        return fail_errno("cannot create a pipe to start the daemon");
    pid_t child = 0;
    int error = spawn(&child, arguments, errors[1]);
    close(errors[1]);
    errno = error;
    accel_status status =
        error == 0 ? await_daemon(path, child, errors[0], deadline)
                   : fail_errno("cannot run %s (install it beside libaccel or on PATH, or set "
                                "ACCEL_DAEMON)",
                                path);
    close(errors[0]);
    return status;
}
