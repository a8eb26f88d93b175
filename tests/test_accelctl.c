/* accelctl's commands, as a user or a script runs them. */
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/members.h"
#include "tests/support/peer.h"

/* What accelctl --json prints, valid until the next use. */
#define json_from(status, ...)                                                                     \
    (parsed_output(run_program("accelctl", "--json", __VA_ARGS__, NULL), status))

static json_t *parsed_output(int status, int expected_status)
{
    static json_t *parsed;
    json_decref(parsed);
    /* After a failure, the complaint follows. */
    parsed = json_loads(program_output, status == 0 ? 0 : JSON_DISABLE_EOF_CHECK, NULL);
    ck_assert_msg(status == expected_status && parsed, "status %d: %s", status, program_output);
    return parsed;
}

static json_int_t integer_in(const json_t *object, const char *key)
{
    ck_assert_msg(json_is_integer(json_object_get(object, key)), "%s: %s", key, program_output);
    return json_integer_value(json_object_get(object, key));
}

static const char *text_in(const json_t *object, const char *key)
{
    ck_assert_msg(json_is_string(json_object_get(object, key)), "%s: %s", key, program_output);
    return json_string_value(json_object_get(object, key));
}

static void publish_number(const char *name, int64_t value)
{
    accel_variable *variable = accel_variable_open(context, name);
    assign_number(variable, value);
    accel_variable_close(variable);
}

START_TEST(usage_errors_exit_with_2)
{
    ck_assert_int_eq(run_program("accelctl", NULL), 2);
    ck_assert_ptr_nonnull(strstr(program_output, "Usage: accelctl"));
    assert_prints(2, "no command \"frob\\x1b\"", "frob\x1b");
    assert_prints(2, "Usage: accelctl", "ls", "--frob");
    assert_prints(2, "Usage: accelctl", "ls", "--runtime-dir");
    assert_prints(2, "usage: accelctl ls [DOMAIN]\n", "ls", "one", "two");
    assert_prints(2, "usage: accelctl stat DOMAIN\n", "stat");
    assert_prints(2, "usage: accelctl check DOMAIN\n", "check");
    assert_prints(2, "usage: accelctl rm DOMAIN NAME...\n", "rm", TEST_DOMAIN);
    assert_prints(2, "usage: accelctl stop DOMAIN\n", "stop");
    assert_prints(2, "usage: accelctl doctor\n", "doctor", TEST_DOMAIN);
    assert_prints(0, "doctor", "--help");
    assert_prints(0, "accelctl " ACCEL_VERSION "\n", "--version");
}
END_TEST

START_TEST(missing_domain_is_an_error_and_starts_no_daemon)
{
    static const char *const commands[] = {"ls", "stat", "check", "stop"};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        assert_prints(1, "no daemon serves the domain \"absent\"", commands[i], "absent");
        assert_prints(1, "is invalid", commands[i], "a/b");
    }
    assert_prints(1, "no daemon serves", "rm", "absent", "name");
    ck_assert_uint_eq(json_array_size(json_from(0, "ls")), 0);
    assert_prints(0, "[]\n", "ls", "--json", "--runtime-dir", runtime_path("missing"));
    ck_assert_int_eq(folder_entries(runtime_path("")), 0);
}
END_TEST

START_TEST(ls_lists_running_domains_in_order)
{
    child_kill(start_confined_daemon(NULL, NULL)); /* leaves its socket behind */
    accel_context *second = accel_context_open("second", NULL);
    accel_context *first = accel_context_open("first", NULL);
    accel_tensor *tensor = number(accel_device_current(second), 1);
    json_t *domains = json_from(0, "ls");
    ck_assert_uint_eq(json_array_size(domains), 2);
    ck_assert_str_eq(text_in(json_array_get(domains, 0), "name"), "first");
    ck_assert_str_eq(text_in(json_array_get(domains, 1), "name"), "second");
    ck_assert_int_eq(integer_in(json_array_get(domains, 1), "tensors"), 1);
    ck_assert_int_eq(integer_in(json_array_get(domains, 1), "daemon_pid"),
                     stats_of(second).daemon_pid);
    assert_prints(0, "second                          1          1     64 bytes        2 MiB\n",
                  "ls");
    accel_tensor_release(tensor);
    accel_context_close(first);
    accel_context_close(second);
}
END_TEST

