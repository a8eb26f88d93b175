/* The command line, and the choice of cores. */
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/bench.h"
#include "bench/process.h"

#define DEFAULT_SIZES "4,4K,64K,1M,32M,1G"
#define QUICK_SIZES "4,1M"

enum { DEFAULT_PASSES = 600, QUICK_PASSES = 40, MAX_PASSES = 10000, MAX_BYTES = 1 << 30 };

static const char usage[] =
    "usage: accel-bench [OPTION]... [PART]...\n"
    "Parts: handoff stream call serve local ops chain idle reclaim scale (default: all)\n"
    "  --quick            fewer passes, sizes and tensors\n"
    "  --cpus A,B         the two processors (default: the first two that share no core)\n"
    "For handoff:\n"
    "  --sizes LIST       ascending, from 4 to 1G (default: " DEFAULT_SIZES ")\n"
    "  --passes N         how many blocks of each transport and size\n"
    "  --transports LIST  of line,bare,accel,iceoryx,socket (default: all)\n";

static struct part {
    const char *name;
    bool (*run)(void);
    bool needs_two_cores;
    bool chosen;
} parts[] = {
    {.name = "handoff", .run = bench_handoff, .needs_two_cores = true},
    {.name = "stream", .run = bench_stream, .needs_two_cores = true},
    {.name = "call", .run = bench_call, .needs_two_cores = true},
    {.name = "serve", .run = bench_serve, .needs_two_cores = true},
    {.name = "local", .run = bench_local},
    {.name = "ops", .run = bench_ops},
    {.name = "chain", .run = bench_chain},
    {.name = "idle", .run = bench_idle},
    {.name = "reclaim", .run = bench_reclaim},
    {.name = "scale", .run = bench_scale},
};

struct settings settings = {.cpus = {-1, -1}};

static _Noreturn void reject(const char *argument)
{
    fprintf(stderr, "accel-bench: bad argument '%s'\n%s", argument, usage);
    exit(2);
}

/* Parses up to `room` numbers between commas, each with an optional K, M or G. Returns how many. */
static size_t parse_numbers(const char *list, size_t low, size_t high, size_t *numbers, size_t room)
{
    static const char suffixes[] = "KMG";
    const char *start = list;
    for (size_t count = 0; count < room;) {
        char *end;
        size_t number = strtoul(start, &end, 10);
        const char *suffix = *end ? strchr(suffixes, *end) : NULL;
        size_t unit = suffix ? (size_t)1024 << 10 * (suffix - suffixes) : 1;
        if (end == start || number > high / unit || number * unit < low)
            break;
        numbers[count++] = number * unit;
        end += suffix != NULL;
        if (*end == '\0')
            return count;
        if (*end != ',')
            break;
        start = end + 1;
    }
    reject(list);
}

static void parse_sizes(const char *list)
{
    settings.size_count = parse_numbers(list, 4, MAX_BYTES, settings.sizes, MAX_SIZES);
    for (size_t i = 1; i < settings.size_count; i++)
        if (settings.sizes[i] <= settings.sizes[i - 1])
            reject(list);
}

static void parse_cpus(const char *list)
{
    size_t cpus[2];
    if (parse_numbers(list, 0, CPU_SETSIZE - 1, cpus, 2) != 2 || cpus[0] == cpus[1])
        reject(list);
    settings.cpus[0] = (int)cpus[0];
    settings.cpus[1] = (int)cpus[1];
}

static void parse_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"quick", no_argument, NULL, 'q'},
        {"cpus", required_argument, NULL, 'c'},
        {"sizes", required_argument, NULL, 's'},
        {"passes", required_argument, NULL, 'p'},
        {"transports", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'q':
            settings.quick = true;
            break;
        case 'c':
            parse_cpus(optarg);
            break;
        case 's':
            parse_sizes(optarg);
            break;
        case 'p':
            parse_numbers(optarg, 1, MAX_PASSES, &settings.passes, 1);
            break;
        case 't':
            settings.transports = optarg;
            break;
        default:
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? 0 : 2);
        }
    }
}

static void choose_part(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
        if (strcmp(parts[i].name, name) == 0) {
            parts[i].chosen = true;
            return;
        }
    }
    reject(name);
}

/* The lowest-numbered processor of this one's core, or itself if the kernel does not say. */
static long core_of(int cpu)
{
    char path[96], siblings[32];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    FILE *file = fopen(path, "re");
    if (!file)
        return cpu;
    long core = fgets(siblings, sizeof siblings, file) ? strtol(siblings, NULL, 10) : cpu;
    fclose(file);
    return core;
}

/* Two threads of one core share their caches, which would hide the cost of moving a line. */
static void choose_cpus(void)
{
    cpu_set_t allowed;
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (int cpu = 0; cpu < CPU_SETSIZE && settings.cpus[1] < 0; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        if (settings.cpus[0] < 0)
            settings.cpus[0] = cpu;
        else if (core_of(cpu) != core_of(settings.cpus[0]))
            settings.cpus[1] = cpu;
    }
}

static bool run_part(const struct part *part)
{
    bool succeeded = true;
    if (part->needs_two_cores && settings.cpus[1] < 0)
        printf("%s: skipped: it needs two cores\n", part->name);
    else
        succeeded = part->run();
    putchar('\n');
    return succeeded;
}

int main(int argc, char **argv)
{
    parse_options(argc, argv);
    for (int i = optind; i < argc; i++)
        choose_part(argv[i]);
    if (settings.size_count == 0)
        parse_sizes(settings.quick ? QUICK_SIZES : DEFAULT_SIZES);
    if (settings.passes == 0)
        settings.passes = settings.quick ? QUICK_PASSES : DEFAULT_PASSES;
    choose_cpus();

    setvbuf(stdout, NULL, _IOLBF, 0);
    defer_stop_signals();
    bool succeeded = true;
    for (size_t i = 0; i < ARRAY_LENGTH(parts) && succeeded; i++)
        if (parts[i].chosen || optind == argc)
            succeeded = run_part(&parts[i]);
    raise_deferred_signal();
    return succeeded ? 0 : 1;
}
