/* Marks: how a process offers a stretch of its code to the tracer.
 *
 * The tracer arms one mark, in a file of the runtime folder. The first process to come to that mark
 * waits until it is traced, and raises a signal there and another at the end of the stretch. */
#ifndef TESTS_CRASH_MARKS_H
#define TESTS_CRASH_MARKS_H

#include <signal.h>
#include <stdbool.h>

enum mark {
    MARK_NONE,
    MARK_OPERATION,  /* a member's call into the library */
    MARK_DISCONNECT, /* the daemon finds a member gone */
    MARK_REQUEST,    /* the daemon answers a request */
    MARK_COLLECT,    /* the daemon looks for released dma-bufs */
};

/* Both are ignored unless the process is traced. */
enum { SIGNAL_BEGIN = SIGURG, SIGNAL_END = SIGWINCH };

/* Each process that uses marks needs this, or a parent that did it. The first makes the file. */
void marks_open(void);

/* Whether this stretch is traced; if so, mark_end() must follow it. */
bool mark_begin(enum mark mark);
void mark_end(void);

/* For the tracer, in this order. It attaches to the process between the last two. */
void mark_arm(enum mark mark);
pid_t mark_await_process(void);
void mark_admit_process(void);

#endif
