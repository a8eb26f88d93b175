/* What an export shows, how long it lasts, and how its release arrives. */
#include <linux/dma-buf.h>
#include <linux/videodev2.h>
#include <signal.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/vm/raw_driver.h"

/* Video has no sample this low. */
enum { GUARD = 1 };

/* The exports start inside one huge page, and all but the frames end inside the next. */
enum { FIRST = 475, COUNT = 50, GUARDED_BYTES = 2 * HUGE_PAGE };

enum paging { SMALL_PAGES, HUGE_PAGES, SPLIT_PAGES };

static void lay_guards(enum paging paging)
{
    if (paging != SMALL_PAGES) {
        make_huge(memory.base);
        make_huge(memory.base + HUGE_PAGE);
    }
    if (paging == SPLIT_PAGES)
        punch(memory, 0, 1); /* which leaves small pages that are physically contiguous */
    memset(memory.base, GUARD, GUARDED_BYTES);
}

/* Those bytes from page FIRST have all changed, and no others. */
static void assert_written(uint64_t bytes)
{
    static char guards[GUARDED_BYTES];
    memset(guards, GUARD, sizeof guards);
    const char *start = memory.base + FIRST * PAGE;
    ck_assert(memcmp(memory.base, guards, FIRST * PAGE) == 0);
    ck_assert_ptr_null(memchr(start, GUARD, bytes));
    ck_assert(memcmp(start + bytes, guards, GUARDED_BYTES - FIRST * PAGE - bytes) == 0);
}

static bool can_map(int fd, uint64_t first, uint64_t count, int protection, int flags)
{
    void *address = mmap(NULL, count * PAGE, protection, flags, fd, (off_t)(first * PAGE));
    return address != MAP_FAILED && munmap(address, count * PAGE) == 0;
}

START_TEST(a_mapping_shows_the_range_and_no_more)
{
    lay_guards(_i);
    int fd = export_pages(memory, FIRST, COUNT, 0, 0);
    ck_assert_int_eq(lseek(fd, 0, SEEK_END), COUNT * PAGE);
    ck_assert_int_eq(fcntl(fd, F_GETFD), FD_CLOEXEC);
    ck_assert(!can_map(fd, 0, COUNT + 1, PROT_READ, MAP_SHARED));
    ck_assert(!can_map(fd, COUNT, 1, PROT_READ, MAP_SHARED));
    ck_assert(!can_map(fd, 0, 1, READ_WRITE, MAP_PRIVATE));

    char *whole = mmap(NULL, COUNT * PAGE, READ_WRITE, MAP_SHARED, fd, 0);
    char *last = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, (COUNT - 1) * PAGE);
    ck_assert(whole != MAP_FAILED && last != MAP_FAILED);
    ck_assert(mremap(last, PAGE, 2 * PAGE, MREMAP_MAYMOVE) == MAP_FAILED);
    for (int page = 0; page < COUNT; page++)
        memset(whole + page * PAGE, 2 + page, PAGE);
    assert_written(COUNT * PAGE);
    for (int page = 0; page < COUNT; page++)
        ck_assert_int_eq(memory.base[(FIRST + page) * PAGE], 2 + page);
    ck_assert_int_eq(*last, 2 + COUNT - 1);

    ck_assert(close(fd) == 0 && munmap(whole, COUNT * PAGE) == 0);
    ck_assert(!is_readable(memory.device, 0));
    ck_assert_int_eq(munmap(last, PAGE), 0);
    ck_assert(is_readable(memory.device, 0));
}
END_TEST

/* Neither the process nor the kernel on its behalf can write to the first page. */
static void assert_maps_only_for_reading(int fd)
{
    ck_assert(!can_map(fd, 0, 1, READ_WRITE, MAP_SHARED));
    ck_assert(!can_map(fd, 0, 1, READ_WRITE, MAP_PRIVATE));
    char *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    ck_assert(page != MAP_FAILED);
    char before = *page;
    ck_assert_int_eq(result_of(mprotect(page, PAGE, READ_WRITE)), -EACCES);
    ck_assert_int_eq(result_of((int)pread(memory.fd, page, 1, 0)), -EFAULT);
    int own = open("/proc/self/mem", O_RDWR | O_CLOEXEC);
    ck_assert(own >= 0 && pwrite(own, "x", 1, (off_t)(uintptr_t)page) < 0);
    ck_assert_int_eq(*(volatile char *)page, before);
    ck_assert(close(own) == 0 && munmap(page, PAGE) == 0);
}

