/* The runtime folder, where each running domain has its socket, its lock file and its FIFOs. */
#ifndef ACCEL_BASE_RUNTIME_H
#define ACCEL_BASE_RUNTIME_H

#include <accel/status.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/un.h>

#include "base/text.h"

#define RUNTIME_SOCKET_SUFFIX ".sock"
#define RUNTIME_LOCK_SUFFIX ".lock"
#define RUNTIME_FIFO_SUFFIX ".fifo"

struct runtime_folder {
    char path[PATH_MAX]; /* absolute */
};

/* `path` if it is not NULL, else $ACCEL_RUNTIME_DIR, else this user's folder under /tmp. */
accel_status runtime_locate(struct runtime_folder *folder, const char *path);

bool runtime_is_default(const struct runtime_folder *folder);

/* Opens the folder for the caller to close. NOT_FOUND if it is missing, and PERMISSION_DENIED if
 * someone else could plant a socket in it. */
accel_status runtime_open(const struct runtime_folder *folder, int *fd);

/* The names of a domain's files within the folder. */
struct short_text runtime_file(const char *domain, const char *suffix);
struct short_text runtime_fifo(const char *domain, uint32_t name, unsigned fifo);

/* A file's name without that suffix, or "" if it has another. */
struct short_text runtime_stem(const char *file, const char *suffix);

/* Opens a channel's FIFO for the caller to close, or returns -1 with errno set. */
int runtime_open_fifo(int folder_fd, const char *domain, uint32_t name, unsigned fifo);

static inline struct flock byte_lock(short type, off_t byte)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

/* A domain's lock file has two locks. The first is its one daemon's. The daemon passes the second
 * to every member, so it is held for as long as anyone has the domain's memory. */
enum { RUNTIME_DAEMON_BYTE, RUNTIME_PRESENCE_BYTE };

/* Whether the presence lock is held, other than through this descriptor of the lock file. */
bool runtime_is_present(int lock_fd);

/* The same for a domain, or false if that cannot be told. */
bool runtime_has_members(const struct runtime_folder *folder, const char *domain);

/* The address of a domain's socket, valid while folder_fd is open. */
struct sockaddr_un runtime_address(const struct runtime_folder *folder, int folder_fd,
                                   const char *domain);

#endif
