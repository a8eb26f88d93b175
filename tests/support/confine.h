/* Ways for a process to confine itself as a container runtime would. Each affects only the caller
 * and what it starts afterwards, and returns false if this machine or user does not permit it. */
#ifndef TESTS_SUPPORT_CONFINE_H
#define TESTS_SUPPORT_CONFINE_H

#include <sched.h>

#include "tests/support/support.h"

#define MIB ((int64_t)1 << 20)

/* Numbers that need no entry in /etc/passwd or /etc/group. Each user's own group has its number. */
enum { FIRST_USER = 61001, SECOND_USER = 61002, SHARED_GROUP = 61003 };

typedef bool confinement(void);

/* Tries it in a child, and skips the test if it is refused there. `what` is the thing needed. */
void skip_unless_permitted(confinement *step, const char *what);

/* Becomes that user, who is also in `other_group`, with no capabilities. */
bool become_user(uid_t user, gid_t other_group);
bool become_first_user(void);

/* Becomes FIRST_USER if this process is root. False if it can still lock memory without limit. */
bool drop_privileges(void);

/* The build may be out of other users' reach. This copies acceld and accelctl to the test's runtime
 * folder, points ACCEL_DAEMON there, and if this process is root gives the folder to FIRST_USER. */
void prepare_for_first_user(void);

/* The path of a file in the runtime folder, valid until the next call. */
const char *runtime_path(const char *name);

/* As `taskset -a` does. A sanitizer may have a thread of its own. */
void confine_every_thread(const cpu_set_t *cpus);

/* Lowers both the soft and the hard limit. */
bool limit_resource(int resource, int64_t most);

/* Makes the memory-policy calls fail with EPERM, as Docker's default seccomp profile does. */
bool refuse_numa_calls(void);

/* Enters new namespaces, given as CLONE_NEW* flags. Mounts made afterwards are seen nowhere else.
 */
bool enter_namespaces(int flags);
bool enter_mount_namespace(void);

/* In a new mount namespace, replaces /dev/shm by an empty one of 64 MiB. */
bool shrink_dev_shm(void);

/* In a new mount namespace, replaces /sys/fs/cgroup by an empty folder, and makes this process's
 * /proc/self/cgroup read as `membership`. That lasts through exec, but no child inherits it. */
bool mock_cgroups(const char *membership);

/* Creates or overwrites a file, and any folders above it. */
bool write_text(const char *path, const char *text);

/* Starts acceld for TEST_DOMAIN as a child that dies with the test, and waits until it listens.
 * The child first takes `step`, unless that is NULL. `option` is one argument, or NULL. */
pid_t start_confined_daemon(confinement *step, const char *option);

/* Opens TEST_DOMAIN with the options given as designated initialisers. NULL on failure. */
#define open_with(...)                                                                             \
    accel_context_open(                                                                            \
        TEST_DOMAIN, &(accel_context_options){.size = sizeof(accel_context_options), __VA_ARGS__})

/* A new tensor of that size on the member's current device, or NULL. */
accel_tensor *bytes_on(accel_context *member, int64_t bytes);

/* As assert_error(), for children. */
#define require_error(status, words)                                                               \
    require(accel_last_status() == (status) && strstr(accel_last_error(), words))

#endif
