/* What lies behind a range of the client's addresses, from /proc. */
#include "tests/sim/driver/driver.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* A line reads "start-end rwxs offset major:minor inode path". Returns whether it is readable. */
static bool parse_area(char *line, struct backing *area)
{
    area->area_start = strtoull(line, &line, 16);
    area->area_end = strtoull(line + 1, &line, 16);
    const char *permissions = line + 1;
    area->is_writable = permissions[1] == 'w';
    area->is_shared = permissions[3] == 's';
    area->offset = strtoull(line + 5, &line, 16);
    unsigned long high = strtoul(line, &line, 16), low = strtoul(line + 1, &line, 16);
    area->device = makedev(high, low);
    area->inode = strtoull(line, NULL, 10);
    return permissions[0] == 'r';
}

static bool continues(const struct backing *first, const struct backing *area, uint64_t start)
{
    return area->is_shared == first->is_shared &&
           (!area->is_shared || (area->inode == first->inode &&
                                 area->offset - area->area_start == first->offset - start));
}

bool backing_find(const void *pointer, uint64_t bytes, struct backing *backing)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    uint64_t start = (uintptr_t)pointer, reached = start;
    char *line = NULL;
    for (size_t room; reached < start + bytes && getline(&line, &room, maps) > 0;) {
        struct backing area;
        bool is_readable = parse_area(line, &area);
        if (area.area_end <= reached)
            continue;
        if (reached == start) {
            *backing = area;
            backing->offset += start - area.area_start;
        }
        if (area.area_start > reached || !is_readable || !continues(backing, &area, start))
            break;
        backing->is_writable &= area.is_writable;
        reached = area.area_end;
    }
    free(line);
    fclose(maps);
    return reached >= start + bytes;
}

int backing_reopen(const struct backing *backing)
{
    int flags = (backing->is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC;
    char path[80];
    snprintf(path, sizeof path, "/proc/self/map_files/%" PRIx64 "-%" PRIx64, backing->area_start,
             backing->area_end);
    int file = open(path, flags);
    /* That takes privilege. Without it, the process must still have a descriptor for the file. */
    DIR *folder = file < 0 ? opendir("/proc/self/fd") : NULL;
    for (struct dirent *entry; folder && file < 0 && (entry = readdir(folder));) {
        struct stat info;
        if (fstatat(dirfd(folder), entry->d_name, &info, 0) == 0 && info.st_ino == backing->inode &&
            info.st_dev == backing->device)
            file = openat(dirfd(folder), entry->d_name, flags);
    }
    if (folder)
        closedir(folder);
    return file;
}