START_TEST(a_read_only_export_maps_only_for_reading)
{
    memory.base[FIRST * PAGE] = 42;
    int fd = export_pages(memory, FIRST, COUNT, 0, ACCELMEM_EXPORT_READ_ONLY);
    assert_maps_only_for_reading(fd);
    ck_assert_int_lt(reopen(fd, O_RDWR), 0);
    char *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    ck_assert_int_eq(*page, 42);
    ck_assert(munmap(page, PAGE) == 0 && close(fd) == 0);
}
END_TEST

START_TEST(the_ring_maps_only_for_reading)
{
    assert_maps_only_for_reading(memory.device);
    ck_assert(!can_map(memory.device, 1, 1, PROT_READ, MAP_SHARED));
    ck_assert(!can_map(memory.device, 0, 4, PROT_READ, MAP_SHARED));
}
END_TEST

static void export_and_stop(void *unused)
{
    (void)unused;
    struct memory own = memory_of(memory.fd);
    require(pin(own, 8, 8) == 0 && export_pages(own, 9, 2, UINT64_MAX, 0) >= 0);
    raise(SIGSTOP);
}

static void kill_when_stopped(pid_t child)
{
    int status = 0;
    ck_assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    child_kill(child);
}

START_TEST(a_newcomer_finds_what_the_dead_left)
{
    int survivor = export_pages(memory, 3, 1, 77, ACCELMEM_EXPORT_READ_ONLY);
    close(memory.device);
    kill_when_stopped(child_start(export_and_stop, NULL));

    memory.device = attach_to(memory.fd);
    struct accelmem_entry found[2];
    struct accelmem_entry expected[] = {
        {PAGES(3, 1), .cookie = 77, .id = 1, .flags = ACCELMEM_EXPORT_READ_ONLY},
        {PAGES(9, 2), .cookie = UINT64_MAX, .id = 2, .flags = ACCELMEM_ENTRY_RELEASED},
        {PAGES(8, 8)}};
    ck_assert_uint_eq(list_all(memory.device, ACCELMEM_LIST_EXPORTS, found, 2), 2);
    ck_assert_mem_eq(found, expected, sizeof found);
    ck_assert_uint_eq(list_all(memory.device, ACCELMEM_LIST_PINS, found, 2), 1);
    ck_assert_mem_eq(found, &expected[2], sizeof *found);
    const struct accelmem_ring *ring = map_ring(memory.device);
    ck_assert_uint_eq(head_of(ring), 1);
    ck_assert_mem_eq(ring->entries, &expected[1], sizeof *found);
    ck_assert_int_eq(acknowledge(memory.device, 1), 0);
    ck_assert_uint_eq(list_all(memory.device, ACCELMEM_LIST_EXPORTS, found, 2), 1);
    unmap_ring(ring);
    close(survivor);
}
END_TEST

START_TEST(the_driver_prolongs_no_lock)
{
    struct memory member = memory_of(reopen(memory.fd, O_RDWR));
    struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
    ck_assert_int_eq(fcntl(member.fd, F_OFD_SETLK, &lock), 0);
    ck_assert_int_eq(pin(member, 0, 4), 0);
    int fd = export_pages(member, 0, 4, 0, 0);
    int device = dup(member.device);
    ck_assert_int_eq(result_of(fcntl(memory.fd, F_OFD_SETLK, &lock)), -EAGAIN);
    memory_close(&member);
    ck_assert_int_eq(fcntl(memory.fd, F_OFD_SETLK, &lock), 0);
    ck_assert(close(fd) == 0 && close(device) == 0);
}
END_TEST

START_TEST(an_export_outlives_the_file_with_only_its_own_pages)
{
    int event = eventfd(0, EFD_CLOEXEC);
    ck_assert_int_eq(pin(memory, 0, 100), 0);
    memory.base[5 * PAGE] = 42;
    int fd = call(memory.device, EXPORT, export, MAPPED_PAGES(memory, 5, 2),
                  .flags = ACCELMEM_EXPORT_SIGNAL, .eventfd = event);
    memory_close(&memory);
    ck_assert_int_le(pins_held(), pins_before + 2);
    char *page = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0);
    ck_assert(close(fd) == 0 && page != MAP_FAILED);
    ck_assert_int_eq((*page)++, 42);
    ck_assert(!is_readable(event, 0));
    ck_assert_int_eq(munmap(page, PAGE), 0);
    eventfd_t releases = 0;
    ck_assert(is_readable(event, 0) && eventfd_read(event, &releases) == 0 && releases == 1);
}
END_TEST

static void await_release(void *fd)
{
    require(close(*(int *)fd) == 0 && is_readable(memory.device, 60000));
}

START_TEST(a_release_wakes_a_sleeper)
{
    int fd = export_pages(memory, 0, 1, 0, 0);
    pid_t sleeper = child_start(await_release, &fd);
    sleep_ms(50);
    close(fd);
    child_join(sleeper);
}
END_TEST

