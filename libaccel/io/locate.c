#include "io/locate.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "io/path.h"

/* That much of `start`, and then the separator and the name. */
static accel_status join(struct location *location, const char *start, size_t length,
                         const char *separator, const char *name)
{
    if (length + strlen(separator) + strlen(name) >= sizeof location->path)
        return fail(ACCEL_INVALID_ARGUMENT, "the path is longer than the limit of %zu bytes",
                    sizeof location->path - 1);
    stpcpy(stpcpy(mempcpy(location->path, start, length), separator), name);
    return ACCEL_OK;
}

/* Gives the folder's only name that matches, or "" if none does. */
static accel_status find_only(DIR *folder, const char *pattern, char name[NAME_MAX + 1])
{
    name[0] = '\0';
    rewinddir(folder);
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (fnmatch(pattern, entry->d_name, FNM_PERIOD) != 0)
            continue;
        if (name[0])
            return fail(
                ACCEL_INVALID_ARGUMENT,
                "the folder has both %s and %s, and no index of them; name the file to load",
                quoted(name).text, quoted(entry->d_name).text);
        snprintf(name, NAME_MAX + 1, "%s", entry->d_name);
    }
    return ACCEL_OK;
}

static bool is_one_of_several(const char *name)
{
    return fnmatch("*-[0-9]*-of-[0-9]*.safetensors", name, 0) == 0 && !strstr(name, "-of-00001.");
}

static accel_status choose(DIR *folder, char name[NAME_MAX + 1])
{
    /* The first two are in the order that transformers tries them. */
    static const char *const patterns[] = {"model.safetensors", "model.safetensors.index.json",
                                           "*.safetensors.index.json", "*.safetensors"};
    for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++) {
        if (find_only(folder, patterns[i], name) != ACCEL_OK)
            return error_status();
        if (is_one_of_several(name))
            return fail(ACCEL_NOT_FOUND, "the folder has the shard %s, but not its index",
                        quoted(name).text);
        if (name[0])
            return ACCEL_OK;
    }
    return fail(ACCEL_NOT_FOUND, "the folder has no .safetensors or .safetensors.index.json file");
}

static accel_status locate_in_folder(struct location *model, const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return path_fail_errno("cannot list it");
    char name[NAME_MAX + 1];
    accel_status status = choose(folder, name);
    closedir(folder);
    size_t length = strlen(path);
    if (status == ACCEL_OK)
        status = join(model, path, length, path[length - 1] == '/' ? "" : "/", name);
    return status;
}

accel_status locate_model(struct location *model, const char *path)
{
    struct stat info;
    bool is_folder = stat(path, &info) == 0 && S_ISDIR(info.st_mode);
    model->path[0] = '\0';
    return path_blame(path,
                      is_folder ? locate_in_folder(model, path) : join(model, "", 0, "", path));
}

bool location_is_index(const struct location *model)
{
    return fnmatch("*.json", model->path, FNM_CASEFOLD) == 0;
}

accel_status locate_shard(struct location *shard, const struct location *index, const char *name)
{
    const char *slash = strrchr(index->path, '/');
    size_t length = slash ? (size_t)(slash - index->path) + 1 : 0;
    return path_blame(index->path, join(shard, index->path, length, "", name));
}
