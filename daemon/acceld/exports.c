#include "daemon/acceld/exports.h"

#include <stdlib.h>
#include <unistd.h>

accel_status exports_open(struct exports *exports, struct store *store)
{
    exports->store = store;
    exports->module_ids = calloc(ACCEL_SHM_MAX_EXPORTS, sizeof *exports->module_ids);
    if (!exports->module_ids || !ids_init(&exports->ids, ACCEL_SHM_MAX_EXPORTS))
        return fail_no_memory();
    uint32_t count =
        store_entries(store, ACCEL_SHM_EXPORTS, sizeof(accel_shm_cell), ACCEL_SHM_MAX_EXPORTS);
    for (uint32_t cell = 0; cell < count; cell++) {
        if (cell_load(&exports_cells(exports)[cell]) != 0) {
            ids_take(&exports->ids, cell);
            exports->count++;
        }
    }
    exports->is_matched = exports->count == 0;
    return ACCEL_OK;
}

void exports_close(struct exports *exports)
{
    ids_free(&exports->ids);
    free(exports->module_ids);
}

static void remove_export(struct exports *exports, uint32_t cell)
{
    cells_release(&exports->store->actor, 0, &exports_cells(exports)[cell], 1);
    exports->module_ids[cell] = 0;
    ids_give(&exports->ids, cell);
    exports->count--;
}

static bool is_cell(const struct exports *exports, uint64_t cookie)
{
    return cookie < ACCEL_SHM_MAX_EXPORTS && ids_has(&exports->ids, (uint32_t)cookie);
}

/* If an earlier export had the cell too, the later one is listed later. */
static void note_listed(const struct accelmem_entry *export, void *argument)
{
    struct exports *exports = argument;
    if (is_cell(exports, export->cookie))
        exports->module_ids[export->cookie] = export->id;
}

static void note_released(const struct accelmem_entry *export, void *argument)
{
    struct exports *exports = argument;
    if (is_cell(exports, export->cookie) && exports->module_ids[export->cookie] == export->id)
        remove_export(exports, (uint32_t) export->cookie);
}

static accel_status match_with_module(struct exports *exports)
{
    struct store *store = exports->store;
    if (exports->is_matched)
        return ACCEL_OK;
    bool is_known = accelmem_attach(&store->module, store->fd) == ACCEL_OK
                        ? accelmem_list_exports(&store->module, note_listed, exports) == ACCEL_OK
                        : accelmem_is_absent();
    if (!is_known)
        return error_status();
    FOR_EACH_ID (cell, &exports->ids)
        if (exports->module_ids[cell] == 0)
            remove_export(exports, cell);
    exports->is_matched = true;
    return ACCEL_OK;
}

void exports_collect(struct exports *exports)
{
    const struct accelmem *module = &exports->store->module;
    if (match_with_module(exports) == ACCEL_OK && accelmem_is_attached(module))
        accelmem_take_releases(module, note_released, exports);
}

static accel_status locate(const struct store *store, const struct accel_msg_export *request,
                           struct host_range *range)
{
    const struct region *region = &store->region;
    if (!record_exists(region, request->record) ||
        !(atomic_load(&record_at(region, request->record)->state) & ACCEL_SHM_COUNT_MASK))
        return fail(ACCEL_INVALID_ARGUMENT, "nobody holds record %u", (unsigned)request->record);
    const struct accel_shm_slab *slab = record_slab(region, request->record);
    uint32_t bucket = slab_field(slab, bucket);
    if ((bucket & ACCEL_SHM_POOL_KIND_MASK) != ACCEL_SHM_POOL_HOST || (bucket & ACCEL_SHM_POOL_GPU))
        return fail(ACCEL_INVALID_ARGUMENT, "only a host tensor's elements can be exported");
    uint64_t block_bytes = slab_field(slab, block_bytes);
    uint64_t start = slab_field(slab, offset) +
                     request->record % ACCEL_SHM_SLAB_RECORDS * block_bytes + request->offset;
    if (request->offset >= block_bytes || request->bytes - 1 >= block_bytes - request->offset ||
        (start | request->bytes) % (uint64_t)getpagesize() != 0 || request->is_writable > 1)
        return fail(ACCEL_INVALID_ARGUMENT, "an export must be whole pages of one block");
    *range = store_range(store, ACCEL_SHM_HEAP, start, request->bytes);
    return ACCEL_OK;
}

static accel_status find_cell(struct exports *exports, uint32_t *cell)
{
    if (!ids_find(&exports->ids, 0, cell))
        return fail(ACCEL_RESOURCE_EXHAUSTED, "the domain has its limit of %d exports",
                    ACCEL_SHM_MAX_EXPORTS);
    return store_add_entry(exports->store, ACCEL_SHM_EXPORTS, *cell, sizeof(accel_shm_cell));
}

/* The member's own cell keeps the record alive meanwhile, since even a dead member is not reaped
 * while its request is being answered. */
accel_status exports_add(struct exports *exports, const struct accel_msg_export *request,
                         struct accelmem_dmabuf *dmabuf)
{
    struct store *store = exports->store;
    struct host_range range;
    uint32_t cell;
    exports_collect(exports);
    if (locate(store, request, &range) != ACCEL_OK)
        return error_status();
    if (accelmem_attach(&store->module, store->fd) != ACCEL_OK)
        return fail(error_status(), "the daemon cannot make a dma-buf: %s", accel_last_error());
    if (match_with_module(exports) != ACCEL_OK || find_cell(exports, &cell) != ACCEL_OK)
        return error_status();
    cell_fill(&store->actor, &exports_cells(exports)[cell], request->record);
    ids_take(&exports->ids, cell);
    exports->count++;
    accel_status status =
        accelmem_export(&store->module, range, request->is_writable, cell, dmabuf);
    store->is_starved = status == ACCEL_RESOURCE_EXHAUSTED; /* the limit on pins */
    if (status == ACCEL_OK)
        exports->module_ids[cell] = dmabuf->id;
    else
        remove_export(exports, cell);
    return status;
}
