#include "tests/fuzz/fuzzer.h"

#include <accel/status.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

void fuzzer_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: failed: %s (last error: %s)\n", file, line, condition,
            accel_last_error());
    abort();
}

void save_seed(const void *data, size_t size)
{
    static int count;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%d", getenv("FUZZ_SEEDS"), count++);
    FILE *file = fopen(path, "we");
    insist(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

int LLVMFuzzerInitialize(int *argc, char ***argv);

/* NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer fixes the signature */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    set_up();
    if (getenv("FUZZ_SEEDS"))
        make_seeds();
    return 0;
}
