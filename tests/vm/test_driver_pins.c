/* What the driver refuses, what a pin holds, and who pays for it. */
#include <numaif.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/vm/raw_driver.h"

enum { FILE_PAGES = FILE_BYTES / PAGE, LIMIT = 64 };

#define assert_refused(error, ...) ck_assert_int_eq(call(__VA_ARGS__), -(error))

static void assert_nothing_held(void)
{
    struct accelmem_info info = info_of(memory.device);
    ck_assert_uint_eq(info.pinned_bytes + info.live_exports + info.released_exports, 0);
    ck_assert_int_le(pins_held(), pins_before);
}

START_TEST(only_a_sealed_writable_memfd_attaches)
{
    int device = open_device();
    const uint32_t version = ACCELMEM_VERSION;
    ck_assert_uint_eq(info_of(device).version, version);
    assert_refused(EPROTONOSUPPORT, device, ATTACH, attach, version + 1, .memfd = memory.fd);
    assert_refused(EINVAL, device, ATTACH, attach, version, .memfd = memory.fd, .flags = 1);
    assert_refused(EINVAL, device, ATTACH, attach, version, .memfd = memory.fd, .reserved = 1);
    assert_refused(EBADF, device, ATTACH, attach, version, .memfd = -1);
    assert_refused(EBADF, device, ATTACH, attach, version, .memfd = reopen(memory.fd, O_PATH));
    const int others[] = {device, memfd_create("unsealed", MFD_ALLOW_SEALING),
                          open(runtime_path("file"), O_RDWR | O_CREAT, 0600)};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        assert_refused(EMEDIUMTYPE, device, ATTACH, attach, version, .memfd = others[i]);
    assert_refused(EACCES, device, ATTACH, attach, version, .memfd = reopen(memory.fd, O_RDONLY));
    assert_refused(EACCES, device, ATTACH, attach, version, .memfd = reopen(memory.fd, O_WRONLY));
    assert_refused(EISCONN, memory.device, ATTACH, attach, version, .memfd = memory.fd);
    closefrom(device);
}
END_TEST

START_TEST(every_ioctl_checks_its_attachment_and_its_pointer)
{
    const unsigned long requests[] = {ACCELMEM_PIN,         ACCELMEM_UNPIN,
                                      ACCELMEM_EXPORT,      ACCELMEM_LIST_PINS,
                                      ACCELMEM_ACKNOWLEDGE, ACCELMEM_LIST_EXPORTS};
    int device = open_device();
    char zeros[64] = {0};
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++) {
        ck_assert_int_eq(result_of(ioctl(device, requests[i], zeros)), -ENOTCONN);
        ck_assert_int_eq(result_of(ioctl(memory.device, requests[i], NULL)), -EFAULT);
        unsigned long resized = requests[i] + (8UL << _IOC_SIZESHIFT);
        ck_assert_int_eq(result_of(ioctl(memory.device, resized, zeros)), -ENOTTY);
    }
    ck_assert_int_eq(result_of(ioctl(device, ACCELMEM_INFO, NULL)), -EFAULT);
    ck_assert_int_eq(result_of(ioctl(device, ACCELMEM_ATTACH, NULL)), -EFAULT);
    ck_assert(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, device, 0) == MAP_FAILED);
    ck_assert(!is_readable(device, 0));
    close(device);
}
END_TEST

