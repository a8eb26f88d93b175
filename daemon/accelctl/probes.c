#include "daemon/accelctl/probes.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/wire.h"
#include "cuda/mapping.h"
#include "memory/accelmem.h"
#include "memory/headroom.h"
#include "memory/host.h"
#include "topology/topology.h"

#define HUGE_PAGE_SWITCH "/sys/kernel/mm/transparent_hugepage/shmem_enabled"

static const struct remedy own_folder = {
    "export ACCEL_RUNTIME_DIR=$(mktemp -d)",
    "docker run --tmpfs /run/accel:mode=700,uid=UID -e ACCEL_RUNTIME_DIR=/run/accel",
    "RuntimeDirectory=accel and Environment=ACCEL_RUNTIME_DIR=/run/accel"};
static const struct remedy more_address_space = {"ulimit -v unlimited; ulimit -f unlimited",
                                                 "docker run --ulimit fsize=-1",
                                                 "LimitAS=infinity and LimitFSIZE=infinity"};
static const struct remedy more_memory = {
    "sudo systemd-run --scope --uid=$USER -p MemoryMax=SIZE COMMAND", "docker run --memory SIZE",
    "MemoryMax=SIZE"};
static const struct remedy more_pinning = {"sudo prlimit --pid $$ --memlock=unlimited",
                                           "docker run --ulimit memlock=-1",
                                           "LimitMEMLOCK=infinity"};
static const struct remedy numa_calls = {
    "run outside the seccomp filter or cpuset, on a kernel with CONFIG_NUMA",
    "docker run --cap-add SYS_NICE, without --cpuset-mems",
    "let SystemCallFilter= allow mbind and get_mempolicy, without AllowedMemoryNodes="};
static const struct remedy huge_pages = {"echo advise | sudo tee " HUGE_PAGE_SWITCH,
                                         "the same, on the host",
                                         "in tmpfiles.d: w " HUGE_PAGE_SWITCH " - - - - advise"};
static const struct remedy module_access = {
    "join the group that owns " ACCELMEM_PATH, "docker run --device " ACCELMEM_PATH,
    "DeviceAllow=" ACCELMEM_PATH " rw, without PrivateDevices="};
static const struct remedy more_descriptors = {"sudo prlimit --pid $$ --nofile=65536",
                                               "docker run --ulimit nofile=65536",
                                               "LimitNOFILE=65536"};

PRINTF_LIKE(3, 4)
static struct finding found(enum verdict verdict, const struct remedy *remedy, const char *format,
                            ...)
{
    struct finding finding = {.verdict = verdict, .remedy = remedy};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding.detail, sizeof finding.detail, format, arguments);
    va_end(arguments);
    return finding;
}

/* Returns the limit that then applies. */
static rlim_t raise_limit(int resource)
{
    struct rlimit limit = {0};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

static bool can_create_in(const char *folder)
{
    return faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) == 0;
}

struct finding probe_runtime_folder(const struct runtime_folder *folder)
{
    int fd = -1;
    struct runtime_folder parent = *folder;
    accel_status status = runtime_open(folder, &fd);
    close_fd(&fd);
    if (status == ACCEL_NOT_FOUND && can_create_in(dirname(parent.path)))
        return found(VERDICT_OK, NULL, "%s will be created when it is needed", folder->path);
    if (status == ACCEL_NOT_FOUND)
        return found(VERDICT_FAILED, &own_folder, "%s does not exist, and cannot be created",
                     folder->path);
    if (status != ACCEL_OK)
        return found(VERDICT_FAILED, &own_folder, "%s", accel_last_error());
    if (!can_create_in(folder->path))
        return found(VERDICT_LIMITED, &own_folder,
                     "this user can join domains in %s, but cannot start one", folder->path);
    return found(VERDICT_OK, NULL, "%s is safe to use", folder->path);
}

/* A sparse memory file, mapped at an address where huge pages can be. */
struct scratch {
    struct host_range range;
    void *reservation;
};

