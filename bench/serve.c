/* What publishing weights costs the requests of a served model.
 *
 * The server has one core. The caller and the publisher share the other, so a request's time ends
 * when the server has answered, and not when the caller next runs: waiting for the publisher would
 * add the same to both sides of the comparison, and hide their difference. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/bench.h"
#include "bench/measure.h"
#include "bench/process.h"

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)
#define PUBLISHING_PERIOD (10 * MILLISECOND)
#define TARGET_RATIO 1.1

enum { MOST_LAYERS = 16, MOST_SAMPLES = 1 << 21, PUBLICATIONS_PER_BLOCK = 5 };

/* A perceptron. Layer I takes widths[I] numbers, and gives widths[I + 1]. */
struct model {
    int layers;
    int64_t widths[MOST_LAYERS + 1];
};

/* The server's store of the time pairs with the caller's load, and covers the version. */
static struct {
    _Atomic int64_t answered_ns;
    uint64_t version;
} * latest;

static const accel_device *device;
static accel_variable *weights;
static accel_client *client;

static accel_tensor *forward(accel_tensor *layers, accel_tensor *x)
{
    for (size_t i = 0; i < accel_variant_count(layers); i++)
        x = accel_relu(accel_linear(x, accel_variant_at(layers, i), NULL));
    return x;
}

/* Until a call with no argument. Letting go of the weights is part of the request's time. */
static void serve(void)
{
    accel_service_options options = {.size = sizeof options, .spin_ns = ACCEL_FOREVER};
    accel_server *server = accel_server_open(worker_context, "model", &options);
    require_ok(accel_device_set_threads(device, 1));
    accel_request request;
    do {
        accel_scope *scope = accel_scope_begin();
        require_ok(accel_server_recv(server, &request, ACCEL_FOREVER));
        accel_tensor *result = NULL;
        if (request.argument)
            result = forward(accel_variable_read(weights, &latest->version), request.argument);
        require_ok(accel_server_give(server, request.id, result));
        require_ok(accel_scope_end(scope));
        atomic_store(&latest->answered_ns, now_ns());
    } while (request.argument);
    accel_server_close(server);
}

/* Every element is written, so none is in the server's cache or page tables. */
static void publish(accel_variable *variable, const struct model *model)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *layers[MOST_LAYERS];
    for (int i = 0; i < model->layers; i++)
        layers[i] = accel_fill(device, ACCEL_FLOAT32, 2,
                               (int64_t[]){model->widths[i + 1], model->widths[i]},
                               1.0 / (double)model->widths[i]);
    accel_variable_assign(variable,
                          accel_variant_list(worker_context, (size_t)model->layers, layers));
    require_ok(accel_scope_end(scope));
}

static accel_tensor *new_input(const struct model *model, int64_t rows)
{
    accel_tensor *x = accel_fill(device, ACCEL_FLOAT32, 2, (int64_t[]){rows, model->widths[0]}, 1);
    require(x);
    return x;
}

struct request {
    int64_t submitted_ns;
    accel_call_id id;
};

static struct request begin_request(accel_tensor *x)
{
    int64_t now = now_ns();
    accel_call_id id = accel_client_submit(client, x, 0, ACCEL_CALL_UNLISTED, ACCEL_FOREVER);
    require(id);
    return (struct request){now, id};
}

static double end_request(struct request request)
{
    accel_completion completion;
    require_ok(accel_client_wait(client, request.id, &completion, ACCEL_FOREVER));
    require_ok(completion.status);
    accel_tensor_release(completion.result);
    int64_t answered;
    while ((answered = atomic_load(&latest->answered_ns)) < request.submitted_ns)
        continue;
    return (double)(answered - request.submitted_ns);
}

struct samples {
    double *times;
    size_t count;
};

static struct samples new_samples(void)
{
    struct samples samples = {calloc(MOST_SAMPLES, sizeof(double)), 0};
    require(samples.times);
    return samples;
}

static void add_sample(struct samples *samples, double time)
{
    if (samples->count < MOST_SAMPLES)
        samples->times[samples->count++] = time;
}

/* Requests follow each other at once, and weights are published while one is under way. */
static void run_block(const struct model *model, accel_tensor *x, accel_variable *target,
                      struct samples *samples)
{
    int64_t due = now_ns();
    for (int published = 0; published < PUBLICATIONS_PER_BLOCK || now_ns() < due;) {
        struct request request = begin_request(x);
        if (published < PUBLICATIONS_PER_BLOCK && request.submitted_ns >= due) {
            publish(target, model);
            published++;
            due += PUBLISHING_PERIOD;
        }
        add_sample(samples, end_request(request));
    }
}

