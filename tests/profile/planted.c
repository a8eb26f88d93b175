/* A program that knows nothing of the profiler, with a leak and a hidden copy. It prints their
 * lines. */
#include <accel/accel.h>
#include <stdio.h>

static accel_tensor *volatile forgotten[8];

int main(void)
{
    accel_context *context = accel_context_open(NULL, NULL);
    const accel_device *device = accel_device_current(context);
    accel_tensor *x = accel_tensor_zeros(device, ACCEL_FLOAT32, 1, (int64_t[]){1024});
    int leak = 0;
    for (int i = 0; i < 8; i++)
        forgotten[i] = accel_add(x, x), leak = __LINE__;
    accel_tensor *kept = accel_tensor_share(x);
    const int copy = __LINE__ + 1;
    const void *data = accel_tensor_mutable_data(x);
    printf("%d %d\n", leak, copy);
    accel_tensor_release(kept);
    accel_tensor_release(x);
    accel_context_close(context);
    return data ? 0 : 1;
}
