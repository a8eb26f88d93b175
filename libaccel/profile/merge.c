/* One timeline from the journals in a folder. */
#include <accel/profile.h>
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/path.h"
#include "profile/chrome.h"

struct listing {
    const char *folder;
    struct dirent **files;
};

static int is_journal(const struct dirent *file)
{
    const char *suffix = strrchr(file->d_name, '.');
    return suffix && strcmp(suffix, JOURNAL_SUFFIX) == 0;
}

static accel_status read_listed(void *state, size_t index, struct journal_copy *copy)
{
    const struct listing *listing = state;
    char path[PATH_MAX + NAME_MAX + 1];
    snprintf(path, sizeof path, "%s/%s", listing->folder, listing->files[index]->d_name);
    return path_blame(path, journal_read(path, copy));
}

static accel_status merge_folder(const char *folder, const char *path)
{
    struct listing listing = {.folder = folder};
    int count = scandir(folder, &listing.files, is_journal, versionsort);
    if (count < 0)
        return path_blame(folder, path_fail_errno("cannot list it"));
    accel_status status =
        count > 0
            ? chrome_save(path, (size_t)count, read_listed, &listing)
            : path_blame(folder, fail(ACCEL_NOT_FOUND, "it has no " JOURNAL_SUFFIX " files; run "
                                                       "a program with ACCEL_PROFILE set to it"));
    for (int i = 0; i < count; i++)
        free(listing.files[i]);
    free(listing.files);
    return status;
}

accel_status accel_profile_merge_timelines(const char *folder, const char *path)
{
    if (REPORT_IF_NULL(folder) || REPORT_IF_NULL(path))
        return error_status();
    return report(__func__, merge_folder(folder, path));
}
