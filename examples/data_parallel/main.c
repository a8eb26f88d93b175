/* Trains the demo's model on several processes at once, each with its own part of every batch:
 *
 *     mpirun -np 4 --host a:2,b:2 --map-by numa --bind-to numa build/examples/data_parallel
 *
 * That is one rank on each NUMA node, for hosts that have two. The ranks of a host average their
 * gradients in shared memory, and only one of them talks to the other hosts. All get the same bits,
 * so their models stay equal. */
#include <accel/mpi.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "examples/demo/demo.h"

enum { SEED = 1, REPORT_EVERY = 100 };

static const char *folder = "/usr/share/datasets/fashion-mnist", *save_path;
static int64_t share = BATCH, steps = 500;

static accel_context *context;
static accel_group *group;

static _Noreturn void usage(int status)
{
    fputs("usage: mpirun ... data_parallel [--data FOLDER] [--batch N] [--steps N] [--save FILE]\n"
          "Each rank takes N images a step. Rank 0 saves the weights, as safetensors.\n",
          status ? stderr : stdout);
    exit(status);
}

static int64_t parse_count(const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > INT32_MAX)
        usage(2);
    return count;
}

static void parse_arguments(int argc, char **argv)
{
    static const struct option options[] = {
        {"data", required_argument, NULL, 'd'},  {"batch", required_argument, NULL, 'b'},
        {"steps", required_argument, NULL, 'n'}, {"save", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},        {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'd')
            folder = optarg;
        else if (option == 'b')
            share = parse_count(optarg);
        else if (option == 'n')
            steps = parse_count(optarg);
        else if (option == 's')
            save_path = optarg;
        else
            usage(option == 'h' ? 0 : 2);
    }
    if (optind < argc)
        usage(2);
}

/* Every rank shuffles alike, and takes its own stretch of the step's images. */
static accel_tensor *own_batch(const struct dataset *train, int64_t step)
{
    const int64_t combined = share * accel_group_size(group), per_epoch = train->count / combined;
    if (per_epoch == 0)
        die("a step takes %" PRId64 " images, and there are %" PRId64, combined, train->count);
    static accel_tensor *order;
    if (step % per_epoch == 0) {
        accel_tensor_release(order);
        order = accel_scope_keep(accel_random_permutation(
            accel_tensor_device(train->images), train->count, (uint64_t)(SEED + step / per_epoch)));
    }
    const int64_t first = step % per_epoch * combined + share * accel_group_rank(group);
    return make_batch(train->images, train->labels, accel_slice(order, 0, first, first + share, 1));
}

/* The gradients and the loss go in one call. Returns the mean loss. */
static float train_step(accel_tensor **model, accel_optimizer *adam, accel_tensor *batch)
{
    enum { LOSS = PARAMETERS, ITEMS };
    accel_tensor *items[ITEMS] = {0};
    items[LOSS] = differentiate(model, batch, items);
    accel_tensor *means = accel_group_all_reduce(group, accel_variant_list(context, ITEMS, items),
                                                 ACCEL_REDUCE_MEAN, ACCEL_FOREVER);
    accel_variant_take(means, ITEMS, items);
    accel_optimizer_step(adam, PARAMETERS, model, items);
    float loss = 0;
    accel_tensor_to_data(items[LOSS], &loss, sizeof loss);
    return loss;
}

static void save(accel_tensor **model)
{
    static const char *const names[] = {"w1", "b1", "w2", "b2"};
    accel_tensor *weights = accel_variant_dict(context, PARAMETERS, names, model);
    check(weights && accel_safetensors_save(save_path, weights, NULL) == ACCEL_OK);
    accel_tensor_release(weights);
}

int main(int argc, char **argv)
{
    parse_arguments(argc, argv);
    MPI_Init(&argc, &argv);
    context = accel_context_open("data-parallel", NULL);
    check(context);
    const accel_device *node = accel_device_current(context); /* the one that mpirun chose */
    check(accel_device_bind_thread(node) == ACCEL_OK);
    group = accel_mpi_group_open(context, MPI_COMM_WORLD);
    check(group);
    const bool is_first = accel_group_rank(group) == 0;
    if (is_first)
        printf("ranks: %d, hosts: %d\n", accel_group_size(group), accel_group_host_count(group));

    const struct dataset train = read_dataset(node, folder, "train");
    accel_optimizer *adam = accel_optimizer_new_adam(PARAMETERS, NULL);
    accel_tensor *model[PARAMETERS];
    init_model(model, node, train.pixels); /* from the same seeds everywhere */
    check(adam && model[W1] && model[B1] && model[W2] && model[B2]);
    for (int64_t step = 1; step <= steps; step++) {
        accel_scope *scope = accel_scope_begin();
        float loss = train_step(model, adam, own_batch(&train, step - 1));
        check(accel_scope_end(scope) == ACCEL_OK);
        if (is_first && (step % REPORT_EVERY == 0 || step == steps))
            printf("step %" PRId64 ": loss %.4f\n", step, loss);
    }
    if (is_first && save_path)
        save(model);
    accel_optimizer_free(adam);
    accel_group_close(group);
    MPI_Finalize();
    return 0; /* the domain takes back whatever this process still holds */
}
