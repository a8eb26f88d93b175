#include "daemon/acceld/home.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/wire.h"

static mode_t file_mode(const struct home *home)
{
    return home->group == NO_GROUP ? 0600 : 0660;
}

static accel_status open_folder(struct home *home)
{
    if (mkdir(home->folder.path, 0700) != 0 && errno != EEXIST)
        return fail_errno("cannot create the runtime folder %s", home->folder.path);
    accel_status status = runtime_open(&home->folder, &home->folder_fd);
    if (status != ACCEL_OK)
        return status;
    flock(home->folder_fd, LOCK_SH | LOCK_NB); /* systemd-tmpfiles then leaves it alone */
    /* Set-group-ID gives the files that group, and tells its users that they may trust the folder.
     */
    if (home->group != NO_GROUP && (fchown(home->folder_fd, (uid_t)-1, home->group) != 0 ||
                                    fchmod(home->folder_fd, 02750) != 0))
        return fail_errno("cannot give the runtime folder %s to the group", home->folder.path);
    return ACCEL_OK;
}

static int open_lock_file(const struct home *home, const char *domain, int flags)
{
    return openat(home->folder_fd, runtime_file(domain, RUNTIME_LOCK_SUFFIX).text,
                  flags | O_CLOEXEC | O_NOFOLLOW, 0600);
}

/* NOT_FOUND if a daemon that was ending removed the file or the folder meanwhile. */
static accel_status take_lock(const struct home *home, const char *domain, int flags, int *fd)
{
    struct flock lock = byte_lock(F_WRLCK, RUNTIME_DAEMON_BYTE);
    struct stat info;
    accel_status status = ACCEL_OK;
    *fd = open_lock_file(home, domain, O_RDWR | flags);
    if (*fd < 0 && errno != ENOENT)
        status = fail_errno("cannot create a lock file in %s", home->folder.path);
    else if (*fd >= 0 && fcntl(*fd, F_OFD_SETLK, &lock) != 0)
        status =
            errno == EAGAIN || errno == EACCES
                ? fail(ACCEL_FAILED_PRECONDITION, "the domain \"%s\" has a daemon already", domain)
                : fail_errno("cannot lock a file in %s", home->folder.path);
    else if (*fd < 0 || fstat(*fd, &info) != 0 || info.st_nlink == 0)
        status = fail(ACCEL_NOT_FOUND, "files in %s keep being removed", home->folder.path);
    if (status != ACCEL_OK)
        close_fd(fd);
    return status;
}

