/* The kernel module, as seen through one attachment to a domain's file. uapi/accelmem.h has the
 * rules; above all, pins and exports belong to the file, and outlast this process. */
#ifndef ACCEL_MEMORY_ACCELMEM_H
#define ACCEL_MEMORY_ACCELMEM_H

#include "memory/host.h"
#include "uapi/accelmem.h"

/* All zero while it is not attached. */
struct accelmem {
    const struct accelmem_ring *ring;
    int fd;
};

static inline bool accelmem_is_attached(const struct accelmem *module)
{
    return module->ring;
}

/* Does nothing if it is attached already. UNAVAILABLE names the cause and the remedy. */
accel_status accelmem_attach(struct accelmem *module, int memory);
void accelmem_detach(struct accelmem *module);

/* Whether the kernel is known not to have the module, in which case no pin or export exists. */
bool accelmem_is_absent(void);

/* Pins pages that exist. *node is the one that they are then all on, or ACCELMEM_NO_NODE. A failure
 * may leave part of a vast range pinned. */
accel_status accelmem_pin(const struct accelmem *module, struct host_range range, int *node);

/* False if the range may still be pinned. */
bool accelmem_unpin(const struct accelmem *module, struct host_range range);

/* The caller closes both descriptors. */
struct accelmem_dmabuf {
    int fd;
    int released; /* an eventfd */
    uint64_t id;
};

accel_status accelmem_export(const struct accelmem *module, struct host_range range,
                             bool is_writable, uint64_t cookie, struct accelmem_dmabuf *dmabuf);

typedef void accelmem_visitor(const struct accelmem_entry *export, void *argument);

/* Visits the exports whose release has not been acknowledged, oldest first. */
accel_status accelmem_list_exports(const struct accelmem *module, accelmem_visitor *visit,
                                   void *argument);

/* Visits and then acknowledges the releases, which a death in between leaves to be visited again.
 * With none it makes no system call. */
void accelmem_take_releases(const struct accelmem *module, accelmem_visitor *visit, void *argument);

#endif
