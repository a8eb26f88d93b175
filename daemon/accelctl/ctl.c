#include "daemon/accelctl/ctl.h"

#include <dirent.h>
#include <stdlib.h>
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

accel_status ctl_each_domain(const struct invocation *invocation, domain_visitor *visit,
                             void *argument)
{
    int folder = -1;
    accel_status status = runtime_open(&invocation->folder, &folder);
    if (status != ACCEL_OK)
        return status == ACCEL_NOT_FOUND ? ACCEL_OK : status;
    struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, NULL, alphasort);
    close_fd(&folder);
    for (int i = 0; i < count; i++) {
        struct short_text domain = runtime_stem(entries[i]->d_name, RUNTIME_SOCKET_SUFFIX);
        status =
            check_domain_name(domain.text) == ACCEL_OK ? visit(domain.text, argument) : ACCEL_OK;
        if (status != ACCEL_OK && status != ACCEL_NOT_FOUND && status != ACCEL_PEER_DIED)
            fprintf(stderr, "accelctl: %s: %s\n", domain.text, accel_last_error());
        free(entries[i]);
    }
    free(entries);
    return count < 0 ? fail_errno("cannot read %s", invocation->folder.path) : ACCEL_OK;
}

accel_status ctl_each_name(const struct invocation *invocation, const char *domain,
                           name_visitor *visit, void *argument)
{
    int socket = -1;
    accel_status status;
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_LIST);
    while ((status = ctl_call(invocation, domain, &socket, &call)) == ACCEL_OK &&
           (status = visit(&call.reply.entry, call.reply.text, argument)) == ACCEL_OK)
        call.request.list.from = call.reply.entry.index + 1;
    bool is_past_last = status == ACCEL_NOT_FOUND && socket >= 0;
    close_fd(&socket);
    return is_past_last ? ACCEL_OK : status;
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
