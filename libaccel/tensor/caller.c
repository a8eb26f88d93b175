#include "tensor/caller.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unwind.h>

#include "base/hash.h"
#include "base/util.h"

#if defined(__x86_64__)
enum { RETURN_ADDRESS_TOPS_FRAME = true, DWARF_RBP = 6 };
#else
enum { RETURN_ADDRESS_TOPS_FRAME = false, DWARF_RBP = 0 };
#endif

/* Only the static library has these, from libaccel/static.ld, since its code is then part of the
 * program's. */
extern const char static_text_begin[] __attribute__((weak, visibility("hidden")));
extern const char static_text_end[] __attribute__((weak, visibility("hidden")));

static uintptr_t own_begin, own_end;
static __typeof__(_Unwind_Backtrace) *unwind;
static __typeof__(_Unwind_GetIP) *address_of;
static __typeof__(_Unwind_GetCFA) *bottom_of;
static __typeof__(_Unwind_GetGR) *register_of;
static atomic_bool is_ready; /* its release store pairs with the loads below */

static int find_own_code(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        own_begin = object->dlpi_addr + segment->p_vaddr;
        own_end = own_begin + segment->p_memsz;
        uintptr_t here = (uintptr_t)caller_address;
        if (segment->p_type == PT_LOAD && here >= own_begin && here < own_end)
            return 1;
    }
    return 0;
}

/* Unlike backtrace(), the unwinder itself can stop at the first frame outside the library. */
static void prepare(void)
{
    own_begin = (uintptr_t)static_text_begin;
    own_end = (uintptr_t)static_text_end;
    if (!own_begin && !dl_iterate_phdr(find_own_code, NULL))
        return;
    void *unwinder = dlopen("libgcc_s.so.1", RTLD_NOW);
    if (!unwinder)
        return;
    *(void **)&unwind = dlsym(unwinder, "_Unwind_Backtrace");
    *(void **)&address_of = dlsym(unwinder, "_Unwind_GetIP");
    *(void **)&bottom_of = dlsym(unwinder, "_Unwind_GetCFA");
    *(void **)&register_of = dlsym(unwinder, "_Unwind_GetGR");
    atomic_store_explicit(&is_ready, unwind && address_of && bottom_of && register_of,
                          memory_order_release);
}

void caller_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
}

bool caller_is_library(uintptr_t address)
{
    return !atomic_load_explicit(&is_ready, memory_order_acquire) ||
           (address >= own_begin && address < own_end);
}

/* The unwinder takes microseconds to read its tables, and mostly tells the same: at one address, a
 * function's frame has one size. Each word here is such an address, as an offset into the library,
 * above that size. A word is whole in itself, so relaxed. */
static _Atomic uint64_t frame_sizes[4096];

static _Atomic uint64_t *frame_size_at(uintptr_t return_address)
{
    return &frame_sizes[hash_word(0, return_address) % ARRAY_LENGTH(frame_sizes)];
}

/* 0 if it is unknown. */
static uint32_t recall_frame_size(uintptr_t return_address)
{
    uint64_t word = atomic_load_explicit(frame_size_at(return_address), memory_order_relaxed);
    return word >> 32 == return_address - own_begin ? (uint32_t)word : 0;
}

/* It may be anything of a caller's. */
__attribute__((no_sanitize("address", "thread"))) static uintptr_t stack_word(uintptr_t address)
{
    return *(const uintptr_t *)address; /* NOLINT(performance-no-int-to-ptr) */
}

struct frame {
    uintptr_t return_address; /* into its function */
    uintptr_t bottom, base_register;
};

/* A frame whose size varies has a frame pointer, which points just below a copy of the address that
 * it will return to. */
static void learn_frame_size(const struct frame *frame, const struct frame *caller)
{
    uintptr_t base = frame->base_register;
    bool may_vary = base >= frame->bottom && base <= caller->bottom - 2 * sizeof base &&
                    base % sizeof base == 0 &&
                    stack_word(base + sizeof base) == caller->return_address;
    if (!may_vary)
        atomic_store_explicit(frame_size_at(frame->return_address),
                              (uint64_t)(frame->return_address - own_begin) << 32 |
                                  (uint32_t)(caller->bottom - frame->bottom),
                              memory_order_relaxed);
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument)
{
    struct frame *last = argument, frame = {.return_address = address_of(context)};
    if (RETURN_ADDRESS_TOPS_FRAME) {
        frame.bottom = bottom_of(context);
        frame.base_register = register_of(context, DWARF_RBP);
        if (last->return_address && frame.return_address)
            learn_frame_size(last, &frame);
    }
    *last = frame;
    return caller_is_library(frame.return_address - 1) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

NOINLINE const void *caller_address(void)
{
    if (!atomic_load_explicit(&is_ready, memory_order_acquire))
        return NULL;
    uintptr_t address = (uintptr_t)__builtin_return_address(0);
    uintptr_t bottom = (uintptr_t)__builtin_dwarf_cfa();
    for (uint32_t size; caller_is_library(address - 1) && (size = recall_frame_size(address));) {
        bottom += size;
        address = stack_word(bottom - sizeof address);
    }
    if (caller_is_library(address - 1)) {
        struct frame last = {0};
        unwind(visit, &last);
        address = caller_is_library(last.return_address - 1) ? 0 : last.return_address;
    }
    return address ? (const void *)(address - 1) : NULL; /* NOLINT(performance-no-int-to-ptr) */
}
