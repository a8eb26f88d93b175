#include "tensor/caller.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unwind.h>

/* Only the static library has these, from libaccel/static.ld, since its code is then part of the
 * program's. */
extern const char static_text_begin[] __attribute__((weak, visibility("hidden")));
extern const char static_text_end[] __attribute__((weak, visibility("hidden")));

static uintptr_t own_begin, own_end;
static __typeof__(_Unwind_Backtrace) *unwind;
static __typeof__(_Unwind_GetIP) *address_of;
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
    atomic_store_explicit(&is_ready, unwind && address_of, memory_order_release);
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

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *found)
{
    uintptr_t return_address = address_of(frame);
    if (caller_is_library(return_address - 1))
        return _URC_NO_REASON;
    *(uintptr_t *)found = return_address ? return_address - 1 : 0;
    return _URC_END_OF_STACK;
}

const void *caller_address(void)
{
    uintptr_t found = 0;
    if (atomic_load_explicit(&is_ready, memory_order_acquire))
        unwind(visit, &found);
    return (const void *)found; /* NOLINT(performance-no-int-to-ptr) */
}
