/* Runs and trains GPT-2 on the weights in a variable. Each line of input is one request, and gets
 * one line of output. Every request reads the variable anew, so any number of these processes share
 * one copy of the weights, take up new ones at once, and hold none while idle. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "service.h"
#include "tokens.h"

static const char usage[] =
    "usage: gpt2 generate DOMAIN VARIABLE [--tokens 20] [--heads N]\n"
    "       gpt2 train    DOMAIN VARIABLE [--rate 0.0001] [--heads N]\n"
    "       gpt2 serve    DOMAIN VARIABLE [--service gpt2] [--heads N]\n"
    "       gpt2 init     DOMAIN VARIABLE [--vocabulary 50257] [--positions 1024] [--width 768]\n"
    "                                     [--layers 12] [--seed 1]\n"
    "For each line of token ids that they read, generate prints the ids that follow, and train\n"
    "prints the loss and takes a step. serve generates for the callers of a service.\n"
    "init assigns untrained weights.\n"
    "The model runs where its weights are. With --device GPU:0, say, init puts them there, and "
    "the\n"
    "others first move them there, for every process.\n";

struct job {
    struct gpt2_sizes sizes; /* for init, but for the heads */
    int64_t tokens, seed;
    accel_adam_options adam;
    const char *service;
    const char *device_name;
    const accel_device *device; /* NULL for wherever the weights are */
    accel_context *context;
    accel_variable *variable;
    accel_optimizer *optimizer;
};

/* Runs inside a scope. False if it failed. */
typedef bool request_fn(struct job *job, const char *line);

/* Publishes the weights anew on the job's device, unless they are there. Of processes that race to
 * do so, one succeeds, so they still share one copy. */
static bool move_weights(struct job *job, const char *line)
{
    (void)line;
    uint64_t version;
    accel_tensor *weights = accel_variable_read(job->variable, &version);
    bool has_moved = false, has_assigned;
    if (!weights || accel_tensor_dtype(weights) != ACCEL_VARIANT)
        return true; /* the request will say what is wrong */
    for (size_t i = 0; i < accel_variant_count(weights); i++) {
        accel_tensor *weight = accel_variant_at(weights, i);
        if (!weight || accel_tensor_device(weight) == job->device)
            continue;
        accel_variant_set_at(weights, i, accel_tensor_copy(weight, job->device));
        has_moved = true;
    }
    if (has_moved)
        accel_variable_compare_assign(job->variable, version, weights, &has_assigned);
    return true;
}

static bool generate(struct job *job, const char *line)
{
    struct gpt2 model;
    if (!gpt2_bind(&model, accel_variable_read(job->variable, NULL), job->sizes.heads))
        return false;
    accel_tensor *prompt = tokens_parse(&model, line, 1, model.sizes.positions - job->tokens);
    accel_tensor *reply = prompt ? gpt2_generate(&model, prompt, job->tokens) : NULL;
    if (reply)
        tokens_print(reply);
    return reply;
}

/* A recording tape watches the variable as soon as it is read. */
static accel_tensor *record_loss(struct job *job, const char *line)
{
    struct gpt2 model;
    if (!gpt2_bind(&model, accel_variable_read(job->variable, NULL), job->sizes.heads))
        return NULL;
    accel_tensor *tokens = tokens_parse(&model, line, 2, model.sizes.positions + 1);
    return tokens ? gpt2_loss(&model, tokens) : NULL;
}

static bool train(struct job *job, const char *line)
{
    accel_tape *tape = accel_tape_begin(job->context, 0);
    accel_tensor *loss = record_loss(job, line);
    accel_tensor *gradient = NULL; /* a dict, like the weights */
    if (loss) {
        accel_tensor *weights = accel_variable_source(job->variable);
        accel_tape_gradient(tape, loss, 1, &weights, &gradient);
    }
    accel_tape_free(tape);
    double value;
    if (!gradient ||
        accel_tensor_to_data(accel_cast(loss, ACCEL_FLOAT64), &value, sizeof value) != ACCEL_OK ||
        accel_optimizer_step_variables(job->optimizer, 1, &job->variable, &gradient) != ACCEL_OK)
        return false;
    printf("%.6f", value);
    return true;
}

static bool init(struct job *job, const char *line)
{
    (void)line;
    const accel_device *device = job->device ? job->device : accel_device_current(job->context);
    accel_tensor *weights = gpt2_random_weights(device, &job->sizes, (uint64_t)job->seed);
    return accel_variable_assign(job->variable, weights) == ACCEL_OK;
}

static bool run(request_fn *request, struct job *job, const char *line)
{
    accel_scope *scope = accel_scope_begin();
    bool succeeded = request(job, line);
    if (accel_scope_end(scope) == ACCEL_OK)
        return succeeded;
    warnx("%s", accel_last_error());
    return false;
}

