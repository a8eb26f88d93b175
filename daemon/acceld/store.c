#include "daemon/acceld/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/wire.h"
#include "memory/headroom.h"

/* A lock belongs to a description, and only opening the file anew gives another. */
static int reopen(int fd)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, O_RDWR | O_CLOEXEC);
}

static int reopen_locked(int fd, uint32_t member)
{
    int reopened = reopen(fd);
    struct flock lock = byte_lock(F_WRLCK, member);
    if (reopened >= 0 && fcntl(reopened, F_OFD_SETLK, &lock) != 0) {
        int cause = errno;
        close_fd(&reopened);
        errno = cause;
    }
    return reopened;
}

int store_open_for_member(const struct store *store, uint32_t member)
{
    return reopen_locked(store->fd, member);
}

int store_open_for_observer(const struct store *store)
{
    return reopen(store->fd);
}

bool store_is_member_alive(const struct store *store, uint32_t member)
{
    struct flock lock = byte_lock(F_WRLCK, member);
    return fcntl(store->fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

accel_status store_adopt(struct store *store, int members_fd)
{
    store->fd = -1;
    if (fcntl(members_fd, F_GET_SEALS) < 0)
        return fail(ACCEL_INVALID_ARGUMENT, "the descriptor is not a domain's memory");
    store->fd = reopen_locked(members_fd, 0);
    if (store->fd < 0 && errno == EAGAIN)
        return fail(ACCEL_INTERRUPTED, "another daemon still has the domain's memory");
    if (store->fd < 0)
        return fail_errno("the daemon cannot open the domain's memory through /proc");
    accel_status status = region_map(&store->region, store->fd, true);
    if (status != ACCEL_OK)
        return status;

    struct accel_shm_header *header = store->region.header;
    store->actor = (struct actor){.region = &store->region, .intents = &header->daemon_intents};
    store->id = header->id;
    store->quota_bytes = header->quota_bytes;
    for (int table = 0; table < ACCEL_SHM_TABLES; table++)
        store->extent[table] = atomic_load(&header->extent[table]);
    /* The daemon before may have died between changing an extent and saying so. */
    atomic_fetch_add(&header->growth, 1);
    accelmem_attach(&store->module, store->fd); /* all but exports works without */
    return ACCEL_OK;
}

/* Twice the host's memory, since segments come and go and leave gaps. It costs only address space.
 */
static uint64_t choose_heap_bytes(void)
{
    return align_up(2 * host_memory_bytes(), GIB);
}

static accel_status create_file(int fd, uint64_t quota_bytes)
{
    struct accel_shm_header header = {.magic = ACCEL_SHM_MAGIC,
                                      .version = ACCEL_SHM_VERSION,
                                      .heap_bytes = choose_heap_bytes(),
                                      .quota_bytes = quota_bytes};
    if (fd < 0 || getrandom(&header.id, sizeof header.id, 0) != sizeof header.id ||
        ftruncate(fd, (off_t)(accel_shm_offset(ACCEL_SHM_HEAP) + header.heap_bytes)) != 0 ||
        pwrite(fd, &header, sizeof header, 0) != sizeof header ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return fail_errno("the daemon cannot create the domain's memory");
    return ACCEL_OK;
}

accel_status store_create(struct store *store, const char *domain, uint64_t quota_bytes)
{
    char name[8 + DOMAIN_NAME_BYTES];
    snprintf(name, sizeof name, "accel:%s", domain);
    store->fd = -1;
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    accel_status status = create_file(fd, quota_bytes);
    if (status == ACCEL_OK)
        status = store_adopt(store, fd);
    close_fd(&fd);
    return status;
}

void store_close(struct store *store)
{
    accelmem_detach(&store->module);
    region_unmap(&store->region);
    close_fd(&store->fd);
}

bool store_is_file(const struct store *store, int fd)
{
    struct stat ours;
    struct stat theirs;
    return fstat(store->fd, &ours) == 0 && fstat(fd, &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

struct host_range store_range(const struct store *store, enum accel_shm_table table,
                              uint64_t offset, uint64_t bytes)
{
    return (struct host_range){store->fd, accel_shm_offset(table) + offset,
                               (char *)region_table(&store->region, table) + offset, bytes};
}

void store_extend(struct store *store, enum accel_shm_table table, uint64_t extent)
{
    if (extent <= store->extent[table])
        return;
    /* Whole pages, so that members are not sent to look for every small entry. */
    store->extent[table] = align_up(extent, 4 * KIB);
    atomic_store(&store->region.header->extent[table], store->extent[table]);
    atomic_fetch_add(&store->region.header->growth, 1); /* pairs with region_sync() */
}

accel_status store_add_entry(struct store *store, enum accel_shm_table table, uint32_t index,
                             uint64_t entry_bytes)
{
    if (store->unchecked_bytes >= MIB) {
        struct headroom headroom = headroom_for(ACCEL_SHM_POOL_CONTROL);
        store->is_starved = headroom.bytes < MIB;
        if (store->is_starved)
            return fail(ACCEL_RESOURCE_EXHAUSTED, "the domain's tables cannot grow: %s is used up",
                        headroom.limit);
        /* Members' handles take several times what their records do, so near a limit it looks
         * again sooner. */
        store->unchecked_bytes = MIB - min_u64(headroom.bytes / 16, MIB);
    }
    store->unchecked_bytes += entry_bytes;
    accel_status status =
        host_allocate(store_range(store, table, index * entry_bytes, entry_bytes));
    if (status == ACCEL_OK)
        store_extend(store, table, (index + 1ULL) * entry_bytes);
    return status;
}

uint64_t store_allocated_bytes(const struct store *store)
{
    struct stat info;
    return fstat(store->fd, &info) == 0 ? (uint64_t)info.st_blocks * 512 : 0;
}
