#include "memory/accelmem.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

bool accelmem_is_absent(void)
{
    return access("/sys/module", F_OK) == 0 && access("/sys/module/accelmem", F_OK) != 0 &&
           errno == ENOENT;
}

static accel_status explain_refusal(int cause)
{
    if (cause == ENOENT && accelmem_is_absent())
        return fail(ACCEL_UNAVAILABLE, "the kernel module accelmem is not loaded");
    if (cause == ENOENT)
        return fail(ACCEL_UNAVAILABLE, ACCELMEM_PATH " does not exist here");
    if (cause == EPROTONOSUPPORT)
        return fail(ACCEL_UNAVAILABLE, "the kernel module accelmem does not speak version %d",
                    ACCELMEM_VERSION);
    errno = cause;
    (void)fail_errno("cannot use " ACCELMEM_PATH);
    return fail(ACCEL_UNAVAILABLE, "%s", accel_last_error());
}

accel_status accelmem_attach(struct accelmem *module, int memory)
{
    if (accelmem_is_attached(module))
        return ACCEL_OK;
    int fd = open(ACCELMEM_PATH, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return explain_refusal(errno);
    struct accelmem_attach attach = {.version = ACCELMEM_VERSION, .memfd = memory};
    void *ring = ioctl(fd, ACCELMEM_ATTACH, &attach) == 0
                     ? mmap(NULL, sizeof *module->ring, PROT_READ, MAP_SHARED, fd, 0)
                     : MAP_FAILED;
    if (ring == MAP_FAILED) {
        accel_status status = explain_refusal(errno);
        close(fd);
        return status;
    }
    *module = (struct accelmem){ring, fd};
    return ACCEL_OK;
}

void accelmem_detach(struct accelmem *module)
{
    if (!accelmem_is_attached(module))
        return;
    munmap((void *)module->ring, sizeof *module->ring);
    close(module->fd);
    *module = (struct accelmem){0};
}

static accel_status fail_to_pin(uint64_t bytes)
{
    if (errno == EDQUOT)
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "pinning %s more would take the daemon's user past RLIMIT_MEMLOCK; raise "
                    "ulimit -l before the daemon starts, or give it CAP_IPC_LOCK",
                    bytes_text(bytes).text);
    if (errno == ENOSPC)
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "the daemon's user has as many pins and exports as the kernel module's "
                    "max_user_kib allows");
    return fail_errno("the kernel module refused %s", bytes_text(bytes).text);
}

accel_status accelmem_pin(const struct accelmem *module, struct host_range range, int *node)
{
    for (uint64_t done = 0; done < range.bytes; done += ACCELMEM_MAX_LENGTH) {
        struct accelmem_pin pin = {.offset = range.offset + done,
                                   .length = min_u64(range.bytes - done, ACCELMEM_MAX_LENGTH),
                                   .address = (uintptr_t)(range.address + done),
                                   .node = ACCELMEM_NO_NODE};
        if (ioctl(module->fd, ACCELMEM_PIN, &pin) != 0)
            return fail_to_pin(range.bytes);
        *node = done == 0 || *node == pin.found_node ? pin.found_node : ACCELMEM_NO_NODE;
    }
    return ACCEL_OK;
}

bool accelmem_unpin(const struct accelmem *module, struct host_range range)
{
    for (uint64_t done = 0; done < range.bytes; done += ACCELMEM_MAX_LENGTH) {
        struct accelmem_unpin unpin = {.offset = range.offset + done,
                                       .length = min_u64(range.bytes - done, ACCELMEM_MAX_LENGTH)};
        if (ioctl(module->fd, ACCELMEM_UNPIN, &unpin) != 0)
            return false;
    }
    return true;
}

accel_status accelmem_export(const struct accelmem *module, struct host_range range,
                             bool is_writable, uint64_t cookie, struct accelmem_dmabuf *dmabuf)
{
    struct accelmem_export export = {.offset = range.offset,
                                     .length = range.bytes,
                                     .address = (uintptr_t)range.address,
                                     .cookie = cookie,
                                     .flags = ACCELMEM_EXPORT_SIGNAL |
                                              (is_writable ? 0 : ACCELMEM_EXPORT_READ_ONLY),
                                     .eventfd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (export.eventfd < 0)
        return fail_errno("the daemon cannot make an export's descriptors");
    int fd = ioctl(module->fd, ACCELMEM_EXPORT, &export);
    if (fd < 0) {
        accel_status status = fail_to_pin(range.bytes);
        close(export.eventfd);
        return status;
    }
    *dmabuf = (struct accelmem_dmabuf){fd, export.eventfd, export.id};
    return ACCEL_OK;
}

accel_status accelmem_list_exports(const struct accelmem *module, accelmem_visitor *visit,
                                   void *argument)
{
    struct accelmem_entry entries[128] = {0};
    struct accelmem_list list = {.entries = (uintptr_t)entries, .capacity = ARRAY_LENGTH(entries)};
    do {
        if (ioctl(module->fd, ACCELMEM_LIST_EXPORTS, &list) != 0)
            return fail_errno("the kernel module cannot list the domain's exports");
        for (uint32_t i = 0; i < list.count; i++)
            visit(&entries[i], argument);
    } while (list.count > 0);
    return ACCEL_OK;
}

void accelmem_take_releases(const struct accelmem *module, accelmem_visitor *visit, void *argument)
{
    const struct accelmem_ring *ring = module->ring;
    struct accelmem_acknowledge taken = {.tail = __atomic_load_n(&ring->tail, __ATOMIC_RELAXED)};
    /* The load pairs with the module's release store. Acknowledging lets waiting releases in. */
    for (uint64_t head; (head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE)) != taken.tail;) {
        for (; taken.tail != head; taken.tail++)
            visit(&ring->entries[taken.tail % ACCELMEM_RING_ENTRIES], argument);
        if (ioctl(module->fd, ACCELMEM_ACKNOWLEDGE, &taken) != 0)
            return;
    }
}
