/* The loader, the trainer and the server. Inside a scope, temporaries need no release and calls
 * need no check: its end reports the first failure. */
#include <math.h>
#include <unistd.h>

#include "demo.h"

enum { HIDDEN = 256, PUBLISH_EVERY = 100, SEED = 1 };
enum { W1, B1, W2, B2, PARAMETERS };

static const char *const names[] = {"w1", "b1", "w2", "b2", "step"};
static const accel_channel_options short_queue = {.size = sizeof short_queue, .capacity = 8};

static accel_tensor *to_inputs(const struct demo *demo, accel_tensor *images)
{
    accel_tensor *scale = accel_scalar(demo->device, ACCEL_FLOAT32, 1.0 / 255);
    return accel_mul(accel_cast(images, ACCEL_FLOAT32), scale);
}

static accel_tensor *predict(accel_tensor *const *model, accel_tensor *x)
{
    accel_tensor *hidden = accel_relu(accel_add(accel_matmul(x, model[W1]), model[B1]));
    return accel_add(accel_matmul(hidden, model[W2]), model[B2]);
}

static int64_t value_of(accel_tensor *scalar)
{
    const int64_t *value = accel_tensor_data(scalar);
    check(value);
    return *value;
}

void run_loader(const struct demo *demo)
{
    const struct dataset *train = &demo->train;
    accel_channel *batches = accel_channel_open(demo->context, "batches", ACCEL_SEND, &short_queue);
    check(batches);
    for (int64_t epoch = 0; epoch < demo->epochs; epoch++) {
        accel_tensor *order = accel_random_permutation(demo->device, train->count, SEED + epoch);
        check(order);
        for (int64_t first = 0; first < train->count; first += BATCH) {
            accel_scope *scope = accel_scope_begin();
            accel_tensor *picks = accel_slice(order, 0, first, first + BATCH, 1);
            accel_tensor *x = to_inputs(demo, accel_gather(train->images, picks, 0));
            accel_tensor *y = accel_cast(accel_gather(train->labels, picks, 0), ACCEL_INT64);
            accel_tensor *batch = accel_variant_list(demo->context, 2, (accel_tensor *[]){x, y});
            accel_channel_give(batches, batch, ACCEL_FOREVER);
            check(accel_scope_end(scope) == ACCEL_OK);
        }
        accel_tensor_release(order);
    }
    accel_channel_close(batches); /* what is still queued outlives this process */
}

static void init_layer(const struct demo *demo, int64_t inputs, int64_t outputs,
                       accel_tensor **weights, accel_tensor **biases)
{
    *weights = accel_random_normal(demo->device, ACCEL_FLOAT32, 2, (int64_t[]){inputs, outputs}, 0,
                                   sqrt(2.0 / (double)inputs), SEED + outputs);
    *biases = accel_tensor_zeros(demo->device, ACCEL_FLOAT32, 1, &outputs);
    check(*weights && *biases);
}

static void learn(const struct demo *demo, accel_tensor **model, accel_optimizer *adam,
                  accel_tensor *batch)
{
    accel_tape *tape = accel_tape_begin(demo->context, 0);
    for (int i = 0; i < PARAMETERS; i++)
        accel_tape_watch(tape, model[i]);
    accel_tensor *logits = predict(model, accel_variant_at(batch, 0));
    accel_tensor *losses = accel_cross_entropy(logits, accel_variant_at(batch, 1));
    accel_tensor *loss = accel_mean(losses, ACCEL_ALL_AXES, NULL, false);
    accel_tensor *gradients[PARAMETERS];
    accel_tape_gradient(tape, loss, PARAMETERS, model, gradients);
    accel_tape_free(tape);
    accel_optimizer_step(adam, PARAMETERS, model, gradients);
}

/* Copies nothing. The next step finds the parameters shared, and leaves this version as it is. */
static void publish(const struct demo *demo, accel_variable *weights, accel_tensor **model,
                    int64_t step)
{
    accel_tensor *items[] = {model[W1], model[B1], model[W2], model[B2],
                             accel_scalar(demo->device, ACCEL_INT64, (double)step)};
    accel_variable_assign(weights, accel_variant_dict(demo->context, PARAMETERS + 1, names, items));
}

void run_trainer(const struct demo *demo)
{
    accel_channel *batches = accel_channel_open(demo->context, "batches", ACCEL_RECV, &short_queue);
    accel_variable *weights = accel_variable_open(demo->context, "weights");
    accel_optimizer *adam = accel_optimizer_new_adam(PARAMETERS, NULL);
    check(batches && weights && adam);
    accel_tensor *model[PARAMETERS];
    init_layer(demo, demo->train.pixels, HIDDEN, &model[W1], &model[B1]);
    init_layer(demo, HIDDEN, CLASSES, &model[W2], &model[B2]);

    for (int64_t step = 1; step <= demo->steps; step++) {
        accel_scope *scope = accel_scope_begin();
        learn(demo, model, adam, accel_channel_recv(batches, ACCEL_FOREVER));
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
    int64_t correct = 0;
    for (int64_t first = 0; first < demo->test.count; first += BATCH) {
        accel_scope *scope = accel_scope_begin();
        accel_tensor *images = accel_slice(demo->test.images, 0, first, first + BATCH, 1);
        accel_tensor *labels = accel_slice(demo->test.labels, 0, first, first + BATCH, 1);
        accel_tensor *guesses =
            accel_argmax(predict(model, to_inputs(demo, images)), 1, (int[]){-1}, false);
        accel_tensor *hits = accel_equal(guesses, accel_cast(labels, ACCEL_INT64));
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
            accel_tensor_from_data(demo->device, ACCEL_INT64, 1, &(int64_t){REPORT_LENGTH}, fields);
        accel_channel_give(reports, report, ACCEL_FOREVER);
        check(accel_scope_end(scope) == ACCEL_OK);
    }
}