START_TEST(unknown_flags_and_reserved_fields_are_refused)
{
    const int device = memory.device;
    for (uint32_t bit = 1; bit != 0; bit <<= 1) {
        assert_refused(EINVAL, device, PIN, pin, MAPPED_PAGES(memory, 0, 1), .flags = bit);
        assert_refused(EINVAL, device, PIN, pin, MAPPED_PAGES(memory, 0, 1), .reserved = bit);
        assert_refused(EINVAL, device, UNPIN, unpin, PAGES(0, 1), .flags = bit);
        assert_refused(EINVAL, device, UNPIN, unpin, PAGES(0, 1), .reserved = bit);
        assert_refused(EINVAL, device, ACKNOWLEDGE, acknowledge, .flags = bit);
        assert_refused(EINVAL, device, ACKNOWLEDGE, acknowledge, .reserved = bit);
        assert_refused(EINVAL, device, LIST_PINS, list, .capacity = 1, .flags = bit);
        assert_refused(EINVAL, device, LIST_EXPORTS, list, .capacity = 1, .reserved = bit);
        assert_refused(EINVAL, device, EXPORT, export, MAPPED_PAGES(memory, 0, 1),
                       .reserved = (uint64_t)bit << 32);
        if (bit > ACCELMEM_EXPORT_SIGNAL)
            ck_assert_int_eq(export_pages(memory, 0, 1, 0, bit), -EINVAL);
    }
    assert_refused(EINVAL, device, LIST_PINS, list, .capacity = 0);
    assert_refused(EINVAL, device, PIN, pin, MAPPED_PAGES(memory, 0, 1), .node = -2);
    assert_refused(EINVAL, device, PIN, pin, MAPPED_PAGES(memory, 0, 1), .node = INT32_MAX);
    assert_refused(EINVAL, device, EXPORT, export, MAPPED_PAGES(memory, 0, 1), .eventfd = 1);
    assert_refused(EBADF, device, EXPORT, export, MAPPED_PAGES(memory, 0, 1),
                   .flags = ACCELMEM_EXPORT_SIGNAL, .eventfd = memory.fd);
    assert_nothing_held();
}
END_TEST

static void assert_neither_pins_nor_exports(int error, uint64_t offset, uint64_t length,
                                            uint64_t address)
{
    assert_refused(error, memory.device, PIN, pin, .offset = offset, .length = length,
                   .address = address, .node = ACCELMEM_NO_NODE);
    assert_refused(error, memory.device, EXPORT, export, .offset = offset, .length = length,
                   .address = address);
}

START_TEST(bad_ranges_are_refused)
{
    const struct {
        uint64_t offset, length;
        int error;
    } ranges[] = {{0, 0, EINVAL},
                  {1, PAGE, EINVAL},
                  {0, PAGE + 1, EINVAL},
                  {FILE_BYTES, PAGE, EINVAL},
                  {PAGE, FILE_BYTES, EINVAL},
                  {0, -PAGE, EINVAL},
                  {1ULL << 63, PAGE, EINVAL},
                  {-PAGE, PAGE, EOVERFLOW},
                  {2 * PAGE, -PAGE, EOVERFLOW}};
    const uint64_t base = (uintptr_t)memory.base;
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
        assert_neither_pins_nor_exports(ranges[i].error, ranges[i].offset, ranges[i].length, base);
        assert_refused(ranges[i].error, memory.device, UNPIN, unpin, .offset = ranges[i].offset,
                       .length = ranges[i].length);
    }
    assert_neither_pins_nor_exports(EINVAL, 0, PAGE, base + 1);
    assert_neither_pins_nor_exports(EOVERFLOW, 0, 2 * PAGE, -PAGE);
    ck_assert_int_eq(ftruncate(memory.fd, 2 * ACCELMEM_MAX_LENGTH), 0);
    assert_neither_pins_nor_exports(E2BIG, 0, ACCELMEM_MAX_LENGTH + PAGE, base);
    assert_nothing_held();
}
END_TEST

START_TEST(the_address_must_map_that_range_of_that_file)
{
    struct memory other = memory_new();
    void *wrong[] = {NULL,
                     memory.base + PAGE,
                     other.base,
                     mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                     mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, memory.fd, 0),
                     mmap(NULL, PAGE, PROT_READ, MAP_SHARED, memory.fd, 0)};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_neither_pins_nor_exports(EFAULT, 0, PAGE, (uintptr_t)wrong[i]);
    ck_assert(munmap(wrong[4], PAGE) == 0 && munmap(wrong[5], PAGE) == 0);
    memory_close(&other);

    uint64_t charged = charged_pages();
    ck_assert_int_eq(mprotect(memory.base + 7 * PAGE, PAGE, PROT_NONE), 0);
    assert_neither_pins_nor_exports(EFAULT, 0, 8 * PAGE, (uintptr_t)memory.base);
    ck_assert_uint_le(charged_pages(), charged);
    assert_nothing_held();
}
END_TEST

