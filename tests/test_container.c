/* What a container takes away: privileges, /dev/shm, locked memory, descriptors, NUMA calls and
 * the sight of other processes. The tests' children confine themselves. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/members.h"

static bool has_flag(const accel_tensor *tensor, unsigned flag)
{
    require(tensor);
    return accel_tensor_storage_flags(tensor) & flag;
}

static bool limit_pinning(void)
{
    return limit_resource(RLIMIT_MEMLOCK, 8 * MIB) && drop_privileges();
}

static bool limit_descriptors(void)
{
    return limit_resource(RLIMIT_NOFILE, 256);
}

static bool enter_default_container(void)
{
    return shrink_dev_shm() && limit_descriptors() && limit_pinning() && refuse_numa_calls();
}

/* Runs the body in a child, with a daemon that the library starts there. */
static void run_in_default_container(void (*body)(void *unused))
{
    skip_unless_permitted(enter_default_container, "a mount namespace, seccomp and another user");
    prepare_for_first_user();
    child_join(child_start(body, NULL));
}

static void hand_over_many(void *unused)
{
    (void)unused;
    enum { COUNT = 2000 }; /* far more than there are descriptors */
    require(enter_default_container());
    join_domain();
    accel_channel *queue = channel_with("queue", ACCEL_SEND | ACCEL_RECV, .capacity = COUNT);
    for (int i = 0; i < COUNT; i++)
        require(accel_channel_give(queue, patterned((uint64_t)i, 1 + 5 * i), 0) == ACCEL_OK);
    require(folder_entries("/dev/shm") == 0);
    for (int i = 0; i < COUNT; i++) {
        accel_tensor *tensor = accel_channel_recv(queue, 0);
        require(number_in(tensor) == i && has_pattern(tensor));
        accel_tensor_release(tensor);
    }
}

START_TEST(default_container_needs_no_setup)
{
    run_in_default_container(hand_over_many);
}
END_TEST

