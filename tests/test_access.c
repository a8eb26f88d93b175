/* Who may use a domain, and that no client can hold up another. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/members.h"
#include "tests/support/peer.h"

/* The whole life of a member, with every step that needs the daemon. */
static void use_domain(void *unused)
{
    (void)unused;
    join_domain();
    accel_channel *loop = channel_named("loop", ACCEL_SEND | ACCEL_RECV);
    struct pollfd ready = {.fd = accel_channel_fd(loop, ACCEL_RECV), .events = POLLIN};
    give_number(loop, 42);
    require(ready.fd >= 0 && poll(&ready, 1, -1) == 1 && receive_number(loop) == 42);
    accel_channel_close(loop);
    accel_context_close(context);
}

static void prepare_users(void)
{
    skip_unless_permitted(become_first_user, "to become other users");
    prepare_for_first_user();
}

static void become_outsider(void)
{
    require(become_user(SECOND_USER, SECOND_USER));
}

static void outsider_meets_closed_doors(void *unused)
{
    (void)unused;
    become_outsider();
    require(!accel_context_open(TEST_DOMAIN, NULL));
    require_error(ACCEL_PERMISSION_DENIED, "runtime folder");
    require(peer_connect() < 0 && errno == EACCES);
}

static void every_request_is_refused(void)
{
    int socket = peer_connect();
    require(socket >= 0);
    for (int type = ACCEL_MSG_JOIN; type < ACCEL_MSG_TYPES; type++) {
        int memory;
        struct accel_msg_reply reply = peer_ask(socket, type, &memory);
        require(reply.status == ACCEL_PERMISSION_DENIED && memory < 0);
        require(strstr(reply.text, "belongs to user 61001") && reply.stats.daemon_pid == 0);
    }
    close(socket);
}

static void outsider_meets_the_daemon(void *unused)
{
    (void)unused;
    become_outsider();
    every_request_is_refused();
    require(!accel_context_open(TEST_DOMAIN, NULL));
    require_error(ACCEL_PERMISSION_DENIED, "user 61002 is in no group that it serves");
}

/* Leaves only the daemon's own check between another user and the domain. */
static void open_the_doors(void)
{
    ck_assert_int_eq(chown(runtime_path(""), 0, 0), 0);
    ck_assert_int_eq(chmod(runtime_path(""), 0755), 0);
    ck_assert_int_eq(chmod(runtime_path(TEST_DOMAIN ".sock"), 0666), 0);
}

static void use_as_owner(void *unused)
{
    require(become_first_user());
    use_domain(unused);
}

START_TEST(another_user_is_refused)
{
    prepare_users();
    start_confined_daemon(become_first_user, NULL);
    child_join(child_start(use_as_owner, NULL));
    child_join(child_start(outsider_meets_closed_doors, NULL));
    open_the_doors();
    child_join(child_start(outsider_meets_the_daemon, NULL));
    every_request_is_refused(); /* root too */
}
END_TEST

static bool become_owner_in_group(void)
{
    return become_user(FIRST_USER, SHARED_GROUP);
}

static void use_through_other_group(void *unused)
{
    require(become_user(SECOND_USER, SHARED_GROUP));
    close(peer_join(NULL));
    use_domain(unused);
}

static void use_through_own_group(void *unused)
{
    require(become_user(SHARED_GROUP, SECOND_USER));
    use_domain(unused);
}

START_TEST(only_the_daemons_group_is_admitted)
{
    prepare_users();
    start_confined_daemon(become_owner_in_group, "--group=61003");
    child_join(child_start(use_through_other_group, NULL));
    child_join(child_start(use_through_own_group, NULL));
    child_join(child_start(outsider_meets_closed_doors, NULL));
    open_the_doors();
    child_join(child_start(outsider_meets_the_daemon, NULL));
}
END_TEST

static void colleague_meets_the_daemon(void *unused)
{
    (void)unused;
    require(become_user(SECOND_USER, FIRST_USER));
    every_request_is_refused();
}

START_TEST(sharing_a_group_with_the_daemon_is_not_enough)
{
    prepare_users();
    start_confined_daemon(become_first_user, NULL);
    open_the_doors();
    child_join(child_start(colleague_meets_the_daemon, NULL));
}
END_TEST

/* By the library, the daemon and accelctl alike, none of which may leave anything there. */
static void assert_folder_is_refused(const char *why)
{
    assert_null(accel_context_open(TEST_DOMAIN, NULL), ACCEL_PERMISSION_DENIED, why);
    assert_null(accel_context_open(NULL, NULL), ACCEL_PERMISSION_DENIED, why);
    ck_assert_int_eq(run_program("acceld", TEST_DOMAIN, NULL), 1);
    ck_assert_msg(strstr(program_output, why), "%s", program_output);
    ck_assert_int_eq(run_program("accelctl", "ls", NULL), 1);
    ck_assert_msg(strstr(program_output, why), "%s", program_output);
    ck_assert_int_eq(folder_entries(runtime_path("")), 0);
}

START_TEST(folder_that_others_can_write_is_refused)
{
    static const mode_t modes[] = {0720, 0702, 01777, 02770};
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        ck_assert_int_eq(chmod(runtime_path(""), modes[i]), 0);
        assert_folder_is_refused("others can write");
    }
}
END_TEST

