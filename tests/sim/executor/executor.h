/* The executor runs one client's GPU work, on one thread, in an address space of its own. */
#ifndef TESTS_SIM_EXECUTOR_H
#define TESTS_SIM_EXECUTOR_H

#include "tests/sim/protocol.h"

#define NEVER INT64_MAX

struct operation {
    struct operation *next;
    uint64_t arrival; /* its rank among all operations */
    bool is_held;
    struct message message;
    char payload[] __attribute__((aligned(16)));
};

/* main.c */
extern struct board *board;
extern struct start client;
extern bool is_orphan; /* the client has ended */

/* Prints on the client's stderr. A violation then aborts the client. */
void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));
void violation(const char *format, ...) __attribute__((format(printf, 1, 2), noreturn));

/* schedule.c */
void schedule_add(const struct message *message, const void *payload);
void schedule_hold(uint32_t stream, bool is_held);
bool schedule_is_empty(void);

/* Runs at most one operation. Returns when to call again, unless a message comes first. */
int64_t schedule_step(void);

/* run.c */
void run_prepare(void);

/* False if it is a wait that must go on. A fault sets the GPU's error on the board. */
bool run_operation(const struct operation *operation);

/* What is running, for reports. */
const char *run_name(void);

/* Abandons what is running, with that sticky error. */
void run_fail(int error) __attribute__((noreturn));

/* memory.c */
enum { ANY_GPU = MAX_GPUS };

/* Takes over the files. Returns 0 or an errno. */
int memory_map(const struct memory_map *map, const int files[2]);
void memory_set_access(const struct memory_map *map);
void memory_unmap(uint64_t address);

/* Gives each mapping the protection that it has for this GPU. */
void memory_view_as(uint32_t gpu);

/* Reports host memory that has lost a page here since it was registered. */
void memory_check_pinned(uint64_t address);

bool memory_was_unmapped(uint64_t address, int64_t since);

/* race.c */
#define SHADOW_BASE ((uint64_t)0x300000000000)

/* The accesses that follow are this stream's, which is ordered after all that began by `known`. */
void race_begin(uint32_t stream_serial, int64_t known);
void race_touch(uint64_t address, uint64_t bytes, bool is_write);

/* grid.c */
int grid_find(const char *name, struct parameters *parameters);
const char *grid_name(uint32_t kernel);
void grid_run(const struct launch *launch, const void *parameters);

/* Forgets the threads of a launch that was abandoned. */
void grid_reset(void);

/* gemm.cpp */
void gemm_run(const struct gemm *gemm);

#endif
