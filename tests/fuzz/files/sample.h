/* A file in memory, for the readers' fuzzers. They need no daemon. */
#ifndef TESTS_FUZZ_FILES_SAMPLE_H
#define TESTS_FUZZ_FILES_SAMPLE_H

#include "io/input.h"
#include "io/stored.h"
#include "tests/fuzz/fuzzer.h"

/* The one file, which now holds these bytes. */
struct input sample_of(const void *data, size_t size);

/* What a loader relies on: the shape takes exactly the tensor's bytes, and the file has them. */
void insist_on_loadable(const struct stored *stored, const struct input *input);

/* A refusal blames the file, in words that cannot command a terminal. */
void insist_on_clear_refusal(accel_status status);

#endif
