/* accelctl ls: the running domains, or one domain's channels and variables. */
#include "daemon/accelctl/ctl.h"
#include "uapi/group.h"

struct listing {
    const struct invocation *invocation;
    json_t *rows;
};

static accel_status list_domain(const char *domain, void *argument)
{
    const struct listing *listing = argument;
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_STATS);
    if (ctl_ask(listing->invocation, domain, &call) != ACCEL_OK)
        return error_status();
    const struct accel_msg_stats *stats = &call.reply.stats;
    if (listing->invocation->json)
        json_array_append_new(listing->rows,
                              json_pack("{ss sI sI sI sI sI}", "name", domain, "members",
                                        (json_int_t)stats->members, "tensors",
                                        (json_int_t)stats->tensors, "bytes_used",
                                        (json_int_t)stats->bytes_used, "bytes_reserved",
                                        (json_int_t)stats->bytes_reserved, "daemon_pid",
                                        (json_int_t)stats->daemon_pid));
    else
        printf("%-24s %8llu %10llu %12s %12s\n", domain, (unsigned long long)stats->members,
               (unsigned long long)stats->tensors, bytes_text(stats->bytes_used).text,
               bytes_text(stats->bytes_reserved).text);
    return ACCEL_OK;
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
    return json_pack("{so ss sb sI sI sI sI sI}", "name", ctl_json_text(name), "kind", "channel",
                     "broadcast", entry->is_broadcast != 0, "length", (json_int_t)entry->length,
                     "capacity", (json_int_t)entry->capacity, "dropped", (json_int_t)entry->dropped,
                     "senders", (json_int_t)entry->open[ACCEL_SHM_SENDERS], "receivers",
                     (json_int_t)entry->open[ACCEL_SHM_RECEIVERS]);
}

static void print_entry(const struct accel_msg_entry *entry, const char *name)
{
    escape_for_terminal(stdout, name, 24);
    if (entry->is_broadcast)
        printf(
            " %-9s %u of %u queued for the slowest, %llu dropped; senders: %u, subscribers: %u\n",
            "broadcast", entry->length, entry->capacity, (unsigned long long)entry->dropped,
            entry->open[ACCEL_SHM_SENDERS], entry->open[ACCEL_SHM_RECEIVERS]);
    else if (entry->kind == ACCEL_SHM_CHANNEL)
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

static accel_status list_name(const struct accel_msg_entry *entry, const char *text, void *argument)
{
    const struct listing *listing = argument;
    if (entry->kind == ACCEL_SHM_SUBSCRIPTION) /* those are for top */
        return ACCEL_OK;
    if (listing->invocation->json)
        json_array_append_new(listing->rows, entry_json(entry, text));
    else
        print_entry(entry, text);
    return ACCEL_OK;
}

accel_status command_ls(const struct invocation *invocation)
{
    struct listing listing = {invocation, json_array()};
    const char *domain = invocation->arguments[0]; /* NULL ends the arguments */
    if (!domain && !invocation->json)
        printf("%-24s %8s %10s %12s %12s\n", "DOMAIN", "MEMBERS", "TENSORS", "USED", "RESERVED");
    accel_status status = domain ? ctl_each_name(invocation, domain, list_name, &listing)
                                 : ctl_each_domain(invocation, list_domain, &listing);
    if (status == ACCEL_OK && invocation->json)
        return ctl_print_json(listing.rows);
    json_decref(listing.rows);
    return status;
}
