/* A look at a whole domain, for top and metrics. Members run on while it is taken, so its parts are
 * of slightly different moments. */
#ifndef ACCELCTL_SAMPLE_H
#define ACCELCTL_SAMPLE_H

#include "daemon/accelctl/ctl.h"
#include "shm/member.h"

/* Storages and variants, each counted once, and the blocks that they occupy. */
struct usage {
    uint64_t tensors;
    uint64_t host_bytes;
    uint64_t gpu_bytes;
};

struct device_row {
    struct short_text name;
    uint64_t tensors;
    uint64_t bytes_used;
    uint64_t bytes_reserved;
    uint64_t bytes_exported; /* of those used, the blocks that dma-bufs hold */
};

struct member_row {
    uint32_t pid;
    struct name_text address_space;
    struct usage held; /* what several members hold counts for each */
};

struct name_row {
    char text[ACCEL_SHM_NAME_BYTES];
    struct accel_msg_entry entry;
    struct usage held;
    double sent_rate; /* a second; see sample_set_rates() */
    double received_rate;
    uint32_t pid; /* these two are a subscriber's */
    struct name_text address_space;
};

struct replica_row {
    char variable[ACCEL_SHM_NAME_BYTES];
    struct short_text device;
    uint32_t index;   /* among the names */
    uint64_t version; /* 0 while it is empty */
    uint64_t current_version;
    struct usage held; /* apart from what a variable has now */
};

/* What a member holds of a variable's earlier values, itself or by having a replica open, and no
 * variable has now. */
struct old_row {
    char variable[ACCEL_SHM_NAME_BYTES];
    uint32_t pid;
    struct name_text address_space;
    uint64_t oldest_version;
    uint64_t current_version;
    struct usage held;
};

#define ROWS(type)                                                                                 \
    struct {                                                                                       \
        type *at;                                                                                  \
        size_t count;                                                                              \
    }

struct sample {
    char domain[DOMAIN_NAME_BYTES];
    int64_t time;
    struct accel_msg_stats stats;
    ROWS(struct device_row) devices;
    ROWS(struct member_row) members;
    ROWS(struct name_row) names; /* in the order of their indices */
    ROWS(struct replica_row) replicas;
    ROWS(struct old_row) old;
};

/* Adds a zeroed row, and gives it, or NULL with the error set. */
#define rows_add(rows)                                                                             \
    (rows_grow(&(rows).at, (rows).count, sizeof *(rows).at) ? &(rows).at[(rows).count++] : NULL)
bool rows_grow(void *array, size_t count, size_t row_bytes);

/* NOLINTBEGIN(bugprone-macro-parentheses): a type and a name are declared */
#define FOR_EACH_ROW(type, row, rows)                                                              \
    for (type *row = (rows).at; (row) && (row) < (rows).at + (rows).count; (row)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Takes time about linear in the number of tensors, and in what each member holds. It needs
 * sample_free() afterwards, whatever the result. */
accel_status sample_take(struct sample *sample, const struct invocation *invocation,
                         const char *domain);
void sample_free(struct sample *sample);

/* The row of the name with that index, or NULL. */
struct name_row *sample_find_name(const struct sample *sample, uint32_t index);

/* Works out each name's rates since an earlier sample. A variable's are of its versions. */
void sample_set_rates(struct sample *sample, const struct sample *earlier);

#endif
