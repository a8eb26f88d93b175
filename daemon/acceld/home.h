/* The daemon's files in the runtime folder. */
#ifndef ACCELD_HOME_H
#define ACCELD_HOME_H

#include <sys/types.h>

#include "base/runtime.h"

#define NO_GROUP ((gid_t)-1)

struct home {
    struct runtime_folder folder;
    const char *domain;
    gid_t group; /* whose users may join, or NO_GROUP */
    int folder_fd;
    int lock;
    int presence; /* -1 until there is memory */
    int listener;
};

/* With folder, domain and group set: becomes the domain's daemon, and listens. FAILED_PRECONDITION
 * if it has one already. */
accel_status home_claim(struct home *home);

/* Whether members of an earlier daemon are alive. Only before home_hold_presence(). */
bool home_has_survivors(const struct home *home);

accel_status home_hold_presence(struct home *home);

/* Stops listening. Unless members may come back with the memory, removes every file too. */
void home_leave(struct home *home, bool is_over);

accel_status home_make_fifos(const struct home *home, uint32_t name);
bool home_has_fifos(const struct home *home, uint32_t name);
void home_remove_fifos(const struct home *home, uint32_t name);

/* For the caller to close, or -1. */
int home_open_fifo(const struct home *home, uint32_t name, unsigned fifo);

#endif
