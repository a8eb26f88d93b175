#include "tensor/weak.h"

#include <accel/weak.h>
#include <stdlib.h>

#include "domain/hold.h"
#include "tensor/handle.h"

#define ENDED (UINT32_C(1) << 31)

/* All the references to one handle are the same object. Nobody ever waits for anybody. */
struct accel_weak_tensor {
    /* ENDED, above the twin's users: the handle until it ends, and each lock in progress. The last
     * releases the twin. Every change is seq_cst, and so pairs with the next. */
    _Atomic uint32_t state;
    _Atomic size_t owners; /* the handle, and each reference */
    accel_tensor *twin;
};

static bool begin_use(accel_weak_tensor *weak)
{
    uint32_t state = atomic_load(&weak->state);
    while (!(state & ENDED))
        if (atomic_compare_exchange_weak(&weak->state, &state, state + 1))
            return true;
    return false;
}

static void end_use(accel_weak_tensor *weak)
{
    if (atomic_fetch_sub(&weak->state, 1) == (ENDED | 1))
        accel_tensor_release(weak->twin);
}

void accel_weak_tensor_free(accel_weak_tensor *weak)
{
    if (weak && atomic_fetch_sub(&weak->owners, 1) == 1)
        free(weak);
}

static void retire(accel_weak_tensor *weak)
{
    if (!(atomic_fetch_or(&weak->state, ENDED) & ENDED))
        end_use(weak);
    accel_weak_tensor_free(weak);
}

void weak_end(accel_tensor *tensor)
{
    handle_unmark(tensor, HANDLE_WEAKLY_HELD);
    retire(atomic_exchange(&tensor->weak, NULL));
}

bool weak_suspend(accel_tensor *tensor)
{
    accel_weak_tensor *weak = atomic_load(&tensor->weak);
    uint32_t unused = 1;
    if (!weak || !atomic_compare_exchange_strong(&weak->state, &unused, ENDED))
        return false;
    accel_tensor_release(weak->twin);
    return true;
}

void weak_resume(accel_tensor *tensor)
{
    accel_weak_tensor *weak = atomic_load(&tensor->weak);
    struct error_trap last;
    error_save(&last);
    weak->twin = tensor_alias_quietly(tensor);
    if (weak->twin)
        atomic_store(&weak->state, 1);
    else
        weak_end(tensor);
    error_restore(&last);
}

/* Threads may race to attach one. What a borrower may be writing has no one value to refer to. */
static accel_weak_tensor *attach(accel_tensor *tensor)
{
    accel_weak_tensor *weak = malloc(sizeof *weak);
    if (!weak) {
        (void)fail_no_memory();
        return NULL;
    }
    if (hold_has_writers(tensor->hold)) {
        *weak = (accel_weak_tensor){.state = ENDED};
        return weak;
    }
    *weak = (accel_weak_tensor){.state = 1, .owners = 1, .twin = tensor_alias_quietly(tensor)};
    if (!weak->twin) {
        free(weak);
        return NULL;
    }
    accel_weak_tensor *first = NULL;
    if (!atomic_compare_exchange_strong(&tensor->weak, &first, weak)) {
        retire(weak);
        return first;
    }
    handle_mark(tensor, HANDLE_WEAKLY_HELD);
    return weak;
}

accel_weak_tensor *accel_weak_tensor_new(accel_tensor *tensor)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    accel_weak_tensor *weak = atomic_load(&tensor->weak);
    if (!weak)
        weak = attach(tensor);
    if (weak)
        atomic_fetch_add(&weak->owners, 1);
    return report_pointer(__func__, weak);
}

accel_tensor *accel_weak_tensor_lock(accel_weak_tensor *weak)
{
    if (REPORT_IF_NULL(weak))
        return NULL;
    if (!begin_use(weak)) {
        error_set(ACCEL_NOT_FOUND, "the tensor has been released, given or written");
        return report_pointer(__func__, NULL);
    }
    accel_tensor *tensor = tensor_share(weak->twin);
    end_use(weak);
    return tensor_return(__func__, tensor);
}

bool accel_weak_tensor_is_alive(const accel_weak_tensor *weak)
{
    return !REPORT_IF_NULL(weak) && !(atomic_load(&weak->state) & ENDED);
}
