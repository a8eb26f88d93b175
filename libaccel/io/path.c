#include "io/path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* A long path loses its start, since its end says the most. */
static struct short_text path_text(const char *path)
{
    enum { KEPT = 72 };
    size_t length = strlen(path);
    if (length <= KEPT + strlen("..."))
        return quoted(path);
    const char *end = path + length - KEPT;
    while ((*end & 0xc0) == 0x80)
        end++;
    struct short_text shortened;
    snprintf(shortened.text, sizeof shortened.text, "...%s", end);
    return quoted(shortened.text);
}

accel_status path_blame(const char *path, accel_status status)
{
    if (status != ACCEL_OK)
        error_set(status, "%s: %s", path_text(path).text, accel_last_error());
    return status;
}

accel_status path_fail_errno(const char *what)
{
    accel_status status = fail_errno("%s", what);
    if (errno == ENOENT || errno == ENOTDIR)
        return fail(ACCEL_NOT_FOUND, "%s", accel_last_error());
    if (errno == ENAMETOOLONG || errno == ELOOP)
        return fail(ACCEL_INVALID_ARGUMENT, "%s", accel_last_error());
    return status;
}
