/* Devices as holders: each dma-buf has a cell, from before it exists until its release.
 *
 * The daemon fills the cell and then makes the dma-buf, with the cell's number as its cookie. It
 * empties the cell and then acknowledges the release. So a successor empties the cells that the
 * kernel module does not list, and a release that it sees twice finds its cell gone. */
#ifndef ACCELD_EXPORTS_H
#define ACCELD_EXPORTS_H

#include "daemon/acceld/ids.h"
#include "daemon/acceld/store.h"
#include "uapi/message.h"

struct exports {
    struct store *store;
    struct ids ids;
    uint64_t *module_ids; /* by cell; 0 until the module has listed it */
    uint32_t count;
    bool is_matched; /* against the module's list, since the takeover */
};

/* Takes over the store's cells. */
accel_status exports_open(struct exports *exports, struct store *store);
void exports_close(struct exports *exports);

/* Exports part of the block of a record that the member holds. The request may say anything. */
accel_status exports_add(struct exports *exports, const struct accel_msg_export *request,
                         struct accelmem_dmabuf *dmabuf);

/* Empties the cells of the dma-bufs that have been released. A daemon that cannot ask the module
 * keeps them all, and tries again each time. */
void exports_collect(struct exports *exports);

static inline accel_shm_cell *exports_cells(const struct exports *exports)
{
    return region_table(&exports->store->region, ACCEL_SHM_EXPORTS);
}

#endif
