#include "tests/crash/tracer.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/crash/marks.h"
#include "tests/crash/oversight.h"

/* Places in the area that PTRACE_PEEKUSER reads. Other processors have no such registers, and
 * tracer_obstacle() says so. */
#ifdef __x86_64__
#define PROGRAM_COUNTER offsetof(struct user, regs.rip)
#define BREAKPOINT_ADDRESS offsetof(struct user, u_debugreg[0])
#define BREAKPOINT_SWITCH offsetof(struct user, u_debugreg[7])
#else
#define PROGRAM_COUNTER SIZE_MAX
#define BREAKPOINT_ADDRESS SIZE_MAX
#define BREAKPOINT_SWITCH SIZE_MAX
#endif

_Atomic uint64_t *tracer_progress;

static long trace(int request, pid_t pid, uintptr_t address, uintptr_t data)
{
    return ptrace(request, pid, address, data);
}

/* A debug register, unlike a trap instruction, leaves the process's other threads alone. */
static bool set_breakpoint(pid_t pid, uintptr_t address)
{
    return trace(PTRACE_POKEUSER, pid, BREAKPOINT_ADDRESS, address) == 0 &&
           trace(PTRACE_POKEUSER, pid, BREAKPOINT_SWITCH, 1) == 0;
}

static void clear_breakpoint(pid_t pid)
{
    require(trace(PTRACE_POKEUSER, pid, BREAKPOINT_SWITCH, 0) == 0);
}

static int next_stop(pid_t pid)
{
    int status;
    require(waitpid(pid, &status, 0) == pid);
    if (!WIFSTOPPED(status))
        fail_for_status(pid, status);
    return WSTOPSIG(status);
}

static void stop_twice(void *unused)
{
    (void)unused;
    if (trace(PTRACE_TRACEME, 0, 0, 0) != 0)
        _exit(1);
    raise(SIGSTOP);
    mark_end();
}

const char *tracer_obstacle(void)
{
    if (IS_SANITIZED)
        return "under a sanitizer, most instructions are the sanitizer's own";
    int status;
    pid_t pid = child_start(stop_twice, NULL);
    require(waitpid(pid, &status, 0) == pid);
    if (!WIFSTOPPED(status))
        return "ptrace is refused";
    bool breaks = set_breakpoint(pid, (uintptr_t)mark_end) && trace(PTRACE_CONT, pid, 0, 0) == 0 &&
                  next_stop(pid) == SIGTRAP;
    kill_and_reap(pid);
    return breaks ? NULL : "ptrace offers no x86-64 debug registers";
}

/* A line is "start-end permissions offset device inode path". */
static void find_code_files(struct tracee *tracee)
{
    char line[512];
    snprintf(line, sizeof line, "/proc/%d/maps", (int)tracee->pid);
    FILE *maps = fopen(line, "re");
    require(maps);
    while (fgets(line, sizeof line, maps)) {
        char *permissions = strstr(line, " r-xp ");
        if (!permissions)
            continue;
        require(tracee->file_count < TRACEE_MOST_FILES);
        struct code_file *file = &tracee->files[tracee->file_count++];
        file->start = strtoull(line, NULL, 16);
        file->end = strtoull(strchr(line, '-') + 1, NULL, 16);
        file->inode = strtoull(strchr(strchr(permissions, ':'), ' '), NULL, 10);
    }
    fclose(maps);
}

void tracee_catch(struct tracee *tracee)
{
    *tracee = (struct tracee){.pid = mark_await_process()};
    require(trace(PTRACE_SEIZE, tracee->pid, 0, PTRACE_O_EXITKILL) == 0);
    mark_admit_process();
    while (next_stop(tracee->pid) != SIGNAL_BEGIN)
        require(trace(PTRACE_CONT, tracee->pid, 0, 0) == 0);
    find_code_files(tracee);
}

/* Resumes the process until its next trap. False if the stretch ends first. */
static bool resume(struct tracee *tracee, int request)
{
    int signal = SIGCHLD;
    while (!tracee->is_at_end && signal == SIGCHLD) {
        require(trace(request, tracee->pid, 0, 0) == 0);
        signal = next_stop(tracee->pid);
        tracee->is_at_end = signal == SIGNAL_END;
    }
    require(tracee->is_at_end || signal == SIGTRAP);
    return !tracee->is_at_end;
}

