#include "daemon/accelctl/tables.h"

#define FIELD(row, field) offsetof(struct row, field), sizeof(((struct row *)0)->field)

/* clang-format off */
static const struct column domain_columns[] = {
    {"domain", COLUMN_TEXT, FIELD(sample, domain), "DOMAIN", NULL, NULL},
    {"daemon_pid", COLUMN_COUNT, FIELD(sample, stats.daemon_pid), "DAEMON", NULL, NULL},
    {"member_count", COLUMN_COUNT, FIELD(sample, stats.members), "MEMBERS",
     "members", "Processes that have joined the domain."},
    {"tensors", COLUMN_COUNT, FIELD(sample, stats.tensors), "TENSORS",
     "tensors", "Live storages and variants."},
    {"bytes_used", COLUMN_BYTES, FIELD(sample, stats.bytes_used), "USED",
     "used_bytes", "Host memory that tensors occupy."},
    {"bytes_reserved", COLUMN_BYTES, FIELD(sample, stats.bytes_reserved), "RESERVED",
     "reserved_bytes", "Host memory taken from the system, used or not."},
    {"bytes_locked", COLUMN_BYTES, FIELD(sample, stats.bytes_locked), "LOCKED",
     "locked_bytes", "Reserved memory that cannot be swapped out."},
    {"bytes_pinned", COLUMN_BYTES, FIELD(sample, stats.bytes_pinned), NULL,
     "pinned_bytes", "Locked memory that the driver keeps from moving."},
    {"bytes_huge", COLUMN_BYTES, FIELD(sample, stats.bytes_huge), NULL,
     "huge_page_bytes", "Reserved memory on huge pages."},
    {"bytes_control", COLUMN_BYTES, FIELD(sample, stats.bytes_control), NULL,
     "control_bytes", "Tables outside the reserved memory."},
    {"quota_bytes", COLUMN_BYTES, FIELD(sample, stats.quota_bytes), NULL,
     "quota_bytes", "The most host memory that the domain may reserve, or 0 for no limit."},
    {0}};

static const struct column device_columns[] = {
    {"device", COLUMN_TEXT, FIELD(device_row, name.text), "DEVICE", NULL, NULL},
    {"tensors", COLUMN_COUNT, FIELD(device_row, tensors), "TENSORS",
     "device_tensors", "Live storages and variants on the device."},
    {"bytes_used", COLUMN_BYTES, FIELD(device_row, bytes_used), "USED",
     "device_used_bytes", "The device's memory that tensors occupy."},
    {"bytes_reserved", COLUMN_BYTES, FIELD(device_row, bytes_reserved), "RESERVED",
     "device_reserved_bytes", "The device's memory that the domain has taken, used or not."},
    {"bytes_exported", COLUMN_BYTES, FIELD(device_row, bytes_exported), "EXPORTED",
     "device_exported_bytes", "The device's memory that dma-bufs hold, alone or not."},
    {0}};

static const struct column member_columns[] = {
    {"member", COLUMN_TEXT, FIELD(member_row, address_space.text), "MEMBER", NULL, NULL},
    {"pid", COLUMN_ID, FIELD(member_row, pid), "PID", NULL, NULL},
    {"tensors", COLUMN_COUNT, FIELD(member_row, held.tensors), "TENSORS",
     "member_tensors", "Storages and variants that the member holds, alone or not."},
    {"bytes", COLUMN_BYTES, FIELD(member_row, held.host_bytes), "HOST",
     "member_host_bytes", "Host memory that the member holds, alone or not."},
    {"gpu_bytes", COLUMN_BYTES, FIELD(member_row, held.gpu_bytes), "GPU",
     "member_gpu_bytes", "GPU memory that the member holds, alone or not."},
    {0}};

static const struct column channel_columns[] = {
    {"channel", COLUMN_TEXT, FIELD(name_row, text), "CHANNEL", NULL, NULL},
    {"length", COLUMN_COUNT, FIELD(name_row, entry.length), "QUEUED",
     "channel_length", "Tensors that wait in the channel, or for its slowest subscriber."},
    {"capacity", COLUMN_COUNT, FIELD(name_row, entry.capacity), "OF",
     "channel_capacity", "The most that can wait in the channel."},
    {"bytes", COLUMN_BYTES, FIELD(name_row, held.host_bytes), "HOST",
     "channel_host_bytes", "Host memory that waits in the channel."},
    {"gpu_bytes", COLUMN_BYTES, FIELD(name_row, held.gpu_bytes), NULL,
     "channel_gpu_bytes", "GPU memory that waits in the channel."},
    {"sent", COLUMN_COUNTER, FIELD(name_row, entry.sent), NULL,
     "channel_sent_total", "Tensors put into the channel."},
    {"received", COLUMN_COUNTER, FIELD(name_row, entry.received), NULL,
     "channel_received_total", "Tensors taken out of the channel, dropped ones included."},
    {"sent_per_second", COLUMN_RATE, FIELD(name_row, sent_rate), "IN/S", NULL, NULL},
    {"received_per_second", COLUMN_RATE, FIELD(name_row, received_rate), "OUT/S", NULL, NULL},
    {"dropped", COLUMN_COUNTER, FIELD(name_row, entry.dropped), "DROPPED",
     "channel_dropped_total", "Tensors dropped to make room for newer ones."},
    {"senders", COLUMN_COUNT, FIELD(name_row, entry.open[ACCEL_SHM_SENDERS]), NULL,
     "channel_senders", "Handles that are open to send."},
    {"receivers", COLUMN_COUNT, FIELD(name_row, entry.open[ACCEL_SHM_RECEIVERS]), NULL,
     "channel_receivers", "Handles that are open to receive."},
    {0}};

