/* Exports, with a mapping of the dma-buf as the importer. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/vm/exports.h"
#include "uapi/accelmem.h"

enum { BYTES = 16 * PAGE, WORDS = BYTES / 8, READ_WRITE = PROT_READ | PROT_WRITE };

static const uint64_t *words_of(const accel_tensor *tensor)
{
    return accel_tensor_data(tensor);
}

START_TEST(an_importer_holds_the_block_until_it_lets_go)
{
    accel_tensor *tensor = patterned(3, WORDS);
    accel_dmabuf *dmabuf = export_of(tensor, 0);
    uint64_t *imported = import(dmabuf, PROT_READ);
    ck_assert(fcntl(accel_dmabuf_fd(dmabuf), F_GETFD) & FD_CLOEXEC);
    ck_assert_uint_eq(stats_of(context).tensors, 1);
    accel_tensor_release(tensor);
    assert_fails(accel_dmabuf_wait_released(dmabuf, MILLISECONDS), ACCEL_TIMED_OUT, "still holds");
    ck_assert_int_eq(accel_dmabuf_fd(dmabuf), -1);
    assert_error(ACCEL_FAILED_PRECONDITION, "was closed");

    scribble_on_free_blocks(BYTES);
    kill_daemon();
    scribble_on_free_blocks(BYTES);
    ck_assert(imported[0] == 3 && imported[WORDS - 1] == 3 + 7 * (WORDS - 1));
    ck_assert(stats_of(context).exports == 1 && stats_of(context).tensors == 1);
    assert_prints(0, "\"matched\": 1", "check", TEST_DOMAIN, "--json");
    assert_prints(0, "\"bytes_exported\": 65536", "top", TEST_DOMAIN, "--json", "--interval=0.01");
    ck_assert(!is_readable(accel_dmabuf_released_fd(dmabuf), 0));

    munmap(imported, BYTES);
    ck_assert(is_readable(accel_dmabuf_released_fd(dmabuf), 60000));
    assert_ok(accel_dmabuf_wait_released(dmabuf, 0));
    ck_assert(stats_of(context).exports == 0 && stats_of(context).tensors == 0);
    accel_dmabuf_close(dmabuf);
}
END_TEST

START_TEST(debug_info_shows_pinned_pages_and_the_exports)
{
    accel_tensor *tensor = patterned(3, WORDS);
    accel_dmabuf *first = export_of(tensor, 0), *second = export_of(tensor, 0);
    accel_debug_info *info = accel_tensor_debug_info(tensor);
    accel_holder holder = {.size = sizeof holder};
    ck_assert_int_eq(accel_debug_info_pin_state(info), ACCEL_PAGES_PINNED);
    ck_assert_uint_eq(accel_debug_info_holder_count(info), 2);
    assert_ok(accel_debug_info_holder(info, 1, &holder));
    ck_assert(holder.kind == ACCEL_HOLDER_EXPORT && holder.references == 2);
    accel_debug_info_free(info);
    accel_dmabuf_close(first);
    accel_dmabuf_close(second);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(a_read_only_export_is_a_value)
{
    accel_tensor *tensor = patterned(3, WORDS);
    const void *first = accel_tensor_data(tensor);
    accel_dmabuf *dmabuf = export_of(tensor, 0);
    uint64_t *imported = import(dmabuf, PROT_READ);
    ck_assert(mmap(NULL, BYTES, READ_WRITE, MAP_SHARED, accel_dmabuf_fd(dmabuf), 0) == MAP_FAILED);
    ck_assert(mprotect(imported, BYTES, READ_WRITE) != 0 && errno == EACCES);
    assert_null(accel_dmabuf_end_write(dmabuf), ACCEL_FAILED_PRECONDITION, "read-only");
    assert_fails(accel_dmabuf_begin_write(dmabuf, 0), ACCEL_FAILED_PRECONDITION, "read-only");

    uint64_t *moved = accel_tensor_mutable_data(tensor);
    moved[0] = 4;
    ck_assert(moved != first && imported[0] == 3);
    munmap(imported, BYTES);
    accel_dmabuf_close(dmabuf);
    accel_tensor_release(tensor);
}
END_TEST

/* A random view of a base with no zero in it, in blocks that earlier tensors have left dirty. */
static accel_tensor *random_view(uint64_t *seed, accel_tensor **base)
{
    static const int64_t sizes[] = {1, 100, 4095, PAGE, 5000, 3 * PAGE, 14337, 20000, 5 * PAGE};
    int64_t bytes = sizes[random_below(seed, sizeof sizes / sizeof *sizes)];
    int64_t stride = random_below(seed, 4) ? 1 : 2;
    int64_t offset = (int64_t[]){0, 0, 64, PAGE}[random_below(seed, 4)];
    int64_t total = offset + bytes * stride + (random_below(seed, 2) ? 0 : PAGE);
    accel_tensor *dirt = bytes_on(context, (bytes + PAGE - 1) / PAGE * PAGE);
    memset(accel_tensor_mutable_data(dirt), 0xee, (size_t)accel_tensor_elements(dirt));
    accel_tensor_release(dirt);
    *base = bytes_on(context, total);
    uint8_t *data = accel_tensor_mutable_data(*base);
    for (int64_t i = 0; i < total; i++)
        data[i] = (uint8_t)(1 + i % 251);
    return total == bytes ? accel_tensor_share(*base)
                          : accel_tensor_view(*base, 1, &bytes, &stride, offset);
}

