#include "daemon/accelctl/ctl.h"

#include <string.h>

#include "base/clock.h"

#define PATIENCE (10 * SECOND)

accel_status ctl_call(const struct invocation *invocation, const char *domain, int *socket,
                      struct wire_call *call)
{
    int64_t deadline = clock_now() + PATIENCE;
    accel_status status = check_domain_name(domain);
    if (status != ACCEL_OK)
        return status;
    for (;;) {
        status = *socket < 0 ? wire_connect(&invocation->folder, domain, socket) : ACCEL_OK;
        if (status == ACCEL_OK)
            status = wire_call(*socket, call, deadline);
        if (status != ACCEL_INTERRUPTED || clock_now() >= deadline)
            return status;
        clock_sleep(10 * MILLISECOND);
    }
}

accel_status ctl_ask(const struct invocation *invocation, const char *domain,
                     struct wire_call *call)
{
    int socket = -1;
    accel_status status = ctl_call(invocation, domain, &socket, call);
    close_fd(&socket);
    return status;
}

json_t *ctl_json_text(const char *text)
{
    static const char replacement[] = "\xef\xbf\xbd";
    char clean[3 * ERROR_TEXT_BYTES];
    size_t used = 0;
    while (*text && used + 4 <= sizeof clean) {
        size_t length = utf8_length(text);
        size_t added = length ? length : sizeof replacement - 1;
        memcpy(clean + used, length ? text : replacement, added);
        used += added;
        text += length ? length : 1;
    }
    return json_stringn(clean, used);
}

accel_status ctl_print_json(json_t *value)
{
    if (!value)
        return fail_no_memory();
    json_dumpf(value, stdout, 0);
    putchar('\n');
    json_decref(value);
    return ACCEL_OK;
}
