#include "profile/journal.h"

#include <accel/profile.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "io/input.h"
#include "io/output.h"
#include "tensor/storage.h"

/* The number is the format's version. A release that has a new one must still read the old. */
#define MAGIC_STEM "accel events "
static const char magic[16] = MAGIC_STEM "1\n";

/* A loop that polls would push all else out, and so would a note of each allocation. */
#define SHORTEST_TIMEOUT (20 * MICROSECOND)
#define MEMORY_INTERVAL (100 * MICROSECOND)

static size_t bytes_for(size_t count)
{
    return sizeof(struct journal_pages) + count * sizeof(struct journal_entry);
}

/* Cuts a long text between two characters. */
static void copy_text(char *to, size_t room, const char *text)
{
    size_t length = text ? strnlen(text, room) : 0;
    bool is_cut = length == room;
    if (is_cut)
        for (length = room - sizeof "..."; length > 0 && (text[length] & 0xc0) == 0x80;)
            length--;
    memcpy(to, text ? text : "", length);
    stpcpy(to + length, is_cut ? "..." : "");
}

/* A write to a hole on a full disk would raise SIGBUS. */
static accel_status reserve(int fd, size_t bytes)
{
    if (output_check_size(bytes) != ACCEL_OK)
        return error_status();
    errno = posix_fallocate(fd, 0, (off_t)bytes);
    return errno ? fail_errno("cannot reserve %s for it", bytes_text(bytes).text) : ACCEL_OK;
}

