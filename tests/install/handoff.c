/* A user's first program, which test_install.sh builds against an installed accel. It hands a
 * tensor to a child, and then prints the daemon's path and its own mappings. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): as POSIX prescribes */

#include <accel/accel.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const int64_t timeout_ns = 30000000000;
static const int32_t values[] = {1, 1, 2, 3, 5, 8};

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "cannot %s (last error: %s)\n", what, accel_last_error());
        exit(1);
    }
}

static void give(accel_context *context)
{
    accel_channel *channel = accel_channel_open(context, "numbers", ACCEL_SEND, NULL);
    accel_tensor *tensor = accel_tensor_from_data(accel_device_current(context), ACCEL_INT32, 2,
                                                  (int64_t[]){2, 3}, values);
    require(accel_channel_give(channel, tensor, timeout_ns) == ACCEL_OK, "give");
    accel_channel_close(channel);
}

static void receive(accel_context *context)
{
    accel_channel *channel = accel_channel_open(context, "numbers", ACCEL_RECV, NULL);
    accel_tensor *tensor = accel_channel_recv(channel, timeout_ns);
    require(tensor && accel_tensor_elements(tensor) == 6, "receive");
    require(memcmp(accel_tensor_data(tensor), values, sizeof values) == 0, "find the values");
    accel_tensor_release(tensor);
    accel_channel_close(channel);
}

static void print_daemon(accel_context *context)
{
    accel_domain_stats stats = {.size = sizeof stats};
    require(accel_context_stats(context, &stats) == ACCEL_OK, "get the daemon's pid");
    char path[64], target[PATH_MAX] = "";
    snprintf(path, sizeof path, "/proc/%" PRIu64 "/exe", stats.daemon_pid);
    require(readlink(path, target, sizeof target - 1) > 0, "read the daemon's path");
    printf("daemon: %s\n", target);
}

static void print_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    require(maps, "read the mappings");
    for (int c; (c = getc(maps)) != EOF;)
        putchar(c);
    fclose(maps);
}

int main(void)
{
    accel_context *context = accel_context_open(NULL, NULL);
    require(context, "open a domain");
    pid_t child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        receive(context);
        _exit(0);
    }
    give(context);
    int status = 0;
    require(waitpid(child, &status, 0) == child && status == 0, "see the child succeed");
    print_daemon(context);
    print_mappings();
    accel_context_close(context);
    return 0;
}
