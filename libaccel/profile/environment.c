/* The profile of a program that has not asked for one. */
#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "profile/profile.h"

/* Set before any thread can use the library. */
static accel_profile *profile;
static struct error_trap failure = {ACCEL_NOT_FOUND, "ACCEL_PROFILE is not set"};

static accel_status read_events(size_t *events)
{
    const char *text = secure_getenv("ACCEL_PROFILE_EVENTS");
    if (!text || !*text)
        return ACCEL_OK;
    char *end;
    *events = strtoul(text, &end, 10);
    if (*text >= '1' && *text <= '9' && !*end)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "ACCEL_PROFILE_EVENTS is %s, not a positive number",
                quoted(text).text);
}

/* After the hooks' own constructor, and before a statically linked program's. */
__attribute__((constructor(102))) static void start(void)
{
    accel_profile_options options = {.size = sizeof options,
                                     .folder = secure_getenv("ACCEL_PROFILE")};
    if (!options.folder || !*options.folder)
        return;
    int saved_errno = errno;
    struct error_trap none;
    error_save(&none);
    if (read_events(&options.timeline_events) == ACCEL_OK)
        profile = profile_start(&options);
    error_save(&failure);
    error_restore(&none);
    errno = saved_errno;
}

/* It is not freed, since other threads may still be running. */
__attribute__((destructor(102))) static void stop(void)
{
    if (profile)
        accel_profile_stop(profile);
}

accel_profile *accel_profile_from_environment(void)
{
    if (!profile)
        error_restore(&failure);
    return report_pointer(__func__, profile);
}
