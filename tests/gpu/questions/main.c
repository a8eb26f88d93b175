/* Usage: gpu-questions [NUMBER]...
 *
 * Answers those of the ten questions, or all. Fails if something that accel relies on is not so. */
#include "tests/gpu/questions/questions.h"
#include "tests/sim/control.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LIMIT_SECONDS = 20, KILL_SECONDS = 5 };

static const struct experiment {
    int question;
    const char *text;
    void (*ask)(int variant);
    int variant;
    bool is_relied_on;
} experiments[] = {
    {1, "A descriptor outlives its killed maker", ask_survival, 0, true},
    {2, "Value waits order data between processes", ask_cross_process_order, 0, true},
    {2, "A CPU store releases a wait", ask_cpu_store, 0, true},
    {2, "A process with a blocked stream can be killed", ask_kill_while_blocked, 0, true},
    {3, "Writes after a killed process's socket closes", ask_late_writes, false, false},
    {3, "The same, with a forked child alive", ask_late_writes, true, false},
    {4, "Behind a pending wait: cuStreamCreate", ask_blocking, CALL_STREAM, false},
    {4, "Behind a pending wait: cuModuleLoadData", ask_blocking, CALL_MODULE, false},
    {4, "Behind a pending wait: registering and undoing it", ask_blocking, CALL_REGISTER, false},
    {4, "Behind a pending wait: creating and mapping", ask_blocking, CALL_MAP, false},
    {4, "Behind a pending wait: cuMemUnmap", ask_blocking, CALL_UNMAP, false},
    {4, "Behind a pending wait: 40 other streams' work", ask_blocking, CALL_OTHER_WORK, false},
    {5, "Round trip between processes, waiting on the GPU", ask_wait_cost, false, false},
    {5, "Round trip between processes, waiting on the host", ask_wait_cost, true, true},
    {6, "Registering 16 MiB: sealed memfd", ask_registration, HOST_MEMFD, false},
    {6, "Registering 16 MiB: hugetlb", ask_registration, HOST_HUGETLB, false},
    {6, "Registering 16 MiB: read-only", ask_registration, HOST_READ_ONLY, false},
    {6, "Registering 16 MiB: RLIMIT_MEMLOCK of 0", ask_registration, HOST_NO_MEMLOCK, false},
    {7, "Allocations", ask_allocation, 0, true},
    {7, "Descriptors exported at once, of 500 tried", ask_descriptor_limit, 0, false},
    {7, "Misuse", ask_misuse, 0, false},
    {7, "Virtual memory calls without a context", ask_without_context, 0, false},
    {8, "Importing with the GPU hidden", ask_importer, IMPORTER_HIDDEN, false},
    {8, "Importing as another user", ask_importer, IMPORTER_OTHER_USER, false},
    {8, "Importing in other namespaces", ask_importer, IMPORTER_NAMESPACES, false},
    {8, "Mapping for a second GPU", ask_peer, 0, false},
    {9, "What a framework learns of an imported pointer", ask_pointer_attributes, 0, false},
    {10, "Platform", ask_platform, 0, false},
};

bool is_simulated;

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vdprintf(STDOUT_FILENO, format, arguments);
    va_end(arguments);
}

void say_time(double microseconds)
{
    if (is_simulated)
        say("(not timed)");
    else
        say("%.1f us", microseconds);
}

const char *name_of(CUresult result)
{
    const char *name = NULL;
    cuGetErrorName(result, &name);
    if (!name)
        return "an unknown error";
    return result == CUDA_SUCCESS ? "works" : name + strlen("CUDA_ERROR_");
}

void give_up(const char *what, const char *outcome)
{
    say("[%.*s: %s]", what[0] == 'c' ? (int)strcspn(what, "(") : (int)strlen(what), what, outcome);
    _exit(1);
}

void must_succeed(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS)
        give_up(call, name_of(result));
}

/* Polls, because a process that is stuck in the driver may not even die. */
static bool ends_within(pid_t child, int seconds, int *status)
{
    for (double end = now_us() + seconds * 1e6; now_us() < end; usleep(2000))
        if (waitpid(child, status, WNOHANG) == child)
            return true;
    return false;
}

static bool run(const struct experiment *experiment)
{
    say("%2d. %s: ", experiment->question, experiment->text);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        page = sealed_memory(sizeof *page, 0, PROT_READ | PROT_WRITE);
        CHECK(page);
        experiment->ask(experiment->variant);
        _exit(0);
    }
    int status = -1;
    if (child > 0 && !ends_within(child, LIMIT_SECONDS, &status)) {
        kill(child, SIGKILL);
        say("[no answer in %d s%s]", LIMIT_SECONDS,
            ends_within(child, KILL_SECONDS, &status) ? "" : ", and cannot be killed");
    } else if (child > 0 && WIFSIGNALED(status)) {
        say("[%s]", strsignal(WTERMSIG(status)));
    }
    say("%s\n", status != 0 && experiment->is_relied_on ? " FAILED" : "");
    return status == 0 || !experiment->is_relied_on;
}

int main(int argc, char **argv)
{
    unsigned chosen = argc > 1 ? 0 : ~0U;
    for (int i = 1; i < argc; i++) {
        char *end;
        long number = strtol(argv[i], &end, 10);
        if (*end || number < 1 || number > 10) {
            fprintf(stderr, "usage: %s [NUMBER from 1 to 10]...\n", argv[0]);
            return 2;
        }
        chosen |= 1U << number;
    }
    is_simulated = cusim_find();
    say(is_simulated ? "SIMULATED driver: these answers say nothing about any GPU.\n"
                     : "Answers from this machine's driver.\n");
    bool is_sound = true;
    for (size_t i = 0; i < LENGTH(experiments); i++)
        if (chosen >> experiments[i].question & 1)
            is_sound &= run(&experiments[i]);
    say("Not asked: VM_MIXEDMAP memory, and PyTorch and CuPy themselves. Answer 1 counts only "
        "with\n"
        "persistence mode off and no other CUDA process. For MPS or MIG, run this under them.\n");
    return !is_sound;
}
