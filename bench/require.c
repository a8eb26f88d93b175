#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/bench.h"

void require_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: failed: %s\n  errno: %s\n  accel: %s\n", file, line, condition,
            strerror(errno), accel_last_error());
    exit(1);
}