static const struct column subscriber_columns[] = {
    {"channel", COLUMN_TEXT, FIELD(name_row, text), "SUBSCRIBERS OF", NULL, NULL},
    {"member", COLUMN_TEXT, FIELD(name_row, address_space.text), NULL, NULL, NULL},
    {"pid", COLUMN_ID, FIELD(name_row, pid), "PID", NULL, NULL},
    {"subscription", COLUMN_ID, FIELD(name_row, entry.index), NULL, NULL, NULL},
    {"length", COLUMN_COUNT, FIELD(name_row, entry.length), "QUEUED",
     "subscriber_length", "Tensors that wait for the subscriber."},
    {"capacity", COLUMN_COUNT, FIELD(name_row, entry.capacity), "OF", NULL, NULL},
    {"bytes", COLUMN_BYTES, FIELD(name_row, held.host_bytes), "HOST",
     "subscriber_host_bytes", "Host memory that waits for the subscriber, alone or not."},
    {"gpu_bytes", COLUMN_BYTES, FIELD(name_row, held.gpu_bytes), NULL,
     "subscriber_gpu_bytes", "GPU memory that waits for the subscriber, alone or not."},
    {"received", COLUMN_COUNTER, FIELD(name_row, entry.received), NULL,
     "subscriber_received_total", "Tensors taken out of its queue, dropped ones included."},
    {"received_per_second", COLUMN_RATE, FIELD(name_row, received_rate), "OUT/S", NULL, NULL},
    {"dropped", COLUMN_COUNTER, FIELD(name_row, entry.dropped), "DROPPED",
     "subscriber_dropped_total", "Tensors dropped from its queue to make room for newer ones."},
    {0}};

static const struct column service_columns[] = {
    {"service", COLUMN_TEXT, FIELD(name_row, text), "SERVICE", NULL, NULL},
    {"calls", COLUMN_COUNT, FIELD(name_row, entry.length), "CALLS",
     "service_calls", "Calls that are in flight."},
    {"capacity", COLUMN_COUNT, FIELD(name_row, entry.capacity), "OF",
     "service_capacity", "The most calls that can be in flight."},
    {"clients", COLUMN_COUNT, FIELD(name_row, entry.open[ACCEL_SHM_SENDERS]), "CLIENTS",
     "service_clients", "Handles that are open to call."},
    {"servers", COLUMN_COUNT, FIELD(name_row, entry.open[ACCEL_SHM_RECEIVERS]), "SERVERS",
     "service_servers", "Handles that are open to serve."},
    {"bytes", COLUMN_BYTES, FIELD(name_row, held.host_bytes), "HOST",
     "service_host_bytes", "Host memory in arguments and results that wait to be taken."},
    {"gpu_bytes", COLUMN_BYTES, FIELD(name_row, held.gpu_bytes), NULL,
     "service_gpu_bytes", "GPU memory in arguments and results that wait to be taken."},
    {0}};

static const struct column group_columns[] = {
    {"group", COLUMN_TEXT, FIELD(name_row, text), "GROUP", NULL, NULL},
    {"ranks", COLUMN_COUNT, FIELD(name_row, entry.open[ACCEL_SHM_RECEIVERS]), "RANKS",
     "group_ranks", "Ranks that have the group open."},
    {"bytes", COLUMN_BYTES, FIELD(name_row, held.host_bytes), "HOST",
     "group_host_bytes", "Host memory in the offers and result of the group's present call."},
    {"gpu_bytes", COLUMN_BYTES, FIELD(name_row, held.gpu_bytes), "GPU",
     "group_gpu_bytes", "GPU memory in the offers and result of the group's present call."},
    {0}};

