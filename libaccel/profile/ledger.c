#include "profile/ledger.h"

#include <stdlib.h>

#include "tensor/storage.h"

/* A block that this process holds. Its record may be gone by the time the last handle's end is
 * told, so this has all that is needed then. */
struct storage {
    uint64_t id;
    struct account *account;
    int64_t bytes, padding_bytes;
    size_t holders;    /* handles, and other storages */
    uintptr_t keepers; /* the XOR of those handles' accounts, so with one holder, its own or 0 */
    size_t part_count;
    struct storage *parts[]; /* what its link and its items name; some may be NULL */
};

struct handle_entry {
    struct account *account;
    struct storage *storage;
};

static size_t item_count(const struct accel_shm_record *record)
{
    return record->kind == ACCEL_SHM_LIST || record->kind == ACCEL_SHM_DICT ? record->dims[0] : 0;
}

static void credit_sole_keeper(const struct storage *storage, int64_t bytes)
{
    if (storage->holders == 1 && storage->keepers) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        ((struct account *)storage->keepers)->row.retained_bytes += bytes;
}

/* `keeper` is the account of the handle that comes or goes, or NULL for another storage. */
static void change_holders(struct storage *storage, const struct account *keeper, int change)
{
    credit_sole_keeper(storage, -storage->bytes);
    storage->holders += (size_t)change;
    storage->keepers ^= (uintptr_t)keeper;
    credit_sole_keeper(storage, storage->bytes);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as variants nest */
static void let_go(struct ledger *ledger, struct storage *storage, const struct account *keeper)
{
    if (storage)
        change_holders(storage, keeper, -1);
    if (!storage || storage->holders > 0)
        return;
    if (lookup_find(&ledger->storages, storage->id) == storage)
        lookup_take(&ledger->storages, storage->id);
    account_charge(&ledger->accounts, storage->account, -storage->bytes, -storage->padding_bytes);
    for (size_t i = 0; i < storage->part_count; i++)
        let_go(ledger, storage->parts[i], NULL);
    free(storage);
}

/* The part of a block that holds no elements, as far as its record tells. */
static int64_t unused_bytes(const struct region *region, uint32_t index, uint64_t block_bytes)
{
    const struct accel_shm_record *record = record_at(region, index);
    uint32_t bucket = slab_field(record_slab(region, index), bucket);
    if ((bucket & ACCEL_SHM_POOL_KIND_MASK) == ACCEL_SHM_POOL_CONTROL ||
        record->ndim > ACCEL_SHM_RECORD_DIMS)
        return 0;
    uint64_t used = dtype_size(record->dtype);
    uint32_t link = cell_load(&record->link);
    const struct accel_shm_padding *padding = link ? record_block(region, link) : NULL;
    for (int axis = 0; axis < record->ndim; axis++)
        used *= padding ? (uint64_t)padding->axes[axis].length : record->dims[axis];
    /* Otherwise an extent was too long for the record. */
    bool is_known = padding || block_class_of(0, used).bytes == block_bytes;
    return is_known ? (int64_t)(block_bytes - used) : 0;
}

static struct account *account_on(struct ledger *ledger, const accel_hook_event *event,
                                  const accel_device *device, const char *reason)
{
    struct gauge *gauge = accounts_gauge(&ledger->accounts, device);
    return gauge ? accounts_find(&ledger->accounts, event, gauge, reason) : NULL;
}

static struct storage *new_storage(struct ledger *ledger, const accel_hook_event *event,
                                   uint32_t index)
{
    const accel_context *context = tensor_context(event->tensor);
    const struct region *region = &context->region;
    const struct accel_shm_slab *slab = record_slab(region, index);
    size_t part_count = item_count(record_at(region, index)) + 1;
    struct account *account =
        account_on(ledger, event, device_of_bucket(context, slab_field(slab, bucket)), NULL);
    struct storage *storage = malloc(sizeof *storage + part_count * sizeof(struct storage *));
    uint64_t id = record_storage_id(region, index), bytes = slab_field(slab, block_bytes);
    if (!account || !storage || !lookup_put(&ledger->storages, id, storage)) {
        free(storage);
        ledger->lost_events++;
        return NULL;
    }
    *storage = (struct storage){
        .id = id, .account = account, .bytes = (int64_t)bytes, .part_count = part_count};
    if (!event->is_allocation || index != event->tensor->hold->record) {
        storage->padding_bytes = unused_bytes(region, index, bytes);
    } else {
        if (event->tensor->dtype != ACCEL_VARIANT)
            storage->padding_bytes = (int64_t)(bytes - tensor_bytes(event->tensor));
        account->row.allocations++;
        account->row.allocated_bytes += storage->bytes;
    }
    account_charge(&ledger->accounts, account, storage->bytes, storage->padding_bytes);
    return storage;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as variants nest */
static struct storage *take_hold(struct ledger *ledger, const accel_hook_event *event,
                                 uint32_t index, const struct account *keeper)
{
    const struct region *region = &tensor_context(event->tensor)->region;
    struct storage *storage = lookup_find(&ledger->storages, record_storage_id(region, index));
    bool is_new = !storage;
    if (is_new && !(storage = new_storage(ledger, event, index)))
        return NULL;
    change_holders(storage, keeper, 1);
    const accel_shm_cell *cells = record_block(region, index);
    for (size_t i = 0; is_new && i < storage->part_count; i++) {
        uint32_t part = cell_load(i == 0 ? &record_at(region, index)->link : &cells[i - 1]);
        storage->parts[i] = part ? take_hold(ledger, event, part, NULL) : NULL;
    }
    return storage;
}

static void close_entry(struct ledger *ledger, struct handle_entry *entry)
{
    if (!entry)
        return;
    entry->account->row.live_tensors--;
    let_go(ledger, entry->storage, entry->account);
    free(entry);
}

static bool enter_creation(struct ledger *ledger, const accel_hook_event *event)
{
    const accel_tensor *tensor = event->tensor;
    /* A tensor that was given can be freed, and its block taken again, before its end is told. */
    if (event->is_allocation)
        lookup_take(&ledger->storages, storage_id(tensor));
    close_entry(ledger, lookup_take(&ledger->handles, (uintptr_t)tensor));
    struct account *account = account_on(ledger, event, tensor->device, NULL);
    struct handle_entry *entry = malloc(sizeof *entry);
    if (!account || !entry || !lookup_put(&ledger->handles, (uintptr_t)tensor, entry)) {
        free(entry);
        return false;
    }
    account->row.live_tensors++;
    *entry =
        (struct handle_entry){account, take_hold(ledger, event, tensor->hold->record, account)};
    return true;
}

static bool enter_copy(struct ledger *ledger, const accel_hook_event *event)
{
    struct account *account = account_on(ledger, event, event->tensor->device, event->detail);
    if (account) {
        account->row.copies++;
        account->row.copied_bytes += (int64_t)storage_logical_bytes(event->tensor);
    }
    return account;
}

static bool enter_call(struct ledger *ledger, const accel_hook_event *event)
{
    struct account *account = accounts_find(&ledger->accounts, event, NULL, NULL);
    if (account) {
        account->row.calls++;
        account->row.time_ns += event->own_ns;
    }
    return account;
}

void ledger_enter(struct ledger *ledger, const accel_hook_event *event)
{
    bool is_entered = true;
    if (event->kind == ACCEL_EVENT_ENDED)
        close_entry(ledger, lookup_take(&ledger->handles, (uintptr_t)event->tensor));
    else if (event->kind == ACCEL_EVENT_RAN)
        is_entered = enter_call(ledger, event);
    else if (!event->tensor || tensor_context(event->tensor)->orphaned_because)
        return;
    else if (event->kind == ACCEL_EVENT_CREATED)
        is_entered = enter_creation(ledger, event);
    else if (event->kind == ACCEL_EVENT_COPIED)
        is_entered = enter_copy(ledger, event);
    ledger->lost_events += !is_entered;
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->handles.capacity; i++)
        close_entry(ledger, ledger->handles.slots[i].value);
    lookup_free(&ledger->handles, NULL);
    lookup_free(&ledger->storages, NULL);
    accounts_free(&ledger->accounts);
}