static void use_up_dev_shm(void)
{
    static const char block[1 << 16];
    int fd = open("/dev/shm/filler", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    while (write(fd, block, sizeof block) > 0)
        continue;
    require(errno == ENOSPC);
}

static void fill_more_than_dev_shm(void *unused)
{
    (void)unused;
    require(enter_default_container());
    join_domain();
    accel_tensor *untouched = bytes_on(context, 256 * MIB);
    require(untouched);
    use_up_dev_shm();
    unsigned char *data = accel_tensor_mutable_data(untouched);
    for (int64_t i = 0; i < 256 * MIB; i += 4096)
        data[i] = 1;
    require(has_pattern(patterned(7, 80 * MIB / 8)));
}

START_TEST(small_dev_shm_gives_no_bus_error)
{
    run_in_default_container(fill_more_than_dev_shm);
}
END_TEST

static void allocate_without_numa_calls(void *unused)
{
    (void)unused;
    require(enter_default_container());
    join_domain();
    accel_tensor *preferred = patterned(1, 1000);
    require(!has_flag(preferred, ACCEL_STORAGE_BOUND));

    accel_context *strict = open_with(.placement = ACCEL_PLACEMENT_STRICT);
    uint64_t reserved = stats_of(context).bytes_reserved;
    require(!bytes_on(strict, 1000));
    require_error(ACCEL_PERMISSION_DENIED, "needs mbind");
    require(stats_of(context).bytes_reserved == reserved && has_pattern(preferred));
}

START_TEST(forbidden_numa_calls_fail_only_strict_placement)
{
    run_in_default_container(allocate_without_numa_calls);
}
END_TEST

/* The domain's own figure must be the kernel's. */
static uint64_t verified_locked_bytes(void)
{
    accel_domain_stats stats = stats_of(context);
    require(stats.bytes_locked - stats.bytes_pinned ==
            process_figure((pid_t)stats.daemon_pid, "status", "VmLck:"));
    return stats.bytes_locked;
}

static void pin_past_limit(void *unused)
{
    (void)unused;
    require(limit_pinning());
    join_domain();
    accel_context *required = open_with(.pinning = ACCEL_PINNING_REQUIRED);
    require(!bytes_on(required, 64 * MIB));
    require_error(ACCEL_RESOURCE_EXHAUSTED, "only 8 MiB in all (RLIMIT_MEMLOCK)");
    require(strstr(accel_last_error(), "64 MiB") && stats_of(context).bytes_reserved == 0);

    require(!has_flag(bytes_on(context, 64 * MIB), ACCEL_STORAGE_LOCKED));
    require(verified_locked_bytes() == 0);
    require(has_flag(bytes_on(required, 4 * MIB), ACCEL_STORAGE_LOCKED));
    require(has_flag(bytes_on(context, 4 * MIB), ACCEL_STORAGE_LOCKED));
    require(!has_flag(bytes_on(context, 4 * MIB), ACCEL_STORAGE_LOCKED));
    require(verified_locked_bytes() == 8 * MIB);
}

START_TEST(low_memlock_limit_is_reported_truthfully)
{
    skip_unless_permitted(limit_pinning, "an unprivileged user who may lock 8 MiB");
    prepare_for_first_user();
    child_join(child_start(pin_past_limit, NULL));
}
END_TEST

static void pin_after_release(void *unused)
{
    (void)unused;
    require(limit_pinning());
    join_domain();
    accel_context *required = open_with(.pinning = ACCEL_PINNING_REQUIRED);
    accel_tensor *cached = bytes_on(context, 8 * MIB);
    require(has_flag(cached, ACCEL_STORAGE_LOCKED));
    accel_tensor_release(cached);
    require(has_flag(bytes_on(required, 6 * MIB), ACCEL_STORAGE_LOCKED));
    require(verified_locked_bytes() >= 6 * MIB);
}

START_TEST(idle_memory_gives_way_to_required_pinning)
{
    skip_unless_permitted(limit_pinning, "an unprivileged user who may lock 8 MiB");
    prepare_for_first_user();
    child_join(child_start(pin_after_release, NULL));
}
END_TEST

START_TEST(daemon_short_of_descriptors_refuses_members_and_serves_on)
{
    accel_context *members[256];
    int count = 0;
    if (sysconf(_SC_OPEN_MAX) < 1000)
        skip_test("it needs 1,000 descriptors itself");
    if (IS_SANITIZED)
        skip_test("sanitizers leave too little address space for so many contexts");
    start_confined_daemon(limit_descriptors, NULL);
    while (count < 256 && (members[count] = open_with(.flags = ACCEL_CONTEXT_NO_AUTOSTART)))
        count++;
    assert_error(ACCEL_RESOURCE_EXHAUSTED, "descriptors for only 216 members");
    ck_assert_int_eq(count, 216);
    ck_assert_int_eq(run_program("accelctl", "check", TEST_DOMAIN, NULL), 0);
    accel_context_close(members[0]);
    members[0] = open_with(.flags = ACCEL_CONTEXT_NO_AUTOSTART);
    ck_assert_int_eq(stats_of(members[0]).members, count);
    while (count > 0)
        accel_context_close(members[--count]);
}
END_TEST

/* Frees one descriptor at a time, so that each step of joining runs out of them in turn. */
static void join_with_few_descriptors(void *unused)
{
    (void)unused;
    int last = -1;
    require(limit_descriptors());
    for (int fd; (fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;)
        last = fd;
    while (!(context = accel_context_open(TEST_DOMAIN, NULL))) {
        require(accel_last_status() == ACCEL_RESOURCE_EXHAUSTED);
        require(close(last--) == 0);
    }
    require(255 - last <= 8);
    require(number_in(number(accel_device_current(context), 5)) == 5);
}

START_TEST(member_short_of_descriptors_gets_an_error)
{
    if (IS_SANITIZED)
        skip_test("sanitizers need descriptors of their own");
    start_confined_daemon(NULL, NULL);
    child_join(child_start(join_with_few_descriptors, NULL));
    join_domain();
    assert_eventually(stats_of(context).members == 1);
    accel_context_close(context);
}
END_TEST

static void join_with_little_address_space(void *unused)
{
    (void)unused;
    require(limit_resource(RLIMIT_AS, 1024 * MIB));
    require(!accel_context_open(TEST_DOMAIN, NULL));
    require_error(ACCEL_RESOURCE_EXHAUSTED, "ulimit -v");
}

START_TEST(low_address_space_limit_is_named)
{
    if (IS_SANITIZED)
        skip_test("sanitizers cannot run with an address space limit");
    child_join(child_start(join_with_little_address_space, NULL)); /* the daemon inherits it */
    ck_assert_int_eq(setenv("ACCEL_RUNTIME_DIR", runtime_path("second"), 1), 0);
    start_confined_daemon(NULL, NULL);
    child_join(child_start(join_with_little_address_space, NULL));
}
END_TEST

/* Returns in a child that is pid 1 of a new namespace. The caller stays behind, passes on its exit
 * status, and takes it along if it is killed. */
static bool become_pid_1(void)
{
    if (!enter_namespaces(CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC))
        return false;
    int status = 0;
    pid_t init = fork();
    if (init != 0)
        _exit(init < 0 || waitpid(init, &status, 0) != init || status != 0);
    return getpid() == 1 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0 &&
           drop_privileges();
}

static void join_as_pid_1(void)
{
    require(become_pid_1());
    context = open_with(.flags = ACCEL_CONTEXT_NO_AUTOSTART);
    require(context);
    cpu = accel_device_current(context);
}

static void isolated_sender(void *unused)
{
    (void)unused;
    join_as_pid_1();
    accel_channel *out = channel_named("handover", ACCEL_SEND);
    accel_tensor *mailbox = accel_tensor_new_aliased(cpu, ACCEL_INT64, 0, NULL);
    atomic_long *word = accel_tensor_mutable_data(mailbox);
    atomic_store(word, 0);
    require(patterned(1, 1000)); /* held by nobody else */
    require(accel_channel_send(out, patterned(2, MIB), PATIENCE) == ACCEL_OK);
    require(accel_channel_send(out, mailbox, PATIENCE) == ACCEL_OK);
    while (atomic_load(word) != 1)
        sleep_ms(1);
    atomic_store(word, 2);
    sleep_until_killed();
}

static void isolated_receiver(void *has_received)
{
    join_as_pid_1();
    accel_channel *in = channel_named("handover", ACCEL_RECV);
    accel_tensor *payload = accel_channel_recv(in, PATIENCE);
    atomic_long *word = accel_tensor_mutable_data(accel_channel_recv(in, PATIENCE));
    require(word);
    atomic_store(word, 1); /* the answer can come only if both have the same pages */
    while (atomic_load(word) != 2)
        sleep_ms(1);
    require(stats_of(context).tensors == 3 && stats_of(context).daemon_pid == 1);
    atomic_store((atomic_bool *)has_received, true);

    require(!accel_channel_recv(in, PATIENCE) && accel_last_status() == ACCEL_PEER_DIED);
    require(stats_of(context).members == 1 && stats_of(context).tensors == 2);
    require(number_in(payload) == 2 && has_pattern(payload));
}

START_TEST(separate_pid_namespaces_share_only_the_socket_folder)
{
    skip_unless_permitted(become_pid_1, "pid, network and mount namespaces");
    prepare_for_first_user();
    atomic_bool *has_received = shared_bytes(sizeof *has_received);
    start_confined_daemon(become_pid_1, NULL);
    pid_t sender = child_start(isolated_sender, NULL);
    pid_t receiver = child_start(isolated_receiver, has_received);
    assert_eventually(atomic_load(has_received));
    child_kill(sender);
    child_join(receiver);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("container");
    TCase *tests = test_case_bare(suite, "confined");
    tcase_add_test(tests, default_container_needs_no_setup);
    tcase_add_test(tests, small_dev_shm_gives_no_bus_error);
    tcase_add_test(tests, forbidden_numa_calls_fail_only_strict_placement);
    tcase_add_test(tests, low_memlock_limit_is_reported_truthfully);
    tcase_add_test(tests, idle_memory_gives_way_to_required_pinning);
    tcase_add_test(tests, daemon_short_of_descriptors_refuses_members_and_serves_on);
    tcase_add_test(tests, member_short_of_descriptors_gets_an_error);
    tcase_add_test(tests, low_address_space_limit_is_named);
    tcase_add_test(tests, separate_pid_namespaces_share_only_the_socket_folder);
    return suite;
}
