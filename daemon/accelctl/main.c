/* accelctl: inspects and manages domains. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/accelctl/ctl.h"

enum { EXIT_USAGE = 2 };

static const struct command {
    const char *name;
    const char *arguments;
    int fewest;
    int most;
    const char *options; /* those that it takes besides the common ones */
    command_fn *run;
    const char *summary;
} commands[] = {
    {"ls", "[DOMAIN]", 0, 1, "", command_ls, "list the domains, or one's channels and variables"},
    {"stat", "DOMAIN", 1, 1, "", command_stat, "show its members and memory"},
    {"check", "DOMAIN", 1, 1, "", command_check,
     "recount every reference; fails if a count was wrong"},
    {"top", "DOMAIN", 1, 1, "ic", command_top, "watch its memory, members, channels and variables"},
    {"metrics", "[DOMAIN]", 0, 1, "", command_metrics,
     "print the same for Prometheus, for one domain or all"},
    {"put", "DOMAIN NAME FILE", 3, 3, "D", command_put,
     "assign a variable a safetensors or .npy file, or a sharded model"},
    {"get", "DOMAIN NAME FILE", 3, 3, "m", command_get,
     "save a variable's value as safetensors or .npy"},
    {"rm", "DOMAIN NAME...", 2, INT_MAX, "", command_rm,
     "discard a variable's value or a channel's queue"},
    {"stop", "DOMAIN", 1, 1, "", command_stop,
     "end the domain; members keep the tensors that they hold"},
    {"run", "--node N -- COMMAND...", 1, INT_MAX, "n", command_run,
     "run a job on one NUMA node's CPUs and memory"},
    {"timeline", "FOLDER FILE", 2, 2, "", command_timeline,
     "merge the events that ACCEL_PROFILE=FOLDER left, for Perfetto"},
    {"doctor", "", 0, 0, "", command_doctor,
     "show what this machine allows, and how to lift limits"},
};

static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                        {"device", required_argument, NULL, 'D'},
                                        {"metadata", required_argument, NULL, 'm'},
                                        {"node", required_argument, NULL, 'n'},
                                        {"interval", required_argument, NULL, 'i'},
                                        {"count", required_argument, NULL, 'c'},
                                        {"runtime-dir", required_argument, NULL, 'd'},
                                        {"help", no_argument, NULL, 'h'},
                                        {"version", no_argument, NULL, 'v'},
                                        {0}};

static void print_usage(FILE *stream)
{
    fputs("Usage: accelctl COMMAND [ARGUMENT]... [OPTION]...\n\n", stream);
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        fprintf(stream, "  %-8s %-22s %s\n", commands[i].name, commands[i].arguments,
                commands[i].summary);
    fputs("\n"
          "  --json                print JSON\n"
          "  --device CPU:N|GPU:N  for put: the NUMA node or GPU to load onto\n"
          "  --metadata KEY=VALUE  for get: text for the safetensors header; may be repeated\n"
          "  --node N              for run; or near GPU:N, a network interface or a PCI address\n"
          "  --interval SECONDS    for top: the time between samples (default: 1)\n"
          "  --count N             for top: print that many screens, and exit\n"
          "  --runtime-dir DIR     where the sockets are (default: $ACCEL_RUNTIME_DIR, or "
          "/tmp/accel-UID)\n"
          "  --help, --version\n",
          stream);
}

static int complain(int code)
{
    /* The name of the library's function means nothing to a command's user. */
    const char *error = accel_last_error();
    const char *cause = strncmp(error, "accel_", 6) == 0 ? strstr(error, ": ") : NULL;
    fprintf(stderr, "accelctl: %s\n", cause ? cause + 2 : error);
    return code;
}

/* `given` says, by its letter, whether each option was. */
static accel_status check_options(const struct command *command, const bool *given)
{
    for (const struct option *option = options; option->name; option++)
        for (size_t i = 0; given[option->val] && i < ARRAY_LENGTH(commands); i++)
            if (strchr(commands[i].options, option->val) && !strchr(command->options, option->val))
                return fail(ACCEL_INVALID_ARGUMENT, "only %s takes --%s", commands[i].name,
                            option->name);
    return ACCEL_OK;
}

