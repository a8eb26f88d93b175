/* accelctl stat, check, rm and stop: one request each. */
#include <poll.h>
#include <string.h>

#include "daemon/accelctl/ctl.h"

struct figure {
    const char *name;
    uint64_t value;
};

/* Jansson's integers are signed. Only a quota can be larger, and then it is as good as none. */
static json_t *figure_json(uint64_t value)
{
    return json_integer((json_int_t)min_u64(value, INT64_MAX));
}

static accel_status print_figures(const struct invocation *invocation, const struct figure *figures,
                                  size_t count)
{
    json_t *object = invocation->json ? json_object() : NULL;
    for (size_t i = 0; i < count; i++) {
        if (invocation->json)
            json_object_set_new(object, figures[i].name, figure_json(figures[i].value));
        else if (strstr(figures[i].name, "bytes"))
            printf("%-18s %s\n", figures[i].name, bytes_text(figures[i].value).text);
        else
            printf("%-18s %llu\n", figures[i].name, (unsigned long long)figures[i].value);
    }
    return invocation->json ? ctl_print_json(object) : ACCEL_OK;
}

accel_status command_stat(const struct invocation *invocation)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_STATS);
    if (ctl_ask(invocation, invocation->arguments[0], &call) != ACCEL_OK)
        return error_status();
    const struct accel_msg_stats *stats = &call.reply.stats;
    const struct figure figures[] = {
        {"members", stats->members},
        {"tensors", stats->tensors},
        {"channels", stats->channels},
        {"variables", stats->variables},
        {"exports", stats->exports},
        {"bytes_used", stats->bytes_used},
        {"bytes_reserved", stats->bytes_reserved},
        {"bytes_locked", stats->bytes_locked},
        {"bytes_pinned", stats->bytes_pinned},
        {"bytes_huge", stats->bytes_huge},
        {"bytes_control", stats->bytes_control},
        {"gpu_bytes_used", stats->gpu_bytes_used},
        {"gpu_bytes_reserved", stats->gpu_bytes_reserved},
        {"daemon_pid", stats->daemon_pid},
        {"quota_bytes", stats->quota_bytes}, /* last, so that it can be left out */
    };
    /* A person would take 0 for a limit, but a program wants the same keys every time. */
    bool omits_quota = stats->quota_bytes == 0 && !invocation->json;
    return print_figures(invocation, figures, ARRAY_LENGTH(figures) - omits_quota);
}

accel_status command_check(const struct invocation *invocation)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_CHECK);
    if (ctl_ask(invocation, invocation->arguments[0], &call) != ACCEL_OK)
        return error_status();
    const struct accel_msg_check *found = &call.reply.check;
    const struct figure figures[] = {{"matched", found->matched},
                                     {"too_high", found->too_high},
                                     {"too_low", found->too_low},
                                     {"busy", found->busy}};
    accel_status status = print_figures(invocation, figures, ARRAY_LENGTH(figures));
    if (status == ACCEL_OK && found->too_high + found->too_low > 0)
        return fail(ACCEL_DATA_LOSS,
                    "some counts did not match their cells, and have been corrected; a member may "
                    "be writing outside its tensors");
    return status;
}

accel_status command_rm(const struct invocation *invocation)
{
    for (int i = 1; i < invocation->argument_count; i++)
        if (check_object_name(invocation->arguments[i]) != ACCEL_OK)
            return error_status();
    int socket = -1;
    accel_status status = ACCEL_OK;
    for (int i = 1; i < invocation->argument_count && status == ACCEL_OK; i++) {
        struct wire_call call;
        wire_call_init(&call, ACCEL_MSG_REMOVE);
        snprintf(call.request.open.name, sizeof call.request.open.name, "%s",
                 invocation->arguments[i]);
        status = ctl_call(invocation, invocation->arguments[0], &socket, &call);
    }
    close_fd(&socket);
    return status;
}

accel_status command_stop(const struct invocation *invocation)
{
    enum { PATIENCE_MS = 10000 };
    int socket = -1;
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_STOP);
    accel_status status = ctl_call(invocation, invocation->arguments[0], &socket, &call);
    struct pollfd hangup = {.fd = socket, .events = POLLRDHUP};
    if (status == ACCEL_OK && poll(&hangup, 1, PATIENCE_MS) == 0)
        status = fail(ACCEL_TIMED_OUT, "the domain is stopped, but its daemon has not exited yet");
    close_fd(&socket);
    return status;
}
