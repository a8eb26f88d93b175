/* The simulated libcuda.so.1: the half that lives in the client and checks its calls. */
#ifndef TESTS_SIM_DRIVER_H
#define TESTS_SIM_DRIVER_H

#include "tests/sim/control.h"
#include "tests/sim/protocol.h"

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult result_ = (call);                                                                 \
        if (result_ != CUDA_SUCCESS)                                                               \
            return result_;                                                                        \
    } while (0)
#define REQUIRE(condition) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)

/* settings.c: from the environment, at cuInit */
struct settings {
    int gpus, capability, queue_depth;
    uint64_t seed, granularity, memory_bytes, pin_limit;
    int64_t least_delay, most_delay, linger;
    bool has_delay, is_serial, is_draining, is_mig, reports_leaks;
    uint64_t machine;
};
extern struct settings settings;

void settings_read(void);
int64_t setting(const char *name, int64_t otherwise);
int driver_version(void);
uint64_t machine_name(void);

/* call.c */
enum needs { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT };

/* Starts each entry point: counts the call, makes the common checks, and holds the one lock, which
 * guards everything here, until the function returns. */
#define CALL(needs) CALL_NAMED(__func__, needs)
#define CALL_NAMED(name, needs)                                                                    \
    __attribute__((cleanup(call_end))) CUresult call_ = call_begin(name, needs);                   \
    TRY(call_)
CUresult call_begin(const char *name, enum needs needs);
void call_end(const CUresult *unused);

void driver_lock(void);
void driver_unlock(void);
bool is_forked(void);
uint64_t calls_made(const char *name);
void calls_fail(const char *name, uint64_t nth, int error);

void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void undefined(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *allocate_zeroed(size_t bytes);

extern struct cusim_usage usage;

/* device.c. A `gpu` numbers the machine's devices, and an ordinal those that are visible. */
void devices_enumerate(void);
int devices_visible(void);
CUresult device_gpu(CUdevice ordinal, int *gpu);
CUdevice device_ordinal(int gpu); /* -1 if hidden */
int device_attribute(CUdevice_attribute attribute, int gpu);

/* context.c */
struct CUctx_st {
    int gpu, retains;
    CUstream legacy;
};
CUcontext context_current(void);
CUresult context_check(CUcontext context);

/* link.c */
extern struct board *board;
extern pid_t executor;

CUresult link_start(void);
void link_send(const struct message *message, const void *payload);
struct answer link_ask(const struct message *message, const void *payload, const int *files,
                       int file_count);
bool link_has_passed(struct point point);

/* Lets go of the lock while it waits. */
void link_wait(struct point point);

/* stream.c */
struct CUstream_st {
    CUcontext context;
    uint32_t serial, submitted;
    unsigned flags;
    bool is_live, is_explicit;
};
CUresult stream_create(CUcontext context, unsigned flags, CUstream *stream);

/* Replaces the special handles by streams, and returns the context's sticky error. */
CUresult stream_resolve(CUstream *stream);

/* As that, for work that must be in the current context. */
CUresult stream_resolve_current(CUstream *stream);

/* May wait for room in the queue. */
struct point stream_submit(CUstream stream, struct message *message, const void *payload);
struct point stream_end(CUstream stream);

/* For NULL, these cover every context. */
void streams_drain(CUcontext context);
uint64_t streams_pending(void);
void streams_destroy(CUcontext context);

/* Where the real driver may wait for all work: does so in the mode that asks for it. */
void streams_maybe_drain(void);

/* event.c */
void events_destroy(CUcontext context);

/* allocation.c */
struct allocation {
    uint64_t magic, bytes;
    int gpu;
    bool is_exportable;
};

/* files[] gets the memory and its tag, for the caller to close. */
CUresult allocation_create(const struct allocation *allocation, int files[2]);
CUresult allocation_open(CUmemGenericAllocationHandle handle, struct allocation *allocation,
                         int files[2]);
void close_both(const int files[2]);

/* For a negative gpu, on all of them. */
int64_t allocated_bytes(int gpu);

/* mapping.c */
struct mapping {
    struct mapping *next;
    struct memory_map map;
    int gpu;
    CUcontext owner; /* if it came from cuMemAlloc */
};
CUresult address_reserve(uint64_t bytes, uint64_t alignment, uint64_t *address);
void address_free(uint64_t address);
CUresult mapping_add(const struct memory_map *map, const int files[2], int gpu);
void mapping_remove(uint64_t address);
struct mapping *mapping_at(uint64_t address);

/* Whether the whole range is mapped with that protection: for the gpu, or if negative for any. */
bool mapping_allows(uint64_t address, uint64_t bytes, int gpu, int protection);
void mappings_destroy(CUcontext context);

/* host.c */
struct pinned {
    struct pinned *next;
    char *start;
    uint64_t bytes, address;
    enum { PINNED_FILE, PINNED_PRIVATE, PINNED_ALLOCATED, PINNED_STAGING } kind;
    unsigned flags;
    CUcontext owner;
    ino_t inode;
    struct point last_use; /* of a staging buffer, which has an owner while it is lent */
};
struct pinned *pinned_at(const void *pointer);

/* An idle staging buffer. To give it back, set its last use and clear its owner. */
CUresult pinned_borrow(uint64_t bytes, struct pinned **buffer);
void pinned_destroy(CUcontext context);

/* maps.c */
struct backing {
    bool is_shared, is_writable;
    dev_t device;
    ino_t inode;
    uint64_t offset, area_start, area_end;
};

/* False unless the range is readable and all of a kind. */
bool backing_find(const void *start, uint64_t bytes, struct backing *backing);

/* A new description of a shared mapping's file, which so shares none of its locks, or -1. */
int backing_reopen(const struct backing *backing);

/* image.c */
struct image {
    char *cubin, *ptx; /* one is NULL */
    size_t bytes;
};
CUresult image_load(const void *data, struct image *image);

struct kernel_facts {
    bool has_parameters;
    struct parameters parameters;
    uint32_t max_threads;
};
bool image_describe(const struct image *image, const char *name, struct kernel_facts *facts);

/* control.c */

/* Tells a new executor what the test has asked for so far. */
void controls_apply(void);

/* module.c */
void modules_destroy(CUcontext context);

#endif
