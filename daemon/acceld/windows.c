#include "daemon/acceld/windows.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/wire.h"
#include "daemon/acceld/closer.h"

accel_status windows_open(struct windows *windows, struct store *store)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    windows->store = store;
    windows->limit = (uint32_t)min_u64(descriptors.rlim_cur / 2, ACCEL_SHM_MAX_WINDOWS);
    windows->gpu_count =
        (uint32_t)min_u64(atomic_load(&store->region.header->gpu_count), ACCEL_SHM_MAX_GPUS);
    return ids_init(&windows->ids, ACCEL_SHM_MAX_WINDOWS) ? ACCEL_OK : fail_no_memory();
}

void windows_close(struct windows *windows)
{
    FOR_EACH_ID (window, &windows->ids)
        close_fd(&windows->descriptor[window]);
    ids_free(&windows->ids);
}

accel_status windows_number_gpu(struct windows *windows, const struct accel_shm_uuid *uuid,
                                uint32_t *number)
{
    struct accel_shm_header *header = windows->store->region.header;
    for (*number = 0; *number < windows->gpu_count; ++*number)
        if (memcmp(&header->gpus[*number], uuid, sizeof *uuid) == 0)
            return ACCEL_OK;
    if (*number == ACCEL_SHM_MAX_GPUS)
        return fail(ACCEL_RESOURCE_EXHAUSTED, "the domain has its limit of %d GPUs",
                    ACCEL_SHM_MAX_GPUS);
    header->gpus[*number] = *uuid;
    atomic_store(&header->gpu_count, ++windows->gpu_count); /* pairs with a successor's load */
    return ACCEL_OK;
}

accel_status windows_find(struct windows *windows, uint32_t *window)
{
    if (windows->count < windows->limit && ids_find(&windows->ids, 0, window))
        return ACCEL_OK;
    return fail(
        ACCEL_RESOURCE_EXHAUSTED, "the domain has its limit of %u GPU segments%s",
        (unsigned)windows->limit,
        windows->limit < ACCEL_SHM_MAX_WINDOWS ? "; raise ulimit -n before the daemon starts" : "");
}

bool windows_take_at(struct windows *windows, uint64_t offset, uint32_t segment)
{
    if (window_of(offset) >= ACCEL_SHM_MAX_WINDOWS)
        return false;
    uint32_t window = (uint32_t)window_of(offset);
    if (offset != window_offset(window) || ids_has(&windows->ids, window))
        return false;
    ids_take(&windows->ids, window);
    windows->segment[window] = segment;
    windows->descriptor[window] = -1;
    windows->count++;
    return true;
}

void windows_give(struct windows *windows, uint32_t window)
{
    closer_take(windows->descriptor[window]);
    windows->descriptor[window] = -1;
    ids_give(&windows->ids, window);
    windows->count--;
}

static bool is_connection_here(int descriptor)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.pid == getpid();
}

accel_status windows_hold(struct windows *windows, uint32_t window, int descriptor)
{
    /* Holding a member's own socket or memory would hide its death. */
    if (is_connection_here(descriptor) || store_is_file(windows->store, descriptor))
        return fail(ACCEL_INVALID_ARGUMENT, "the descriptor is not a GPU's memory");
    if (windows->descriptor[window] < 0)
        windows->descriptor[window] = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    return windows->descriptor[window] >= 0 ? ACCEL_OK
                                            : fail_errno("the daemon cannot hold a GPU segment");
}
