/* The kernel's own capture driver, vivid, as the importer. Camera 0 writes through a kernel mapping
 * of the dma-buf, and camera 1 attaches to it as a DMA engine does. */
#include <fcntl.h>
#include <linux/videodev2.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/vm/exports.h"

enum {
    WIDTH = 320,
    HEIGHT = 180,
    FRAME = WIDTH * HEIGHT * 2,
    FRAME_PAGES = (FRAME + PAGE - 1) / PAGE * PAGE,
    BUFFERS = 3,
    FRAMES = 5,
    UNWRITTEN = 0xff, /* which is no value in limited-range YUV */
};

static void load_vivid(void)
{
    if (access("/dev/video1", F_OK) == 0)
        return;
    /* NOLINTNEXTLINE(cert-env33-c): a fixed command, in the guest */
    ck_assert_int_eq(system("modprobe vivid n_devs=2 num_inputs=1,1 input_types=0,0 "
                            "node_types=0x1,0x1 allocators=0,1 multiplanar=1,1"),
                     0);
}

/* A slow rate makes a race in vivid rarer; see tests/vm/judge.sh. */
static int open_camera(int number)
{
    int camera = open(number ? "/dev/video1" : "/dev/video0", O_RDWR | O_CLOEXEC);
    struct v4l2_format format = {.type = V4L2_BUF_TYPE_VIDEO_CAPTURE,
                                 .fmt.pix = {WIDTH, HEIGHT, V4L2_PIX_FMT_YUYV}};
    struct v4l2_streamparm rate = {.type = format.type, .parm.capture.timeperframe = {1, 5}};
    struct v4l2_requestbuffers request = {BUFFERS, format.type, V4L2_MEMORY_DMABUF,
                                          .reserved = {0}};
    require(ioctl(camera, VIDIOC_S_FMT, &format) == 0 && format.fmt.pix.sizeimage == FRAME);
    require(ioctl(camera, VIDIOC_S_PARM, &rate) == 0);
    require(ioctl(camera, VIDIOC_REQBUFS, &request) == 0);
    return camera;
}

static bool queue(int camera, unsigned index, const accel_dmabuf *dmabuf)
{
    struct v4l2_buffer buffer = {.index = index,
                                 .type = V4L2_BUF_TYPE_VIDEO_CAPTURE,
                                 .memory = V4L2_MEMORY_DMABUF,
                                 .m.fd = accel_dmabuf_fd(dmabuf)};
    return ioctl(camera, VIDIOC_QBUF, &buffer) == 0;
}

static unsigned dequeue(int camera)
{
    struct v4l2_buffer buffer = {.type = V4L2_BUF_TYPE_VIDEO_CAPTURE, .memory = V4L2_MEMORY_DMABUF};
    require(ioctl(camera, VIDIOC_DQBUF, &buffer) == 0);
    require(buffer.bytesused == FRAME && !(buffer.flags & V4L2_BUF_FLAG_ERROR));
    return buffer.index;
}

static void stream_on(int camera)
{
    require(ioctl(camera, VIDIOC_STREAMON, &(int){V4L2_BUF_TYPE_VIDEO_CAPTURE}) == 0);
}

static accel_tensor *unwritten_frame(void)
{
    accel_tensor *tensor = accel_tensor_new(cpu, ACCEL_UINT8, SHAPE(HEIGHT, WIDTH, 2));
    require(tensor);
    memset(accel_tensor_mutable_data(tensor), UNWRITTEN, FRAME);
    return tensor;
}

static bool is_all(const uint8_t *bytes, size_t count, uint8_t value)
{
    return bytes[0] == value && memcmp(bytes, bytes + 1, count - 1) == 0;
}

/* vivid's colour bars start with white, and end with black. The rest of the last page is zero. */
static bool is_captured(const accel_tensor *frame)
{
    const uint8_t *bytes = accel_tensor_data(frame);
    return bytes && !memchr(bytes, UNWRITTEN, FRAME) && bytes[0] > 128 && bytes[FRAME - 2] < 32 &&
           is_all(bytes + FRAME, FRAME_PAGES - FRAME, 0);
}

struct rig {
    int camera;
    accel_dmabuf *buffers[BUFFERS];
    accel_tensor *guards[BUFFERS + 1];
};

