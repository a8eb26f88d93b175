/* Shorthands for tests in which processes exchange tensors. They end the process on failure, so
 * they suit children as well as the test itself. */
#ifndef TESTS_SUPPORT_MEMBERS_H
#define TESTS_SUPPORT_MEMBERS_H

#include "tests/support/devices.h"

/* Long enough for any healthy wait on a loaded machine. */
#define PATIENCE (60 * SECONDS)

/* Opens a channel of `context`, with the options given as designated initialisers. */
#define channel_with(name, roles, ...)                                                             \
    channel_opened(name, roles,                                                                    \
                   &(accel_channel_options){.size = sizeof(accel_channel_options), __VA_ARGS__})
#define channel_named(name, roles) channel_opened(name, roles, NULL)
accel_channel *channel_opened(const char *name, unsigned roles,
                              const accel_channel_options *options);

/* The number in a scalar, which is released. */
int64_t take_number(accel_tensor *tensor);

/* Assigns the tensor, and releases it. */
void hand_over(accel_variable *variable, accel_tensor *tensor);

void give_number(accel_channel *channel, int64_t value);
int64_t receive_number(accel_channel *channel);
void assign_number(accel_variable *variable, int64_t value);
int64_t read_number(accel_variable *variable);

/* Opens TEST_DOMAIN as `context` and `cpu`: for tests of a bare case, and their children. */
void join_domain(void);

/* A uint64 vector whose elements all follow from the first, which is `seed`. */
accel_tensor *patterned(uint64_t seed, int64_t elements);
accel_tensor *patterned_on(const accel_device *device, uint64_t seed, int64_t elements);
bool has_pattern(const accel_tensor *tensor);

/* Zeroed memory that a test shares with its children. */
void *shared_bytes(size_t bytes);

_Noreturn void sleep_until_killed(void);

/* Whether the process has exited, whether or not it has been reaped. */
bool process_has_ended(pid_t pid);

/* Kills a process that need be no child, or `context`'s daemon, and waits until it has ended. */
void process_kill(pid_t pid);
void kill_daemon(void);

int descriptors_of(pid_t pid);
bool is_readable(int fd, int timeout_ms);

/* A field that a file under /proc/PID gives in kB, in bytes. */
uint64_t process_figure(pid_t pid, const char *file_name, const char *field);

/* Starts acceld for TEST_DOMAIN in the foreground, as a child that dies with the test. */
pid_t start_daemon_by_hand(void);

/* How many entries a folder has, or -1 if it does not exist. */
int folder_entries(const char *path);

#endif