static struct step current_step(const struct tracee *tracee)
{
    uint64_t address = (uint64_t)trace(PTRACE_PEEKUSER, tracee->pid, PROGRAM_COUNTER, 0);
    const struct code_file *file = tracee->files;
    while (address < file->start || address >= file->end)
        require(++file < tracee->files + tracee->file_count);
    return (struct step){.inode = file->inode, .offset = address - file->start, .visit = 1};
}

static uintptr_t address_of(const struct tracee *tracee, const struct step *step)
{
    const struct code_file *file = tracee->files;
    while (file->inode != step->inode)
        require(++file < tracee->files + tracee->file_count);
    return file->start + step->offset;
}

static bool is_same_instruction(const struct step *a, const struct step *b)
{
    return a->inode == b->inode && a->offset == b->offset;
}

static void link_visits(struct path *path)
{
    size_t buckets = 2 * path->length + 1;
    size_t *latest = calloc(buckets, sizeof *latest);
    require(latest);
    for (size_t i = 1; i < path->length; i++) {
        struct step *step = &path->steps[i];
        size_t bucket = step->offset * 2654435761U % buckets;
        while (latest[bucket] && !is_same_instruction(&path->steps[latest[bucket]], step))
            bucket = (bucket + 1) % buckets;
        step->previous = latest[bucket];
        step->visit += step->previous ? path->steps[step->previous].visit : 0;
        latest[bucket] = i;
    }
    free(latest);
}

static struct path step_through(struct tracee *tracee)
{
    struct path path = {0};
    size_t room = 0;
    do {
        if (path.length == room) {
            room = 2 * room + 1024;
            path.steps = reallocarray(path.steps, room, sizeof *path.steps);
            require(path.steps);
        }
        /* A string instruction traps after each repetition, but hits a breakpoint only once. */
        struct step step = current_step(tracee);
        if (path.length == 0 || !is_same_instruction(&step, &path.steps[path.length - 1]))
            path.steps[path.length++] = step;
        if (tracer_progress)
            ++*tracer_progress; /* pairs with the watchdog's load */
    } while (resume(tracee, PTRACE_SINGLESTEP));
    return path;
}

struct path tracee_record(struct tracee *tracee)
{
    /* Taking turns on one processor is much quicker than waking another for each step. */
    cpu_set_t allowed;
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET((unsigned)sched_getcpu(), &here);
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    sched_setaffinity(0, sizeof here, &here);
    sched_setaffinity(tracee->pid, sizeof here, &here);
    struct path path = step_through(tracee);
    sched_setaffinity(0, sizeof allowed, &allowed);
    sched_setaffinity(tracee->pid, sizeof allowed, &allowed);
    link_visits(&path);
    return path;
}

/* A breakpoint finds a step from anywhere since its instruction's previous visit. Of those places,
 * this is the one that can itself be found from furthest back. */
static size_t stop_before(const struct path *path, size_t step)
{
    size_t best = path->steps[step].previous;
    for (size_t i = best + 1; best > 0 && i < step; i++)
        if (path->steps[i].previous <= path->steps[best].previous)
            best = i;
    return best;
}

bool tracee_run_to(struct tracee *tracee, const struct path *path, size_t step)
{
    size_t *stops = calloc(step + 1, sizeof *stops);
    size_t count = 0;
    require(stops);
    for (; step > 0; step = stop_before(path, step))
        stops[count++] = step;
    while (count > 0 && !tracee->is_at_end) {
        require(set_breakpoint(tracee->pid, address_of(tracee, &path->steps[stops[--count]])));
        resume(tracee, PTRACE_CONT);
    }
    free(stops);
    clear_breakpoint(tracee->pid);
    return !tracee->is_at_end;
}

void tracee_advance(struct tracee *tracee, size_t instructions)
{
    while (instructions > 0 && resume(tracee, PTRACE_SINGLESTEP))
        instructions--;
}

void tracee_release(struct tracee *tracee)
{
    require(trace(PTRACE_DETACH, tracee->pid, 0, 0) == 0);
}
