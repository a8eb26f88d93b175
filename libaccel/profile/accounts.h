/* A profile's counts: an account for each op, site, device and reason. All of it is used under the
 * hooks' lock, unless it says otherwise. A zeroed struct accounts is empty. */
#ifndef ACCEL_PROFILE_ACCOUNTS_H
#define ACCEL_PROFILE_ACCOUNTS_H

#include <accel/hook.h>
#include <accel/profile.h>

#include "profile/lookup.h"

/* One device's memory. */
struct gauge {
    char name[16];
    int64_t live_bytes, peak_bytes;
    uint64_t peaks; /* how many times the peak has risen */
};

/* Only `row`'s counts, `peaks_seen` and `place` ever change, so the rest needs no lock. */
struct account {
    accel_snapshot_row row; /* see account_read() */
    const void *address;    /* of a site in C */
    struct place *place;    /* that address by name, or NULL; used while forks are forbidden */
    struct gauge *gauge;    /* NULL in an account of calls */
    uint64_t peaks_seen;    /* its gauge's, when it last brought its share of the peak up to date */
    struct account *next;
    char texts[];
};

struct accounts {
    struct account *first;
    struct lookup by_hash;
    struct lookup gauges; /* by node or GPU */
    int64_t live_bytes;
};

/* Each returns NULL for want of memory. */

struct gauge *accounts_gauge(struct accounts *accounts, const accel_device *device);

/* For the event's op and site. Past ACCEL_PROFILE_MAX_ROWS, new sites share one account for each
 * device. `gauge` and `reason` may be NULL. */
struct account *accounts_find(struct accounts *accounts, const accel_hook_event *event,
                              struct gauge *gauge, const char *reason);

/* Adds live memory, or with negative numbers takes it away. */
void account_charge(struct accounts *accounts, struct account *account, int64_t bytes,
                    int64_t padding_bytes);

/* Its row, which lacks the device, and a site in C. */
accel_snapshot_row account_read(struct account *account);

/* Forgets all but what is live. */
void accounts_restart(struct accounts *accounts);

void accounts_free(struct accounts *accounts);

#endif
