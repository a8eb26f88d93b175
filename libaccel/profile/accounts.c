#include "profile/accounts.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "cuda/gpu.h"
#include "domain/context.h"
#include "profile/rows.h"

/* Not device_name(), which would load CUDA in a process that only passes a GPU's tensors on. */
static void name_gauge(struct gauge *gauge, const accel_device *device)
{
    const struct gpu *gpu = atomic_load_explicit(&device->gpu, memory_order_acquire);
    if (!device_is_gpu(device))
        snprintf(gauge->name, sizeof gauge->name, "CPU:%u",
                 device->pool & ACCEL_SHM_POOL_NODE_MASK);
    else if (gpu)
        snprintf(gauge->name, sizeof gauge->name, "GPU:%d", gpu->ordinal);
    else
        strcpy(gauge->name, "GPU");
}

struct gauge *accounts_gauge(struct accounts *accounts, const accel_device *device)
{
    uint32_t key = device->pool & (ACCEL_SHM_POOL_GPU | ACCEL_SHM_POOL_NODE_MASK);
    struct gauge *gauge = lookup_find(&accounts->gauges, key);
    if (!gauge) {
        gauge = calloc(1, sizeof *gauge);
        if (!gauge || !lookup_put(&accounts->gauges, key, gauge)) {
            free(gauge);
            return NULL;
        }
    }
    if (gauge->name[strlen("GPU")] != ':')
        name_gauge(gauge, device);
    return gauge;
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static uint64_t hash_of(const struct account *key)
{
    uint64_t hash = hash_word((uintptr_t)key->address, (uintptr_t)key->gauge);
    hash = hash_text(hash_word(hash, (uint64_t)key->row.line), key->row.file);
    return hash_text(hash_text(hash, key->row.op), key->row.reason);
}

static bool is_same(const struct account *a, const struct account *b)
{
    return a->address == b->address && a->gauge == b->gauge && a->row.line == b->row.line &&
           strcmp(a->row.op, b->row.op) == 0 && strcmp(a->row.reason, b->row.reason) == 0 &&
           strcmp(a->row.file, b->row.file) == 0 && strcmp(a->row.function, b->row.function) == 0;
}

/* The account like `key`. If there is none, *hash is free for it. */
static struct account *search(const struct accounts *accounts, const struct account *key,
                              uint64_t *hash)
{
    for (*hash = hash_of(key);; ++*hash) {
        struct account *account = lookup_find(&accounts->by_hash, *hash);
        if (!account || is_same(account, key))
            return account;
    }
}

static struct account *add(struct accounts *accounts, const struct account *key, uint64_t hash)
{
    struct account *account = malloc(sizeof *account + row_text_bytes(&key->row));
    if (!account || !lookup_put(&accounts->by_hash, hash, account)) {
        free(account);
        return NULL;
    }
    *account = *key;
    row_move_texts(&account->row, account->texts);
    account->next = accounts->first;
    accounts->first = account;
    return account;
}

struct account *accounts_find(struct accounts *accounts, const accel_hook_event *event,
                              struct gauge *gauge, const char *reason)
{
    const accel_hook_site *site = &event->site;
    struct account key = {.row = {.op = event->op,
                                  .function = or_empty(site->function),
                                  .file = or_empty(site->file),
                                  .line = site->line,
                                  .device = "",
                                  .reason = or_empty(reason)},
                          .address = site->address,
                          .gauge = gauge};
    uint64_t hash;
    struct account *account = search(accounts, &key, &hash);
    if (!account && accounts->by_hash.count >= ACCEL_PROFILE_MAX_ROWS) {
        key = (struct account){.row = row_blank(), .gauge = gauge};
        key.row.op = "(others)";
        key.row.reason = reason ? key.row.op : "";
        account = search(accounts, &key, &hash);
    }
    return account ? account : add(accounts, &key, hash);
}

/* An account that has not changed since the latest peak still has what it had then. So a new peak
 * need not visit any. */
static void catch_up(struct account *account)
{
    if (!account->gauge || account->peaks_seen == account->gauge->peaks)
        return;
    account->peaks_seen = account->gauge->peaks;
    account->row.peak_bytes = account->row.live_bytes;
    account->row.peak_padding_bytes = account->row.padding_bytes;
}

static void raise_peak(struct gauge *gauge)
{
    gauge->peak_bytes = gauge->live_bytes;
    gauge->peaks++;
}

void account_charge(struct accounts *accounts, struct account *account, int64_t bytes,
                    int64_t padding_bytes)
{
    struct gauge *gauge = account->gauge;
    catch_up(account);
    account->row.live_bytes += bytes;
    account->row.padding_bytes += padding_bytes;
    accounts->live_bytes += bytes;
    gauge->live_bytes += bytes;
    if (gauge->live_bytes > gauge->peak_bytes)
        raise_peak(gauge);
}

accel_snapshot_row account_read(struct account *account)
{
    catch_up(account);
    return account->row;
}

void accounts_restart(struct accounts *accounts)
{
    for (struct account *account = accounts->first; account; account = account->next) {
        accel_snapshot_row *row = &account->row;
        row->allocations = row->allocated_bytes = row->copies = row->copied_bytes = 0;
        row->calls = row->time_ns = 0;
        if (account->gauge)
            raise_peak(account->gauge);
    }
}

static void free_account(void *account)
{
    free(((struct account *)account)->place);
    free(account);
}

void accounts_free(struct accounts *accounts)
{
    lookup_free(&accounts->by_hash, free_account);
    lookup_free(&accounts->gauges, free);
}
