/* Hands one tensor from one program to another, without copying it. Run these in either order; the
 * tensor outlives its sender:
 *
 *     handoff send
 *     handoff receive
 */
#include <accel/accel.h>
#include <stdio.h>
#include <string.h>

static void send_squares(accel_context *context, accel_channel *channel)
{
    const int64_t count = 8;
    accel_tensor *tensor =
        accel_tensor_new(accel_device_current(context), ACCEL_FLOAT32, 1, &count);
    float *values = accel_tensor_mutable_data(tensor);
    if (!values)
        return;
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(i * i);
    accel_channel_give(channel, tensor, ACCEL_FOREVER);
}

static void print_received(accel_channel *channel)
{
    accel_tensor *tensor = accel_channel_recv(channel, ACCEL_FOREVER);
    if (!tensor)
        return;
    const float *values = accel_tensor_data(tensor);
    printf("received");
    for (int64_t i = 0; i < accel_tensor_elements(tensor); i++)
        printf(" %g", values[i]);
    printf("\n");
}

int main(int argc, char **argv)
{
    bool sending = argc == 2 && strcmp(argv[1], "send") == 0;
    if (!sending && (argc != 2 || strcmp(argv[1], "receive") != 0)) {
        fprintf(stderr, "usage: handoff send|receive\n");
        return 2;
    }
    /* The scope releases the tensors, and remembers the first thing to go wrong. */
    accel_scope *scope = accel_scope_begin();
    accel_context *context = accel_context_open("handoff", NULL);
    accel_channel *channel =
        accel_channel_open(context, "squares", sending ? ACCEL_SEND : ACCEL_RECV, NULL);
    if (sending)
        send_squares(context, channel);
    else
        print_received(channel);
    accel_status status = accel_scope_end(scope);
    if (status != ACCEL_OK)
        fprintf(stderr, "handoff: %s\n", accel_last_error());
    accel_channel_close(channel);
    accel_context_close(context);
    return status != ACCEL_OK;
}