static const struct column variable_columns[] = {
    {"variable", COLUMN_TEXT, FIELD(name_row, text), "VARIABLE", NULL, NULL},
    {"version", COLUMN_COUNT, FIELD(name_row, entry.version), "VERSION",
     "variable_version", "The variable's version, which each write raises by one."},
    {"writes_per_second", COLUMN_RATE, FIELD(name_row, sent_rate), "WRITES/S", NULL, NULL},
    {"tensors", COLUMN_COUNT, FIELD(name_row, held.tensors), "TENSORS",
     "variable_tensors", "Storages and variants in the variable's value."},
    {"bytes", COLUMN_BYTES, FIELD(name_row, held.host_bytes), "HOST",
     "variable_host_bytes", "Host memory in the variable's value."},
    {"gpu_bytes", COLUMN_BYTES, FIELD(name_row, held.gpu_bytes), "GPU",
     "variable_gpu_bytes", "GPU memory in the variable's value."},
    {0}};

static const struct column replica_columns[] = {
    {"variable", COLUMN_TEXT, FIELD(replica_row, variable), "REPLICAS OF", NULL, NULL},
    {"device", COLUMN_TEXT, FIELD(replica_row, device.text), "DEVICE", NULL, NULL},
    {"replica", COLUMN_ID, FIELD(replica_row, index), NULL, NULL, NULL},
    {"version", COLUMN_COUNT, FIELD(replica_row, version), "VERSION",
     "replica_version", "The version that the replica holds, or 0 for none."},
    {"current_version", COLUMN_COUNT, FIELD(replica_row, current_version), "CURRENT", NULL, NULL},
    {"bytes", COLUMN_BYTES, FIELD(replica_row, held.host_bytes), "HOST",
     "replica_host_bytes", "Host memory that the replica holds, and no variable has now."},
    {"gpu_bytes", COLUMN_BYTES, FIELD(replica_row, held.gpu_bytes), "GPU",
     "replica_gpu_bytes", "GPU memory that the replica holds, and no variable has now."},
    {0}};

static const struct column old_columns[] = {
    {"variable", COLUMN_TEXT, FIELD(old_row, variable), "OLD VERSIONS OF", NULL, NULL},
    {"member", COLUMN_TEXT, FIELD(old_row, address_space.text), NULL, NULL, NULL},
    {"pid", COLUMN_ID, FIELD(old_row, pid), "PID", NULL, NULL},
    {"oldest_version", COLUMN_COUNT, FIELD(old_row, oldest_version), "OLDEST",
     "old_version", "The oldest of the variable's versions that the member holds a part of."},
    {"current_version", COLUMN_COUNT, FIELD(old_row, current_version), "CURRENT", NULL, NULL},
    {"bytes", COLUMN_BYTES, FIELD(old_row, held.host_bytes), "HOST",
     "old_version_host_bytes", "Host memory that the member holds of the variable's old versions."},
    {"gpu_bytes", COLUMN_BYTES, FIELD(old_row, held.gpu_bytes), "GPU",
     "old_version_gpu_bytes", "GPU memory that the member holds of the variable's old versions."},
    {0}};
/* clang-format on */

#define ALL(rows) (const char *)(rows).at, (rows).count, sizeof *(rows).at

struct table sample_table(const struct sample *sample, size_t number)
{
    const struct table tables[TABLE_COUNT] = {
        {"domain", domain_columns, (const char *)sample, 1, sizeof *sample, 0},
        {"devices", device_columns, ALL(sample->devices), 0},
        {"members", member_columns, ALL(sample->members), 0},
        {"channels", channel_columns, ALL(sample->names), ACCEL_SHM_CHANNEL},
        {"subscribers", subscriber_columns, ALL(sample->names), ACCEL_SHM_SUBSCRIPTION},
        {"services", service_columns, ALL(sample->names), ACCEL_SHM_SERVICE},
        {"groups", group_columns, ALL(sample->names), ACCEL_SHM_GROUP},
        {"variables", variable_columns, ALL(sample->names), ACCEL_SHM_VARIABLE},
        {"replicas", replica_columns, ALL(sample->replicas), 0},
        {"old_versions", old_columns, ALL(sample->old), 0},
    };
    return tables[number];
}

const void *table_next(const struct table *table, const void *row)
{
    size_t next = row ? (size_t)((const char *)row - table->rows) / table->row_bytes + 1 : 0;
    for (; next < table->row_count; next++) {
        row = table->rows + next * table->row_bytes;
        if (table->kind == 0 || ((const struct name_row *)row)->entry.kind == table->kind)
            return row;
    }
    return NULL;
}

const char *column_text(const struct column *column, const void *row)
{
    return (const char *)row + column->offset;
}

uint64_t column_number(const struct column *column, const void *row)
{
    const void *field = (const char *)row + column->offset;
    return column->size == sizeof(uint32_t) ? *(const uint32_t *)field : *(const uint64_t *)field;
}

double column_rate(const struct column *column, const void *row)
{
    return *(const double *)(const void *)((const char *)row + column->offset);
}