static void read_and_stop(void *unused)
{
    (void)unused;
    const struct accelmem_ring *ring = map_ring(attach_to(memory.fd));
    require(head_of(ring) == ACCELMEM_RING_ENTRIES && ring->entries[0].cookie == 0);
    raise(SIGSTOP);
}

START_TEST(neither_a_full_ring_nor_a_dead_consumer_loses_a_release)
{
    enum { RELEASES = 2 * ACCELMEM_RING_ENTRIES + 50, BATCH = 100 };
    for (int cookie = 0; cookie < RELEASES; cookie++)
        require(close(export_pages(memory, 0, 1, cookie, 0)) == 0);
    ck_assert_uint_eq(info_of(memory.device).released_exports, RELEASES);
    kill_when_stopped(child_start(read_and_stop, NULL));
    ck_assert_int_eq(acknowledge(memory.device, ACCELMEM_RING_ENTRIES + 1), -ERANGE);
    ck_assert_int_eq(acknowledge(memory.device, UINT64_MAX), -ERANGE);

    const struct accelmem_ring *ring = map_ring(memory.device);
    uint64_t next = 0;
    while (is_readable(memory.device, 0)) {
        ck_assert_uint_eq(ring->tail, next);
        for (int i = 0; i < BATCH && next < head_of(ring); i++, next++)
            require(ring->entries[next % ACCELMEM_RING_ENTRIES].cookie == next);
        ck_assert_int_eq(acknowledge(memory.device, next), 0);
        ck_assert_int_eq(acknowledge(memory.device, next), 0);
        ck_assert_int_eq(acknowledge(memory.device, 0), 0);
    }
    ck_assert_uint_eq(next, RELEASES);
    ck_assert_uint_eq(info_of(memory.device).released_exports, 0);
    unmap_ring(ring);
}
END_TEST

/* The kernel's vivid driver imports by vmap with allocator 0, and by DMA mapping too with 1. */
enum allocator { BY_VMAP, BY_DMA };
enum { WIDTH = 320, HEIGHT = 180, FRAME_BYTES = 2 * WIDTH * HEIGHT, FRAME_PAGES = 29 };

#define modprobe(...) run_modprobe((const char *[]){"modprobe", __VA_ARGS__, NULL})

static void run_modprobe(const char **arguments)
{
    pid_t child = 0;
    ck_assert_int_eq(posix_spawnp(&child, *arguments, NULL, NULL, (char **)arguments, environ), 0);
    child_join(child);
}

static void unload_vivid(void)
{
    if (access(ACCELMEM_PATH, F_OK) == 0 && access("/sys/module/vivid", F_OK) == 0)
        ck_assert_int_eq(syscall(SYS_delete_module, "vivid", 0), 0);
}

static void load_vivid(void)
{
    unload_vivid();
    if (access(ACCELMEM_PATH, F_OK) == 0)
        modprobe("vivid", "n_devs=2", "allocators=0,1", "node_types=0x1,0x101", "num_inputs=1,1",
                 "input_types=0,0", "num_outputs=1,1", "output_types=0,0", "vid_cap_nr=20,21",
                 "vid_out_nr=-1,22");
}

struct video {
    int fd;
    uint32_t type;
    uint32_t buffers;
    uint32_t frame_bytes;
};

static struct video video_open(const char *path, uint32_t type)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    struct v4l2_format format = {.type = type};
    format.fmt.pix = (struct v4l2_pix_format){
        .width = WIDTH, .height = HEIGHT, .pixelformat = V4L2_PIX_FMT_YUYV};
    struct v4l2_requestbuffers buffers = {.count = 1, .type = type, .memory = V4L2_MEMORY_DMABUF};
    ck_assert_int_eq(result_of(ioctl(fd, VIDIOC_S_FMT, &format)), 0);
    ck_assert_int_eq(result_of(ioctl(fd, VIDIOC_REQBUFS, &buffers)), 0);
    return (struct video){fd, type, buffers.count, format.fmt.pix.sizeimage};
}

static struct video camera_open(enum allocator allocator)
{
    struct video camera = video_open(allocator == BY_DMA ? "/dev/video21" : "/dev/video20",
                                     V4L2_BUF_TYPE_VIDEO_CAPTURE);
    ck_assert_uint_eq(camera.frame_bytes, FRAME_BYTES);
    return camera;
}

/* It will not start with one buffer, so each of them gets the same memory. */
static int video_queue(struct video video, int dmabuf)
{
    int result = 0;
    for (uint32_t i = 0; i < video.buffers && result == 0; i++) {
        struct v4l2_buffer buffer = {.index = i,
                                     .type = video.type,
                                     .bytesused = video.frame_bytes,
                                     .field = V4L2_FIELD_INTERLACED,
                                     .memory = V4L2_MEMORY_DMABUF,
                                     .m.fd = dmabuf};
        result = result_of(ioctl(video.fd, VIDIOC_QBUF, &buffer));
    }
    return result;
}