START_TEST(looking_at_a_new_domain_does_not_settle_its_quota)
{
    start_confined_daemon(NULL, NULL);
    ck_assert_int_eq(integer_in(json_from(0, "stat", TEST_DOMAIN), "members"), 0);
    context = open_with(.quota_bytes = 8 * MIB);
    ck_assert_msg(context, "%s", accel_last_error());
    ck_assert_int_eq(integer_in(json_from(0, "stat", TEST_DOMAIN), "quota_bytes"), 8 * MIB);
    accel_context_close(context);
}
END_TEST

START_TEST(largest_quota_is_not_negative_in_json)
{
    context = open_with(.quota_bytes = UINT64_MAX);
    ck_assert_int_gt(integer_in(json_from(0, "stat", TEST_DOMAIN), "quota_bytes"), 0);
    accel_context_close(context);
}
END_TEST

START_TEST(stop_ends_the_domain_and_members_keep_their_tensors)
{
    join_domain();
    publish_number("weights", 1);
    accel_tensor *held = patterned(5, 1000);
    accel_channel *in = channel_named("queue", ACCEL_RECV);
    pid_t daemon = (pid_t)stats_of(context).daemon_pid;
    ck_assert_int_eq(run_program("accelctl", "stop", TEST_DOMAIN, NULL), 0);
    ck_assert_str_eq(program_output, "");
    ck_assert_int_eq(folder_entries(runtime_path("")), 0);
    assert_eventually(process_has_ended(daemon));
    assert_null(accel_channel_recv(in, PATIENCE), ACCEL_UNAVAILABLE, "stopped");
    ck_assert(has_pattern(held));
    accel_channel_close(in);
    accel_tensor_release(held);
    accel_context_close(context);

    join_domain();
    ck_assert_uint_eq(stats_of(context).variables, 0);
    accel_context_close(context);
}
END_TEST

