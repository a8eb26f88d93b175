/* Linked into the instrumented library. The tests' children end with quick_exit(), which runs none
 * of the usual handlers, so this one saves their counts. */
#include <stdlib.h>

void save_counts(void) __asm__("__gcov_dump");

__attribute__((constructor)) static void save_counts_at_quick_exit(void)
{
    if (at_quick_exit(save_counts) != 0)
        abort();
}