START_TEST(an_export_shows_its_elements_and_then_only_zeros)
{
    static uint8_t expected[6 * PAGE];
    uint64_t seed = 7;
    for (int round = 0; round < 40; round++) {
        accel_tensor *base;
        accel_tensor *view = random_view(&seed, &base);
        size_t bytes = (size_t)accel_tensor_elements(view);
        memset(expected, 0, sizeof expected);
        assert_ok(accel_tensor_to_data(view, expected, bytes));
        if (random_below(&seed, 2)) {
            accel_tensor_release(base);
            base = NULL;
        }
        bool is_writable = random_below(&seed, 2);
        accel_dmabuf *dmabuf = export_of(view, is_writable ? ACCEL_DMABUF_WRITABLE : 0);
        size_t size = accel_dmabuf_size(dmabuf);
        uint8_t *imported = import(dmabuf, is_writable ? READ_WRITE : PROT_READ);
        ck_assert_uint_eq(size, (bytes + PAGE - 1) / PAGE * PAGE);
        ck_assert_int_eq(lseek(accel_dmabuf_fd(dmabuf), 0, SEEK_END), size);
        ck_assert_msg(memcmp(imported, expected, size) == 0, "round %d", round);
        if (is_writable) {
            memset(imported, 0, size);
            ck_assert_uint_eq(((const uint8_t *)accel_tensor_data(view))[bytes - 1], 0);
        }
        ck_assert(!base ||
                  !memchr(accel_tensor_data(base), 0, (size_t)accel_tensor_elements(base)));
        munmap(imported, size);
        accel_dmabuf_close(dmabuf);
        accel_tensor_release(view);
        accel_tensor_release(base);
    }
}
END_TEST

START_TEST(whole_pages_of_a_tensor_are_exported_in_place)
{
    accel_tensor *base = accel_tensor_new_aliased(cpu, ACCEL_UINT8, SHAPE(4, PAGE));
    accel_tensor *row = accel_tensor_view(base, SHAPE(PAGE), NULL, 2 * PAGE);
    accel_dmabuf *dmabuf = export_of(row, ACCEL_DMABUF_WRITABLE);
    uint8_t *imported = import(dmabuf, READ_WRITE);
    imported[5] = 42;
    ck_assert_uint_eq(((const uint8_t *)accel_tensor_data(base))[2 * PAGE + 5], 42);
    accel_tensor_release(accel_dmabuf_end_write(dmabuf));
    assert_ok(accel_dmabuf_begin_write(dmabuf, 0)); /* aliased storage waits for nobody */
    munmap(imported, PAGE);
    accel_dmabuf_close(dmabuf);
    accel_tensor_release(row);
    accel_tensor_release(base);
}
END_TEST

/* The first is too small for pages of its own, and the second is shared, so those two are copied.
 */
