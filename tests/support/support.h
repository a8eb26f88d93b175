/* What every suite shares. Each test runs in a process of its own, with a fresh runtime folder and
 * so with real daemons of its own, which are stopped when the program ends. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <accel/accel.h>
#include <check.h>
#include <string.h>
#include <sys/types.h>

/* Defined by each test program, with test_case(). */
Suite *test_suite(void);

/* Adds a case whose tests start with `context` open on the domain TEST_DOMAIN, and `cpu` its
 * current device. Afterwards every count must match its cells, and no tensor may be left. */
TCase *test_case(Suite *suite, const char *name);

/* Adds a case whose tests start with only the empty runtime folder. */
TCase *test_case_bare(Suite *suite, const char *name);

#define TEST_DOMAIN "test"
extern accel_context *context;
extern const accel_device *cpu;

/* Whether AddressSanitizer or ThreadSanitizer is built in. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED true
#elif defined(__has_feature)
#define IS_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define IS_SANITIZED false
#endif

/* Ends the test, which is counted as skipped. */
_Noreturn void skip_test(const char *reason);

#define MILLISECONDS ((int64_t)1000000)
#define SECONDS (1000 * MILLISECONDS)

/* The two arguments for a shape: accel_tensor_new(cpu, ACCEL_FLOAT32, SHAPE(2, 3)). */
#define SHAPE(...)                                                                                 \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), ((const int64_t[]){__VA_ARGS__})

#define assert_ok(call) ck_assert_msg((call) == ACCEL_OK, "%s: %s", #call, accel_last_error())

/* The last error has this status, and its text contains `words`. */
#define assert_error(status, words)                                                                \
    ck_assert_msg(accel_last_status() == (status) && strstr(accel_last_error(), words),            \
                  "expected %s with \"%s\", got %s: %s", #status, words,                           \
                  accel_status_name(accel_last_status()), accel_last_error())

/* The call returns that status, or NULL, with such an error. */
#define assert_fails(call, status, words)                                                          \
    do {                                                                                           \
        ck_assert_int_eq(call, status);                                                            \
        assert_error(status, words);                                                               \
    } while (0)
#define assert_null(call, status, words)                                                           \
    do {                                                                                           \
        ck_assert_ptr_null(call);                                                                  \
        assert_error(status, words);                                                               \
    } while (0)

/* Polls a condition that another process will make true. The patience is no measure of speed. */
#define assert_eventually(condition)                                                               \
    for (int attempts_ = 0; !(condition); sleep_ms(5))                                             \
    ck_assert_msg(++attempts_ < 4000, "never became true: %s", #condition)

void sleep_ms(int milliseconds);

/* The domain's usage, or a failed test. */
accel_domain_stats stats_of(accel_context *member);

/* A seeded generator, the same on every machine. */
uint64_t random_next(uint64_t *state);
uint64_t random_below(uint64_t *state, uint64_t limit);

/* An int64 scalar, and the first element of such a tensor. */
accel_tensor *number(const accel_device *device, int64_t value);
int64_t number_in(const accel_tensor *tensor);

/* For child processes, where Check's assertions do not belong: prints the condition and exits 1. */
#define require(condition) ((condition) ? (void)0 : child_failed(#condition, __FILE__, __LINE__))
_Noreturn void child_failed(const char *condition, const char *file, int line);

/* Forks a child that runs body(argument), then exits 0 without closing anything. It dies with the
 * test. Under qemu-user, the test is skipped instead. */
pid_t child_start(void (*body)(void *argument), void *argument);

/* Waits for the child, which must exit 0. */
void child_join(pid_t child);

/* Sends the child SIGKILL, and waits until it has died of that. */
void child_kill(pid_t child);

/* Runs a program of the build's bin folder with the NULL-terminated arguments. Returns its exit
 * status; program_output then holds its stdout and stderr. */
int run_program(const char *program, ...) __attribute__((sentinel));
extern char program_output[1 << 16];

/* accelctl exits with that status, and prints those words among others. */
#define assert_prints(status, words, ...)                                                          \
    ck_assert_msg(run_program("accelctl", __VA_ARGS__, NULL) == (status) &&                        \
                      strstr(program_output, words),                                               \
                  "expected status %d and \"%s\", got: %s", status, words, program_output)

/* The path of a file in the build folder, such as "bin/acceld", valid until the next call. */
const char *build_path(const char *relative);

#endif
