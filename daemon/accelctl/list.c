/* accelctl ls: the running domains, or one domain's channels and variables. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/accelctl/ctl.h"
#include "uapi/group.h"

static void list_domain(const struct invocation *invocation, const char *domain, json_t *rows)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_STATS);
    accel_status status = ctl_ask(invocation, domain, &call);
    if (status == ACCEL_NOT_FOUND || status == ACCEL_PEER_DIED)
        return; /* a dead daemon's socket */
    const struct accel_msg_stats *stats = &call.reply.stats;
    if (status != ACCEL_OK)
        fprintf(stderr, "accelctl: %s: %s\n", domain, accel_last_error());
    else if (invocation->json)
        json_array_append_new(rows, json_pack("{ss sI sI sI sI sI}", "name", domain, "members",
                                              (json_int_t)stats->members, "tensors",
                                              (json_int_t)stats->tensors, "bytes_used",
                                              (json_int_t)stats->bytes_used, "bytes_reserved",
                                              (json_int_t)stats->bytes_reserved, "daemon_pid",
                                              (json_int_t)stats->daemon_pid));
    else
        printf("%-24s %8llu %10llu %12s %12s\n", domain, (unsigned long long)stats->members,
               (unsigned long long)stats->tensors, bytes_text(stats->bytes_used).text,
               bytes_text(stats->bytes_reserved).text);
}

static accel_status list_domains(const struct invocation *invocation, json_t *rows)
{
    int folder = -1;
    accel_status status = runtime_open(&invocation->folder, &folder);
    if (status != ACCEL_OK && status != ACCEL_NOT_FOUND)
        return status;
    if (!invocation->json)
        printf("%-24s %8s %10s %12s %12s\n", "DOMAIN", "MEMBERS", "TENSORS", "USED", "RESERVED");
    struct dirent **entries = NULL;
    int count = folder < 0 ? 0 : scandirat(folder, ".", &entries, NULL, alphasort);
    close_fd(&folder);
    for (int i = 0; i < count; i++) {
        struct short_text domain = runtime_stem(entries[i]->d_name, RUNTIME_SOCKET_SUFFIX);
        if (check_domain_name(domain.text) == ACCEL_OK)
            list_domain(invocation, domain.text, rows);
        free(entries[i]);
    }
    free(entries);
    return count < 0 ? fail_errno("cannot read %s", invocation->folder.path) : ACCEL_OK;
}

static json_t *entry_json(const struct accel_msg_entry *entry, const char *name)
{
    if (entry->kind == ACCEL_SHM_GROUP)
        return json_pack("{so ss sI sI}", "name", ctl_json_text(name), "kind", "group", "size",
                         (json_int_t)entry->capacity - ACCEL_SHM_GROUP_OFFERS, "ranks",
                         (json_int_t)entry->open[ACCEL_SHM_RECEIVERS]);
    if (entry->kind == ACCEL_SHM_SERVICE)
        return json_pack("{so ss sI sI sI sI}", "name", ctl_json_text(name), "kind", "service",
                         "calls", (json_int_t)entry->length, "capacity",
                         (json_int_t)entry->capacity, "clients",
                         (json_int_t)entry->open[ACCEL_SHM_SENDERS], "servers",
                         (json_int_t)entry->open[ACCEL_SHM_RECEIVERS]);
    if (entry->kind == ACCEL_SHM_VARIABLE)
        return json_pack("{so ss sb sI sI}", "name", ctl_json_text(name), "kind", "variable",
                         "assigned", entry->length != 0, "version", (json_int_t)entry->version,
                         "handles", (json_int_t)entry->open[ACCEL_SHM_RECEIVERS]);
    return json_pack("{so ss sI sI sI sI sI}", "name", ctl_json_text(name), "kind", "channel",
                     "length", (json_int_t)entry->length, "capacity", (json_int_t)entry->capacity,
                     "dropped", (json_int_t)entry->dropped, "senders",
                     (json_int_t)entry->open[ACCEL_SHM_SENDERS], "receivers",
                     (json_int_t)entry->open[ACCEL_SHM_RECEIVERS]);
}

static void print_entry(const struct accel_msg_entry *entry, const char *name)
{
    escape_for_terminal(stdout, name, 24);
    if (entry->kind == ACCEL_SHM_CHANNEL)
        printf(" %-9s %u of %u queued, %llu dropped; senders: %u, receivers: %u\n", "channel",
               entry->length, entry->capacity, (unsigned long long)entry->dropped,
               entry->open[ACCEL_SHM_SENDERS], entry->open[ACCEL_SHM_RECEIVERS]);
    else if (entry->kind == ACCEL_SHM_SERVICE)
        printf(" %-9s %u of %u calls; clients: %u, servers: %u\n", "service", entry->length,
               entry->capacity, entry->open[ACCEL_SHM_SENDERS], entry->open[ACCEL_SHM_RECEIVERS]);
    else if (entry->kind == ACCEL_SHM_GROUP)
        printf(" %-9s %u of %u ranks\n", "group", entry->open[ACCEL_SHM_RECEIVERS],
               entry->capacity - ACCEL_SHM_GROUP_OFFERS);
    else
        printf(" %-9s %sversion %llu; handles: %u\n", "variable",
               entry->length ? "" : "unassigned, ", (unsigned long long)entry->version,
               entry->open[ACCEL_SHM_RECEIVERS]);
}

static accel_status list_names(const struct invocation *invocation, json_t *rows)
{
    int socket = -1;
    accel_status status = ACCEL_OK;
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_LIST);
    while ((status = ctl_call(invocation, invocation->arguments[0], &socket, &call)) == ACCEL_OK) {
        if (invocation->json)
            json_array_append_new(rows, entry_json(&call.reply.entry, call.reply.text));
        else
            print_entry(&call.reply.entry, call.reply.text);
        call.request.list.from = call.reply.entry.index + 1;
    }
    bool is_past_last = status == ACCEL_NOT_FOUND && socket >= 0;
    close_fd(&socket);
    return is_past_last ? ACCEL_OK : status;
}

accel_status command_ls(const struct invocation *invocation)
{
    json_t *rows = json_array();
    accel_status status = invocation->argument_count > 0 ? list_names(invocation, rows)
                                                         : list_domains(invocation, rows);
    if (status == ACCEL_OK && invocation->json)
        return ctl_print_json(rows);
    json_decref(rows);
    return status;
}
