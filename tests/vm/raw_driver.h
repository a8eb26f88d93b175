/* For the suites that speak to /dev/accelmem without the library. Children may use all of it. */
#ifndef TESTS_VM_RAW_DRIVER_H
#define TESTS_VM_RAW_DRIVER_H

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "uapi/accelmem.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define PAGE ((uint64_t)4096)
#define HUGE_PAGE (512 * PAGE)
#define FILE_BYTES (4 * HUGE_PAGE)
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* A sealed memfd, mapped whole, and a descriptor of the driver that is attached to it. */
struct memory {
    int fd;
    int device;
    char *base;
};

/* The ioctl's result, or the negative errno. The other arguments initialise its structure. */
#define call(device, request, type, ...)                                                           \
    result_of(ioctl(device, ACCELMEM_##request, &(struct accelmem_##type){__VA_ARGS__}))

/* The initialisers for `count` pages from `first`. */
#define PAGES(first, count) .offset = (first)*PAGE, .length = (count)*PAGE
#define MAPPED_PAGES(memory, first, count)                                                         \
    PAGES(first, count), .address = (uintptr_t)(memory).base + (first)*PAGE

static inline int result_of(int returned)
{
    return returned < 0 ? -errno : returned;
}

static inline int open_device(void)
{
    int device = open(ACCELMEM_PATH, O_RDWR | O_CLOEXEC);
    require(device >= 0);
    return device;
}

static inline int attach_to(int fd)
{
    int device = open_device();
    require(call(device, ATTACH, attach, .version = ACCELMEM_VERSION, .memfd = fd) == 0);
    return device;
}

static inline int sealed_memfd(uint64_t bytes)
{
    int fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    require(fd >= 0 && ftruncate(fd, (off_t)bytes) == 0 &&
            fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    return fd;
}

/* Another open description of the same file. */
static inline int reopen(int fd, int flags)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, flags | O_CLOEXEC);
}

/* The mapping is aligned, so that it can have huge pages. */
static inline struct memory memory_of(int fd)
{
    char *room = mmap(NULL, FILE_BYTES + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(room != MAP_FAILED);
    char *base = room + -(uintptr_t)room % HUGE_PAGE;
    require(mmap(base, FILE_BYTES, READ_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == base);
    return (struct memory){fd, attach_to(fd), base};
}

static inline struct memory memory_new(void)
{
    return memory_of(sealed_memfd(FILE_BYTES));
}

static inline void memory_close(struct memory *memory)
{
    if (memory->base)
        require(munmap(memory->base, FILE_BYTES) == 0 && close(memory->fd) == 0 &&
                close(memory->device) == 0);
    memory->base = NULL;
}

static inline void make_huge(char *address)
{
    *address = 0;
    int attempts = 0;
    while (madvise(address, HUGE_PAGE, MADV_COLLAPSE) != 0)
        require(errno == EAGAIN && ++attempts < 100);
}

static inline void punch(struct memory memory, uint64_t first, uint64_t count)
{
    require(fallocate(memory.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(first * PAGE),
                      (off_t)(count * PAGE)) == 0);
}

static inline int pin(struct memory memory, uint64_t first, uint64_t count)
{
    return call(memory.device, PIN, pin, MAPPED_PAGES(memory, first, count),
                .node = ACCELMEM_NO_NODE);
}

static inline int unpin(struct memory memory, uint64_t first, uint64_t count)
{
    return call(memory.device, UNPIN, unpin, PAGES(first, count));
}

static inline int export_pages(struct memory memory, uint64_t first, uint64_t count,
                               uint64_t cookie, uint32_t flags)
{
    return call(memory.device, EXPORT, export, MAPPED_PAGES(memory, first, count), .cookie = cookie,
                .flags = flags);
}

static inline int acknowledge(int device, uint64_t tail)
{
    return call(device, ACKNOWLEDGE, acknowledge, .tail = tail);
}

static inline struct accelmem_info info_of(int device)
{
    struct accelmem_info info;
    require(ioctl(device, ACCELMEM_INFO, &info) == 0);
    return info;
}

/* The pages that count against this user's limit. */
static inline uint64_t charged_pages(void)
{
    int device = open_device();
    uint64_t bytes = info_of(device).user_charged_bytes;
    close(device);
    return bytes / PAGE;
}

/* Lists everything, two entries a call, and returns the count. */
static inline size_t list_all(int device, unsigned long request, struct accelmem_entry *entries,
                              size_t most)
{
    struct accelmem_entry batch[2];
    struct accelmem_list list = {.entries = (uintptr_t)batch, .capacity = 2};
    size_t count = 0;
    do {
        require(ioctl(device, request, &list) == 0 && count + list.count <= most);
        memcpy(entries + count, batch, list.count * sizeof *batch);
        count += list.count;
    } while (list.count > 0);
    return count;
}

static inline const struct accelmem_ring *map_ring(int device)
{
    const struct accelmem_ring *ring = mmap(NULL, sizeof *ring, PROT_READ, MAP_SHARED, device, 0);
    require(ring != MAP_FAILED);
    return ring;
}

static inline void unmap_ring(const struct accelmem_ring *ring)
{
    require(munmap((void *)ring, sizeof *ring) == 0);
}

static inline uint64_t head_of(const struct accelmem_ring *ring)
{
    return __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE); /* pairs with the driver's refill() */
}

static inline bool is_readable(int fd, int milliseconds)
{
    struct pollfd watch = {.fd = fd, .events = POLLIN};
    return poll(&watch, 1, milliseconds) == 1 && watch.revents == POLLIN;
}

/* The number after `name` in a file, or its first if that is empty. */
static inline long number_in_file(const char *path, const char *name)
{
    static char text[1 << 14];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t total = 0;
    for (ssize_t got; (got = read(fd, text + total, sizeof text - 1 - (size_t)total)) > 0;)
        total += got;
    text[total] = '\0';
    require(close(fd) == 0 && strstr(text, name));
    return strtol(strstr(text, name) + strlen(name), NULL, 10);
}

/* In the whole guest. Reading stat_refresh gathers each CPU's counts. */
static inline long pins_held(void)
{
    number_in_file("/proc/sys/vm/stat_refresh", "");
    return number_in_file("/proc/vmstat", "nr_foll_pin_acquired") -
           number_in_file("/proc/vmstat", "nr_foll_pin_released");
}

static inline long module_users(void)
{
    return number_in_file("/sys/module/accelmem/refcnt", "");
}

static struct memory memory;
static long pins_before, users_before;

static inline void open_memory(void)
{
    if (access(ACCELMEM_PATH, F_OK) != 0)
        skip_test("it needs the driver");
    pins_before = pins_held();
    users_before = module_users();
    memory = memory_new();
}

static inline void close_memory(void)
{
    memory_close(&memory);
    assert_eventually(pins_held() <= pins_before && module_users() <= users_before);
}

/* Adds a case whose tests start with `memory`, and must leave nothing in the driver. */
static inline TCase *driver_case(Suite *suite, const char *name)
{
    TCase *tests = test_case_bare(suite, name);
    tcase_add_checked_fixture(tests, open_memory, close_memory);
    return tests;
}

#endif
