/* A process's latest events, for its timeline: a ring in memory, or in a mapped file. Noting an
 * event makes no system call, and yet the file has it even if the process is killed at once. */
#ifndef ACCEL_PROFILE_JOURNAL_H
#define ACCEL_PROFILE_JOURNAL_H

#include <accel/hook.h>
#include <assert.h>

#define JOURNAL_SUFFIX ".events"

enum entry_kind { ENTRY_NONE, ENTRY_CALL, ENTRY_COPY, ENTRY_SENT, ENTRY_RECEIVED, ENTRY_MEMORY };

/* It is written from `last_stamp` to `first_stamp`, and read the other way. So where the two
 * differ, a kill or a reader has come between. */
struct journal_entry {
    uint32_t first_stamp;
    uint32_t thread;
    int64_t begin_ns, end_ns; /* the same in all but a call */
    uint64_t value;           /* bytes copied or live, or a message */
    uint8_t kind, status;
    char op[30], detail[60];
    uint32_t last_stamp;
};

/* This is also the format of the file, which may end after any entry. */
struct journal_pages {
    char magic[16];
    uint32_t pid;
    char program[108];
    struct journal_entry entries[];
};

static_assert(sizeof(struct journal_entry) == 128 && sizeof(struct journal_pages) == 128,
              "a change of format needs a new magic");

/* A zeroed one is closed, and notes nothing. Those of a running profile need the hooks' lock. */
struct journal {
    struct journal_pages *pages;
    size_t capacity;
    uint64_t count;                    /* of all that it has noted */
    int64_t live_bytes, live_bytes_ns; /* as last noted, and when */
};

/* In the empty file `fd`, which the caller may then close, or for -1 in memory. */
accel_status journal_open(struct journal *journal, size_t capacity, int fd);
void journal_close(struct journal *journal);

/* `live_bytes` is the process's total after the event. */
void journal_note(struct journal *journal, const accel_hook_event *event, int64_t live_bytes);

/* How much of the pages is in use. */
size_t journal_bytes(const struct journal *journal);

/* A journal's entries, of which all are whole, in memory that the caller frees with free(). */
struct journal_copy {
    struct journal_pages *pages;
    size_t count;
};

accel_status journal_copy(const struct journal *journal, struct journal_copy *copy);

/* From a file, of which it trusts nothing. That may be one whose process had yet to fill it in. */
accel_status journal_read(const char *path, struct journal_copy *copy);

#endif