START_TEST(folder_of_another_user_is_refused)
{
    skip_unless_permitted(become_first_user, "to act for other users");
    ck_assert_int_eq(chown(runtime_path(""), FIRST_USER, FIRST_USER), 0);
    assert_folder_is_refused("belongs to user 61001");
    ck_assert_int_eq(chmod(runtime_path(""), 02750), 0); /* as if for a group, but not ours */
    assert_folder_is_refused("belongs to user 61001");
}
END_TEST

static bool limit_descriptors(void)
{
    return limit_resource(RLIMIT_NOFILE, 64);
}

START_TEST(silent_clients_delay_nobody)
{
    start_confined_daemon(limit_descriptors, NULL);
    int silent_member = peer_join(NULL);
    for (int i = 0; i < 200; i++) /* more than the daemon has descriptors */
        ck_assert_int_ge(peer_connect(), 0);
    use_domain(NULL);
    ck_assert_int_eq(peer_ask(silent_member, ACCEL_MSG_STATS, NULL).stats.members, 1);
}
END_TEST

/* Sends the request until the daemon hangs up. */
static void flood(int socket, struct accel_msg_request request)
{
    while (send(socket, &request, sizeof request, MSG_NOSIGNAL) > 0)
        continue;
    require(errno == EPIPE || errno == ECONNRESET);
    close(socket);
}

static void flood_for_ever(void *unused)
{
    (void)unused;
    for (;;)
        flood(peer_connect(), peer_request(ACCEL_MSG_STATS));
}

START_TEST(client_that_never_reads_is_dropped_and_delays_nobody)
{
    start_confined_daemon(NULL, NULL);
    pid_t flooder = child_start(flood_for_ever, NULL);
    flood(peer_join(NULL), peer_request(ACCEL_MSG_CHECK));
    use_domain(NULL);
    child_kill(flooder);
}
END_TEST

START_TEST(client_that_leaves_during_a_reservation_costs_nothing)
{
    start_confined_daemon(NULL, NULL);
    struct accel_msg_request reserve = peer_request(ACCEL_MSG_RESERVE);
    reserve.memory = (struct accel_msg_memory){.bytes = 256 * MIB, .bucket = ACCEL_SHM_POOL_HOST};
    flood(peer_join(NULL), reserve);
    join_domain();
    assert_eventually(stats_of(context).members == 1 && stats_of(context).bytes_reserved == 0);
    accel_context_close(context);
}
END_TEST

/* There is enough of it to fill the daemon's log, which nobody reads. */
START_TEST(rubbish_is_refused_and_delays_nobody)
{
    uint64_t seed = 1;
    uint64_t rubbish[128];
    start_confined_daemon(NULL, NULL);
    int socket = peer_connect();
    for (int i = 0; i < 3000; i++) {
        for (size_t word = 0; word < sizeof rubbish / sizeof *rubbish; word++)
            rubbish[word] = random_next(&seed);
        if (i % 3 == 0)
            memcpy(rubbish, &ACCEL_MSG_PREAMBLE, sizeof ACCEL_MSG_PREAMBLE);
        size_t size =
            i % 2 ? sizeof(struct accel_msg_request) : 1 + random_below(&seed, sizeof rubbish);
        struct accel_msg_reply reply = peer_exchange(socket, rubbish, size, NULL);
        require(reply.status == ACCEL_INVALID_ARGUMENT ||
                reply.status == ACCEL_FAILED_PRECONDITION);
    }
    use_domain(NULL);
}
END_TEST

START_TEST(descriptors_that_are_not_the_domains_are_refused_and_closed)
{
    int ends[2];
    pid_t daemon = start_confined_daemon(NULL, NULL);
    int socket = peer_connect();
    ck_assert_int_eq(pipe(ends), 0);
    ck_assert_int_ne(peer_ask(socket, ACCEL_MSG_RESUME, NULL).status, ACCEL_OK);
    int before = descriptors_of(daemon);
    for (size_t copies = 1; copies <= 8; copies++)
        ck_assert_int_eq(
            peer_ask_with(socket, peer_request(ACCEL_MSG_RESUME), ends[0], copies).status,
            ACCEL_INVALID_ARGUMENT);
    ck_assert_int_eq(descriptors_of(daemon), before);
    use_domain(NULL);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("access");
    TCase *tests = test_case_bare(suite, "users");
    tcase_add_test(tests, another_user_is_refused);
    tcase_add_test(tests, only_the_daemons_group_is_admitted);
    tcase_add_test(tests, sharing_a_group_with_the_daemon_is_not_enough);
    tcase_add_test(tests, folder_that_others_can_write_is_refused);
    tcase_add_test(tests, folder_of_another_user_is_refused);

    tests = test_case_bare(suite, "clients");
    tcase_add_test(tests, silent_clients_delay_nobody);
    tcase_add_test(tests, client_that_never_reads_is_dropped_and_delays_nobody);
    tcase_add_test(tests, client_that_leaves_during_a_reservation_costs_nothing);
    tcase_add_test(tests, rubbish_is_refused_and_delays_nobody);
    tcase_add_test(tests, descriptors_that_are_not_the_domains_are_refused_and_closed);
    return suite;
}