START_TEST(a_padded_tensor_keeps_its_pitch_and_shows_no_stale_padding)
{
    enum { WIDTH = 100, PITCH = 128 };
    static uint8_t expected[200 * PITCH + PAGE];
    const accel_device *pitched = accel_device_pitched(cpu, PITCH);
    for (int round = 0; round < 3; round++) {
        int64_t rows = round == 0 ? 3 : 200;
        scribble_on_free_blocks(rows * PITCH);
        accel_tensor *tensor = accel_tensor_new(pitched, ACCEL_UINT8, SHAPE(rows, WIDTH));
        uint8_t *data = accel_tensor_mutable_data(tensor);
        for (int64_t row = 0; row < rows; row++) {
            memset(data + row * PITCH, 1, WIDTH);
            memset(expected + row * PITCH, 1, WIDTH);
        }
        accel_tensor *shared = round == 1 ? accel_tensor_share(tensor) : NULL;
        accel_dmabuf *dmabuf = export_of(tensor, ACCEL_DMABUF_WRITABLE);
        size_t size = accel_dmabuf_size(dmabuf);
        void *imported = import(dmabuf, PROT_READ);
        ck_assert_uint_eq(size, (rows * PITCH + PAGE - 1) / PAGE * PAGE);
        ck_assert(memcmp(imported, expected, size) == 0);
        ck_assert_int_eq(accel_tensor_strides(tensor)[0], PITCH);
        ck_assert_int_eq(accel_tensor_data(tensor) == data, round == 2);
        munmap(imported, size);
        accel_dmabuf_close(dmabuf);
        accel_tensor_release(tensor);
        accel_tensor_release(shared);
    }
}
END_TEST

START_TEST(nobody_else_sees_the_devices_turn)
{
    accel_tensor *tensor = patterned(1, WORDS);
    accel_tensor *before = accel_tensor_share(tensor);
    accel_dmabuf *dmabuf = export_of(tensor, ACCEL_DMABUF_WRITABLE);
    uint64_t *imported = import(dmabuf, READ_WRITE);
    accel_tensor *during = accel_tensor_share(tensor);
    accel_dmabuf *reader = export_of(tensor, 0);
    uint64_t *read = import(reader, PROT_READ);
    assert_fails(accel_dmabuf_begin_write(dmabuf, 0), ACCEL_FAILED_PRECONDITION, "already begun");
    accel_dmabuf_close(dmabuf);
    accel_tensor *after_close = accel_tensor_share(tensor);
    imported[0] = 99;
    ck_assert(words_of(tensor)[0] == 99 && read[0] == 1);
    ck_assert(has_pattern(before) && has_pattern(during) && has_pattern(after_close));

    munmap(imported, BYTES);
    munmap(read, BYTES);
    accel_dmabuf_close(reader);
    assert_eventually(stats_of(context).exports == 0);
    accel_tensor *after_release = accel_tensor_share(tensor);
    ck_assert_ptr_eq(words_of(after_release), words_of(tensor));
    accel_tensor *all[] = {tensor, before, during, after_close, after_release};
    for (size_t i = 0; i < sizeof all / sizeof all[0]; i++)
        accel_tensor_release(all[i]);
}
END_TEST

static void hold_one_frame(void *unused)
{
    (void)unused;
    accel_channel *channel = channel_named("frames", ACCEL_RECV);
    require(accel_channel_recv(channel, PATIENCE));
    give_number(channel_named("replies", ACCEL_SEND), 1);
    sleep_until_killed();
}

