/* Runs one suite, and prints its totals for scripts/run-tests.sh. */
#include "tests/support/support.h"

#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/devices.h"
#include "tests/support/peer.h"

enum { TIMEOUT_SECONDS = 120 };

accel_context *context;
const accel_device *cpu;

static char root[] = "/tmp/accel-test-XXXXXX";
static int *skipped; /* shared with the tests' processes, which run one at a time */

static void enter_runtime_folder(void)
{
    if (devices_why_no_gpu())
        skip_test(devices_why_no_gpu());
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/XXXXXX", root);
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(setenv("ACCEL_RUNTIME_DIR", folder, 1), 0);
    /* Under a launcher, as on a cluster, members would take their names from its rank. */
    static const char *const ranks[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
                                        "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof ranks / sizeof ranks[0]; i++)
        unsetenv(ranks[i]);
}

static void open_domain(void)
{
    context = accel_context_open(TEST_DOMAIN, NULL);
    ck_assert_msg(context, "%s", accel_last_error());
    cpu = accel_device_current(context);
}

/* What `accelctl check` does. Starting that costs as much as most tests do. */
static void check_counts(void)
{
    int daemon = peer_connect();
    ck_assert_int_ge(daemon, 0);
    struct accel_msg_reply reply = peer_ask(daemon, ACCEL_MSG_CHECK, NULL);
    close(daemon);
    ck_assert_msg(reply.status == ACCEL_OK, "%s", reply.text);
    ck_assert_uint_eq(reply.check.too_high, 0);
    ck_assert_uint_eq(reply.check.too_low, 0);
}

static void check_and_close_domain(void)
{
    assert_eventually(stats_of(context).tensors == 0);
    assert_eventually(stats_of(context).bytes_used + stats_of(context).gpu_bytes_used == 0);
    check_counts();
    accel_context_close(context);
}

TCase *test_case_bare(Suite *suite, const char *name)
{
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    tcase_add_checked_fixture(tests, enter_runtime_folder, NULL);
    suite_add_tcase(suite, tests);
    return tests;
}

TCase *test_case(Suite *suite, const char *name)
{
    TCase *tests = test_case_bare(suite, name);
    tcase_add_checked_fixture(tests, open_domain, check_and_close_domain);
    return tests;
}

void skip_test(const char *reason)
{
    const char *test = tcase_name(); /* which a fixture runs too early to have */
    printf("skipped: %s: %s\n", test ? test : "a test", reason);
    fflush(stdout);
    ++*skipped;
    _exit(0);
}

/* A domain with queued tensors or assigned variables outlives its test. */
static int stop_daemon(const char *path, const struct stat *info, int type, struct FTW *place)
{
    (void)type;
    const char *suffix = strrchr(path, '.');
    if (!S_ISSOCK(info->st_mode) || !suffix || strcmp(suffix, ".sock") != 0)
        return 0;
    char *folder = strndup(path, (size_t)place->base);
    char *domain = strndup(path + place->base, (size_t)(suffix - path - place->base));
    if (folder && domain && setenv("ACCEL_RUNTIME_DIR", folder, 1) == 0)
        run_program("accelctl", "stop", domain, NULL);
    free(folder);
    free(domain);
    return 0;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place)
{
    (void)info, (void)type, (void)place;
    remove(path);
    return 0;
}

static void run_suite(int *run, int *failed)
{
    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    *run += srunner_ntests_run(runner);
    *failed += srunner_ntests_failed(runner);
    srunner_free(runner);
}

static bool is_wanted(const char *device)
{
    const char *only = getenv("TEST_DEVICE");
    return !only || strcmp(only, device) == 0;
}

int main(void)
{
    skipped =
        mmap(NULL, sizeof *skipped, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    /* Tests that become another user must still reach their own folder. */
    if (skipped == MAP_FAILED || !mkdtemp(root) || chmod(root, 0711) != 0) {
        perror("cannot set the tests up");
        return 1;
    }
    /* accel needs none of hwloc's plugins, and loading them is nearly half of a short test. The
     * suites that are scripts run with them. */
    setenv("HWLOC_PLUGINS_PATH", "/nowhere", false);
    int run = 0;
    int failed = 0;
    if (is_wanted("cpu"))
        run_suite(&run, &failed);
    if (is_wanted("gpu") && devices_has_gpu_run()) {
        printf("On GPU:0:\n");
        fflush(stdout);
        devices_enter_gpu_run();
        run_suite(&run, &failed);
    }
    int passed = run - failed - *skipped;

    nftw(root, stop_daemon, 16, FTW_PHYS);
    nftw(root, remove_entry, 16, FTW_PHYS | FTW_DEPTH);
    printf("suite: %d passed, %d failed, %d skipped\n", passed, failed, *skipped);
    return failed != 0;
}
