#include "domain/attachment.h"

#include <errno.h>
#include <stdlib.h>

#include "cuda/mapping.h"

static size_t page_count(const accel_context *context)
{
    return (context->region.bytes - accel_shm_offset(ACCEL_SHM_HEAP)) / ACCEL_SHM_HUGE_PAGE;
}

void pages_set_state(struct gpu_memory *memory, struct accel_msg_range range, enum page_state state)
{
    for (uint64_t done = 0; done < range.bytes; done += ACCEL_SHM_HUGE_PAGE)
        atomic_store_explicit(&memory->page_state[(range.offset + done) / ACCEL_SHM_HUGE_PAGE],
                              state, memory_order_release);
}

void attachment_add(struct gpu_memory *memory, struct attachment *attachment)
{
    attachment->next = memory->attachments;
    memory->attachments = attachment;
}

static void take_from_driver(struct gpu_memory *memory, const struct attachment *attachment)
{
    if (attachment->kind == ATTACHED_WINDOW) {
        _Atomic CUdeviceptr *address = &memory->window_address[window_of(attachment->range.offset)];
        mapping_close(attachment->gpu, atomic_exchange(address, 0), attachment->range.bytes);
    } else if (gpu_enter(attachment->gpu) == ACCEL_OK) {
        cuda.MemHostUnregister(attachment->host);
        gpu_leave();
    }
}

/* The driver may have refused for want of what has just been given up. */
static void forget_refusals(struct gpu_memory *memory)
{
    for (size_t page = 0; page < page_count(memory->context); page++)
        if (atomic_load(&memory->page_state[page]) == PAGE_REFUSED)
            atomic_store(&memory->page_state[page], PAGE_UNKNOWN);
}

/* A recalled segment has no block in use, and a block is in use until every stream has passed it.
 * So nothing is left to wait for. Synchronising the context would break a graph that another
 * library is capturing. */
static void give_back(struct gpu_memory *memory, const struct attachment *attachment)
{
    struct link *link = &memory->context->link;
    cuda_spare_captures();
    take_from_driver(memory, attachment);
    if (attachment->kind == ATTACHED_WINDOW) {
        link_drop_window(link, (uint32_t)window_of(attachment->range.offset));
        return;
    }
    pages_set_state(memory, attachment->range, PAGE_UNKNOWN);
    forget_refusals(memory);
    segment_let_go(link->self.memory, attachment->range.offset, attachment->range.bytes);
}

static void give_back_recalled(struct gpu_memory *memory)
{
    for (struct attachment **place = &memory->attachments; *place;) {
        struct attachment *each = *place;
        if (each->kind == ATTACHED_TABLE ||
            !(atomic_load(&region_segment(&memory->context->region, each->range.segment)->flags) &
              ACCEL_SHM_SEGMENT_RECALLED)) {
            place = &each->next;
            continue;
        }
        *place = each->next;
        give_back(memory, each);
        free(each);
    }
}

static void *watch_recalls(void *argument)
{
    struct gpu_memory *memory = argument;
    struct accel_shm_header *header = memory->context->region.header;
    for (;;) {
        uint32_t seen = atomic_load(&header->recalls); /* pairs with recalls_announce() */
        pthread_mutex_lock(&memory->lock);
        bool is_over = memory->is_closing;
        if (!is_over)
            give_back_recalled(memory);
        pthread_mutex_unlock(&memory->lock);
        if (is_over)
            return NULL;
        recalls_wait(header, seen);
    }
}

static struct gpu_memory *create(accel_context *context)
{
    struct gpu_memory *memory = calloc(1, sizeof *memory + page_count(context));
    if (!memory) {
        (void)fail_no_memory();
        return NULL;
    }
    memory->context = context;
    pthread_mutex_init(&memory->lock, NULL);
    struct gpu_memory *other = NULL;
    if (atomic_compare_exchange_strong(&context->gpu_memory, &other, memory))
        return memory;
    free(memory);
    return other;
}

struct gpu_memory *gpu_memory_lock(accel_context *context)
{
    struct gpu_memory *memory = gpu_memory_of(context);
    if (!memory)
        memory = create(context);
    if (!memory)
        return NULL;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&memory->lock);
    memory->cancel_state = cancel_state;
    if (memory->has_watcher)
        return memory;
    errno = thread_start_unsignalled(&memory->watcher, watch_recalls, memory);
    memory->has_watcher = errno == 0;
    if (memory->has_watcher)
        return memory;
    error_set_errno("cannot start the thread that gives back idle GPU memory");
    gpu_memory_unlock(memory);
    return NULL;
}

void gpu_memory_unlock(struct gpu_memory *memory)
{
    int cancel_state = memory->cancel_state;
    pthread_mutex_unlock(&memory->lock);
    pthread_setcancelstate(cancel_state, NULL);
}

static void free_memory(struct gpu_memory *memory)
{
    while (memory->attachments) {
        struct attachment *first = memory->attachments;
        memory->attachments = first->next;
        free(first);
    }
    free(memory);
}

/* The link keeps the descriptors and the attachments' locks until the membership ends, in case a
 * new daemon needs them. */
void gpu_memory_close(accel_context *context)
{
    struct gpu_memory *memory = gpu_memory_of(context);
    if (!memory)
        return;
    pthread_mutex_lock(&memory->lock);
    memory->is_closing = true;
    pthread_mutex_unlock(&memory->lock);
    recalls_announce(context->region.header);
    if (memory->has_watcher)
        pthread_join(memory->watcher, NULL);
    for (const struct attachment *each = memory->attachments; each; each = each->next)
        take_from_driver(memory, each);
    pthread_mutex_destroy(&memory->lock);
    atomic_store(&context->gpu_memory, NULL);
    free_memory(memory);
}

void gpu_memory_forget(accel_context *context)
{
    struct gpu_memory *memory = atomic_exchange(&context->gpu_memory, NULL);
    /* If a thread that did not come along had the lock, the list may be half changed. */
    if (memory && pthread_mutex_trylock(&memory->lock) == 0) {
        pthread_mutex_unlock(&memory->lock);
        free_memory(memory);
    }
}
