/* accelctl: inspects and manages domains. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/accelctl/ctl.h"

enum { EXIT_USAGE = 2 };

static const struct command {
    const char *name;
    const char *arguments;
    int fewest;
    int most;
    command_fn *run;
    const char *summary;
} commands[] = {
    {"ls", "[DOMAIN]", 0, 1, command_ls, "list the domains, or one's channels and variables"},
    {"stat", "DOMAIN", 1, 1, command_stat, "show its members and memory"},
    {"check", "DOMAIN", 1, 1, command_check, "recount every reference; fails if a count was wrong"},
    {"put", "DOMAIN NAME FILE", 3, 3, command_put,
     "assign a variable a safetensors or .npy file, or a sharded model"},
    {"get", "DOMAIN NAME FILE", 3, 3, command_get,
     "save a variable's value as safetensors or .npy"},
    {"rm", "DOMAIN NAME...", 2, INT_MAX, command_rm,
     "discard a variable's value or a channel's queue"},
    {"stop", "DOMAIN", 1, 1, command_stop,
     "end the domain; members keep the tensors that they hold"},
    {"run", "--node N -- COMMAND...", 1, INT_MAX, command_run,
     "run a job on one NUMA node's CPUs and memory"},
    {"doctor", "", 0, 0, command_doctor, "show what this machine allows, and how to lift limits"},
};

static void print_usage(FILE *stream)
{
    fputs("Usage: accelctl COMMAND [ARGUMENT]... [OPTION]...\n\n", stream);
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        fprintf(stream, "  %-6s %-22s %s\n", commands[i].name, commands[i].arguments,
                commands[i].summary);
    fputs("\n"
          "  --json                print JSON\n"
          "  --device CPU:N|GPU:N  for put: the NUMA node or GPU to load onto\n"
          "  --metadata KEY=VALUE  for get: text for the safetensors header; may be repeated\n"
          "  --node N              for run; or near GPU:N, a network interface or a PCI address\n"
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

static int run(const char *name, const struct invocation *invocation)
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
        if (invocation->node && each->run != command_run) {
            error_set(ACCEL_INVALID_ARGUMENT, "only run takes --node");
            return complain(EXIT_USAGE);
        }
        if ((invocation->device && each->run != command_put) ||
            (invocation->metadata[0] && each->run != command_get)) {
            error_set(ACCEL_INVALID_ARGUMENT, "only put takes --device, and only get --metadata");
            return complain(EXIT_USAGE);
        }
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
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"device", required_argument, NULL, 'D'},
                                            {"metadata", required_argument, NULL, 'm'},
                                            {"node", required_argument, NULL, 'n'},
                                            {"runtime-dir", required_argument, NULL, 'd'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'v'},
                                            {0}};
    struct invocation invocation = {.metadata = metadata};
    const char *runtime_dir = NULL;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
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
        } else if (option == 'd') {
            runtime_dir = optarg;
        } else if (option == 'v') {
            puts("accelctl " ACCEL_VERSION);
            return EXIT_SUCCESS;
        } else {
            print_usage(option == 'h' ? stdout : stderr);
            return option == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
        }
    }
    if (optind == argc) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (runtime_locate(&invocation.folder, runtime_dir) != ACCEL_OK)
        return complain(EXIT_FAILURE);
    invocation.arguments = argv + optind + 1;
    invocation.argument_count = argc - optind - 1;
    return run(argv[optind], &invocation);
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
