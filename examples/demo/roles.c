/* The loader, the trainer and the server. Inside a scope, temporaries need no release and calls
 * need no check: its end reports the first failure. */
#include <unistd.h>

#include "demo.h"

enum { PUBLISH_EVERY = 100, SEED = 1 };

static const char *const names[] = {"w1", "b1", "w2", "b2", "step"};
static const accel_channel_options short_queue = {.size = sizeof short_queue, .capacity = 8};

const accel_device *model_device(const struct demo *demo)
{
    const accel_device *device =
        demo->device_name ? accel_device_find(demo->context, demo->device_name) : demo->host;
    check(device);
    return device;
}

static int64_t value_of(accel_tensor *scalar)
{
    int64_t value;
    check(accel_tensor_to_data(scalar, &value, sizeof value) == ACCEL_OK);
    return value;
}

/* It never loads CUDA, yet a GPU reads its batches straight from where it puts them. */
void run_loader(const struct demo *demo)
{
    const struct dataset *train = &demo->train;
    accel_channel *batches = accel_channel_open(demo->context, "batches", ACCEL_SEND, &short_queue);
    check(batches);
    for (int64_t epoch = 0; epoch < demo->epochs; epoch++) {
        accel_tensor *order = accel_random_permutation(demo->host, train->count, SEED + epoch);
        check(order);
        for (int64_t first = 0; first < train->count; first += BATCH) {
            accel_scope *scope = accel_scope_begin();
            accel_tensor *picks = accel_slice(order, 0, first, first + BATCH, 1);
            accel_tensor *batch = make_batch(train->images, train->labels, picks);
            accel_channel_give(batches, batch, ACCEL_FOREVER);
            check(accel_scope_end(scope) == ACCEL_OK);
        }
        accel_tensor_release(order);
    }
    accel_channel_close(batches); /* what is still queued outlives this process */
}

/* Copies nothing. The next step finds the parameters shared, and leaves this version as it is. */
static void publish(const struct demo *demo, accel_variable *weights, accel_tensor **model,
                    int64_t step)
{
    accel_tensor *items[] = {model[W1], model[B1], model[W2], model[B2],
                             accel_scalar(demo->host, ACCEL_INT64, (double)step)};
    accel_variable_assign(weights, accel_variant_dict(demo->context, PARAMETERS + 1, names, items));
}

void run_trainer(const struct demo *demo)
{
    accel_channel *batches = accel_channel_open(demo->context, "batches", ACCEL_RECV, &short_queue);
    accel_variable *weights = accel_variable_open(demo->context, "weights");
    accel_optimizer *adam = accel_optimizer_new_adam(PARAMETERS, NULL);
    check(batches && weights && adam);
    accel_tensor *model[PARAMETERS];
    init_model(model, model_device(demo), demo->train.pixels);
    check(model[W1] && model[B1] && model[W2] && model[B2]);

    for (int64_t step = 1; step <= demo->steps; step++) {
        accel_scope *scope = accel_scope_begin();
        learn(model, adam, accel_channel_recv(batches, ACCEL_FOREVER));
        if (step % PUBLISH_EVERY == 0 || step == demo->steps)
            publish(demo, weights, model, step);
        check(accel_scope_end(scope) == ACCEL_OK);
    }
    /* However a process ends, the domain takes back whatever it held. */
}

static int64_t count_correct(const struct demo *demo, accel_tensor *snapshot)
{
    accel_tensor *model[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        model[i] = accel_variant_get(snapshot, names[i]);
    const accel_device *device = accel_tensor_device(model[W1]);
    int64_t correct = 0;
    for (int64_t first = 0; first < demo->test.count; first += BATCH) {
        accel_scope *scope = accel_scope_begin();
        accel_tensor *images = accel_slice(demo->test.images, 0, first, first + BATCH, 1);
        accel_tensor *labels = accel_slice(demo->test.labels, 0, first, first + BATCH, 1);
        accel_tensor *guesses = accel_argmax(
            predict(model, to_inputs(accel_to_device(images, device))), 1, (int[]){-1}, false);
        accel_tensor *hits =
            accel_equal(guesses, accel_cast(accel_to_device(labels, device), ACCEL_INT64));
        correct += value_of(accel_sum(accel_cast(hits, ACCEL_INT64), ACCEL_ALL_AXES, NULL, false));
        check(accel_scope_end(scope) == ACCEL_OK);
    }
    return correct;
}

void run_server(const struct demo *demo)
{
    accel_variable *weights = accel_variable_open(demo->context, "weights");
    accel_channel *reports = accel_channel_open(demo->context, "reports", ACCEL_SEND, NULL);
    check(weights && reports);
    for (uint64_t version = 0;;) {
        accel_scope *scope = accel_scope_begin();
        accel_variable_wait(weights, version, ACCEL_FOREVER);
        accel_tensor *snapshot = accel_variable_read(weights, &version);
        check(snapshot);
        int64_t fields[] = {[REPORT_PID] = getpid(),
                            [REPORT_STEP] = value_of(accel_variant_get(snapshot, "step")),
                            [REPORT_CORRECT] = count_correct(demo, snapshot)};
        accel_tensor *report =
            accel_tensor_from_data(demo->host, ACCEL_INT64, 1, &(int64_t){REPORT_LENGTH}, fields);
        accel_channel_give(reports, report, ACCEL_FOREVER);
        check(accel_scope_end(scope) == ACCEL_OK);
    }
}
