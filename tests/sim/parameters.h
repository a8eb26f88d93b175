/* Where a kernel's parameters lie. Kernels include this, and so none of the protocol's names. */
#ifndef TESTS_SIM_PARAMETERS_H
#define TESTS_SIM_PARAMETERS_H

#include <stdint.h>

enum { MAX_PARAMETERS = 64 };

struct parameters {
    uint32_t count;
    struct {
        uint16_t offset, bytes;
    } each[MAX_PARAMETERS];
};

#endif