START_TEST(the_next_turn_waits_for_every_holder)
{
    pid_t receiver = child_start(hold_one_frame, NULL);
    accel_channel *frames = channel_named("frames", ACCEL_SEND);
    accel_channel *replies = channel_named("replies", ACCEL_RECV);
    accel_tensor *tensor = patterned(1, WORDS);
    const void *storage = accel_tensor_data(tensor);
    accel_dmabuf *dmabuf = export_of(tensor, ACCEL_DMABUF_WRITABLE);
    accel_tensor *frame = accel_dmabuf_end_write(dmabuf);
    ck_assert_ptr_eq(accel_tensor_data(frame), storage);
    assert_null(accel_dmabuf_end_write(dmabuf), ACCEL_FAILED_PRECONDITION, "already ended");
    assert_fails(accel_dmabuf_begin_write(dmabuf, 0), ACCEL_TIMED_OUT, "a handle in this process");

    assert_ok(accel_channel_give(frames, frame, PATIENCE));
    accel_tensor_release(tensor);
    receive_number(replies);
    ck_assert_uint_eq(stats_of(context).tensors, 1);
    assert_fails(accel_dmabuf_begin_write(dmabuf, 3 * MILLISECONDS), ACCEL_TIMED_OUT,
                 "another process");
    child_kill(receiver);
    assert_ok(accel_dmabuf_begin_write(dmabuf, PATIENCE));

    assert_ok(accel_dmabuf_wait_released(dmabuf, PATIENCE));
    frame = accel_dmabuf_end_write(dmabuf);
    ck_assert_ptr_eq(accel_tensor_data(frame), storage);
    assert_fails(accel_dmabuf_begin_write(dmabuf, 0), ACCEL_FAILED_PRECONDITION, "was closed");
    accel_tensor_release(frame);
    accel_dmabuf_close(dmabuf);
    accel_channel_close(frames);
    accel_channel_close(replies);
}
END_TEST