/* Each buffer lies between two guards, which are its neighbours in one slab. */
static void start_between_guards(struct rig *rig)
{
    enum { ALL = 2 * BUFFERS + 1 };
    accel_tensor *tensors[ALL];
    for (int i = 0; i < ALL; i++)
        tensors[i] = unwritten_frame();
    for (unsigned i = 0; i < ALL; i++) {
        if (i % 2 == 0) {
            rig->guards[i / 2] = tensors[i];
            continue;
        }
        const char *data = accel_tensor_data(tensors[i]);
        ptrdiff_t step = data - (const char *)accel_tensor_data(tensors[i - 1]);
        require(step < 2 * (ptrdiff_t)FRAME && accel_tensor_data(tensors[i + 1]) == data + step);
        rig->buffers[i / 2] = export_of(tensors[i], ACCEL_DMABUF_WRITABLE);
        require(accel_tensor_data(tensors[i]) == data &&
                queue(rig->camera, i / 2, rig->buffers[i / 2]));
        accel_tensor_release(tensors[i]);
    }
    stream_on(rig->camera);
}

/* It keeps the first frame, which must not change while the camera goes on. */
static void receive_frames(void *unused)
{
    (void)unused;
    static uint8_t first_bytes[FRAME];
    accel_channel *channel = channel_named("frames", ACCEL_RECV);
    accel_tensor *first = accel_channel_recv(channel, PATIENCE);
    require(is_captured(first) && accel_tensor_to_data(first, first_bytes, FRAME) == ACCEL_OK);
    for (int i = 1; i < FRAMES; i++) {
        accel_tensor *frame = accel_channel_recv(channel, PATIENCE);
        require(is_captured(frame) && accel_tensor_data(frame) != accel_tensor_data(first));
        require(memcmp(accel_tensor_data(frame), first_bytes, FRAME) != 0); /* it shows a clock */
        require(stats_of(context).tensors <= 2 * BUFFERS + 1);              /* and is no copy */
        accel_tensor_release(frame);
    }
    require(memcmp(accel_tensor_data(first), first_bytes, FRAME) == 0);
}

START_TEST(frames_reach_another_process_between_intact_guards)
{
    pid_t receiver = child_start(receive_frames, NULL);
    accel_channel *channel = channel_named("frames", ACCEL_SEND);
    struct rig rig = {.camera = open_camera(_i)};
    start_between_guards(&rig);
    for (int i = 0; i < FRAMES; i++) {
        unsigned index = dequeue(rig.camera);
        assert_ok(
            accel_channel_give(channel, accel_dmabuf_end_write(rig.buffers[index]), PATIENCE));
        if (i == 0) {
            ck_assert_int_eq(accel_dmabuf_begin_write(rig.buffers[index], 0), ACCEL_TIMED_OUT);
            continue;
        }
        assert_ok(accel_dmabuf_begin_write(rig.buffers[index], PATIENCE));
        ck_assert(queue(rig.camera, index, rig.buffers[index]));
    }
    child_join(receiver);
    for (int i = 0; i < BUFFERS; i++)
        ck_assert_int_eq(accel_dmabuf_wait_released(rig.buffers[i], 0), ACCEL_TIMED_OUT);
    close(rig.camera);
    for (int i = 0; i < BUFFERS; i++) {
        assert_ok(accel_dmabuf_wait_released(rig.buffers[i], PATIENCE));
        accel_dmabuf_close(rig.buffers[i]);
    }
    for (int i = 0; i <= BUFFERS; i++) {
        ck_assert(is_all(accel_tensor_data(rig.guards[i]), FRAME, UNWRITTEN));
        accel_tensor_release(rig.guards[i]);
    }
    accel_channel_close(channel);
}
END_TEST

/* Camera 1 is refused too, but then logs a kernel error, which would fail the run. */
START_TEST(a_camera_cannot_write_a_read_only_export)
{
    int camera = open_camera(0);
    accel_tensor *tensor = unwritten_frame();
    accel_dmabuf *dmabuf = export_of(tensor, 0);
    ck_assert(!queue(camera, 0, dmabuf));
    close(camera);
    assert_ok(accel_dmabuf_wait_released(dmabuf, PATIENCE));
    ck_assert(is_all(accel_tensor_data(tensor), FRAME, UNWRITTEN));
    accel_dmabuf_close(dmabuf);
    accel_tensor_release(tensor);
}
END_TEST

static void queue_buffers(void *camera)
{
    for (unsigned i = 0; i < BUFFERS; i++)
        require(queue(*(int *)camera, i, export_of(unwritten_frame(), ACCEL_DMABUF_WRITABLE)));
    give_number(channel_named("ready", ACCEL_SEND), 1);
    sleep_until_killed();
}

