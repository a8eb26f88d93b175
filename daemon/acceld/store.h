/* The domain's memory file, as its daemon has it.
 *
 * Members can write all of it, so the daemon keeps its own copy of every offset, size and index
 * that it relies on. What it writes to the file's tables is for members, and for the daemon that
 * succeeds it. */
#ifndef ACCELD_STORE_H
#define ACCELD_STORE_H

#include "memory/accelmem.h"
#include "shm/record.h"

struct store {
    int fd;
    struct region region;
    struct actor actor;     /* the daemon's own */
    struct accelmem module; /* attached, if this daemon can use it */
    uint64_t id;
    uint64_t quota_bytes;
    uint64_t extent[ACCEL_SHM_TABLES];
    uint64_t unchecked_bytes; /* grows with the tables; at 1 MiB, headroom is checked again */
    /* The present request has been refused for want of what idle memory may be using. Whoever
     * refuses it sets this, and requests.c then gives that memory back and tries again. */
    bool is_starved;
};

/* Each needs store_close() afterwards, whatever the result. */
accel_status store_create(struct store *store, const char *domain, uint64_t quota_bytes);
accel_status store_adopt(struct store *store, int members_fd);
void store_close(struct store *store);

/* Whether a descriptor is of this very file. */
bool store_is_file(const struct store *store, int fd);

/* A new description of the file that holds the member's lock, for the caller to pass on and close.
 * -1 with errno EAGAIN if someone still has that lock. */
int store_open_for_member(const struct store *store, uint32_t member);

/* The same with no lock. -1 with errno set. */
int store_open_for_observer(const struct store *store);

/* Whether any process still has the description that holds the member's lock, open or mapped. Once
 * none has, nothing can touch the memory in that member's name. */
bool store_is_member_alive(const struct store *store, uint32_t member);

struct host_range store_range(const struct store *store, enum accel_shm_table table,
                              uint64_t offset, uint64_t bytes);

/* Makes that many bytes of a table accessible to members. */
void store_extend(struct store *store, enum accel_shm_table table, uint64_t extent);

/* Allocates the pages of a table's entry, and extends the table over it. */
accel_status store_add_entry(struct store *store, enum accel_shm_table table, uint32_t index,
                             uint64_t entry_bytes);

/* How many entries a table had when it was adopted, up to `limit`. */
static inline uint32_t store_entries(const struct store *store, enum accel_shm_table table,
                                     uint64_t entry_bytes, uint32_t limit)
{
    return (uint32_t)min_u64(store->extent[table] / entry_bytes, limit);
}

/* The bytes that the file has pages for. */
uint64_t store_allocated_bytes(const struct store *store);

#endif