/* A line that is blank or fails gets an empty one, so that the replies stay in step. */
static bool answer(request_fn *request, struct job *job, const char *line)
{
    bool succeeded = !line[strspn(line, " \t\n")] ||
                     ((!job->device || run(move_weights, job, line)) && run(request, job, line));
    if (putchar('\n') == EOF || fflush(stdout) != 0)
        err(EXIT_FAILURE, "cannot write the reply");
    return succeeded;
}

/* Lines may end in LF, CR LF or CR. */
static bool answer_lines(request_fn *request, struct job *job)
{
    bool all_succeeded = true;
    char *text = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&text, &room, stdin)) >= 0;) {
        if (strlen(text) != (size_t)length)
            errx(EXIT_FAILURE, "the input has a NUL byte; it should be ASCII text, not UTF-16");
        char *rest = text;
        do
            all_succeeded &= answer(request, job, strsep(&rest, "\r"));
        while (rest && *rest && *rest != '\n');
    }
    free(text);
    return all_succeeded;
}

/* The one command that is no request, and so needs no scope. */
static bool serve(struct job *job, const char *line)
{
    if (job->device && !run(move_weights, job, line))
        return false;
    if (service_run(job->context, job->service, job->variable, job->sizes.heads))
        return true;
    warnx("%s", accel_last_error());
    return false;
}

static int64_t count_option(const char *name, int64_t most)
{
    char *end;
    long long value = strtoll(optarg, &end, 10);
    if (*end || value < 1 || value > most)
        errx(2, "--%s takes a whole number from 1 to %lld", name, (long long)most);
    return value;
}

static double rate_option(void)
{
    char *end;
    double value = strtod(optarg, &end);
    if (*end || !(value > 0))
        errx(2, "--rate takes a positive number");
    return value;
}

/* The command, or NULL if the arguments make no sense. */
static request_fn *parse_arguments(struct job *job, int argc, char **argv)
{
    static const struct option options[] = {{"tokens", required_argument, NULL, 'n'},
                                            {"heads", required_argument, NULL, 'n'},
                                            {"vocabulary", required_argument, NULL, 'n'},
                                            {"positions", required_argument, NULL, 'n'},
                                            {"width", required_argument, NULL, 'n'},
                                            {"seed", required_argument, NULL, 'n'},
                                            {"layers", required_argument, NULL, 'l'},
                                            {"rate", required_argument, NULL, 'r'},
                                            {"device", required_argument, NULL, 'd'},
                                            {"service", required_argument, NULL, 's'},
                                            {0}};
    int64_t *const counts[] = {&job->tokens,          &job->sizes.heads, &job->sizes.vocabulary,
                               &job->sizes.positions, &job->sizes.width, &job->seed};
    for (int kind, index = 0; (kind = getopt_long(argc, argv, "", options, &index)) != -1;) {
        if (kind == 'n')
            *counts[index] = count_option(options[index].name, INT32_MAX);
        else if (kind == 'l')
            job->sizes.layers = count_option("layers", GPT2_MAX_LAYERS);
        else if (kind == 'r')
            job->adam.learning_rate = rate_option();
        else if (kind == 'd')
            job->device_name = optarg;
        else if (kind == 's')
            job->service = optarg;
        else
            return NULL;
    }
    const char *command = argc - optind == 3 ? argv[optind] : "";
    if (strcmp(command, "generate") == 0)
        return generate;
    if (strcmp(command, "train") == 0)
        return train;
    if (strcmp(command, "serve") == 0)
        return serve;
    return strcmp(command, "init") == 0 ? init : NULL;
}

int main(int argc, char **argv)
{
    struct job job = {.sizes = {.vocabulary = 50257, .positions = 1024, .width = 768, .layers = 12},
                      .tokens = 20,
                      .seed = 1,
                      .service = "gpt2",
                      .adam = {.size = sizeof job.adam, .learning_rate = 1e-4}};
    request_fn *request = parse_arguments(&job, argc, argv);
    if (!request) {
        fputs(usage, stderr);
        return 2;
    }
    job.optimizer = accel_optimizer_new_adam(1, &job.adam);
    job.context = job.optimizer ? accel_context_open(argv[optind + 1], NULL) : NULL;
    job.variable = job.context ? accel_variable_open(job.context, argv[optind + 2]) : NULL;
    if (job.variable && job.device_name)
        job.device = accel_device_find(job.context, job.device_name);
    if (!job.variable || (job.device_name && !job.device))
        errx(EXIT_FAILURE, "%s", accel_last_error());
    bool succeeded = request == serve  ? serve(&job, "")
                     : request == init ? run(init, &job, "")
                                       : answer_lines(request, &job);
    accel_optimizer_free(job.optimizer);
    accel_variable_close(job.variable);
    accel_context_close(job.context);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