static void video_transfer_frame(struct video video)
{
    struct v4l2_buffer buffer = {.type = video.type, .memory = V4L2_MEMORY_DMABUF};
    ck_assert_int_eq(result_of(ioctl(video.fd, VIDIOC_STREAMON, &video.type)), 0);
    ck_assert_int_eq(result_of(ioctl(video.fd, VIDIOC_DQBUF, &buffer)), 0);
    ck_assert(!(buffer.flags & V4L2_BUF_FLAG_ERROR));
}

static void assert_last_to_let_go(struct video video)
{
    ck_assert(!is_readable(memory.device, 0));
    ck_assert_int_eq(close(video.fd), 0);
    ck_assert(is_readable(memory.device, 60000));
}

/* With no IOMMU, an importer by DMA needs the frame to be contiguous. */
static const struct {
    enum allocator allocator;
    enum paging paging;
} captures[] = {
    {BY_VMAP, SMALL_PAGES}, {BY_VMAP, HUGE_PAGES}, {BY_DMA, SPLIT_PAGES}, {BY_DMA, HUGE_PAGES}};

START_TEST(a_camera_writes_the_frame_and_no_more)
{
    lay_guards(captures[_i].paging);
    struct video camera = camera_open(captures[_i].allocator);
    int fd = export_pages(memory, FIRST, FRAME_PAGES, 0, 0);
    ck_assert_int_eq(video_queue(camera, fd), 0);
    video_transfer_frame(camera);
    struct dma_buf_sync sync = {DMA_BUF_SYNC_START | DMA_BUF_SYNC_READ};
    ck_assert_int_eq(ioctl(fd, DMA_BUF_IOCTL_SYNC, &sync), 0);
    assert_written(FRAME_BYTES);
    sync.flags = DMA_BUF_SYNC_END | DMA_BUF_SYNC_READ;
    ck_assert_int_eq(ioctl(fd, DMA_BUF_IOCTL_SYNC, &sync), 0);
    close(fd);
    assert_last_to_let_go(camera);
}
END_TEST

START_TEST(a_camera_cannot_have_a_read_only_export)
{
    lay_guards(HUGE_PAGES);
    struct video camera = camera_open(_i);
    int fd = export_pages(memory, FIRST, FRAME_PAGES, 0, ACCELMEM_EXPORT_READ_ONLY);
    if (_i == BY_DMA) /* for tests/vm/judge.sh */
        ck_assert(write_text("/dev/kmsg", "<6>a test expects: Error getting dmabuf scatterlist\n"));
    ck_assert_int_lt(video_queue(camera, fd), 0);
    ck_assert(close(camera.fd) == 0 && close(fd) == 0);
    assert_written(0);
}
END_TEST

START_TEST(a_display_can_have_a_read_only_export)
{
    make_huge(memory.base);
    struct video display = video_open("/dev/video22", V4L2_BUF_TYPE_VIDEO_OUTPUT);
    int fd = export_pages(memory, 1, display.frame_bytes / PAGE + 1, 0, ACCELMEM_EXPORT_READ_ONLY);
    ck_assert_int_eq(video_queue(display, fd), 0);
    close(fd);
    video_transfer_frame(display);
    assert_last_to_let_go(display);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("driver: exports");
    TCase *tests = driver_case(suite, "mappings");
    tcase_add_loop_test(tests, a_mapping_shows_the_range_and_no_more, SMALL_PAGES, HUGE_PAGES + 1);
    tcase_add_test(tests, a_read_only_export_maps_only_for_reading);
    tcase_add_test(tests, the_ring_maps_only_for_reading);

    tests = driver_case(suite, "releases");
    tcase_add_test(tests, a_newcomer_finds_what_the_dead_left);
    tcase_add_test(tests, the_driver_prolongs_no_lock);
    tcase_add_test(tests, an_export_outlives_the_file_with_only_its_own_pages);
    tcase_add_test(tests, a_release_wakes_a_sleeper);
    tcase_add_test(tests, neither_a_full_ring_nor_a_dead_consumer_loses_a_release);

    tests = driver_case(suite, "vivid");
    tcase_add_unchecked_fixture(tests, load_vivid, unload_vivid);
    tcase_add_loop_test(tests, a_camera_writes_the_frame_and_no_more, 0, 4);
    tcase_add_loop_test(tests, a_camera_cannot_have_a_read_only_export, BY_VMAP, BY_DMA + 1);
    tcase_add_test(tests, a_display_can_have_a_read_only_export);
    return suite;
}
