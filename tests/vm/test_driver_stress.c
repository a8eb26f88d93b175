/* Unprivileged processes make random calls on one memfd and on their own, and are killed at random.
 * STRESS_SEED and STRESS_KILLS vary it. */
#include <stdatomic.h>
#include <sys/resource.h>

#include "tests/vm/raw_driver.h"

enum { WORKERS = 4, HELD = 8, LIMIT = 256, MOST_COOKIES = 1 << 22 };

/* Around the end of a huge page. */
enum { LOWEST = 400, SPREAD = 224 };

static struct tally {
    atomic_uint calls;
    atomic_uint cookies;
    bool is_exported[MOST_COOKIES];
    bool is_released[MOST_COOKIES];
} * tally;

struct worker {
    uint64_t seed;
    struct memory own;
    int held[HELD];
};

static void hold(struct worker *worker, int fd)
{
    int *slot = &worker->held[random_below(&worker->seed, HELD)];
    if (*slot > 0)
        close(*slot);
    *slot = fd;
}

static void export_counted(struct worker *worker, struct memory target, uint64_t first,
                           uint64_t count)
{
    uint32_t cookie = atomic_fetch_add(&tally->cookies, 1);
    require(cookie < MOST_COOKIES);
    int fd = export_pages(target, first, count, cookie, (uint32_t)random_below(&worker->seed, 2));
    require(fd >= 0 || fd == -EDQUOT || fd == -EFAULT); /* a punch may come in between */
    tally->is_exported[cookie] = fd >= 0 && target.fd == memory.fd;
    hold(worker, fd);
}

static void read_through_export(struct worker *worker)
{
    int fd = worker->held[random_below(&worker->seed, HELD)];
    if (fd <= 0)
        return;
    volatile char *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    require(page != MAP_FAILED);
    (void)*page;
    munmap((void *)page, PAGE);
}

/* Any ioctl, with each word something that is nearly right. It must only not hurt the kernel. */
static void talk_nonsense(struct worker *worker)
{
    const unsigned long requests[] = {
        ACCELMEM_ATTACH,    ACCELMEM_PIN,          ACCELMEM_UNPIN,       ACCELMEM_EXPORT,
        ACCELMEM_LIST_PINS, ACCELMEM_LIST_EXPORTS, ACCELMEM_ACKNOWLEDGE, ACCELMEM_INFO};
    const uint64_t base = (uintptr_t)worker->own.base;
    const uint64_t words[] = {0,     0,    0,           0,          1,          PAGE,
                              -PAGE, base, base + PAGE, FILE_BYTES, 1ULL << 63, UINT64_MAX};
    for (int i = 0; i < 16; i++) {
        uint64_t argument[8];
        for (int word = 0; word < 8; word++)
            argument[word] = words[random_below(&worker->seed, sizeof words / sizeof *words)];
        int result = ioctl(worker->own.device, requests[random_below(&worker->seed, 8)], argument);
        if (result > 0)
            hold(worker, result);
    }
}

static void take_step(struct worker *worker)
{
    struct memory target = random_below(&worker->seed, 4) ? memory : worker->own;
    uint64_t first = LOWEST + random_below(&worker->seed, SPREAD);
    uint64_t count = 1 + random_below(&worker->seed, 24);
    struct accelmem_entry entries[8];
    uint64_t choice = random_below(&worker->seed, 32);
    if (choice < 7) {
        int result = pin(target, first, count);
        require(result == 0 || result == -EDQUOT || result == -EFAULT);
    } else if (choice < 14) {
        require(unpin(target, first, 2 * count) == 0);
    } else if (choice < 22) {
        export_counted(worker, target, first, count);
    } else if (choice < 24) {
        read_through_export(worker);
    } else if (choice < 25) {
        punch(target, first, count);
    } else if (choice < 27) {
        require(call(target.device, LIST_PINS, list, 0, (uintptr_t)entries, .capacity = 8) == 0);
        require(call(target.device, LIST_EXPORTS, list, 0, (uintptr_t)entries, .capacity = 8) == 0);
    } else if (choice < 28) {
        close(attach_to(target.fd));
    } else if (choice < 29) {
        memory_close(&worker->own);
        worker->own = memory_new();
    } else {
        talk_nonsense(worker);
    }
}

static void work(void *seed)
{
    require(limit_resource(RLIMIT_MEMLOCK, LIMIT * PAGE) && become_first_user());
    struct worker worker = {.seed = *(uint64_t *)seed, .own = memory_new()};
    for (;;) {
        take_step(&worker);
        atomic_fetch_add(&tally->calls, 1);
    }
}

static void consume_releases(const struct accelmem_ring *ring)
{
    uint64_t head = head_of(ring);
    for (uint64_t next = ring->tail; next < head; next++) {
        uint64_t cookie = ring->entries[next % ACCELMEM_RING_ENTRIES].cookie;
        require(cookie < MOST_COOKIES && !tally->is_released[cookie]);
        tally->is_released[cookie] = true;
    }
    require(acknowledge(memory.device, head) == 0);
}

static void expect_no_charge(void *unused)
{
    (void)unused;
    require(become_first_user() && charged_pages() == 0);
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static void kill_workers_at_random(const struct accelmem_ring *ring)
{
    uint64_t seed = setting("STRESS_SEED", 1);
    pid_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        workers[i] = child_start(work, &(uint64_t){random_next(&seed)});
    for (uint64_t kills = setting("STRESS_KILLS", 40); kills > 0; kills--) {
        unsigned enough = atomic_load(&tally->calls) + (unsigned)random_below(&seed, 150);
        assert_eventually(atomic_load(&tally->calls) >= enough);
        if (random_below(&seed, 4) == 0)
            consume_releases(ring);
        pid_t *victim = &workers[random_below(&seed, WORKERS)];
        child_kill(*victim);
        *victim = child_start(work, &(uint64_t){random_next(&seed)});
    }
    for (int i = 0; i < WORKERS; i++)
        child_kill(workers[i]);
}

START_TEST(random_calls_and_kills_leak_nothing_and_lose_no_release)
{
    tally = mmap(NULL, sizeof *tally, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(tally != MAP_FAILED);
    make_huge(memory.base);
    const struct accelmem_ring *ring = map_ring(memory.device);
    kill_workers_at_random(ring);

    assert_eventually(info_of(memory.device).live_exports == 0);
    while (is_readable(memory.device, 0))
        consume_releases(ring);
    unsigned exported = 0;
    for (unsigned cookie = 0; cookie < tally->cookies; cookie++) {
        require(tally->is_released[cookie] || !tally->is_exported[cookie]);
        exported += tally->is_exported[cookie];
    }
    ck_assert_uint_gt(exported, 0);
    printf("%u random steps; each of %u exports was released once\n", tally->calls, exported);
    fflush(stdout);

    unmap_ring(ring);
    close_memory();
    child_join(child_start(expect_no_charge, NULL));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("driver: stress");
    tcase_add_test(driver_case(suite, "stress"),
                   random_calls_and_kills_leak_nothing_and_lose_no_release);
    return suite;
}
