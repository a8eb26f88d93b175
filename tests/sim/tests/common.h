/* The simulator's own tests. They call it directly, as a program linked with -lcuda would. */
#ifndef TESTS_SIM_TESTS_COMMON_H
#define TESTS_SIM_TESTS_COMMON_H

#include "tests/sim/protocol.h"
#include "tests/support/devices.h"
#include "tests/support/members.h"

#include <cuda.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GRANULE = 2 << 20, PAGES = 64 << 10, INVALID = CUDA_ERROR_INVALID_VALUE };
#define POSIX_FD CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
#define SHARED (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP)

/* These end the process on failure, so they suit children as well as the test itself. */
#define OK(call) require((call) == CUDA_SUCCESS)
#define GIVES(call, error) require((int)(call) == (int)(error))

extern CUcontext primary;
extern CUstream stream, other;

/* Initialises the driver, makes the first GPU's context current, and creates both streams. */
void start(void);

/* Runs the body in a child, which must abort with those words on its stderr. */
void assert_aborts(void (*body)(void), const char *words);

CUmemAllocationProp properties_for(int ordinal);
CUmemGenericAllocationHandle create(void);
CUresult import(CUmemGenericAllocationHandle *handle, int descriptor);
CUresult allow(CUdeviceptr address, int ordinal, CUmemAccess_flags flags);

/* Maps a granule for the first GPU. */
CUdeviceptr map(CUmemGenericAllocationHandle handle);

/* Waits for `stream`, and reads the word. */
uint32_t word_at(CUdeviceptr address);

/* PAGES bytes of a new memfd, which stays open. */
struct host {
    volatile uint64_t *words;
    int file;
};
struct host host_new(void);
CUdeviceptr host_register(struct host host);

const void *samples_image(void);
CUfunction sample(const char *name);
#define LAUNCH(name, blocks, threads, on, ...)                                                     \
    cuLaunchKernel(sample(name), blocks, 1, 1, threads, 1, 1, 0, on, (void *[]){__VA_ARGS__}, NULL)

/* Doubles floats. */
CUresult scale(CUdeviceptr to, CUdeviceptr from, int count, CUstream on);

/* A granule that begins with 42, from a killed child in which it had that address. */
int exported_by_the_dead(CUdeviceptr *address);

void add_state_tests(Suite *suite);
void add_memory_tests(Suite *suite);
void add_order_tests(Suite *suite);
void add_kernel_tests(Suite *suite);

#endif
