/* Kills at random moments: of workers and their daemon, and of clients that hold much memory.
 *
 * KILLS is the length of the soak. SEED fixes each process's choices, but not how they interleave.
 */
#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/crash/oversight.h"
#include "tests/crash/worker.h"

const bool suite_runs_on_gpu = true;

enum {
    WORKERS = 8,
    DAEMONS_SHARE = 10, /* one kill in so many */
    LONGEST_PAUSE_NS = 8000000,
    KILLS_PER_ROLL_CALL = 16,
    KILLS_PER_CHECK = 256,
};

struct soak {
    uint64_t random;
    struct worker *workers;
    pid_t pids[WORKERS];
    uint64_t worker_kills;
    uint64_t daemon_kills;
};

static uint64_t turns_of(const struct soak *soak, size_t worker)
{
    return atomic_load_explicit(&soak->workers[worker].turns, memory_order_relaxed);
}

static void start_worker(struct soak *soak, size_t worker)
{
    soak->workers[worker].seed = random_next(&soak->random);
    atomic_store_explicit(&soak->workers[worker].turns, 0, memory_order_relaxed);
    soak->pids[worker] = child_start(worker_run, &soak->workers[worker]);
}

/* The domain's values last only while the daemon or some member does. */
static bool has_other_member(const struct soak *soak, size_t besides)
{
    reap_orphans();
    for (size_t i = 0; i < WORKERS; i++)
        if (i != besides && turns_of(soak, i) > 0)
            return true;
    return false;
}

static void kill_at_random(struct soak *soak)
{
    /* A GPU segment that no living member has mapped dies with the daemon, and its values too. */
    bool picks_daemon = random_below(&soak->random, DAEMONS_SHARE) == 0 && !on_gpu;
    size_t worker = random_below(&soak->random, WORKERS);
    await(has_other_member(soak, worker));
    pid_t pid = picks_daemon ? (pid_t)domain_usage().daemon_pid : soak->pids[worker];
    long pause_ns = (long)random_below(&soak->random, LONGEST_PAUSE_NS);
    nanosleep(&(struct timespec){.tv_nsec = pause_ns}, NULL);
    kill_and_reap(pid);
    if (picks_daemon) {
        soak->daemon_kills++;
    } else {
        soak->worker_kills++;
        start_worker(soak, worker);
    }
}

static bool has_passed(const struct soak *soak, size_t worker, uint64_t turns)
{
    reap_orphans();
    return turns_of(soak, worker) > turns;
}