static long sleeps_so_far(void)
{
    struct rusage usage;
    require(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

START_TEST(a_long_wait_for_the_turn_seldom_wakes)
{
    accel_tensor *tensor = patterned(1, WORDS);
    accel_dmabuf *dmabuf = export_of(tensor, ACCEL_DMABUF_WRITABLE);
    accel_tensor_release(accel_dmabuf_end_write(dmabuf));
    long before = sleeps_so_far();
    ck_assert_int_eq(accel_dmabuf_begin_write(dmabuf, SECONDS), ACCEL_TIMED_OUT);
    ck_assert_int_lt(sleeps_so_far() - before, 250);
    accel_dmabuf_close(dmabuf);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(subscribers_and_variables_hold_a_frame_but_weak_references_do_not)
{
    accel_channel *frames = channel_with("frames", ACCEL_SEND, .flags = ACCEL_CHANNEL_BROADCAST);
    accel_channel *viewer = channel_with("frames", ACCEL_RECV, .flags = ACCEL_CHANNEL_BROADCAST);
    accel_variable *latest = accel_variable_open(context, "latest");
    accel_tensor *tensor = patterned(1, WORDS);
    accel_weak_tensor *before = accel_weak_tensor_new(tensor);
    accel_dmabuf *dmabuf = export_of(tensor, ACCEL_DMABUF_WRITABLE);
    ck_assert(!accel_weak_tensor_is_alive(before));
    uint64_t *imported = import(dmabuf, READ_WRITE);
    assert_ok(accel_channel_give(frames, tensor, PATIENCE));
    imported[0] = 99;
    accel_tensor *early = accel_channel_recv(viewer, PATIENCE);
    ck_assert(has_pattern(early));
    accel_tensor_release(early);

    accel_tensor *frame = accel_dmabuf_end_write(dmabuf);
    accel_weak_tensor *after = accel_weak_tensor_new(frame);
    assert_ok(accel_channel_give(frames, frame, PATIENCE));
    assert_fails(accel_dmabuf_begin_write(dmabuf, 0), ACCEL_TIMED_OUT, "a queue");
    frame = accel_channel_recv(viewer, PATIENCE);
    assert_ok(accel_variable_assign(latest, frame));
    accel_tensor_release(frame);
    assert_fails(accel_dmabuf_begin_write(dmabuf, 0), ACCEL_TIMED_OUT, "a variable");
    assert_ok(accel_variable_clear(latest));
    assert_ok(accel_dmabuf_begin_write(dmabuf, PATIENCE));
    ck_assert(!accel_weak_tensor_is_alive(after));

    munmap(imported, BYTES);
    accel_dmabuf_close(dmabuf);
    accel_weak_tensor_free(before);
    accel_weak_tensor_free(after);
    accel_variable_close(latest);
    accel_channel_close(frames);
    accel_channel_close(viewer);
}
END_TEST

static void linger(void *unused)
{
    (void)unused;
    sleep_until_killed();
}

START_TEST(a_fork_in_the_devices_turn_leaves_values_safe)
{
    accel_tensor *tensor = patterned(1, WORDS);
    const void *storage = accel_tensor_data(tensor);
    accel_dmabuf *dmabuf = export_of(tensor, ACCEL_DMABUF_WRITABLE);
    accel_tensor_release(tensor);
    pid_t child = child_start(linger, NULL);
    accel_tensor *copied = accel_dmabuf_end_write(dmabuf);
    ck_assert(accel_tensor_data(copied) != storage && has_pattern(copied));
    assert_fails(accel_dmabuf_begin_write(dmabuf, 0), ACCEL_TIMED_OUT, "another process");
    child_kill(child);
    assert_ok(accel_dmabuf_begin_write(dmabuf, PATIENCE));
    accel_tensor *direct = accel_dmabuf_end_write(dmabuf);
    ck_assert_ptr_eq(accel_tensor_data(direct), storage);
    accel_dmabuf_close(dmabuf);
    accel_tensor_release(copied);
    accel_tensor_release(direct);
}
END_TEST

START_TEST(more_releases_than_the_ring_holds_wait_for_the_next_daemon)
{
    enum { COUNT = ACCELMEM_RING_ENTRIES + 8 };
    static accel_dmabuf *dmabufs[COUNT];
    accel_tensor *tensor = patterned(1, WORDS);
    for (size_t i = 0; i < COUNT; i++)
        dmabufs[i] = export_of(tensor, 0);
    accel_tensor_release(tensor);
    pid_t daemon = (pid_t)stats_of(context).daemon_pid;
    ck_assert_int_eq(kill(daemon, SIGSTOP), 0);
    for (size_t i = 1; i < COUNT; i++)
        accel_dmabuf_close(dmabufs[i]);
    ck_assert_int_eq(kill(daemon, SIGKILL), 0);
    assert_eventually(stats_of(context).exports == 1);
    ck_assert_uint_eq(stats_of(context).tensors, 1);
    accel_dmabuf_close(dmabufs[0]);
}
END_TEST

static void export_without_descriptors(void *unused)
{
    (void)unused;
    accel_tensor *tensor = patterned(1, WORDS);
    require(limit_resource(RLIMIT_NOFILE, 32));
    int last = -1;
    for (int fd; (fd = dup(STDERR_FILENO)) >= 0;)
        last = fd;
    close(last);
    require(!accel_dmabuf_export(tensor, ACCEL_DMABUF_WRITABLE));
    require_error(ACCEL_RESOURCE_EXHAUSTED, "ulimit -n");
    assert_eventually(stats_of(context).exports == 0);
}

START_TEST(an_export_that_cannot_be_received_leaves_nothing)
{
    child_join(child_start(export_without_descriptors, NULL));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("dmabuf");
    TCase *tests = module_case(suite, "exports");
    tcase_add_test(tests, an_importer_holds_the_block_until_it_lets_go);
    tcase_add_test(tests, debug_info_shows_pinned_pages_and_the_exports);
    tcase_add_test(tests, a_read_only_export_is_a_value);
    tcase_add_test(tests, an_export_shows_its_elements_and_then_only_zeros);
    tcase_add_test(tests, whole_pages_of_a_tensor_are_exported_in_place);
    tcase_add_test(tests, a_padded_tensor_keeps_its_pitch_and_shows_no_stale_padding);
    tcase_add_test(tests, nobody_else_sees_the_devices_turn);
    tcase_add_test(tests, the_next_turn_waits_for_every_holder);
    tcase_add_test(tests, a_long_wait_for_the_turn_seldom_wakes);
    tcase_add_test(tests, subscribers_and_variables_hold_a_frame_but_weak_references_do_not);
    tcase_add_test(tests, a_fork_in_the_devices_turn_leaves_values_safe);
    tcase_add_test(tests, more_releases_than_the_ring_holds_wait_for_the_next_daemon);
    tcase_add_test(tests, an_export_that_cannot_be_received_leaves_nothing);
    return suite;
}