/* The test shares the exporter's camera, so the buffers stay queued when that dies. The camera then
 * writes all of them, after the test has taken every block that it can get. */
START_TEST(killing_the_exporter_frees_nothing_early_and_leaks_nothing)
{
    enum { TAKEN = 12 };
    int camera = open_camera(_i % 2);
    accel_channel *ready = channel_named("ready", ACCEL_RECV);
    pid_t exporter = child_start(queue_buffers, &camera);
    receive_number(ready);
    pid_t daemon = (pid_t)stats_of(context).daemon_pid;
    ck_assert_int_eq(kill(daemon, _i ? SIGSTOP : 0), 0); /* so that it never sees the death */
    child_kill(exporter);
    ck_assert_int_eq(kill(daemon, _i ? SIGKILL : 0), 0);
    assert_eventually(stats_of(context).members == 1);
    ck_assert(stats_of(context).tensors == BUFFERS && stats_of(context).exports == BUFFERS);
    ck_assert_uint_eq(domain_check_counts(), 0);

    accel_tensor *taken[TAKEN];
    for (int i = 0; i < TAKEN; i++)
        taken[i] = unwritten_frame();
    stream_on(camera);
    for (int i = 0; i < BUFFERS; i++)
        dequeue(camera);
    for (int i = 0; i < TAKEN; i++) {
        ck_assert(is_all(accel_tensor_data(taken[i]), FRAME, UNWRITTEN));
        accel_tensor_release(taken[i]);
    }
    ck_assert_uint_eq(stats_of(context).tensors, BUFFERS);
    close(camera);
    assert_eventually(stats_of(context).exports == 0);
    accel_channel_close(ready);
}
END_TEST

static void run_sender(void *frames)
{
    execl(build_path("examples/capture"), "capture", "send", "/dev/video0", frames, NULL);
    child_failed("exec", __FILE__, __LINE__);
}

START_TEST(the_example_runs)
{
    close(open_camera(0));
    pid_t sender = child_start(run_sender, (char[]){"6"});
    ck_assert_msg(run_program("../examples/capture", "receive", NULL) == 0, "%s", program_output);
    ck_assert_msg(strstr(program_output, "frame 5: 115200 bytes, mean 9"), "%s", program_output);
    child_join(sender);
}
END_TEST

/* Here the exporter has the camera to itself, and is streaming. */
START_TEST(a_frame_outlives_the_example_and_the_daemon_killed_mid_capture)
{
    static uint8_t bytes[FRAME];
    close(open_camera(0));
    context = accel_context_open("capture", NULL);
    accel_channel *channel = channel_named("frames", ACCEL_RECV);
    pid_t sender = child_start(run_sender, (char[]){"1000000"});
    accel_tensor *frame = accel_channel_recv(channel, PATIENCE);
    assert_ok(accel_tensor_to_data(frame, bytes, FRAME));
    for (int i = 0; i < FRAMES; i++)
        accel_tensor_release(accel_channel_recv(channel, PATIENCE));
    kill_daemon();
    child_kill(sender);
    for (accel_tensor *queued; (queued = accel_channel_recv(channel, PATIENCE));)
        accel_tensor_release(queued);
    assert_error(ACCEL_PEER_DIED, "ended without closing");
    assert_eventually(stats_of(context).exports == 0 && stats_of(context).tensors == 1);
    scribble_on_free_blocks(FRAME);
    ck_assert(is_captured(frame) && memcmp(accel_tensor_data(frame), bytes, FRAME) == 0);
    accel_tensor_release(frame);
    ck_assert_uint_eq(stats_of(context).bytes_used, 0);
    assert_prints(0, "matched", "check", "capture");
}
END_TEST

static TCase *with_camera(TCase *tests)
{
    tcase_add_checked_fixture(tests, load_vivid, NULL);
    return tests;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("capture");
    TCase *tests = with_camera(module_case(suite, "vivid"));
    tcase_add_loop_test(tests, frames_reach_another_process_between_intact_guards, 0, 2);
    tcase_add_test(tests, a_camera_cannot_write_a_read_only_export);
    tcase_add_loop_test(tests, killing_the_exporter_frees_nothing_early_and_leaks_nothing, 0, 2);
    tests = with_camera(module_case_bare(suite, "example"));
    tcase_add_test(tests, the_example_runs);
    tcase_add_test(tests, a_frame_outlives_the_example_and_the_daemon_killed_mid_capture);
    return suite;
}
