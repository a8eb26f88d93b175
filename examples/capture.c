/* Captures frames from a V4L2 camera straight into tensors, and hands them to another program.
 * Nothing copies them. It needs the kernel module; `modprobe vivid` gives a camera to try it on.
 *
 *     capture send /dev/video0 100
 *     capture receive
 */
#include <accel/accel.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>

enum { BUFFERS = 4 };

struct camera {
    int fd;
    accel_dmabuf *buffers[BUFFERS];
    bool is_queued[BUFFERS];
    int queued;
};

/* Ending at once is safe at any point: the daemon and the kernel release whatever was held. */
static void check(bool succeeded)
{
    if (!succeeded) {
        fprintf(stderr, "capture: %s\n", accel_last_error());
        exit(1);
    }
}

static void check_system(int result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "capture: %s: %s\n", what, strerror(errno));
        exit(1);
    }
}

#define CONTROL(camera, request, argument)                                                         \
    check_system(ioctl((camera)->fd, request, argument), #request)

static void queue(struct camera *camera, unsigned index)
{
    struct v4l2_buffer buffer = {.index = index,
                                 .type = V4L2_BUF_TYPE_VIDEO_CAPTURE,
                                 .memory = V4L2_MEMORY_DMABUF,
                                 .m.fd = accel_dmabuf_fd(camera->buffers[index])};
    CONTROL(camera, VIDIOC_QBUF, &buffer);
    camera->is_queued[index] = true;
    camera->queued++;
}

/* Each buffer is a tensor of bytes, in the format that the camera is set to. */
static void start(struct camera *camera, const accel_device *device)
{
    struct v4l2_format format = {.type = V4L2_BUF_TYPE_VIDEO_CAPTURE};
    struct v4l2_requestbuffers request = {
        .count = BUFFERS, .type = V4L2_BUF_TYPE_VIDEO_CAPTURE, .memory = V4L2_MEMORY_DMABUF};
    CONTROL(camera, VIDIOC_G_FMT, &format);
    CONTROL(camera, VIDIOC_REQBUFS, &request);
    if (request.count < BUFFERS) {
        fprintf(stderr, "capture: the camera takes only %u buffers\n", request.count);
        exit(1);
    }
    const int64_t bytes = format.fmt.pix.sizeimage;
    for (unsigned i = 0; i < BUFFERS; i++) {
        accel_tensor *tensor = accel_tensor_new(device, ACCEL_UINT8, 1, &bytes);
        check(tensor);
        camera->buffers[i] = accel_dmabuf_export(tensor, ACCEL_DMABUF_WRITABLE);
        check(camera->buffers[i]);
        accel_tensor_release(tensor); /* the export holds it */
        queue(camera, i);
    }
    CONTROL(camera, VIDIOC_STREAMON, &format.type);
}

/* Gives the camera the buffers that every receiver has released. If it has none, this waits, and
 * the camera drops frames meanwhile. */
static void queue_released(struct camera *camera)
{
    for (;;) {
        for (unsigned i = 0; i < BUFFERS; i++) {
            if (camera->is_queued[i])
                continue;
            accel_status status = accel_dmabuf_begin_write(camera->buffers[i], 0);
            check(status == ACCEL_OK || status == ACCEL_TIMED_OUT);
            if (status == ACCEL_OK)
                queue(camera, i);
        }
        if (camera->queued > 0)
            return;
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    }
}

static accel_tensor *next_frame(struct camera *camera)
{
    struct v4l2_buffer buffer = {.type = V4L2_BUF_TYPE_VIDEO_CAPTURE, .memory = V4L2_MEMORY_DMABUF};
    queue_released(camera);
    CONTROL(camera, VIDIOC_DQBUF, &buffer);
    camera->is_queued[buffer.index] = false;
    camera->queued--;
    accel_tensor *frame = accel_dmabuf_end_write(camera->buffers[buffer.index]);
    check(frame);
    return frame;
}

static void send_frames(accel_context *context, accel_channel *channel, const char *path,
                        long count)
{
    struct camera camera = {.fd = open(path, O_RDWR | O_CLOEXEC)};
    check_system(camera.fd, path);
    start(&camera, accel_device_current(context));
    for (long i = 0; i < count; i++)
        check(accel_channel_give(channel, next_frame(&camera), ACCEL_FOREVER) == ACCEL_OK);
    /* The camera may still be writing some. Their blocks stay its own until it lets go. */
    for (unsigned i = 0; i < BUFFERS; i++)
        accel_dmabuf_close(camera.buffers[i]);
}

static void print_frames(accel_channel *channel)
{
    long count = 0;
    for (accel_tensor *frame; (frame = accel_channel_recv(channel, ACCEL_FOREVER)); count++) {
        const uint8_t *bytes = accel_tensor_data(frame);
        int64_t size = accel_tensor_elements(frame);
        int64_t sum = 0;
        for (int64_t i = 0; i < size; i++)
            sum += bytes[i];
        printf("frame %ld: %lld bytes, mean %.1f\n", count, (long long)size,
               (double)sum / (double)size);
        accel_tensor_release(frame);
    }
    check(accel_last_status() == ACCEL_CLOSED);
}

int main(int argc, char **argv)
{
    long count = argc == 4 && strcmp(argv[1], "send") == 0 ? strtol(argv[3], NULL, 10) : 0;
    if (count <= 0 && (argc != 2 || strcmp(argv[1], "receive") != 0)) {
        fprintf(stderr, "usage: capture send DEVICE FRAMES | capture receive\n");
        return 2;
    }
    accel_context *context = accel_context_open("capture", NULL);
    check(context);
    accel_channel *channel =
        accel_channel_open(context, "frames", count > 0 ? ACCEL_SEND : ACCEL_RECV, NULL);
    check(channel);
    if (count > 0)
        send_frames(context, channel, argv[2], count);
    else
        print_frames(channel);
    accel_channel_close(channel);
    accel_context_close(context);
    return 0;
}