/* Without this, the next kill would hide a worker that hangs. */
static void call_roll(const struct soak *soak)
{
    uint64_t turns[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        turns[i] = turns_of(soak, i);
    for (size_t i = 0; i < WORKERS; i++)
        await(has_passed(soak, i, turns[i]));
}

static bool has_members(uint64_t members)
{
    reap_orphans();
    return domain_usage().members == members;
}

static void require_nothing_left(void)
{
    await(domain_usage().tensors == 0 &&
          domain_usage().bytes_used + domain_usage().gpu_bytes_used == 0);
    require(domain_usage().channels == 0 && domain_usage().variables == 0);
    require(domain_check_counts() == 0);
    await(domain_usage().bytes_reserved + domain_usage().gpu_bytes_reserved == 0);
}

static void print_figures(const struct soak *soak, uint64_t lost, int64_t duration)
{
    uint64_t operations = 0, received = 0, forks = 0;
    for (size_t i = 0; i < WORKERS; i++) {
        operations += soak->workers[i].operations;
        received += soak->workers[i].received;
        forks += soak->workers[i].forks;
    }
    printf("soak: killed %" PRIu64 " workers and %" PRIu64 " daemons in %.0f s; %" PRIu64
           " operations, %" PRIu64 " forks, %" PRIu64 " messages received, %" PRIu64
           " in the hands of the killed\n",
           soak->worker_kills, soak->daemon_kills, (double)duration / SECONDS, operations, forks,
           received, lost);
    fflush(stdout);
}

START_TEST(random_work_survives_random_kills)
{
    struct soak soak = {setting("SEED", 1),
                        .workers = shared_bytes(sizeof(struct worker[WORKERS]))};
    uint64_t kills = setting("KILLS", SCALED(300, 32));
    int64_t began = monotonic_ns();
    adopt_orphans();
    ledger_create();
    child_join(child_start(workplace_set_up, NULL));
    for (size_t i = 0; i < WORKERS; i++)
        start_worker(&soak, i);
    for (uint64_t done = 1; done <= kills; done++) {
        kill_at_random(&soak);
        if (done % KILLS_PER_ROLL_CALL == 0)
            call_roll(&soak);
        if (done % KILLS_PER_CHECK == 0)
            domain_check_counts();
    }
    call_roll(&soak);
    for (size_t i = 0; i < WORKERS; i++)
        kill_and_reap(soak.pids[i]);
    await(has_members(0));
    workplace_clear();
    require_nothing_left();
    accel_context_close(context);

    uint64_t lost = ledger_unclaimed(0, PARCEL_MESSAGE);
    ck_assert_uint_le(lost, (soak.worker_kills + WORKERS) * WORKER_THREADS);
    print_figures(&soak, lost, monotonic_ns() - began);
}
END_TEST

enum { CLIENTS = 200, LAST_CLIENTS = 4, CLIENT_BYTES = 32 << 20 };

static void hold_memory(void *ready)
{
    join_domain();
    require(accel_tensor_zeros(cpu, ACCEL_UINT8, SHAPE(CLIENT_BYTES)));
    atomic_store((atomic_bool *)ready, true); /* pairs with start_client() */
    sleep_until_killed();
}

static pid_t start_client(atomic_bool *ready)
{
    atomic_store(ready, false);
    pid_t client = child_start(hold_memory, ready);
    await(atomic_load(ready));
    return client;
}

/* A descriptor that becomes readable when the kernel frees the daemon's memfd, with all its pages.
 * Unlike a descriptor of that file, it does not keep it. */
static int watch_memory_of(pid_t daemon)
{
    char path[PATH_MAX];
    int watcher = inotify_init1(IN_CLOEXEC);
    int watches = 0;
    snprintf(path, sizeof path, "/proc/%d/fd", (int)daemon);
    DIR *folder = opendir(path);
    require(watcher >= 0 && folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char target[64] = "";
        snprintf(path, sizeof path, "/proc/%d/fd/%s", (int)daemon, entry->d_name);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "memfd:accel"))
            watches += inotify_add_watch(watcher, path, IN_DELETE_SELF) >= 0;
    }
    closedir(folder);
    require(watches > 0);
    return watcher;
}

START_TEST(killed_clients_leave_no_memory)
{
    atomic_bool *ready = shared_bytes(sizeof *ready);
    pid_t daemon = start_daemon_by_hand();
    ck_assert_uint_eq(domain_usage().daemon_pid, daemon);
    for (int i = 0; i < CLIENTS; i++) {
        pid_t client = start_client(ready);
        ck_assert_uint_eq(domain_usage().bytes_used, CLIENT_BYTES);
        kill_and_reap(client);
        await(domain_usage().bytes_used == 0 && domain_usage().tensors == 0);
        ck_assert_uint_le(domain_usage().bytes_reserved, CLIENT_BYTES);
    }

    pid_t clients[LAST_CLIENTS];
    for (int i = 0; i < LAST_CLIENTS; i++)
        clients[i] = start_client(ready);
    int freed = watch_memory_of(daemon);
    /* Stopped first, so that none of them starts another daemon in between. */
    for (int i = 0; i < LAST_CLIENTS; i++)
        ck_assert(kill(clients[i], SIGSTOP) == 0 && waitpid(clients[i], NULL, WUNTRACED) > 0);
    kill_and_reap(daemon);
    ck_assert(!is_readable(freed, 0));
    for (int i = 0; i < LAST_CLIENTS; i++)
        kill_and_reap(clients[i]);
    ck_assert(is_readable(freed, PATIENCE / MILLISECONDS));
    close(freed);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("soak");
    TCase *soak = test_case_bare(suite, "soak");
    tcase_set_timeout(soak, 0); /* each wait has a limit of its own */
    tcase_add_test(soak, random_work_survives_random_kills);
    if (!on_gpu)
        tcase_add_test(test_case_bare(suite, "leaks"), killed_clients_leave_no_memory);
    return suite;
}
