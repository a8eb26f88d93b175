/* Linked around the daemon's own objects with --wrap: a daemon that reaps the dead but never
 * recounts what they were touching. The trials must be able to tell it from the real one. */
#include <stdbool.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses this name */
bool __wrap_repair_suspects(void);

/* It needs none of the real function's arguments to say that nothing is left to do. */
bool __wrap_repair_suspects(void)
{
    return true;
}
