#include "tests/sim/tests/common.h"
void add_memory_tests(Suite *suite)
{
    (void)suite;
}
