#include "tests/support/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/confine.h"

static const struct version {
    const char *marker; /* in /proc/self/cgroup, before the path */
    const char *mount;
    const char *limit;
    const char *events;
} versions[] = {
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.oom_control"},
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.events"},
};

static const struct version *version;
static char folder[PATH_MAX];

static const char *path_of(const char *file)
{
    static char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    return path;
}

/* The rest of the first line that has `marker`, valid until the next call, or NULL. */
static const char *text_after(const char *path, const char *marker)
{
    static char line[PATH_MAX / 2];
    const char *found = NULL;
    FILE *file = fopen(path, "re");
    while (file && !found && fgets(line, sizeof line, file))
        found = strstr(line, marker);
    if (file)
        fclose(file);
    line[strcspn(line, "\n")] = '\0';
    return found ? found + strlen(marker) : NULL;
}

static bool create_folder(void)
{
    for (version = versions; version < versions + sizeof versions / sizeof *versions; version++) {
        const char *own = text_after("/proc/self/cgroup", version->marker);
        if (!own)
            continue;
        snprintf(folder, sizeof folder, "%s%s", version->mount, own);
        if (access(path_of(version->limit), F_OK) != 0)
            return false;
        snprintf(folder, sizeof folder, "%s%s/accel-test-%d", version->mount, own, (int)getpid());
        return mkdir(folder, 0755) == 0;
    }
    return false;
}

/* A failed test just exits, and Check then kills its process group. So a process outside that group
 * waits for the end of a pipe that the test holds. */
static void remove_after_test(void)
{
    int test_runs[2];
    char nothing;
    require(pipe2(test_runs, O_CLOEXEC) == 0);
    pid_t remover = fork();
    require(remover >= 0);
    if (remover > 0) {
        setpgid(remover, remover);
        close(test_runs[0]);
        return;
    }
    close(test_runs[1]);
    while (read(test_runs[0], &nothing, 1) < 0 && errno == EINTR)
        continue;
    for (int attempts = 0; rmdir(folder) != 0 && errno == EBUSY && attempts < 3000; attempts++)
        sleep_ms(10);
    _exit(0);
}

void cgroup_create(int64_t limit_bytes)
{
    char text[32];
    snprintf(text, sizeof text, "%lld", (long long)limit_bytes);
    if (!create_folder())
        skip_test("it needs to create a memory cgroup, which is not permitted here");
    remove_after_test();
    if (!write_text(path_of(version->limit), text))
        skip_test("the memory controller is not delegated below this cgroup");
}

bool cgroup_enter(void)
{
    return write_text(path_of("cgroup.procs"), "0");
}

long cgroup_oom_kills(void)
{
    const char *count = text_after(path_of(version->events), "oom_kill ");
    require(count);
    return strtol(count, NULL, 10);
}
