/* What the suites for pins and exports share. These end the process on failure, so they suit
 * children as well as the test itself. */
#ifndef TESTS_VM_EXPORTS_H
#define TESTS_VM_EXPORTS_H

#include "tests/crash/oversight.h"
#include "tests/support/confine.h"

enum { PAGE = 4096 };

/* As test_case() and test_case_bare(), for tests that are skipped without the kernel module. */
TCase *module_case(Suite *suite, const char *name);
TCase *module_case_bare(Suite *suite, const char *name);

accel_dmabuf *export_of(accel_tensor *tensor, unsigned flags);

/* A mapping of the whole dma-buf, which stands for an importer. The caller unmaps it. */
void *import(const accel_dmabuf *dmabuf, int protection);

/* Allocates, scribbles on and releases more tensors of that size than the pool has room for, which
 * spoils any such block that was freed early. */
void scribble_on_free_blocks(int64_t bytes);

#endif