static void report_republishing(int64_t rows, size_t blocks, struct samples *samples)
{
    double p50[2], p99[2];
    for (int i = 0; i < 2; i++) {
        p50[i] = median(samples[i].times, samples[i].count);
        p99[i] = quantile(samples[i].times, samples[i].count, 0.99);
    }
    printf("  %4d %9.1f%% %9s %9s %9s %9s %6.3f  %s\n", (int)rows,
           100.0 * (double)(blocks * PUBLICATIONS_PER_BLOCK) / (double)samples[1].count,
           format_ns(p50[0]).text, format_ns(p99[0]).text, format_ns(p50[1]).text,
           format_ns(p99[1]).text, p99[1] / p99[0], verdict(p99[1] <= TARGET_RATIO * p99[0]));
    record_ns(p99[0], "serve", "p99 of %d rows, unrelated variable", (int)rows);
    record_ns(p99[1], "serve", "p99 of %d rows, served variable", (int)rows);
}

static void measure_republishing(int64_t rows)
{
    static const struct model demo = {2, {784, 256, 10}};
    size_t blocks = settings.quick ? 2 : 60;
    accel_variable *targets[] = {accel_variable_open(worker_context, "unrelated"), weights};
    struct samples samples[] = {new_samples(), new_samples()};
    accel_tensor *x = new_input(&demo, rows);
    publish(weights, &demo);
    end_request(begin_request(x));
    for (size_t block = 0; block < 2 * blocks; block++)
        run_block(&demo, x, targets[block % 2], &samples[block % 2]);
    report_republishing(rows, blocks, samples);
    accel_tensor_release(x);
    accel_variable_close(targets[0]);
    free(samples[0].times);
    free(samples[1].times);
}

/* The worst of the requests in that time, of which there is at least one. */
static double worst_for(int64_t duration, accel_tensor *x, struct samples *samples)
{
    double worst = 0;
    int64_t end = now_ns() + duration;
    do {
        double time = end_request(begin_request(x));
        add_sample(samples, time);
        worst = time > worst ? time : worst;
    } while (now_ns() < end);
    return worst;
}

static pid_t start_publisher(const struct model *model)
{
    pid_t publisher = fork_dependent(SIGKILL);
    if (publisher == 0) {
        publish(weights, model);
        _exit(0);
    }
    return publisher;
}

/* The quiet lets the daemon give back all idle memory, so the new weights need new pages. The old
 * ones' pages go back a few seconds later, while requests go on. */
static void measure_arrival(void)
{
    struct model model = {.layers = MOST_LAYERS};
    int64_t width = settings.quick ? 512 : 4096;
    int64_t quiet = settings.quick ? SECOND / 10 : 60 * SECOND;
    for (int i = 0; i <= MOST_LAYERS; i++)
        model.widths[i] = width;
    struct samples samples = new_samples();
    accel_tensor *x = new_input(&model, 1);
    publish(weights, &model);
    end_request(begin_request(x));
    double worst_before = worst_for(quiet / 10, x, &samples);
    double usual = median(samples.times, samples.count);
    nanosleep(&(struct timespec){quiet / SECOND, quiet % SECOND}, NULL);

    uint64_t old_version = latest->version;
    pid_t publisher = start_publisher(&model);
    double worst_meanwhile = 0, first = 0;
    while (latest->version == old_version) {
        worst_meanwhile = first > worst_meanwhile ? first : worst_meanwhile;
        first = end_request(begin_request(x));
    }
    double worst_after = worst_for(quiet / 6, x, &samples);
    require(waitpid(publisher, NULL, 0) == publisher);
    printf("  %s of weights arrive after %s of quiet; each request reads them all\n",
           format_bytes((size_t)(MOST_LAYERS * width * width) * sizeof(float)).text,
           format_ns((double)quiet).text);
    printf("    before: median %s, worst %s\n", format_ns(usual).text,
           format_ns(worst_before).text);
    printf("    worst while they are written %s; first to use them %s; worst afterwards %s\n",
           format_ns(worst_meanwhile).text, format_ns(first).text, format_ns(worst_after).text);
    accel_tensor_release(x);
    free(samples.times);
}

static void call(void)
{
    client = accel_client_open(worker_context, "model", NULL);
    require_ok(accel_device_set_threads(device, 1));
    printf("  %4s %10s %19s %19s\n", "", "meet new", "unrelated variable", "the served one");
    printf("  %4s %10s %9s %9s %9s %9s %6s\n", "rows", "weights", "p50", "p99", "p50", "p99",
           "ratio");
    measure_republishing(1);
    measure_republishing(128);
    measure_arrival();
    require_ok(accel_client_call(client, NULL, NULL, ACCEL_FOREVER));
    accel_client_close(client);
}

static void run_side(int side)
{
    device = accel_device_current(worker_context);
    weights = accel_variable_open(worker_context, "weights");
    require(device && weights);
    if (side == 0)
        call();
    else
        serve();
    accel_variable_close(weights);
}

bool bench_serve(void)
{
    printf("serve: requests to a 784-256-10 perceptron, while weights are published 100 times a "
           "second; p99 may rise %.0f%%\n",
           100 * (TARGET_RATIO - 1));
    latest = shared_memory(sizeof *latest);
    return run_workers(2, run_side, NULL);
}