accel_status journal_open(struct journal *journal, size_t capacity, int fd)
{
    if (fd >= 0 && reserve(fd, bytes_for(capacity)) != ACCEL_OK)
        return error_status();
    struct journal_pages *pages = mmap(NULL, bytes_for(capacity), PROT_READ | PROT_WRITE,
                                       fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
    if (pages == MAP_FAILED)
        return fail_errno("cannot map the timeline's events");
    pages->pid = (uint32_t)getpid();
    copy_text(pages->program, sizeof pages->program, program_invocation_short_name);
    atomic_signal_fence(memory_order_release);
    memcpy(pages->magic, magic, sizeof magic);
    *journal = (struct journal){.pages = pages, .capacity = capacity};
    return ACCEL_OK;
}

void journal_close(struct journal *journal)
{
    if (journal->pages)
        munmap(journal->pages, bytes_for(journal->capacity));
    *journal = (struct journal){0};
}

size_t journal_bytes(const struct journal *journal)
{
    return bytes_for(min_u64(journal->count, journal->capacity));
}

static uint32_t thread_id(void)
{
    static THREAD_LOCAL uint32_t id, forks;
    if (!id || forks != hooks_fork_count) {
        id = (uint32_t)gettid();
        forks = hooks_fork_count;
    }
    return id;
}

/* No thread pairs with the fences: the stores must only reach the file in this order. */
static void store_stamp(uint32_t *place, uint32_t stamp)
{
#if defined(__x86_64__)
    atomic_signal_fence(memory_order_release);
    *place = stamp;
    atomic_signal_fence(memory_order_release);
#else
    __sync_synchronize();
    *place = stamp;
    __sync_synchronize();
#endif
}

static void append(struct journal *journal, enum entry_kind kind, const accel_hook_event *event,
                   int64_t time_ns, uint64_t value)
{
    struct journal_entry *entry = &journal->pages->entries[journal->count % journal->capacity];
    uint32_t stamp = (uint32_t)++journal->count;
    store_stamp(&entry->last_stamp, stamp);
    entry->thread = thread_id();
    entry->begin_ns = kind == ENTRY_CALL ? event->begin_ns : time_ns;
    entry->end_ns = time_ns;
    entry->value = value;
    entry->kind = (uint8_t)kind;
    entry->status = (uint8_t)event->status;
    copy_text(entry->op, sizeof entry->op, event->op);
    copy_text(entry->detail, sizeof entry->detail, event->detail);
    store_stamp(&entry->first_stamp, stamp);
}

static void note_memory(struct journal *journal, int64_t live_bytes)
{
    int64_t now = clock_now();
    if (now - journal->live_bytes_ns < MEMORY_INTERVAL)
        return;
    journal->live_bytes = live_bytes;
    journal->live_bytes_ns = now;
    append(journal, ENTRY_MEMORY, &(accel_hook_event){0}, now, (uint64_t)live_bytes);
}

void journal_note(struct journal *journal, const accel_hook_event *event, int64_t live_bytes)
{
    if (!journal->pages)
        return;
    if (event->kind == ACCEL_EVENT_RAN &&
        (event->status != ACCEL_TIMED_OUT || event->end_ns - event->begin_ns >= SHORTEST_TIMEOUT))
        append(journal, ENTRY_CALL, event, event->end_ns, 0);
    else if (event->kind == ACCEL_EVENT_SENT)
        append(journal, ENTRY_SENT, event, event->begin_ns, event->message);
    else if (event->kind == ACCEL_EVENT_RECEIVED)
        append(journal, ENTRY_RECEIVED, event, event->end_ns, event->message);
    else if (event->kind == ACCEL_EVENT_COPIED && event->tensor->dtype != ACCEL_VARIANT)
        append(journal, ENTRY_COPY, event, clock_now(), tensor_bytes(event->tensor));
    if (live_bytes != journal->live_bytes)
        note_memory(journal, live_bytes);
}

accel_status journal_copy(const struct journal *journal, struct journal_copy *copy)
{
    copy->count = min_u64(journal->count, journal->capacity);
    copy->pages = calloc(1, bytes_for(copy->count));
    if (copy->pages && journal->pages)
        memcpy(copy->pages, journal->pages, bytes_for(copy->count));
    return copy->pages ? ACCEL_OK : fail_no_memory();
}

static void keep_whole_entries(struct journal_copy *copy, size_t count)
{
    struct journal_pages *pages = copy->pages;
    pages->program[sizeof pages->program - 1] = '\0';
    for (size_t i = 0; i < count; i++) {
        struct journal_entry entry = pages->entries[i];
        entry.op[sizeof entry.op - 1] = entry.detail[sizeof entry.detail - 1] = '\0';
        if (entry.first_stamp == entry.last_stamp && entry.kind != ENTRY_NONE &&
            entry.begin_ns > 0 && entry.end_ns >= entry.begin_ns && entry.end_ns < NEVER)
            pages->entries[copy->count++] = entry;
    }
}

/* A process that stops its profile shortens the file, so a short read is no error. */
static accel_status read_pages(const struct input *input, struct journal_copy *copy)
{
    size_t bytes = min_u64(input->size, bytes_for(ACCEL_PROFILE_MAX_EVENTS));
    copy->pages = calloc(1, max_u64(bytes, bytes_for(0)));
    if (!copy->pages)
        return fail_no_memory();
    if (input_read(input, 0, copy->pages, bytes, "its events") != ACCEL_OK &&
        error_status() != ACCEL_DATA_LOSS)
        return error_status();
    if (!copy->pages->magic[0])
        return ACCEL_OK;
    if (memcmp(copy->pages->magic, MAGIC_STEM, strlen(MAGIC_STEM)) != 0)
        return fail(ACCEL_DATA_LOSS, "it is no file of events");
    if (memcmp(copy->pages->magic, magic, sizeof magic) != 0)
        return fail(ACCEL_FAILED_PRECONDITION,
                    "its events are in the format of a later release than accel " ACCEL_VERSION);
    keep_whole_entries(copy, (max_u64(bytes, bytes_for(0)) - bytes_for(0)) /
                                 sizeof(struct journal_entry));
    return ACCEL_OK;
}

accel_status journal_read(const char *path, struct journal_copy *copy)
{
    *copy = (struct journal_copy){0};
    struct input input;
    if (input_open(&input, path) != ACCEL_OK)
        return error_status();
    accel_status status = read_pages(&input, copy);
    input_close(&input);
    if (status != ACCEL_OK)
        free(copy->pages);
    return status;
}
