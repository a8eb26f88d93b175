/* Starts the processes, follows the servers' reports, kills one midway, and sums up. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "demo.h"

enum { SERVERS = 2, MAX_EPOCHS = 1000000, POLL_NS = 20 * 1000 * 1000, REAP_POLLS = 250 };

static const char *folder = "/usr/share/datasets/fashion-mnist";

static _Noreturn void usage(int status)
{
    fputs("usage: demo [--data FOLDER] [--epochs N] [--device GPU:0]\n"
          "FOLDER holds {train,t10k}-{images-idx3,labels-idx1}-ubyte, plain or as .gz.\n",
          status ? stderr : stdout);
    exit(status);
}

static void parse_arguments(struct demo *demo, int argc, char **argv)
{
    static const struct option options[] = {{"data", required_argument, NULL, 'd'},
                                            {"epochs", required_argument, NULL, 'e'},
                                            {"device", required_argument, NULL, 'D'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'd') {
            folder = optarg;
        } else if (option == 'D') {
            demo->device_name = optarg;
        } else if (option == 'e') {
            char *end;
            demo->epochs = strtol(optarg, &end, 10);
            if (*end || demo->epochs < 1 || demo->epochs > MAX_EPOCHS)
                die("--epochs takes a number from 1 to %d", MAX_EPOCHS);
        } else {
            usage(option == 'h' ? 0 : 2);
        }
    }
    if (optind < argc)
        usage(2);
}

static void load_data(struct demo *demo)
{
    demo->train = read_dataset(demo->host, folder, "train");
    demo->test = read_dataset(demo->host, folder, "t10k");
    if (demo->train.pixels != demo->test.pixels)
        die("%s: training images have %" PRId64 " pixels, but test images %" PRId64, folder,
            demo->train.pixels, demo->test.pixels);
    demo->steps = demo->epochs * ((demo->train.count + BATCH - 1) / BATCH);
    printf("%" PRId64 " training and %" PRId64 " test images from %s\n", demo->train.count,
           demo->test.count, folder);
}

static void receive_report(accel_channel *reports, int64_t *fields)
{
    accel_tensor *report = NULL;
    while (!report) {
        check_processes();
        report = accel_channel_recv(reports, POLL_NS);
        check(report || accel_last_status() == ACCEL_TIMED_OUT);
    }
    memcpy(fields, accel_tensor_data(report), REPORT_LENGTH * sizeof *fields);
    accel_tensor_release(report);
}

/* Returns the accuracy on which both servers agree for the last weights. */
static double train_and_serve(const struct demo *demo, accel_channel *reports)
{
    start_child(run_loader, demo);
    start_child(run_trainer, demo);
    pid_t servers[SERVERS] = {start_child(run_server, demo), start_child(run_server, demo)};
    double final[SERVERS] = {-1, -1};
    for (bool replaced = false; final[0] < 0 || final[1] < 0;) {
        int64_t report[REPORT_LENGTH];
        receive_report(reports, report);
        double accuracy = (double)report[REPORT_CORRECT] / (double)demo->test.count;
        printf("step %4" PRId64 " of %" PRId64 ": server %" PRId64 " scores %.4f\n",
               report[REPORT_STEP], demo->steps, report[REPORT_PID], accuracy);
        if (!replaced && 2 * report[REPORT_STEP] >= demo->steps) {
            pid_t victim = servers[0];
            kill_child(victim);
            servers[0] = start_child(run_server, demo);
            printf("killed server %d with SIGKILL, and started server %d\n", victim, servers[0]);
            replaced = true;
        }
        for (int i = 0; i < SERVERS; i++)
            if (report[REPORT_PID] == servers[i] && report[REPORT_STEP] == demo->steps)
                final[i] = accuracy;
    }
    kill_children();
    if (final[0] != final[1])
        die("the servers disagree about the same weights");
    return final[0];
}

static int64_t bytes_used(accel_context *context)
{
    accel_domain_stats stats = {.size = sizeof stats};
    check(accel_context_stats(context, &stats) == ACCEL_OK);
    return (int64_t)(stats.bytes_used + stats.gpu_bytes_used);
}

/* Lets go of all that this process still holds. A variable always has a value, so `nothing` takes
 * the place of the weights. */
static void let_go(struct demo *demo, accel_channel *reports, accel_tensor *nothing)
{
    accel_variable *weights = accel_variable_open(demo->context, "weights");
    check(weights && accel_variable_assign(weights, nothing) == ACCEL_OK);
    accel_variable_close(weights);
    for (accel_tensor *report; (report = accel_channel_recv(reports, 0));)
        accel_tensor_release(report);
    accel_tensor_release(demo->train.images);
    accel_tensor_release(demo->train.labels);
    accel_tensor_release(demo->test.images);
    accel_tensor_release(demo->test.labels);
}

int main(int argc, char **argv)
{
    struct demo demo = {.epochs = 3};
    parse_arguments(&demo, argc, argv);
    setvbuf(stdout, NULL, _IOLBF, 0);
    catch_interrupts();

    demo.context = accel_context_open(NULL, NULL); /* anonymous: it ends with its last member */
    check(demo.context);
    demo.host = accel_device_current(demo.context);
    accel_channel_options options = {.size = sizeof options, .flags = ACCEL_CHANNEL_KEEP_OPEN};
    accel_channel *reports = accel_channel_open(demo.context, "reports", ACCEL_RECV, &options);
    accel_tensor *nothing = accel_variant_list(demo.context, 0, NULL);
    check(reports && nothing);
    int64_t baseline = bytes_used(demo.context);

    load_data(&demo);
    double accuracy = train_and_serve(&demo, reports);
    double handoff_ns = time_handoff(&demo);
    check_processes();

    let_go(&demo, reports, nothing);
    for (int i = 0; i < REAP_POLLS && bytes_used(demo.context) != baseline; i++)
        usleep(POLL_NS / 1000); /* the daemon is still clearing up after the dead */
    int64_t leaked = bytes_used(demo.context) - baseline;

    printf("test accuracy %.4f\n", accuracy);
    printf("handoff %.0f ns (allocate, write, give, receive, read, release: half a median round "
           "trip)\n",
           handoff_ns);
    printf("bytes leaked %" PRId64 "\n", leaked);
    accel_tensor_release(nothing);
    accel_channel_close(reports);
    accel_context_close(demo.context);
    return leaked != 0;
}