/* Needs scratch_close() afterwards, whatever the result. */
static accel_status scratch_open(struct scratch *scratch, uint64_t bytes)
{
    signal(SIGXFSZ, SIG_IGN); /* a file size limit then gives an error that can be reported */
    struct host_range *range = &scratch->range;
    *range = (struct host_range){memfd_create("accel-doctor", MFD_CLOEXEC | MFD_ALLOW_SEALING), 0,
                                 NULL, bytes};
    scratch->reservation = mmap(NULL, bytes + ACCEL_SHM_HUGE_PAGE, PROT_NONE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (scratch->reservation == MAP_FAILED)
        return fail_errno("cannot set aside %s of address space", bytes_text(bytes).text);
    if (range->fd < 0 || ftruncate(range->fd, (off_t)bytes) != 0)
        return fail_errno("cannot create a sparse memory file of %s", bytes_text(bytes).text);
    uintptr_t start = (uintptr_t)scratch->reservation;
    range->address = (char *)scratch->reservation + (align_up(start, ACCEL_SHM_HUGE_PAGE) - start);
    if (mmap(range->address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, range->fd, 0) ==
        MAP_FAILED)
        return fail_errno("cannot map a memory file of %s", bytes_text(bytes).text);
    return ACCEL_OK;
}

static void scratch_close(struct scratch *scratch)
{
    if (scratch->reservation != MAP_FAILED)
        munmap(scratch->reservation, scratch->range.bytes + ACCEL_SHM_HUGE_PAGE);
    close_fd(&scratch->range.fd);
}

/* Makes the smallest segment that a daemon would, and gives it back. `granted` is as for
 * host_commit(). */
static accel_status try_segment(uint32_t pool, uint32_t *granted)
{
    struct headroom headroom = headroom_for(pool);
    if (headroom.bytes < ACCEL_SHM_HUGE_PAGE)
        return fail(ACCEL_RESOURCE_EXHAUSTED, "%s is used up", headroom.limit);
    struct scratch scratch;
    accel_status status = scratch_open(&scratch, ACCEL_SHM_HUGE_PAGE);
    if (status == ACCEL_OK)
        status = host_commit(scratch.range, pool, granted);
    if (status == ACCEL_OK && (*granted & ACCEL_SHM_SEGMENT_LOCKED) && !host_lock(scratch.range))
        *granted &= ~(uint32_t)ACCEL_SHM_SEGMENT_LOCKED;
    scratch_close(&scratch);
    return status;
}

/* The daemon opens its memory anew for each member. */
static accel_status try_reopening(int fd)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int reopened = open(path, O_RDWR | O_CLOEXEC);
    if (reopened < 0)
        return fail_errno("a daemon needs /proc mounted, and %s cannot be opened", path);
    close(reopened);
    return ACCEL_OK;
}

struct finding probe_shared_memory(const struct runtime_folder *folder)
{
    (void)folder;
    struct scratch scratch;
    uint64_t bytes = accel_shm_offset(ACCEL_SHM_HEAP) + align_up(2 * host_memory_bytes(), GIB);
    accel_status mapped = scratch_open(&scratch, bytes);
    accel_status status = mapped == ACCEL_OK ? try_reopening(scratch.range.fd) : mapped;
    scratch_close(&scratch);
    if (status != ACCEL_OK)
        return found(VERDICT_FAILED, mapped == ACCEL_OK ? NULL : &more_address_space, "%s",
                     accel_last_error());
    return found(VERDICT_OK, NULL,
                 "a domain's sparse file of %s can be mapped; /dev/shm is not used",
                 bytes_text(bytes).text);
}

struct finding probe_headroom(const struct runtime_folder *folder)
{
    (void)folder;
    struct headroom headroom = headroom_for(ACCEL_SHM_CONTROL_POOL);
    bool is_confined = strstr(headroom.limit, "cgroup") != NULL;
    enum verdict verdict = is_confined ? VERDICT_LIMITED : VERDICT_OK;
    return found(headroom.bytes < ACCEL_SHM_HUGE_PAGE ? VERDICT_FAILED : verdict,
                 is_confined ? &more_memory : NULL, "%s has %s to spare", headroom.limit,
                 bytes_text(headroom.bytes).text);
}

/* Capabilities do not say whether the limit binds, since those of a user namespace count for
 * nothing here. Locking pages only as they are touched counts against it, and takes no memory. */
static bool can_lock_sparse(uint64_t bytes)
{
    struct scratch scratch;
    bool locked = scratch_open(&scratch, bytes) == ACCEL_OK &&
                  syscall(SYS_mlock2, scratch.range.address, bytes, MLOCK_ONFAULT) == 0;
    scratch_close(&scratch);
    return locked;
}

struct finding probe_pinning(const struct runtime_folder *folder)
{
    (void)folder;
    rlim_t limit = raise_limit(RLIMIT_MEMLOCK);
    uint32_t granted = ACCEL_SHM_SEGMENT_LOCKED;
    if (try_segment(ACCEL_SHM_POOL_HOST, &granted) != ACCEL_OK)
        return found(VERDICT_LIMITED, NULL, "could not be tried: %s", accel_last_error());
    if (!granted)
        return found(VERDICT_LIMITED, &more_pinning,
                     "not even one segment of 2 MiB can be locked (RLIMIT_MEMLOCK is %s)",
                     limit == RLIM_INFINITY ? "unlimited" : bytes_text(limit).text);
    if (limit >= host_memory_bytes() || can_lock_sparse(limit + ACCEL_SHM_HUGE_PAGE))
        return found(VERDICT_OK, NULL, "any amount can be locked");
    return found(VERDICT_LIMITED, &more_pinning,
                 "only %s can be locked (RLIMIT_MEMLOCK); the rest may be swapped out",
                 bytes_text(limit).text);
}

