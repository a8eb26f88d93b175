#include "daemon/acceld/closer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"

/* Static, since a thread may outlast the domain. Its decrement pairs with closer_is_busy(). */
static atomic_uint unfinished;
static int64_t latest_began;

static void *close_and_count(void *descriptor)
{
    close((int)(intptr_t)descriptor);
    atomic_fetch_sub(&unfinished, 1);
    return NULL;
}

/* With a thread each, a hung GPU holds up no other's memory, and uses up no descriptors: close()
 * frees the number before it waits. */
void closer_take(int descriptor)
{
    if (descriptor < 0)
        return;
    latest_began = clock_now();
    atomic_fetch_add(&unfinished, 1);
    void *argument = (void *)(intptr_t)descriptor; /* NOLINT(performance-no-int-to-ptr) */
    pthread_t thread;
    if (pthread_create(&thread, NULL, close_and_count, argument) == 0)
        pthread_detach(thread);
    else
        close_and_count(argument);
}

bool closer_is_busy(int64_t patience)
{
    return atomic_load(&unfinished) > 0 && clock_now() - latest_began < patience;
}
