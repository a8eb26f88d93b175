/* The demo's training step, on random batches of the shape of Fashion-MNIST's. */
#include <stdio.h>

#include "bench/models/models.h"
#include "examples/demo/model.h"

enum { PIXELS = 28 * 28, BATCHES = 64 };

static accel_tensor *model[PARAMETERS], *batches[BATCHES];
static accel_optimizer *adam;

/* The labels stay on the host, as the demo's do. */
static accel_tensor *random_batch(uint64_t seed)
{
    const int64_t shape[] = {BATCH, PIXELS};
    accel_scope *scope = accel_scope_begin();
    accel_tensor *x = accel_random_uniform(device, ACCEL_FLOAT32, 2, shape, 0, 1, 2 * seed);
    accel_tensor *y = accel_random_uniform(accel_device_nearest(device), ACCEL_FLOAT32, 1, shape, 0,
                                           CLASSES, 2 * seed + 1);
    accel_tensor *items[] = {x, accel_cast(y, ACCEL_INT64)};
    accel_tensor *batch = accel_scope_keep(accel_variant_list(context, 2, items));
    require_ok(accel_scope_end(scope));
    return batch;
}

static void prepare(void)
{
    init_model(model, device, PIXELS);
    for (int i = 0; i < BATCHES; i++)
        batches[i] = random_batch((uint64_t)i);
    adam = accel_optimizer_new_adam(PARAMETERS, NULL);
    require(adam);
}

void train(const char *argument)
{
    const int64_t steps = parse_count(argument);
    if (!adam)
        prepare();
    const int64_t start = now_ns();
    for (int64_t step = 0; step < steps; step++) {
        accel_scope *scope = accel_scope_begin();
        learn(model, adam, batches[step % BATCHES]);
        require_ok(accel_scope_end(scope));
    }
    require_ok(accel_context_synchronize(context, ACCEL_FOREVER));
    printf("%g\n", seconds_each(start, steps));
}
