/* Takes the place of iceoryx.c where iceoryx is not installed. */
#include "bench/transports/transport.h"

static const char *prepare(void)
{
    return "its C binding was not found when this program was built";
}

const struct transport iceoryx_transport = {.name = "iceoryx", .prepare = prepare};
