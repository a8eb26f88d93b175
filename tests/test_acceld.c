/* The daemon's command line. */
#include <stdlib.h>

#include "tests/support/members.h"

#define assert_daemon_prints(status, words, ...)                                                   \
    ck_assert_msg(run_program("acceld", __VA_ARGS__, NULL) == (status) &&                          \
                      strstr(program_output, words),                                               \
                  "expected status %d and \"%s\", got: %s", status, words, program_output)

static void assert_nothing_started(void)
{
    ck_assert_int_eq(folder_entries(getenv("ACCEL_RUNTIME_DIR")), 0);
}

START_TEST(help_and_version_are_answered_instead_of_serving)
{
    assert_daemon_prints(0, "Usage: acceld [OPTION]... DOMAIN\n", "--help");
    assert_daemon_prints(0, "Usage: acceld", "-h", TEST_DOMAIN);
    assert_daemon_prints(0, "acceld " ACCEL_VERSION "\n", TEST_DOMAIN, "--version");
    assert_nothing_started();
}
END_TEST

START_TEST(usage_errors_name_their_cause_and_exit_with_2)
{
    assert_daemon_prints(2, "see acceld --help", "--frob", TEST_DOMAIN);
    assert_daemon_prints(2, "see acceld --help", TEST_DOMAIN, "--quota");
    assert_daemon_prints(2, "name one domain", "--background");
    assert_daemon_prints(2, "name one domain", "one", "two");
    assert_daemon_prints(2, "\"a/b\"", "a/b");
    assert_daemon_prints(2, "is not a size", "--quota=4MB", TEST_DOMAIN);
    assert_daemon_prints(2, "is not a size", "--quota=-1", TEST_DOMAIN);
    assert_nothing_started();
}
END_TEST

START_TEST(a_group_must_be_a_name_that_exists_or_a_number)
{
    static const char *const groups[] = {"no such group", "", "12x", "-1", "4294967295"};
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++)
        assert_daemon_prints(2, "there is no group", "--group", groups[i], TEST_DOMAIN);
    assert_nothing_started();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("acceld");
    TCase *tests = test_case_bare(suite, "command line");
    tcase_add_test(tests, help_and_version_are_answered_instead_of_serving);
    tcase_add_test(tests, usage_errors_name_their_cause_and_exit_with_2);
    tcase_add_test(tests, a_group_must_be_a_name_that_exists_or_a_number);
    return suite;
}