START_TEST(a_result_that_cannot_be_delivered_changes_nothing)
{
    struct {
        struct accelmem_pin pin;
        struct accelmem_export export;
    } *requests = mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    requests->pin = (struct accelmem_pin){MAPPED_PAGES(memory, 0, 4), .node = ACCELMEM_NO_NODE};
    requests->export = (struct accelmem_export){MAPPED_PAGES(memory, 0, 4)};
    ck_assert_int_eq(mprotect(requests, PAGE, PROT_READ), 0);
    ck_assert_int_eq(result_of(ioctl(memory.device, ACCELMEM_PIN, &requests->pin)), -EFAULT);
    ck_assert_int_eq(result_of(ioctl(memory.device, ACCELMEM_EXPORT, &requests->export)), -EFAULT);

    struct rlimit files;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max}), 0);
    int exported = export_pages(memory, 0, 4, 0, 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &files), 0);
    ck_assert_int_eq(exported, -EMFILE);
    assert_nothing_held();
}
END_TEST

static void place(uint64_t first, uint64_t count, int node)
{
    unsigned long nodes = 1UL << node;
    ck_assert_int_eq(mbind(memory.base + first * PAGE, count * PAGE, MPOL_BIND, &nodes, 64, 0), 0);
}

/* Asks for the first huge page's worth to be moved there, and counts those that then are. */
static int move_to(int node)
{
    enum { COUNT = HUGE_PAGE / PAGE };
    void *pages[COUNT];
    int nodes[COUNT];
    int found[COUNT];
    for (int i = 0; i < COUNT; i++) {
        pages[i] = memory.base + i * PAGE;
        *(volatile char *)pages[i] = 1;
        nodes[i] = node;
    }
    ck_assert_int_ge(move_pages(0, COUNT, pages, nodes, found, MPOL_MF_MOVE_ALL), 0);
    ck_assert_int_eq(move_pages(0, COUNT, pages, NULL, found, 0), 0);
    int there = 0;
    for (int i = 0; i < COUNT; i++)
        there += found[i] == node;
    return there;
}

START_TEST(pinned_pages_do_not_move_though_locked_ones_do)
{
    bool is_huge = _i;
    place(0, 512, 0);
    if (is_huge)
        make_huge(memory.base);
    ck_assert_int_eq(mlock(memory.base, HUGE_PAGE), 0);
    ck_assert_int_eq(move_to(1), 512);
    ck_assert_int_eq(pin(memory, 0, 512), 0);
    ck_assert_int_eq(move_to(2), 0);
    if (!is_huge) {
        ck_assert_int_eq(unpin(memory, 100, 400), 0);
        ck_assert_int_eq(move_to(2), 400);
    }
    ck_assert_int_eq(unpin(memory, 0, 512), 0);
    ck_assert_int_eq(move_to(0), 512);
}
END_TEST

START_TEST(placement_is_verified)
{
    place(0, 16, 2);
    place(16, 1, 1);
    assert_refused(EXDEV, memory.device, PIN, pin, MAPPED_PAGES(memory, 0, 16), .node = 0);
    assert_refused(EXDEV, memory.device, PIN, pin, MAPPED_PAGES(memory, 0, 17), .node = 2);
    assert_nothing_held();

    const int trials[][3] = {/* pages, node, found */
                             {16, 2, 2},
                             {16, ACCELMEM_NO_NODE, 2},
                             {17, ACCELMEM_NO_NODE, ACCELMEM_NO_NODE}};
    for (int i = 0; i < 3; i++) {
        struct accelmem_pin request = {MAPPED_PAGES(memory, 0, trials[i][0]), .node = trials[i][1]};
        ck_assert_int_eq(ioctl(memory.device, ACCELMEM_PIN, &request), 0);
        ck_assert_int_eq(request.found_node, trials[i][2]);
    }
    assert_refused(EXDEV, memory.device, PIN, pin, MAPPED_PAGES(memory, 0, 17), .node = 2);
    ck_assert_uint_eq(info_of(memory.device).pinned_bytes, 17 * PAGE);
}
END_TEST

