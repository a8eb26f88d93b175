/* Values and processes for tests. */
#include "tests/support/support.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/devices.h"

char program_output[1 << 16];

void sleep_ms(int milliseconds)
{
    struct timespec pause = {milliseconds / 1000, milliseconds % 1000 * MILLISECONDS};
    nanosleep(&pause, NULL);
}

accel_domain_stats stats_of(accel_context *member)
{
    accel_domain_stats stats = {.size = sizeof stats};
    assert_ok(accel_context_stats(member, &stats));
    return stats;
}

uint64_t random_next(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    uint64_t mixed = (*state ^ *state >> 32) * 0xd6e8feb86659fd93U;
    return mixed ^ mixed >> 32;
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
    return random_next(state) % limit;
}

accel_tensor *number(const accel_device *device, int64_t value)
{
    return accel_tensor_from_data(device, ACCEL_INT64, 0, NULL, &value);
}

int64_t number_in(const accel_tensor *tensor)
{
    require(tensor);
    if (accel_device_is_gpu(accel_tensor_device(tensor)))
        return *(const int64_t *)elements_of(tensor);
    const int64_t *data = accel_tensor_data(tensor);
    require(data);
    return *data;
}

void child_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: failed: %s (last error: %s)\n", file, line, condition,
            accel_last_error());
    _exit(1);
}

pid_t child_start(void (*body)(void *argument), void *argument)
{
    if (getenv("TEST_UNDER_QEMU_USER"))
        skip_test("qemu-user aborts when a member's forked child starts its thread");
    pid_t child = fork();
    require(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        body(argument);
        quick_exit(0); /* like _exit(), but for saving the counts of `make coverage` */
    }
    return child;
}

void child_join(pid_t child)
{
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(status == 0, "a child ended with wait status %#x", status);
}

void child_kill(pid_t child)
{
    int status = 0;
    ck_assert_int_eq(kill(child, SIGKILL), 0);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL,
                  "a child had already ended with wait status %#x", status);
}

const char *build_path(const char *relative)
{
    static char path[2 * PATH_MAX];
    char self[PATH_MAX];
    require(realpath("/proc/self/exe", self));
    *strrchr(self, '/') = '\0';
    snprintf(path, sizeof path, "%s/../%s", self, relative);
    return path;
}

static void read_output(int fd)
{
    size_t length = 0;
    ssize_t got;
    while ((got = read(fd, program_output + length, sizeof program_output - 1 - length)) > 0)
        length += (size_t)got;
    program_output[length] = '\0';
}

int run_program(const char *program, ...)
{
    char relative[64];
    snprintf(relative, sizeof relative, "bin/%s", program);
    char *arguments[16] = {(char *)build_path(relative)};
    va_list list;
    va_start(list, program);
    for (int i = 1; (arguments[i] = va_arg(list, char *)); i++)
        require(i < 15);
    va_end(list);

    int output[2];
    pid_t child;
    posix_spawn_file_actions_t actions;
    require(pipe2(output, O_CLOEXEC) == 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDERR_FILENO);
    require(posix_spawn(&child, arguments[0], &actions, NULL, arguments, environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    close(output[1]);
    read_output(output[0]);
    close(output[0]);

    int status = 0;
    require(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
