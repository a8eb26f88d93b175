/* What crosses from one release to another, as docs/compatibility.md lists it. */
#include <fcntl.h>
#include <jansson.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/groups.h"
#include "tests/support/confine.h"
#include "tests/support/files.h"
#include "tests/support/peer.h"

/* Another release may have messages of any size. */
static const struct release {
    uint16_t newer_messages;
    uint16_t newer_layout;
    size_t message_bytes;
} releases[] = {
    {1, 0, sizeof(struct accel_msg_request)},
    {0, 1, sizeof(struct accel_msg_reply)},
    {6, 8, sizeof(struct accel_msg_preamble)},
    {2, 3, 4096},
};

union any_message {
    struct accel_msg_request request;
    char bytes[4096];
};

static union any_message message_of(const struct release *release)
{
    union any_message message = {.bytes = {0}};
    message.request = peer_request(ACCEL_MSG_JOIN);
    message.request.preamble.message_version += release->newer_messages;
    message.request.preamble.layout_version += release->newer_layout;
    return message;
}

static void assert_names_both(const char *text, const char *other, const struct release *release)
{
    char theirs[96];
    char ours[96];
    snprintf(theirs, sizeof theirs, "%s has message version %d and layout version %d, but", other,
             ACCEL_MSG_VERSION + release->newer_messages,
             ACCEL_SHM_VERSION + release->newer_layout);
    snprintf(ours, sizeof ours, "has message version %d and layout version %d;", ACCEL_MSG_VERSION,
             ACCEL_SHM_VERSION);
    ck_assert_msg(strstr(text, theirs) && strstr(text, ours), "%s", text);
}

START_TEST(daemon_refuses_a_library_of_another_release)
{
    int memory;
    start_confined_daemon(NULL, NULL);
    union any_message join = message_of(&releases[_i]);
    int socket = peer_connect();
    struct accel_msg_reply reply =
        peer_exchange(socket, &join, releases[_i].message_bytes, &memory);
    ck_assert_int_eq(reply.status, ACCEL_FAILED_PRECONDITION);
    ck_assert_int_lt(memory, 0);
    assert_names_both(reply.text, "the library", &releases[_i]);
    ck_assert_int_eq(peer_ask(socket, ACCEL_MSG_STATS, NULL).stats.members, 0);
}
END_TEST

struct mock_daemon {
    int listener;
    const struct release *release;
};

static void serve_as_other_release(void *argument)
{
    const struct mock_daemon *mock = argument;
    union any_message reply = message_of(mock->release);
    for (union any_message request;;) {
        int client = accept(mock->listener, NULL, NULL);
        require(client >= 0);
        while (recv(client, &request, sizeof request, 0) > 0)
            send(client, &reply, mock->release->message_bytes, MSG_NOSIGNAL);
        close(client);
    }
}

START_TEST(library_refuses_a_daemon_of_another_release)
{
    struct sockaddr_un address = peer_address();
    struct mock_daemon mock = {socket(AF_UNIX, SOCK_SEQPACKET, 0), &releases[_i]};
    ck_assert_int_eq(bind(mock.listener, (struct sockaddr *)&address, sizeof address), 0);
    ck_assert_int_eq(listen(mock.listener, 4), 0);
    pid_t daemon = child_start(serve_as_other_release, &mock);

    assert_null(accel_context_open(TEST_DOMAIN, NULL), ACCEL_FAILED_PRECONDITION, "one release");
    assert_names_both(accel_last_error(), "the daemon", &releases[_i]);
    ck_assert_int_eq(run_program("accelctl", "stat", TEST_DOMAIN, NULL), 1);
    assert_names_both(program_output, "the daemon", &releases[_i]);
    child_kill(daemon);
}
END_TEST

START_TEST(daemon_adopts_no_memory_of_another_layout)
{
    const struct accel_shm_header header = {ACCEL_SHM_MAGIC, .version = ACCEL_SHM_VERSION + 1};
    int memory = memfd_create("other", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    ck_assert_int_eq(write(memory, &header, sizeof header), sizeof header);
    ck_assert_int_eq(fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK), 0);
    start_confined_daemon(NULL, NULL);
    struct accel_msg_reply reply =
        peer_ask_with(peer_connect(), peer_request(ACCEL_MSG_RESUME), memory, 1);
    ck_assert_int_eq(reply.status, ACCEL_FAILED_PRECONDITION);
    ck_assert_msg(strstr(reply.text, "memory has layout version"), "%s", reply.text);
}
END_TEST

/* Each leader finds the other's version one higher than its own. */
static void meet_another_release(struct rank *rank)
{
    pthread_mutex_lock(&wires_lock);
    wires[0][1].skew = wires[1][0].skew = 1;
    pthread_mutex_unlock(&wires_lock);
    require(accel_group_barrier(rank->group, PATIENCE) != ACCEL_OK);
    require_error(ACCEL_FAILED_PRECONDITION, "has version 2 of the messages between hosts");
}

START_TEST(hosts_of_different_releases_refuse_each_other)
{
    run_ranks("0101", meet_another_release);
}
END_TEST

/* A file of one call, as release 0.1 wrote it. These bytes must never change. */
struct first_events {
    char magic[16];
    uint32_t pid;
    char program[108];
    uint32_t first_stamp, thread;
    int64_t begin_ns, end_ns;
    uint64_t value;
    uint8_t kind, status;
    char op[30], detail[60];
    uint32_t last_stamp;
};

static const struct first_events first_events = {
    "accel events 1\n", 77, "old", 1, 78, 5000, 8000, 0, 1, 0, "matmul", "", 1};

START_TEST(events_of_the_first_release_are_read)
{
    write_file("old.events", &first_events, sizeof first_events);
    assert_prints(0, "", "timeline", ".", "trace.json");
    json_t *trace = json_load_file("trace.json", 0, NULL);
    const json_t *events = json_object_get(trace, "traceEvents");
    const char *name;
    int pid, thread;
    double duration;
    ck_assert_int_eq(json_unpack(json_array_get(events, json_array_size(events) - 1),
                                 "{ss si si sF}", "name", &name, "pid", &pid, "tid", &thread, "dur",
                                 &duration),
                     0);
    ck_assert_str_eq(name, "matmul");
    ck_assert(pid == 77 && thread == 78 && duration == 3);
    json_decref(trace);
}
END_TEST

START_TEST(events_of_a_later_release_are_refused)
{
    struct first_events later = first_events;
    snprintf(later.magic, sizeof later.magic, "accel events 9\n");
    write_file("later.events", &later, sizeof later);
    assert_prints(1, "format of a later release than accel " ACCEL_VERSION, "timeline", ".",
                  "trace.json");
}
END_TEST

Suite *test_suite(void)
{
    enum { RELEASES = sizeof releases / sizeof *releases };
    Suite *suite = suite_create("compatibility");
    TCase *tests = test_case_bare(suite, "daemon");
    tcase_add_loop_test(tests, daemon_refuses_a_library_of_another_release, 0, RELEASES);
    tcase_add_loop_test(tests, library_refuses_a_daemon_of_another_release, 0, RELEASES);
    tcase_add_test(tests, daemon_adopts_no_memory_of_another_layout);
    tcase_add_test(test_case(suite, "hosts"), hosts_of_different_releases_refuse_each_other);
    tests = test_case_in_folder(suite, "files");
    tcase_add_test(tests, events_of_the_first_release_are_read);
    tcase_add_test(tests, events_of_a_later_release_are_refused);
    return suite;
}
