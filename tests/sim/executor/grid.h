/* Between the executor and the kernels that are compiled into it. */
#ifndef TESTS_SIM_EXECUTOR_GRID_H
#define TESTS_SIM_EXECUTOR_GRID_H

#include "tests/sim/parameters.h"

#include <stdbool.h>
#include <stddef.h>

/* Every kernel has one of these in the section cusim_kernels. */
struct cusim_kernel {
    const char *name;
    void (*run_thread)(const void *parameters);
    const struct parameters *parameters;
};

struct cusim_votes {
    uint32_t yes, voters;
};

/* Waits for the block's other live threads. Returns how many voted, and how many for. */
struct cusim_votes cusim_meet_block(bool vote);

struct cusim_exchange {
    uint64_t value;           /* the source lane's */
    struct cusim_votes lanes; /* as masks; a lane votes with a value that is not zero */
};

/* Waits for the other live lanes of the mask. */
struct cusim_exchange cusim_meet_warp(uint32_t mask, uint64_t value, uint32_t source);

uint32_t cusim_lane(void);

/* Stores without being counted as a write, so that atomics do not conflict with each other. */
void cusim_store_atomic(void *address, const void *value, size_t bytes);

void cusim_trap(void) __attribute__((noreturn));

#endif
