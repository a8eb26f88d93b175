/* Experiments on what the CUDA driver's documentation leaves open. Each runs in a new process that
 * has not used CUDA, under a time limit, and prints its answer. */
#ifndef TESTS_GPU_QUESTIONS_H
#define TESTS_GPU_QUESTIONS_H

#include "tests/sim/protocol.h"

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define POSIX_FD CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
#define SHARED (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP)

/* main.c */
extern bool is_simulated;

void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints a duration, unless it is the simulator's. */
void say_time(double microseconds);

/* Ends the experiment as failed, with the reason as its answer. */
#define MUST(call) must_succeed(call, #call)
#define CHECK(condition) ((condition) ? (void)0 : give_up(#condition, "false"))
void must_succeed(CUresult result, const char *call);
_Noreturn void give_up(const char *what, const char *outcome);
const char *name_of(CUresult result);

/* rig.c */
extern CUstream stream;

double now_us(void);

/* Makes the first GPU's primary context current, and creates `stream`. */
void start_cuda(void);

/* The child exits when the body returns, and dies with its parent. */
pid_t start_child(void (*body)(void));
void join_child(pid_t child);
void kill_child(pid_t child);
_Noreturn void stay(void);

CUmemAllocationProp exportable(void);
size_t granularity(void);
CUmemGenericAllocationHandle create_granule(void);
CUresult import_granule(CUmemGenericAllocationHandle *handle, int descriptor);
CUresult map_granule(CUdeviceptr *address, CUmemGenericAllocationHandle handle, int ordinal);

/* Returns the descriptor of a granule full of PATTERN, whose maker has been killed. The caller does
 * not use CUDA in getting it. */
enum { PATTERN = 0x5eed };
int orphaned_granule(void);

/* Imports and maps it for the first GPU. */
CUdeviceptr adopt(int descriptor);

/* Whether all of a granule's words have that value. */
bool is_full_of(CUdeviceptr address, uint32_t value);

/* A mapping of a new sealed memfd, or NULL. */
void *sealed_memory(size_t bytes, unsigned flags, int protection);

/* Such a page, which each experiment shares with its children. */
extern struct page {
    _Atomic uint64_t produced, consumed, is_ready;
    uint32_t seen[512];
} * page;

/* Registers the page. Returns its device address, which is that of `produced`. */
CUdeviceptr register_page(void);

void await(const _Atomic uint64_t *word, uint64_t value);

/* ordering.c */
void ask_cross_process_order(int variant);
void ask_cpu_store(int variant);
void ask_kill_while_blocked(int variant);
void ask_late_writes(int has_forked_child);
void ask_blocking(int call);
void ask_wait_cost(int waits_on_host);

/* memory.c */
void ask_survival(int variant);
void ask_registration(int kind);
void ask_allocation(int variant);
void ask_descriptor_limit(int variant);
void ask_misuse(int variant);
void ask_without_context(int variant);
void ask_importer(int kind);
void ask_peer(int variant);
void ask_pointer_attributes(int variant);
void ask_platform(int variant);

enum { CALL_STREAM, CALL_MODULE, CALL_REGISTER, CALL_MAP, CALL_UNMAP, CALL_OTHER_WORK };
enum { HOST_MEMFD, HOST_HUGETLB, HOST_READ_ONLY, HOST_NO_MEMLOCK };
enum { IMPORTER_HIDDEN, IMPORTER_OTHER_USER, IMPORTER_NAMESPACES };

#endif