START_TEST(stat_agrees_with_the_library)
{
    accel_tensor *tensor = patterned(1, 1024);
    accel_domain_stats expected = stats_of(context);
    json_t *stats = json_from(0, "stat", TEST_DOMAIN);
    ck_assert_int_eq(integer_in(stats, "members"), 1);
    ck_assert_int_eq(integer_in(stats, "tensors"), 1);
    ck_assert_int_eq(integer_in(stats, "bytes_used"), 8192);
    ck_assert_int_eq(integer_in(stats, "bytes_reserved"), expected.bytes_reserved);
    ck_assert_int_eq(integer_in(stats, "bytes_locked"), expected.bytes_locked);
    ck_assert_int_eq(integer_in(stats, "bytes_huge"), expected.bytes_huge);
    ck_assert_int_eq(integer_in(stats, "bytes_control"), expected.bytes_control);
    ck_assert_int_eq(integer_in(stats, "daemon_pid"), expected.daemon_pid);
    ck_assert_int_eq(integer_in(stats, "quota_bytes"), 0);
    assert_prints(0, "bytes_used         8 KiB\n", "stat", TEST_DOMAIN);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(ls_describes_channels_and_variables)
{
    ck_assert_uint_eq(json_array_size(json_from(0, "ls", TEST_DOMAIN)), 0);
    accel_channel *out =
        channel_with("queue", ACCEL_SEND, .capacity = 2, .overflow = ACCEL_OVERFLOW_DROP_OLDEST);
    accel_variable *unassigned = accel_variable_open(context, "unassigned");
    for (int i = 0; i < 5; i++) {
        give_number(out, i);
        publish_number("weights", i);
    }
    assert_prints(0,
                  "[{\"name\": \"queue\", \"kind\": \"channel\", \"broadcast\": false, \"length\": "
                  "2, \"capacity\": 2, "
                  "\"dropped\": 3, \"senders\": 1, \"receivers\": 0}, "
                  "{\"name\": \"unassigned\", \"kind\": \"variable\", \"assigned\": false, "
                  "\"version\": 0, \"handles\": 1}, "
                  "{\"name\": \"weights\", \"kind\": \"variable\", \"assigned\": true, "
                  "\"version\": 5, \"handles\": 0}]\n",
                  "ls", TEST_DOMAIN, "--json");
    assert_prints(0,
                  "queue                    channel   2 of 2 queued, 3 dropped; senders: 1, "
                  "receivers: 0\n"
                  "unassigned               variable  unassigned, version 0; handles: 1\n"
                  "weights                  variable  version 5; handles: 0\n",
                  "ls", TEST_DOMAIN);
    accel_variable_close(unassigned);
    accel_channel_close(out);
    assert_prints(0, "", "rm", TEST_DOMAIN, "queue", "weights");
}
END_TEST

START_TEST(ls_says_how_many_of_a_groups_ranks_have_come)
{
    accel_group *first = accel_group_open(context, "g", 0, 3);
    accel_group *last = accel_group_open(context, "g", 2, 3);
    assert_prints(0, "[{\"name\": \"g\", \"kind\": \"group\", \"size\": 3, \"ranks\": 2}]\n", "ls",
                  TEST_DOMAIN, "--json");
    accel_group_close(first);
    accel_group_close(last);
}
END_TEST

#define REPLACED "\xef\xbf\xbd"

static const struct odd_name {
    const char *name;
    const char *in_json;
    const char *in_text;
} odd_names[] = {
    {"größe/重み 🙂", "größe/重み 🙂", "größe/重み 🙂               variable"},
    {"\"it's\" \\ %s%n", "\"it's\" \\ %s%n", "\"it's\" \\ %s%n "},
    {"--json", "--json", "--json "},
    {"\xff-\xc3", REPLACED "-" REPLACED, "\\xff-\\xc3 "},
    {"\xed\xa0\x80", REPLACED REPLACED REPLACED, "\\xed\\xa0\\x80 "}, /* a surrogate */
    {"\xc2\x9bm", "\xc2\x9bm", "\\xc2\\x9bm "},                       /* a terminal's command */
};

START_TEST(odd_names_are_listed_safely_and_can_be_removed)
{
    const struct odd_name *odd = &odd_names[_i];
    publish_number(odd->name, 1);
    json_t *names = json_from(0, "ls", TEST_DOMAIN);
    ck_assert_str_eq(text_in(json_array_get(names, 0), "name"), odd->in_json);
    assert_prints(0, odd->in_text, "ls", TEST_DOMAIN);
    assert_prints(0, "", "rm", TEST_DOMAIN, "--", odd->name);
    ck_assert_uint_eq(stats_of(context).variables, 0);
}
END_TEST

START_TEST(longest_invalid_name_is_listed_whole)
{
    char name[256] = "";
    memset(name, 0xff, sizeof name - 1);
    publish_number(name, 1);
    json_t *names = json_from(0, "ls", TEST_DOMAIN);
    ck_assert_uint_eq(strlen(text_in(json_array_get(names, 0), "name")), 255 * strlen(REPLACED));
    assert_prints(0, "", "rm", TEST_DOMAIN, name);
}
END_TEST

START_TEST(rm_empties_open_names_and_spares_what_members_hold)
{
    accel_variable *variable = accel_variable_open(context, "weights");
    accel_channel *loop = channel_named("loop", ACCEL_SEND | ACCEL_RECV);
    assign_number(variable, 7);
    give_number(loop, 1);
    accel_tensor *held = accel_variable_read(variable, NULL);
    assert_prints(1, "control character", "rm", TEST_DOMAIN, "weights", "bad\n");
    assert_prints(1, "no channel or variable \"absent\"", "rm", TEST_DOMAIN, "absent", "weights");
    ck_assert_int_eq(read_number(variable), 7);

    assert_prints(0, "", "rm", TEST_DOMAIN, "weights", "loop");
    assert_null(accel_variable_read(variable, NULL), ACCEL_FAILED_PRECONDITION, "");
    ck_assert_int_eq(number_in(held), 7);
    ck_assert_uint_eq(stats_of(context).tensors, 1);
    give_number(loop, 2);
    ck_assert_int_eq(receive_number(loop), 2);
    accel_tensor_release(held);
    accel_channel_close(loop);
    accel_variable_close(variable);
}
END_TEST

/* The state of the domain's only live record, through a mapping of the test's own. */
static _Atomic uint64_t *only_live_state(void)
{
    int memory;
    peer_join(&memory);
    char *base =
        mmap(NULL, accel_shm_offset(ACCEL_SHM_HEAP), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    require(base != MAP_FAILED);
    const struct accel_shm_header *header = (const void *)base;
    struct accel_shm_record *record = (void *)(base + accel_shm_offset(ACCEL_SHM_RECORDS));
    const struct accel_shm_record *end =
        record + header->extent[ACCEL_SHM_RECORDS] / sizeof *record;
    while (!(record->state & ACCEL_SHM_USED))
        require(++record < end);
    return &record->state;
}

static const struct damage {
    uint64_t state; /* instead of a count of 2 */
    const char *verdict;
} damages[] = {
    {ACCEL_SHM_USED | 3, "too_high"},
    {ACCEL_SHM_USED | 1, "too_low"},
    {ACCEL_SHM_USED, "too_low"},
    {0, "too_low"},
};

START_TEST(check_finds_and_corrects_a_damaged_count)
{
    publish_number("weights", 7);
    accel_variable *variable = accel_variable_open(context, "weights");
    accel_tensor *held = accel_variable_read(variable, NULL);
    accel_variable_close(variable);
    assert_prints(0, "matched            1\ntoo_high           0\ntoo_low            0\n", "check",
                  TEST_DOMAIN);

    _Atomic uint64_t *state = only_live_state();
    *state = damages[_i].state;
    json_t *found = json_from(1, "check", TEST_DOMAIN);
    ck_assert_int_eq(integer_in(found, damages[_i].verdict), 1);
    ck_assert_int_eq(integer_in(found, "too_high") + integer_in(found, "too_low"), 1);
    ck_assert_ptr_nonnull(strstr(program_output, "have been corrected"));
    ck_assert_uint_eq(*state, ACCEL_SHM_USED | 2);
    ck_assert_int_eq(integer_in(json_from(0, "check", TEST_DOMAIN), "matched"), 1);
    accel_tensor_release(held);
    assert_prints(0, "", "rm", TEST_DOMAIN, "weights");
}
END_TEST

static const char *status_of(const json_t *report, const char *subject)
{
    return text_in(json_object_get(report, subject), "status");
}

static void assert_finding(const json_t *report, const char *subject, const char *status,
                           const char *detail, const char *docker_remedy)
{
    const json_t *finding = json_object_get(report, subject);
    const json_t *remedy = json_object_get(finding, "remedy");
    ck_assert_str_eq(status_of(report, subject), status);
    ck_assert_msg(strstr(text_in(finding, "detail"), detail), "%s", text_in(finding, "detail"));
    ck_assert(json_is_null(remedy) == !docker_remedy);
    ck_assert(!docker_remedy || (strstr(text_in(remedy, "docker"), docker_remedy) &&
                                 *text_in(remedy, "shell") && *text_in(remedy, "systemd")));
}

static bool is_granted(const json_t *report, const char *subject)
{
    return strcmp(status_of(report, subject), "ok") == 0;
}

START_TEST(doctor_agrees_with_what_a_domain_gets)
{
    accel_tensor *tensor = patterned(1, 2 * MIB);
    unsigned flags = accel_tensor_storage_flags(tensor);
    json_t *report = json_from(0, "doctor");
    ck_assert(!is_granted(report, "pinning") || (flags & ACCEL_STORAGE_LOCKED));
    ck_assert(!is_granted(report, "placement") || (flags & ACCEL_STORAGE_BOUND));
    ck_assert(is_granted(report, "huge_pages") || !(flags & ACCEL_STORAGE_HUGE_PAGES));
    assert_finding(report, "runtime_folder", "ok", "is safe to use", NULL);
    assert_finding(report, "shared_memory", "ok", "can be mapped", NULL);
    if (access("/sys/module/accelmem", F_OK) != 0)
        assert_finding(report, "kernel_module", "unused", "accelmem is not loaded", NULL);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(doctor_judges_the_runtime_folder_and_changes_nothing)
{
    json_t *report = json_from(0, "doctor", "--runtime-dir", runtime_path("new \xff"));
    assert_finding(report, "runtime_folder", "ok", "new " REPLACED " will be created", NULL);
    report = json_from(1, "doctor", "--runtime-dir", runtime_path("missing/new"));
    assert_finding(report, "runtime_folder", "failed", "cannot be created", "ACCEL_RUNTIME_DIR");
    ck_assert_int_eq(chmod(runtime_path(""), 0777), 0);
    assert_prints(1, "runtime_folder  failed   others can write", "doctor");
    assert_prints(1, "\n    shell:   export ACCEL_RUNTIME_DIR=", "doctor");
    ck_assert_int_eq(folder_entries(runtime_path("")), 0);
}
END_TEST

/* As run_program(), for the copy of accelctl in the runtime folder, in a child that first takes
 * `step`. */
static int run_confined(confinement *step, const char *command)
{
    int status = 0;
    skip_unless_permitted(step, "to confine itself");
    prepare_for_first_user();
    int output = memfd_create("output", MFD_CLOEXEC);
    pid_t child = fork();
    if (child == 0) {
        require(dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 && step());
        execl(runtime_path("accelctl"), "accelctl", command, "--json", NULL);
        require(false);
    }
    require(waitpid(child, &status, 0) == child && WIFEXITED(status));
    ssize_t length = pread(output, program_output, sizeof program_output - 1, 0);
    require(length >= 0);
    program_output[length] = '\0';
    return WEXITSTATUS(status);
}

static bool enter_tight_container(void)
{
    return mock_cgroups("0::/\n") && write_text("/sys/fs/cgroup/memory.max", "104857600\n") &&
           limit_resource(RLIMIT_MEMLOCK, 8 * MIB) && limit_resource(RLIMIT_NOFILE, 256) &&
           prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0 && drop_privileges() && refuse_numa_calls();
}

START_TEST(doctor_names_each_limit_of_a_container)
{
    json_t *report = parsed_output(run_confined(enter_tight_container, "doctor"), 0);
    assert_finding(report, "headroom", "limited", "100 MiB has 96 MiB to spare", "--memory");
    assert_finding(report, "pinning", "limited", "only 8 MiB", "--ulimit memlock=-1");
    assert_finding(report, "placement", "limited", "needs mbind", "--cap-add SYS_NICE");
    assert_finding(report, "huge_pages", "limited", "small pages", "on the host");
    assert_finding(report, "descriptors", "limited", "256", "--ulimit nofile=");
}
END_TEST

static bool limit_files_and_pinning(void)
{
    return limit_resource(RLIMIT_FSIZE, 16 * MIB) && limit_resource(RLIMIT_MEMLOCK, 65536) &&
           drop_privileges();
}

START_TEST(doctor_fails_where_no_domain_can_be_made)
{
    json_t *report = parsed_output(run_confined(limit_files_and_pinning, "doctor"), 1);
    assert_finding(report, "shared_memory", "failed", "sparse memory file", "fsize");
    assert_finding(report, "pinning", "limited", "RLIMIT_MEMLOCK is 64 KiB", "memlock");
}
END_TEST

static bool lose_output(void)
{
    return dup2(open("/dev/full", O_WRONLY | O_CLOEXEC), STDOUT_FILENO) >= 0 && drop_privileges();
}

START_TEST(output_that_cannot_be_written_is_a_failure)
{
    ck_assert_int_eq(run_confined(lose_output, "ls"), 1);
    ck_assert_ptr_nonnull(strstr(program_output, "cannot write the output"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("accelctl");
    TCase *tests = test_case_bare(suite, "alone");
    tcase_add_test(tests, usage_errors_exit_with_2);
    tcase_add_test(tests, missing_domain_is_an_error_and_starts_no_daemon);
    tcase_add_test(tests, ls_lists_running_domains_in_order);
    tcase_add_test(tests, looking_at_a_new_domain_does_not_settle_its_quota);
    tcase_add_test(tests, largest_quota_is_not_negative_in_json);
    tcase_add_test(tests, stop_ends_the_domain_and_members_keep_their_tensors);
    tcase_add_test(tests, doctor_judges_the_runtime_folder_and_changes_nothing);
    tcase_add_test(tests, doctor_names_each_limit_of_a_container);
    tcase_add_test(tests, doctor_fails_where_no_domain_can_be_made);
    tcase_add_test(tests, output_that_cannot_be_written_is_a_failure);

    tests = test_case(suite, "with a member");
    tcase_add_test(tests, stat_agrees_with_the_library);
    tcase_add_test(tests, ls_describes_channels_and_variables);
    tcase_add_test(tests, ls_says_how_many_of_a_groups_ranks_have_come);
    tcase_add_loop_test(tests, odd_names_are_listed_safely_and_can_be_removed, 0,
                        sizeof odd_names / sizeof *odd_names);
    tcase_add_test(tests, longest_invalid_name_is_listed_whole);
    tcase_add_test(tests, rm_empties_open_names_and_spares_what_members_hold);
    tcase_add_loop_test(tests, check_finds_and_corrects_a_damaged_count, 0,
                        sizeof damages / sizeof *damages);
    tcase_add_test(tests, doctor_agrees_with_what_a_domain_gets);
    return suite;
}
