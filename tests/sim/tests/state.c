#include "tests/sim/tests/common.h"
void add_state_tests(Suite *suite)
{
    (void)suite;
}