START_TEST(a_long_range_is_pinned_whole_or_not_at_all)
{
    enum { COUNT = 10000 }; /* more than the driver takes at a time */
    ck_assert_int_eq(ftruncate(memory.fd, COUNT * PAGE), 0);
    struct memory grown = memory;
    grown.base = mmap(NULL, COUNT * PAGE, READ_WRITE, MAP_SHARED, memory.fd, 0);
    ck_assert(grown.base != MAP_FAILED);
    ck_assert_int_eq(pin(grown, 0, COUNT), 0);
    ck_assert_int_eq(close(export_pages(grown, 0, COUNT, 0, 0)), 0);
    ck_assert_uint_eq(info_of(memory.device).pinned_bytes, COUNT * PAGE);
    ck_assert(unpin(grown, 0, COUNT) == 0 && acknowledge(memory.device, 1) == 0);

    ck_assert_int_eq(munmap(grown.base + (COUNT - 1) * PAGE, PAGE), 0);
    ck_assert_int_eq(pin(grown, 0, COUNT), -EFAULT);
    assert_nothing_held();
    ck_assert_int_eq(munmap(grown.base, (COUNT - 1) * PAGE), 0);
}
END_TEST

enum { MODEL_PAGES = 150 };

static void require_pins_are(const bool *model)
{
    struct accelmem_entry runs[MODEL_PAGES];
    size_t count = list_all(memory.device, ACCELMEM_LIST_PINS, runs, MODEL_PAGES);
    bool listed[MODEL_PAGES] = {false};
    uint64_t pages = 0;
    for (size_t i = 0; i < count; i++) {
        require(i == 0 || runs[i].offset > runs[i - 1].offset + runs[i - 1].length);
        require(runs[i].offset + runs[i].length <= MODEL_PAGES * PAGE);
        memset(listed + runs[i].offset / PAGE, true, runs[i].length / PAGE);
        pages += runs[i].length / PAGE;
    }
    require(memcmp(listed, model, sizeof listed) == 0);
    struct accelmem_info info = info_of(memory.device);
    require(info.pinned_bytes == pages * PAGE && info.user_charged_bytes == pages * PAGE);
}

static void follow_model(void *unused)
{
    (void)unused;
    require(become_first_user());
    bool model[MODEL_PAGES] = {false};
    uint64_t seed = 7;
    for (int step = 0; step < 200; step++) {
        uint64_t count = 1 + random_below(&seed, 20);
        uint64_t first = random_below(&seed, MODEL_PAGES - count + 1);
        bool is_pin = random_below(&seed, 2);
        if (random_below(&seed, 8) == 0)
            punch(memory, first, count);
        require((is_pin ? pin : unpin)(memory, first, count) == 0);
        memset(model + first, is_pin, count);
        require_pins_are(model);
    }
}

START_TEST(pins_are_a_set_of_pages)
{
    child_join(child_start(follow_model, NULL));
}
END_TEST

static void become_limited(uid_t user)
{
    require(limit_resource(RLIMIT_MEMLOCK, LIMIT * PAGE) && become_user(user, user));
}

static void fail_to_pin_more(void *unused)
{
    (void)unused;
    struct memory other = memory_new();
    require(pin(other, 0, 1) == -EDQUOT && export_pages(other, 0, 1, 0, 0) == -EDQUOT);
}

static void fill_the_limit(void *unused)
{
    become_limited(FIRST_USER);
    require(pin(memory, 0, LIMIT + 1) == -EDQUOT && charged_pages() == 0);
    require(pin(memory, 0, LIMIT) == 0 && pin(memory, 0, LIMIT) == 0);
    require(pin(memory, 1, LIMIT) == -EDQUOT && charged_pages() == LIMIT);
    fail_to_pin_more(unused);
}

static void find_the_limit_full(void *unused)
{
    become_limited(FIRST_USER);
    fail_to_pin_more(unused);
}

static void use_another_allowance(void *unused)
{
    (void)unused;
    become_limited(SECOND_USER);
    require(pin(memory, LIMIT, 1) == -EPERM);
    require(export_pages(memory, 0, LIMIT, 0, 0) >= 0 && charged_pages() == LIMIT);
}

static void expect_charge(void *pages)
{
    become_limited(FIRST_USER);
    require(charged_pages() == *(uint64_t *)pages);
}

START_TEST(the_limit_is_for_each_user_and_outlasts_the_pinner)
{
    child_join(child_start(fill_the_limit, NULL));
    child_join(child_start(find_the_limit_full, NULL));
    child_join(child_start(use_another_allowance, NULL));
    ck_assert_int_eq(unpin(memory, 0, 10), 0);
    child_join(child_start(expect_charge, &(uint64_t){LIMIT - 10}));
    memory_close(&memory);
    child_join(child_start(expect_charge, &(uint64_t){0}));
}
END_TEST

