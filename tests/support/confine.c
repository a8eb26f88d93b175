#include "tests/support/confine.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void skip_unless_permitted(confinement *step, const char *what)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        _exit(!step());
    require(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (WEXITSTATUS(status) == 0)
        return;
    char reason[256];
    snprintf(reason, sizeof reason, "it needs %s, which is not permitted here", what);
    skip_test(reason);
}

static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return syscall(SYS_capset, &header, none) == 0;
}

bool become_user(uid_t user, gid_t other_group)
{
    /* A change of user cancels the first of these settings, and turns the second off. */
    return setgroups(1, &other_group) == 0 && setgid(user) == 0 && setuid(user) == 0 &&
           drop_capabilities() && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           prctl(PR_SET_DUMPABLE, 1) == 0;
}

bool become_first_user(void)
{
    return become_user(FIRST_USER, FIRST_USER);
}

bool drop_privileges(void)
{
    return geteuid() == 0 ? become_first_user() : drop_capabilities();
}

const char *runtime_path(const char *name)
{
    static char path[PATH_MAX];
    const char *folder = getenv("ACCEL_RUNTIME_DIR");
    require(folder);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static void copy_program(const char *built, const char *name)
{
    int from = open(build_path(built), O_RDONLY | O_CLOEXEC);
    int to = open(runtime_path(name), O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
    require(from >= 0 && to >= 0 && fchmod(to, 0755) == 0);
    ssize_t copied;
    while ((copied = sendfile(to, from, NULL, MIB)) > 0)
        continue;
    require(copied == 0);
    close(from);
    close(to);
}

void prepare_for_first_user(void)
{
    copy_program("bin/acceld", "acceld");
    copy_program("bin/accelctl", "accelctl");
    require(setenv("ACCEL_DAEMON", runtime_path("acceld"), 1) == 0);
    require(geteuid() != 0 || chown(runtime_path(""), FIRST_USER, FIRST_USER) == 0);
}

bool limit_resource(int resource, int64_t most)
{
    return setrlimit(resource, &(struct rlimit){(rlim_t)most, (rlim_t)most}) == 0;
}

bool refuse_numa_calls(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mbind, 5, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_get_mempolicy, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_set_mempolicy, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_move_pages, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_migrate_pages, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog program = {sizeof filter / sizeof filter[0], filter};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

bool write_text(const char *path, const char *text)
{
    char folder[PATH_MAX];
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0755); /* most exist, and opening the file will tell */
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0)
        return false;
    bool written = write(fd, text, strlen(text)) == (ssize_t)strlen(text);
    close(fd);
    return written;
}

/* A user other than root gets the right to create namespaces inside a user namespace. */
static bool enter_user_namespace(void)
{
    char users[32];
    char groups[32];
    snprintf(users, sizeof users, "%u %u 1", geteuid(), geteuid());
    snprintf(groups, sizeof groups, "%u %u 1", getegid(), getegid());
    return unshare(CLONE_NEWUSER) == 0 && write_text("/proc/self/uid_map", users) &&
           write_text("/proc/self/setgroups", "deny") && write_text("/proc/self/gid_map", groups);
}

bool enter_namespaces(int flags)
{
    return (geteuid() == 0 || enter_user_namespace()) && unshare(flags | CLONE_NEWNS) == 0 &&
           mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

bool enter_mount_namespace(void)
{
    return enter_namespaces(CLONE_NEWNS);
}

bool shrink_dev_shm(void)
{
    return enter_mount_namespace() && mount("shm", "/dev/shm", "tmpfs", 0, "size=64m") == 0;
}

bool mock_cgroups(const char *membership)
{
    return enter_mount_namespace() && mount("mock", "/sys/fs/cgroup", "tmpfs", 0, NULL) == 0 &&
           write_text("/sys/fs/cgroup/membership", membership) &&
           mount("/sys/fs/cgroup/membership", "/proc/self/cgroup", NULL, MS_BIND, NULL) == 0;
}

struct launch {
    confinement *step;
    const char *option;
    int stderr_fd;
};

static void run_daemon(void *argument)
{
    const struct launch *launch = argument;
    const char *copy = getenv("ACCEL_DAEMON");
    const char *program = copy ? copy : build_path("bin/acceld");
    signal(SIGTERM, SIG_DFL); /* a step may stay behind, and Check's handler would end the test */
    require(!launch->step || launch->step());
    require(dup2(launch->stderr_fd, STDERR_FILENO) >= 0);
    execl(program, "acceld", TEST_DOMAIN, launch->option, NULL);
    require(false);
}

static pid_t latest_daemon;

/* Otherwise it is killed, and its counts for `make coverage` are lost. */
static void let_daemon_exit(void)
{
    if (waitpid(latest_daemon, NULL, WNOHANG) == 0 && kill(latest_daemon, SIGTERM) == 0 &&
        kill(latest_daemon, SIGCONT) == 0)
        waitpid(latest_daemon, NULL, 0);
}

/* The pipe stays open and is read no further, like that of a log collector which has hung. */
pid_t start_confined_daemon(confinement *step, const char *option)
{
    int log[2];
    char line[512] = "";
    require(pipe2(log, O_CLOEXEC) == 0);
    pid_t daemon = child_start(run_daemon, &(struct launch){step, option, log[1]});
    close(log[1]);
    if (read(log[0], line, sizeof line - 1) <= 0 || !strstr(line, "serving"))
        child_failed(line, __FILE__, __LINE__);
    if (!latest_daemon && !IS_SANITIZED) /* whose search for leaks fails in some confinements */
        require(atexit(let_daemon_exit) == 0);
    latest_daemon = daemon;
    return daemon;
}

accel_tensor *bytes_on(accel_context *member, int64_t bytes)
{
    require(member);
    return accel_tensor_new(accel_device_current(member), ACCEL_UINT8, 1, &bytes);
}

void confine_every_thread(const cpu_set_t *cpus)
{
    DIR *threads = opendir("/proc/self/task");
    ck_assert_ptr_nonnull(threads);
    for (const struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            require(sched_setaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof *cpus, cpus) ==
                    0);
    closedir(threads);
}
