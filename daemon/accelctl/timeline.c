/* The command that merges the timelines of profiled processes. */
#include <accel/profile.h>

#include "daemon/accelctl/ctl.h"

accel_status command_timeline(const struct invocation *invocation)
{
    return accel_profile_merge_timelines(invocation->arguments[0], invocation->arguments[1]);
}