/* Calls `visit` with the name of each file in the folder. */
static void visit_files(const struct home *home, const char *domain,
                        void (*visit)(const struct home *home, const char *domain,
                                      const char *file))
{
    int fd = openat(home->folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        close_fd(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        visit(home, domain, entry->d_name);
    closedir(folder);
}

static void remove_if_fifo(const struct home *home, const char *domain, const char *file)
{
    if (strncmp(file, domain, strlen(domain)) == 0 && file[strlen(domain)] == '+' &&
        runtime_stem(file, RUNTIME_FIFO_SUFFIX).text[0] != '\0')
        unlinkat(home->folder_fd, file, 0);
}

/* With the domain's lock held. The lock file goes last, since that lets another daemon in. */
static void remove_files(const struct home *home, const char *domain)
{
    visit_files(home, domain, remove_if_fifo);
    unlinkat(home->folder_fd, runtime_file(domain, RUNTIME_SOCKET_SUFFIX).text, 0);
    unlinkat(home->folder_fd, runtime_file(domain, RUNTIME_LOCK_SUFFIX).text, 0);
}

/* A domain whose daemon and members were all killed leaves its files, and if it was anonymous,
 * nobody will ever use that name again. */
static void remove_if_abandoned(const struct home *home, const char *own_domain, const char *file)
{
    struct short_text domain = runtime_stem(file, RUNTIME_LOCK_SUFFIX);
    int lock = -1;
    (void)own_domain;
    if (domain.text[0] == ANONYMOUS_PREFIX && check_domain_name(domain.text) == ACCEL_OK &&
        faccessat(home->folder_fd, runtime_file(domain.text, RUNTIME_SOCKET_SUFFIX).text, F_OK,
                  0) == 0 &&
        take_lock(home, domain.text, 0, &lock) == ACCEL_OK && !runtime_is_present(lock))
        remove_files(home, domain.text);
    close_fd(&lock);
}

static accel_status listen_on_socket(struct home *home)
{
    struct short_text name = runtime_file(home->domain, RUNTIME_SOCKET_SUFFIX);
    struct sockaddr_un address = runtime_address(&home->folder, home->folder_fd, home->domain);
    unlinkat(home->folder_fd, name.text, 0);
    home->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (home->listener < 0 ||
        bind(home->listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        fchmodat(home->folder_fd, name.text, file_mode(home), 0) != 0 ||
        listen(home->listener, SOMAXCONN) != 0)
        return fail_errno("cannot listen on %s/%s", home->folder.path, name.text);
    return ACCEL_OK;
}

accel_status home_claim(struct home *home)
{
    enum { MOST_TRIES = 100 };
    home->folder_fd = home->lock = home->presence = home->listener = -1;
    accel_status status = ACCEL_NOT_FOUND;
    for (int tries = 0; status == ACCEL_NOT_FOUND && tries < MOST_TRIES; tries++) {
        close_fd(&home->folder_fd);
        status = open_folder(home);
        if (status == ACCEL_OK)
            status = take_lock(home, home->domain, O_CREAT, &home->lock);
    }
    if (status != ACCEL_OK)
        return status;
    visit_files(home, home->domain, remove_if_abandoned);
    status = listen_on_socket(home);
    if (status != ACCEL_OK)
        home_leave(home, !home_has_survivors(home));
    return status;
}

bool home_has_survivors(const struct home *home)
{
    return runtime_is_present(home->lock);
}

accel_status home_hold_presence(struct home *home)
{
    struct flock lock = byte_lock(F_RDLCK, RUNTIME_PRESENCE_BYTE);
    if (home->presence >= 0)
        return ACCEL_OK;
    home->presence = open_lock_file(home, home->domain, O_RDONLY);
    if (home->presence >= 0 && fcntl(home->presence, F_OFD_SETLK, &lock) == 0)
        return ACCEL_OK;
    accel_status status = fail_errno("the daemon cannot lock its file in %s", home->folder.path);
    close_fd(&home->presence);
    return status;
}

void home_leave(struct home *home, bool is_over)
{
    struct stat info;
    close_fd(&home->listener);
    /* If someone has removed the lock file, the files there now are another daemon's. */
    if (is_over && fstat(home->lock, &info) == 0 && info.st_nlink > 0)
        remove_files(home, home->domain);
    if (is_over && runtime_is_default(&home->folder))
        rmdir(home->folder.path); /* fails while another domain uses it */
    close_fd(&home->presence);
    close_fd(&home->lock);
    close_fd(&home->folder_fd);
}

accel_status home_make_fifos(const struct home *home, uint32_t name)
{
    for (unsigned fifo = 0; fifo < ACCEL_SHM_FIFOS; fifo++) {
        struct short_text file = runtime_fifo(home->domain, name, fifo);
        if ((mkfifoat(home->folder_fd, file.text, 0600) != 0 && errno != EEXIST) ||
            fchmodat(home->folder_fd, file.text, file_mode(home), 0) != 0)
            return fail_errno("the daemon cannot create a FIFO in %s", home->folder.path);
    }
    return ACCEL_OK;
}

bool home_has_fifos(const struct home *home, uint32_t name)
{
    return faccessat(home->folder_fd, runtime_fifo(home->domain, name, 0).text, F_OK, 0) == 0;
}

void home_remove_fifos(const struct home *home, uint32_t name)
{
    for (unsigned fifo = 0; fifo < ACCEL_SHM_FIFOS; fifo++)
        unlinkat(home->folder_fd, runtime_fifo(home->domain, name, fifo).text, 0);
}

int home_open_fifo(const struct home *home, uint32_t name, unsigned fifo)
{
    return runtime_open_fifo(home->folder_fd, home->domain, name, fifo);
}