struct finding probe_placement(const struct runtime_folder *folder)
{
    (void)folder;
    if (topology_load() != ACCEL_OK)
        return found(VERDICT_FAILED, NULL, "%s", accel_last_error());
    size_t nodes = 0;
    size_t bound = 0;
    struct error_trap refusal = {0};
    for (size_t i = 0; i < topology_node_count(); i++) {
        if (!topology_has_memory(i))
            continue;
        nodes++;
        uint32_t granted = ACCEL_SHM_SEGMENT_BOUND;
        uint32_t pool = ACCEL_SHM_POOL_HOST | ACCEL_SHM_POOL_STRICT | topology_node_number(i);
        if (try_segment(pool, &granted) == ACCEL_OK)
            bound++;
        else
            error_save(&refusal);
    }
    if (bound == nodes)
        return found(VERDICT_OK, NULL, "memory can be bound to %zu of %zu NUMA nodes", bound,
                     nodes);
    return found(VERDICT_LIMITED, &numa_calls, "memory can be bound to %zu of %zu NUMA nodes: %s",
                 bound, nodes, refusal.text);
}

struct finding probe_huge_pages(const struct runtime_folder *folder)
{
    (void)folder;
    if (!host_has_huge_pages())
        return found(VERDICT_UNUSED, NULL,
                     "segments get this kernel's %d KiB pages, since its huge ones are too large",
                     getpagesize() / 1024);
    uint32_t granted = ACCEL_SHM_SEGMENT_HUGE;
    if (try_segment(ACCEL_SHM_CONTROL_POOL, &granted) != ACCEL_OK)
        return found(VERDICT_LIMITED, NULL, "could not be tried: %s", accel_last_error());
    if (granted)
        return found(VERDICT_OK, NULL, "segments get 2 MiB pages");
    return found(VERDICT_LIMITED, &huge_pages,
                 "segments get small pages; huge ones need Linux 6.1, unfragmented memory, and "
                 "transparent huge pages that are not denied to this process");
}

struct finding probe_descriptors(const struct runtime_folder *folder)
{
    enum { ENOUGH = 1024 + 64 }; /* for that many members, and the daemon's own */
    (void)folder;
    unsigned long long limit = raise_limit(RLIMIT_NOFILE);
    int low = open("/", O_PATH | O_CLOEXEC);
    int high = fcntl(low, F_DUPFD_CLOEXEC, ENOUGH - 1);
    bool is_enough = high >= 0;
    close_fd(&high);
    close_fd(&low);
    return found(is_enough ? VERDICT_OK : VERDICT_LIMITED, is_enough ? NULL : &more_descriptors,
                 "a daemon can open %llu (RLIMIT_NOFILE), and needs one for each member", limit);
}

static accel_status try_gpu_segment(struct gpu *gpu)
{
    int descriptor = -1;
    CUdeviceptr address;
    if (gpu_open(gpu) != ACCEL_OK || mapping_create(gpu, gpu->granularity, &descriptor) != ACCEL_OK)
        return error_status();
    accel_status status = mapping_open(gpu, descriptor, gpu->granularity, &address);
    if (status == ACCEL_OK)
        mapping_close(gpu, address, gpu->granularity);
    close(descriptor);
    return status;
}

struct finding probe_gpu(const struct runtime_folder *folder)
{
    (void)folder;
    struct gpu *gpus;
    size_t count = 0;
    if (gpu_list(&gpus, &count) != ACCEL_OK)
        return found(access("/dev/nvidiactl", F_OK) == 0 ? VERDICT_LIMITED : VERDICT_UNUSED, NULL,
                     "%s", accel_last_error());
    if (try_gpu_segment(&gpus[0]) != ACCEL_OK)
        return found(VERDICT_LIMITED, NULL, "GPU:0 is unavailable: %s", accel_last_error());
    return found(VERDICT_OK, NULL, "GPU:0, of %zu, has memory that can be shared", count);
}

static accel_status try_pin(struct host_range range)
{
    struct accelmem module = {0};
    int node;
    if (fcntl(range.fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0)
        return fail_errno("cannot seal a memory file");
    if (accelmem_attach(&module, range.fd) != ACCEL_OK)
        return error_status();
    accel_status status = accelmem_pin(&module, range, &node);
    accelmem_unpin(&module, range);
    accelmem_detach(&module);
    return status;
}

struct finding probe_kernel_module(const struct runtime_folder *folder)
{
    (void)folder;
    if (accelmem_is_absent())
        return found(VERDICT_UNUSED, NULL,
                     "accelmem is not loaded, so memory is locked but not pinned, and there are no "
                     "dma-bufs");
    struct scratch scratch;
    raise_limit(RLIMIT_MEMLOCK);
    accel_status status = scratch_open(&scratch, ACCEL_SHM_HUGE_PAGE);
    if (status == ACCEL_OK)
        status = try_pin(scratch.range);
    scratch_close(&scratch);
    if (status != ACCEL_OK)
        return found(VERDICT_LIMITED, status == ACCEL_UNAVAILABLE ? &module_access : &more_pinning,
                     "%s", accel_last_error());
    return found(VERDICT_OK, NULL, "accelmem pins memory, and can export it as dma-bufs");
}
