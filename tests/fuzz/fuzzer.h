/* What every fuzzer shares. */
#ifndef TESTS_FUZZ_FUZZER_H
#define TESTS_FUZZ_FUZZER_H

#include <stddef.h>
#include <stdint.h>

/* Ends the run as a crash, so that libFuzzer keeps the input. */
#define insist(condition) ((condition) ? (void)0 : fuzzer_failed(#condition, __FILE__, __LINE__))
_Noreturn void fuzzer_failed(const char *condition, const char *file, int line);

/* Each fuzzer defines these. The second prepares what all inputs share. The third makes its seeds,
 * when $FUZZ_SEEDS names a folder for them. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void set_up(void);
void make_seeds(void);

void save_seed(const void *data, size_t size);

#endif
