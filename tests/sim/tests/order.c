#include "tests/sim/tests/common.h"
void add_order_tests(Suite *suite)
{
    (void)suite;
}
