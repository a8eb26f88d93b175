/* acceld: keeps one domain's memory and names, and cleans up after its members. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <grp.h>
#include <numaif.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/acceld/log.h"
#include "daemon/acceld/server.h"

enum { EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: acceld [OPTION]... DOMAIN\n"
    "Keep the shared tensors of DOMAIN, until `accelctl stop DOMAIN` or a signal.\n"
    "\n"
    "  --runtime-dir DIR  where its socket goes (default: $ACCEL_RUNTIME_DIR, or /tmp/accel-UID)\n"
    "  --group GROUP      admit that group's users too; needs a runtime folder other than the "
    "default\n"
    "  --quota SIZE       reserve at most SIZE bytes (suffixes: K, M, G, T)\n"
    "  --background       as the library starts it: detach, and exit when nothing needs the "
    "domain\n"
    "  --help, --version\n";

struct settings {
    const char *runtime_dir;
    bool background;
    bool has_answered; /* --help or --version */
};

static accel_status parse_size(const char *text, uint64_t *bytes)
{
    static const char suffixes[] = "KMGT";
    char *end;
    errno = 0;
    *bytes = strtoull(text, &end, 10);
    const char *suffix = *end ? strchr(suffixes, *end) : NULL;
    uint64_t scale = suffix ? KIB << 10 * (suffix - suffixes) : 1;
    if (errno != 0 || *text < '1' || *text > '9' || end[suffix != NULL] != '\0' ||
        __builtin_mul_overflow(*bytes, scale, bytes))
        return fail(ACCEL_INVALID_ARGUMENT, "the quota %s is not a size such as 512M",
                    quoted(text).text);
    return ACCEL_OK;
}

static accel_status parse_group(const char *text, gid_t *group)
{
    const struct group *entry = getgrnam(text);
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    if (!entry && (end == text || *end != '\0' || number >= NO_GROUP))
        return fail(ACCEL_INVALID_ARGUMENT, "there is no group %s", quoted(text).text);
    *group = entry ? entry->gr_gid : (gid_t)number;
    return ACCEL_OK;
}

static accel_status parse_option(int option, struct settings *settings, struct service *service)
{
    switch (option) {
    case 'd':
        settings->runtime_dir = optarg;
        return ACCEL_OK;
    case 'g':
        return parse_group(optarg, &service->home->group);
    case 'q':
        return parse_size(optarg, &service->quota_bytes);
    case 'b':
        settings->background = true;
        return ACCEL_OK;
    case 'h':
    case 'v':
        fputs(option == 'h' ? usage : "acceld " ACCEL_VERSION "\n", stdout);
        settings->has_answered = true;
        return ACCEL_OK;
    default:
        return fail(ACCEL_INVALID_ARGUMENT, "see acceld --help");
    }
}

static accel_status parse(int argc, char **argv, struct settings *settings, struct service *service)
{
    static const struct option options[] = {{"runtime-dir", required_argument, NULL, 'd'},
                                            {"group", required_argument, NULL, 'g'},
                                            {"quota", required_argument, NULL, 'q'},
                                            {"background", no_argument, NULL, 'b'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'v'},
                                            {0}};
    struct home *home = service->home;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;)
        if (parse_option(option, settings, service) != ACCEL_OK)
            return error_status();
    if (settings->has_answered)
        return ACCEL_OK;
    if (optind != argc - 1)
        return fail(ACCEL_INVALID_ARGUMENT, "name one domain; see acceld --help");
    home->domain = argv[optind];
    if (check_domain_name(home->domain) != ACCEL_OK ||
        runtime_locate(&home->folder, settings->runtime_dir) != ACCEL_OK)
        return error_status();
    if (home->group != NO_GROUP && runtime_is_default(&home->folder))
        return fail(ACCEL_INVALID_ARGUMENT, "--group needs --runtime-dir or ACCEL_RUNTIME_DIR");
    return ACCEL_OK;
}

static void raise_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resource, &limit);
    }
}

static void close_inherited(void)
{
    if (close_range(STDERR_FILENO + 1, ~0U, 0) == 0)
        return;
    for (long fd = sysconf(_SC_OPEN_MAX) - 1; fd > STDERR_FILENO; fd--)
        close((int)fd);
}

static void point_at_null(int stream)
{
    int null = open("/dev/null", O_RDWR);
    if (null >= 0 && null != stream) {
        dup2(null, stream);
        close(null);
    }
}

/* Sheds what came from the member that started it: an open pipe would never end, that member may
 * well spin on the one core that it is pinned to, and its node is not everybody's. */
static accel_status detach(void)
{
    cpu_set_t anywhere;
    memset(&anywhere, 0xff, sizeof anywhere);
    sched_setaffinity(0, sizeof anywhere, &anywhere);
    set_mempolicy(MPOL_DEFAULT, NULL, 0);
    close_inherited();
    point_at_null(STDIN_FILENO);
    point_at_null(STDOUT_FILENO);
    return chdir("/") == 0 ? ACCEL_OK : fail_errno("cannot leave the working folder");
}

/* The parent's exit tells whoever started it that the socket is ready. */
static accel_status fork_away(void)
{
    pid_t child = fork();
    if (child < 0)
        return fail_errno("cannot fork");
    if (child > 0)
        _exit(EXIT_SUCCESS);
    setsid();
    point_at_null(STDERR_FILENO);
    return ACCEL_OK;
}

static int catch_signals(void)
{
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGHUP);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit then gives an error that can be reported */
    sigprocmask(SIG_SETMASK, &ending, NULL);
    return signalfd(-1, &ending, SFD_CLOEXEC);
}

static accel_status run(const struct settings *settings, struct service *service)
{
    if (settings->background && detach() != ACCEL_OK)
        return error_status();
    raise_limit(RLIMIT_NOFILE);
    raise_limit(RLIMIT_MEMLOCK);
    umask(077);
    int signals = catch_signals();
    if (signals < 0)
        return fail_errno("cannot create a signalfd");

    accel_status status = home_claim(service->home);
    if (status == ACCEL_FAILED_PRECONDITION && settings->background)
        return ACCEL_OK; /* it lost a race, and the winner will do as well */
    if (status == ACCEL_OK && settings->background)
        status = fork_away();
    else if (status == ACCEL_OK)
        log_line("serving \"%s\" in %s", service->home->domain, service->home->folder.path);
    return status == ACCEL_OK ? server_run(service, signals, settings->background) : status;
}

int main(int argc, char **argv)
{
    struct settings settings = {0};
    struct home home = {.group = NO_GROUP};
    struct service service = {.home = &home};
    int code = EXIT_SUCCESS;
    /* hwloc would spend milliseconds, while the first member waits, on plugins that nothing needs.
     */
    setenv("HWLOC_PLUGINS_PATH", "", 0);
    if (parse(argc, argv, &settings, &service) != ACCEL_OK)
        code = EXIT_USAGE;
    else if (!settings.has_answered && run(&settings, &service) != ACCEL_OK)
        code = EXIT_FAILURE;
    if (code != EXIT_SUCCESS)
        log_line("%s", accel_last_error());
    return code;
}