START_TEST(the_privileged_have_no_limit)
{
    ck_assert(limit_resource(RLIMIT_MEMLOCK, 0));
    ck_assert_int_eq(pin(memory, 0, FILE_PAGES), 0);
}
END_TEST

static void export_within_the_limit(void *unused)
{
    (void)unused;
    become_limited(FIRST_USER);
    int uncovered = export_pages(memory, 0, LIMIT, 0, 0);
    require(uncovered >= 0 && pin(memory, LIMIT, 1) == -EDQUOT);
    require(close(uncovered) == 0 && charged_pages() == 0);

    require(pin(memory, 0, LIMIT) == 0);
    int covered = export_pages(memory, 8, 8, 0, 0);
    require(covered >= 0 && charged_pages() == LIMIT);
    require(export_pages(memory, LIMIT - 1, 2, 0, 0) == -EDQUOT);
    require(unpin(memory, 16, LIMIT) == 0 && charged_pages() == 16);
    require(unpin(memory, 0, 16) == 0 && charged_pages() == 8);
    require(close(covered) == 0 && charged_pages() == 0);

    /* After a punch there are two sets of pages, whether the pin or an export finds the second. */
    require(pin(memory, 0, 8) == 0 && export_pages(memory, 0, 8, 0, 0) >= 0);
    punch(memory, 0, 8);
    require(export_pages(memory, 0, 4, 0, 0) >= 0 && charged_pages() == 8 + 4);
    require(pin(memory, 0, 8) == 0 && charged_pages() == 8 + 4 + 8);
}

START_TEST(an_export_is_charged_unless_a_pin_pays_for_it)
{
    child_join(child_start(export_within_the_limit, NULL));
}
END_TEST

static void exhaust_kernel_memory(void *unused)
{
    (void)unused;
    become_limited(FIRST_USER);
    int made = 0;
    int fd;
    while ((fd = export_pages(memory, 0, 1, 0, 0)) >= 0)
        require(close(fd) == 0 && ++made <= 16);
    require(fd == -ENOSPC && made > 0);
    require(call(open_device(), ATTACH, attach, ACCELMEM_VERSION, .memfd = sealed_memfd(PAGE)) ==
            -ENOSPC);
    require(acknowledge(memory.device, 1) == 0 && export_pages(memory, 0, 1, 0, 0) >= 0);
}

START_TEST(a_user_has_only_so_much_kernel_memory)
{
    const char *parameter = "/sys/module/accelmem/parameters/max_user_kib";
    char before[24];
    snprintf(before, sizeof before, "%ld", number_in_file(parameter, ""));
    ck_assert(write_text(parameter, "64"));
    int status = 0;
    waitpid(child_start(exhaust_kernel_memory, NULL), &status, 0);
    ck_assert(write_text(parameter, before));
    ck_assert_int_eq(status, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("driver: pins");
    TCase *tests = driver_case(suite, "refusals");
    tcase_add_test(tests, only_a_sealed_writable_memfd_attaches);
    tcase_add_test(tests, every_ioctl_checks_its_attachment_and_its_pointer);
    tcase_add_test(tests, unknown_flags_and_reserved_fields_are_refused);
    tcase_add_test(tests, bad_ranges_are_refused);
    tcase_add_test(tests, the_address_must_map_that_range_of_that_file);
    tcase_add_test(tests, a_result_that_cannot_be_delivered_changes_nothing);

    tests = driver_case(suite, "pins");
    tcase_add_loop_test(tests, pinned_pages_do_not_move_though_locked_ones_do, 0, 2);
    tcase_add_test(tests, placement_is_verified);
    tcase_add_test(tests, a_long_range_is_pinned_whole_or_not_at_all);
    tcase_add_test(tests, pins_are_a_set_of_pages);

    tests = driver_case(suite, "limits");
    tcase_add_test(tests, the_limit_is_for_each_user_and_outlasts_the_pinner);
    tcase_add_test(tests, the_privileged_have_no_limit);
    tcase_add_test(tests, an_export_is_charged_unless_a_pin_pays_for_it);
    tcase_add_test(tests, a_user_has_only_so_much_kernel_memory);
    return suite;
}