static accel_status parse_interval(const char *text, int64_t *interval)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end != '\0' || !(seconds >= 0.01 && seconds <= 86400))
        return fail(ACCEL_INVALID_ARGUMENT, "--interval takes 0.01 to 86400 seconds, not %s",
                    quoted(text).text);
    *interval = (int64_t)(seconds * SECOND);
    return ACCEL_OK;
}

static accel_status parse_count(const char *text, uint64_t *count)
{
    char *end;
    long long number = strtoll(text, &end, 10);
    if (*end != '\0' || number < 1)
        return fail(ACCEL_INVALID_ARGUMENT, "--count takes a whole number above 0, not %s",
                    quoted(text).text);
    *count = (uint64_t)number;
    return ACCEL_OK;
}

static int run(const char *name, const struct invocation *invocation, const bool *given)
{
    for (const struct command *each = commands; each < commands + ARRAY_LENGTH(commands); each++) {
        if (strcmp(each->name, name) != 0)
            continue;
        if (invocation->argument_count < each->fewest || invocation->argument_count > each->most ||
            (each->run == command_run && !invocation->node)) {
            error_set(ACCEL_INVALID_ARGUMENT, "usage: accelctl %s%s%s", each->name,
                      *each->arguments ? " " : "", each->arguments);
            return complain(EXIT_USAGE);
        }
        if (check_options(each, given) != ACCEL_OK)
            return complain(EXIT_USAGE);
        accel_status status = each->run(invocation);
        if (fflush(stdout) != 0 || ferror(stdout))
            status = fail_errno("cannot write the output");
        return status == ACCEL_OK ? EXIT_SUCCESS : complain(EXIT_FAILURE);
    }
    error_set(ACCEL_INVALID_ARGUMENT, "there is no command %s; see accelctl --help",
              quoted(name).text);
    return complain(EXIT_USAGE);
}

/* `metadata` has room for every argument to be a pair. */
static int parse_and_run(int argc, char **argv, const char **metadata)
{
    struct invocation invocation = {.metadata = metadata, .interval = SECOND};
    bool given[UCHAR_MAX + 1] = {0};
    const char *runtime_dir = NULL;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        accel_status status = ACCEL_OK;
        given[option] = true;
        if (option == 'j') {
            invocation.json = true;
        } else if (option == 'D') {
            invocation.device = optarg;
        } else if (option == 'm' && strchr(optarg, '=')) {
            char *value = optarg;
            *metadata++ = strsep(&value, "=");
            *metadata++ = value;
        } else if (option == 'n') {
            invocation.node = optarg;
        } else if (option == 'i') {
            status = parse_interval(optarg, &invocation.interval);
        } else if (option == 'c') {
            status = parse_count(optarg, &invocation.count);
        } else if (option == 'd') {
            runtime_dir = optarg;
        } else if (option == 'v') {
            puts("accelctl " ACCEL_VERSION);
            return EXIT_SUCCESS;
        } else {
            print_usage(option == 'h' ? stdout : stderr);
            return option == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
        }
        if (status != ACCEL_OK)
            return complain(EXIT_USAGE);
    }
    if (optind == argc) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (runtime_locate(&invocation.folder, runtime_dir) != ACCEL_OK)
        return complain(EXIT_FAILURE);
    invocation.arguments = argv + optind + 1;
    invocation.argument_count = argc - optind - 1;
    return run(argv[optind], &invocation, given);
}

int main(int argc, char **argv)
{
    const char **metadata = calloc(2 * (size_t)argc + 1, sizeof *metadata);
    if (!metadata) {
        (void)fail_no_memory();
        return complain(EXIT_FAILURE);
    }
    int code = parse_and_run(argc, argv, metadata);
    free(metadata);
    return code;
}
