#include "tests/crash/disturbed_recount.h"

#include <pthread.h>

#include "tests/crash/marks.h"
#include "tests/crash/oversight.h"
#include "tests/crash/tracer.h"

enum {
    STRIDE = 256,      /* instructions; far fewer than lie between counting a cell and judging */
    MOST_STRIDES = 512 /* few enough references to need no page from the stopped daemon */
};

static void *recount(void *busy)
{
    *(uint64_t *)busy = domain_check_counts();
    return NULL;
}

void disturbed_recount_run(void *unused)
{
    (void)unused;
    adopt_orphans();
    marks_open();
    join_domain();
    accel_channel *channel = channel_with("c", ACCEL_SEND, .capacity = MOST_STRIDES);
    accel_tensor *message = number(cpu, 1);
    accel_variable *variable = accel_variable_open(context, "value");
    assign_number(variable, 2);

    pthread_t asker;
    struct tracee daemon;
    uint64_t busy = 0;
    mark_arm(MARK_REQUEST);
    require(pthread_create(&asker, NULL, recount, &busy) == 0);
    tracee_catch(&daemon);
    for (size_t strides = 0; !daemon.is_at_end; strides++) {
        require(strides < MOST_STRIDES);
        require(accel_variable_read(variable, NULL)); /* and never released */
        require(accel_channel_send(channel, message, 0) == ACCEL_OK);
        tracee_advance(&daemon, STRIDE);
    }
    tracee_release(&daemon);
    require(pthread_join(asker, NULL) == 0);
    require(busy == 2);
    require(domain_check_counts() == 0);
}
