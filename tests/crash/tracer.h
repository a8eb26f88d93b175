/* Stopping another process at any instruction of a marked stretch.
 *
 * The stretch is single-stepped once, to record its path. After that, a process on the same path
 * gets to any step through a few hardware breakpoints, and mostly through just one. */
#ifndef TESTS_CRASH_TRACER_H
#define TESTS_CRASH_TRACER_H

#include "tests/support/members.h"

enum { TRACEE_MOST_FILES = 128 };

struct tracee {
    pid_t pid;
    bool is_at_end; /* of the stretch */
    size_t file_count;
    struct code_file {
        uint64_t inode, start, end;
    } files[TRACEE_MOST_FILES];
};

struct step {
    uint64_t inode, offset; /* of the instruction, since each daemon has its own addresses */
    size_t previous;        /* the last step at the same instruction, or 0 */
    unsigned visit;         /* 1 the first time there, and so on */
};

/* Step N is the moment before the stretch's Nth instruction. */
struct path {
    size_t length;
    struct step *steps;
};

/* Unoptimised, and above all with gcov's counters, the longest paths take minutes to record. */
#ifdef __OPTIMIZE__
#define skip_if_unoptimised() (void)0
#else
#define skip_if_unoptimised() skip_test("unoptimised, its path is too long to step through")
#endif

/* Unless NULL, goes up with each step that is recorded, for a watchdog in another process. */
extern _Atomic uint64_t *tracer_progress;

/* Why this machine or build cannot trace, or NULL if it can. */
const char *tracer_obstacle(void);

/* Waits for a process to come to the armed mark, and stops it there, at step 0. */
void tracee_catch(struct tracee *tracee);

/* From step 0: steps to the end of the stretch. The caller frees the steps. */
struct path tracee_record(struct tracee *tracee);

/* From step 0: runs to that step. False if the process took another way, and came to the end. */
bool tracee_run_to(struct tracee *tracee, const struct path *path, size_t step);

/* Executes that many instructions, or fewer if the stretch ends. */
void tracee_advance(struct tracee *tracee, size_t instructions);

/* Lets the process run on, untraced. */
void tracee_release(struct tracee *tracee);

#endif
