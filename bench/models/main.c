/* Runs the examples' models when told to, so that a script can take turns between them and a peer.
 *
 * Usage: accel-models [DOMAIN]. It prints the domain's name, and then answers each line of its
 * input, which is a command and an argument. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/models/models.h"

accel_context *context;
const accel_device *device;
int64_t started_ns;

int64_t parse_count(const char *argument)
{
    char *end;
    const int64_t count = strtoll(argument, &end, 10);
    require(count > 0 && *end == '\0');
    return count;
}

static void set_threads(const char *count)
{
    require_ok(accel_device_set_threads(device, (size_t)parse_count(count)));
    printf("%zu\n", accel_device_threads(device));
}

/* Moves the commands that follow to a GPU. */
static void use_gpu(const char *name)
{
    device = accel_device_find(context, name);
    require(device);
    printf("%d\n", accel_device_is_gpu(device));
}

/* The daemon's pid, and the share of the domain that is on huge pages. */
static void describe_domain(const char *unused)
{
    (void)unused;
    const accel_domain_stats stats = stats_of(context);
    printf("%" PRIu64 " %g\n", stats.daemon_pid,
           (double)stats.bytes_huge / (double)stats.bytes_reserved);
}

/* Starts a profile in that folder or, given none, ends it. */
static void switch_profile(const char *folder)
{
    static accel_profile *profile;
    accel_profile_free(profile);
    accel_profile_options options = {.size = sizeof options, .folder = folder};
    profile = *folder ? accel_profile_start(&options) : NULL;
    require(profile || !*folder);
    printf("%d\n", profile != NULL);
}

static command *find_command(const char *name)
{
    static const struct {
        const char *name;
        command *run;
    } commands[] = {{"threads", set_threads},   {"domain", describe_domain}, {"train", train},
                    {"publish", publish},       {"invent", invent},          {"attach", attach},
                    {"decode", decode},         {"read", read_weights},      {"gpu", use_gpu},
                    {"profile", switch_profile}};
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return commands[i].run;
    fprintf(stderr, "accel-models: there is no command '%s'\n", name);
    exit(2);
}

int main(int argc, char **argv)
{
    started_ns = now_ns();
    setvbuf(stdout, NULL, _IOLBF, 0);
    context = accel_context_open(argc > 1 ? argv[1] : NULL, NULL);
    require(context);
    device = accel_device_current(context);
    puts(accel_context_domain(context));

    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        char *argument = line;
        command *run = find_command(strsep(&argument, " "));
        run(argument ? argument : "");
    }
    free(line);
    return 0;
}
