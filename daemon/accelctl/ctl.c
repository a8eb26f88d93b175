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

/* The length of the UTF-8 character at `text`, as Jansson judges it, or 0. */
static size_t character_length(const char *text)
{
    for (size_t length = 1; length <= 4 && text[length - 1]; length++) {
        json_t *valid = json_stringn(text, length);
        json_decref(valid);
        if (valid)
            return length;
    }
    return 0;
}

/* Names have no ASCII control characters, but terminals also obey U+0080 to U+009F, and some the
 * bare bytes. */
void ctl_print_name(const char *name, int width)
{
    while (*name) {
        size_t length = character_length(name);
        unsigned char first = (unsigned char)name[0];
        if (length == 0 || (first == 0xc2 && (unsigned char)name[1] < 0xa0)) {
            width -= printf("\\x%02x", first);
            name++;
        } else {
            printf("%.*s", (int)length, name);
            width--;
            name += length;
        }
    }
    printf("%*s", width > 0 ? width : 0, "");
}

json_t *ctl_json_text(const char *text)
{
    static const char replacement[] = "\xef\xbf\xbd";
    char clean[3 * ERROR_TEXT_BYTES];
    size_t used = 0;
    while (*text && used + 4 <= sizeof clean) {
        size_t length = character_length(text);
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
