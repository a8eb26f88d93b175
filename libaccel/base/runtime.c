#include "base/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

/* Not under $XDG_RUNTIME_DIR, which differs between a login, a service and a cron job of one user,
 * and is removed at logout. */
static struct short_text default_path(void)
{
    struct short_text path;
    snprintf(path.text, sizeof path.text, "/tmp/accel-%u", (unsigned)geteuid());
    return path;
}

accel_status runtime_locate(struct runtime_folder *folder, const char *path)
{
    struct short_text fallback = default_path();
    char here[PATH_MAX] = "";
    if (!path)
        path = secure_getenv("ACCEL_RUNTIME_DIR");
    if (!path || !*path)
        path = fallback.text;
    if (path[0] != '/' && !getcwd(here, sizeof here))
        return fail_errno("cannot resolve the runtime folder %s", quoted(path).text);
    int length =
        snprintf(folder->path, sizeof folder->path, "%s%s%s", here, *here ? "/" : "", path);
    if (length < 0 || (size_t)length >= sizeof folder->path)
        return fail(ACCEL_INVALID_ARGUMENT, "the runtime folder's path %s is too long",
                    quoted(path).text);
    return ACCEL_OK;
}

bool runtime_is_default(const struct runtime_folder *folder)
{
    return strcmp(folder->path, default_path().text) == 0;
}

/* A daemon that serves a group marks its folder set-group-ID. Anyone can create the default folder
 * first, so there the mark counts for nothing. */
static bool is_for_my_group(const struct runtime_folder *folder, const struct stat *info)
{
    return !runtime_is_default(folder) && (info->st_mode & S_ISGID) &&
           (info->st_gid == getegid() || group_member(info->st_gid));
}

static accel_status check_private(const struct runtime_folder *folder, int fd)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return fail_errno("cannot examine the runtime folder %s", folder->path);
    if (info.st_uid != geteuid() && info.st_uid != 0 && !is_for_my_group(folder, &info))
        return fail(ACCEL_PERMISSION_DENIED,
                    "the runtime folder %s belongs to user %u, not to user %u; set "
                    "ACCEL_RUNTIME_DIR to a folder of your own",
                    folder->path, (unsigned)info.st_uid, (unsigned)geteuid());
    if (info.st_mode & (S_IWGRP | S_IWOTH))
        return fail(ACCEL_PERMISSION_DENIED,
                    "others can write to the runtime folder %s (mode %o); run chmod go-w on it, or "
                    "set ACCEL_RUNTIME_DIR to a new folder inside it",
                    folder->path, (unsigned)info.st_mode & 07777);
    return ACCEL_OK;
}

accel_status runtime_open(const struct runtime_folder *folder, int *fd)
{
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC | (runtime_is_default(folder) ? O_NOFOLLOW : 0);
    *fd = open(folder->path, flags);
    if (*fd < 0 && errno == ENOENT)
        return fail(ACCEL_NOT_FOUND, "the runtime folder %s does not exist", folder->path);
    if (*fd < 0)
        return fail_errno("cannot open the runtime folder %s", folder->path);
    accel_status status = check_private(folder, *fd);
    if (status != ACCEL_OK) {
        close(*fd);
        *fd = -1;
    }
    return status;
}

struct short_text runtime_file(const char *domain, const char *suffix)
{
    struct short_text name;
    snprintf(name.text, sizeof name.text, "%.63s%s", domain, suffix);
    return name;
}

struct short_text runtime_fifo(const char *domain, uint32_t name, unsigned fifo)
{
    char suffix[32]; /* '+' is in no domain's name, so this cannot be another domain's file */
    snprintf(suffix, sizeof suffix, "+%u.%u" RUNTIME_FIFO_SUFFIX, (unsigned)name, fifo);
    return runtime_file(domain, suffix);
}

struct short_text runtime_stem(const char *file, const char *suffix)
{
    struct short_text stem = {""};
    const char *end = strrchr(file, '.');
    if (end && strcmp(end, suffix) == 0)
        snprintf(stem.text, sizeof stem.text, "%.*s", (int)(end - file), file);
    return stem;
}

int runtime_open_fifo(int folder_fd, const char *domain, uint32_t name, unsigned fifo)
{
    /* For both reading and writing, so that there is never an end of file or a SIGPIPE. */
    return openat(folder_fd, runtime_fifo(domain, name, fifo).text,
                  O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
}

bool runtime_is_present(int lock_fd)
{
    struct flock lock = byte_lock(F_WRLCK, RUNTIME_PRESENCE_BYTE);
    return fcntl(lock_fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

bool runtime_has_members(const struct runtime_folder *folder, const char *domain)
{
    char path[PATH_MAX + sizeof(struct short_text)];
    snprintf(path, sizeof path, "%s/%s", folder->path,
             runtime_file(domain, RUNTIME_LOCK_SUFFIX).text);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool is_present = runtime_is_present(fd);
    close(fd);
    return is_present;
}

struct sockaddr_un runtime_address(const struct runtime_folder *folder, int folder_fd,
                                   const char *domain)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char pinned[32];
    /* Through the descriptor if possible: then the folder's path can be of any length, and nobody
     * can swap another folder in for the one that was checked. */
    snprintf(pinned, sizeof pinned, "/proc/self/fd/%d", folder_fd);
    int length = snprintf(address.sun_path, sizeof address.sun_path, "%s/%s" RUNTIME_SOCKET_SUFFIX,
                          access(pinned, F_OK) == 0 ? pinned : folder->path, domain);
    if (length < 0 || (size_t)length >= sizeof address.sun_path)
        address.sun_family = AF_UNSPEC; /* an error, where the shortened path might be another's */
    return address;
}
