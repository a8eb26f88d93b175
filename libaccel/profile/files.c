/* The files that a profile keeps in its folder. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "io/output.h"
#include "io/path.h"
#include "profile/profile.h"
#include "profile/snapshot.h"
#include "tensor/hook.h"

#define REPORT_INTERVAL (2 * SECOND)

struct path {
    char text[PATH_MAX + NAME_MAX];
};

static struct path path_with(const char *stem, const char *suffix)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%.*s%.16s", PATH_MAX + 128, stem, suffix);
    return path;
}

static accel_status make_folder(const char *folder)
{
    struct stat info;
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        return path_fail_errno("cannot make the folder");
    if (stat(folder, &info) == 0 && !S_ISDIR(info.st_mode))
        return fail(ACCEL_INVALID_ARGUMENT, "it exists, and is no folder");
    return eaccess(folder, W_OK | X_OK) == 0 ? ACCEL_OK
                                             : path_fail_errno("cannot write in the folder");
}

char *files_prepare_folder(const char *folder)
{
    if (path_blame(folder, make_folder(folder)) != ACCEL_OK)
        return NULL;
    char *absolute = realpath(folder, NULL);
    if (!absolute)
        path_blame(folder, path_fail_errno("cannot find the folder"));
    return absolute;
}

static accel_status write_text(struct output *output, const void *text)
{
    return output_write(output, text, strlen(text));
}

static accel_status save_report(const accel_snapshot *snapshot, accel_report_format format,
                                const char *stem)
{
    struct path path = path_with(stem, format == ACCEL_REPORT_TEXT ? ".txt" : ".json");
    char *text = snapshot_report(snapshot, format);
    accel_status status =
        text ? output_save(path.text, strlen(text), write_text, text) : error_status();
    free(text);
    return path_blame(path.text, status);
}

static accel_status save_reports(accel_profile *profile)
{
    accel_snapshot *snapshot = profile_snapshot(profile);
    accel_status status =
        snapshot ? save_report(snapshot, ACCEL_REPORT_TEXT, profile->stint.stem) : error_status();
    if (status == ACCEL_OK)
        status = save_report(snapshot, ACCEL_REPORT_JSON, profile->stint.stem);
    accel_snapshot_free(snapshot);
    return status;
}

/* For a process that is killed, or never ends. A failure is left to the next try, or the last. */
static void *renew_reports(void *argument)
{
    accel_profile *profile = argument;
    for (uint64_t reported = 0;;) {
        struct timespec deadline = clock_timespec(clock_now() + REPORT_INTERVAL);
        if (sem_clockwait(&profile->stint.stop, CLOCK_MONOTONIC, &deadline) == 0)
            return NULL;
        hooks_lock();
        uint64_t events = profile->stint.events;
        hooks_unlock();
        if (events != reported && save_reports(profile) == ACCEL_OK)
            reported = events;
    }
}

/* Takes the first name that is free, since a pid may have been used before, or by another profile.
 * Sets errno. */
static int create_journal(const char *folder, struct path *stem)
{
    for (unsigned tries = 0;; tries++) {
        int length = snprintf(stem->text, sizeof stem->text, "%s/%.64s-%d", folder,
                              program_invocation_short_name, (int)getpid());
        if (tries > 0)
            snprintf(stem->text + length, sizeof stem->text - (size_t)length, "-%u", tries + 1);
        int fd = open(path_with(stem->text, JOURNAL_SUFFIX).text,
                      O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
}

/* Without room for a journal there may still be some for reports. */
accel_status files_begin(accel_profile *profile)
{
    struct stint *stint = &profile->stint;
    struct path stem;
    int fd = create_journal(profile->folder, &stem);
    if (fd < 0)
        return path_blame(profile->folder, path_fail_errno("cannot create a file in it"));
    accel_status status = journal_open(&stint->journal, profile->timeline_events, fd);
    close(fd);
    path_blame(path_with(stem.text, JOURNAL_SUFFIX).text, status);
    stint->stem = strdup(stem.text);
    if (!stint->stem)
        return fail_no_memory();
    sem_init(&stint->stop, 0, 0);
    stint->has_reporter = thread_start_unsignalled(&stint->reporter, renew_reports, profile) == 0;
    return status;
}

accel_status files_end(accel_profile *profile)
{
    struct stint *stint = &profile->stint;
    if (stint->has_reporter) {
        sem_post(&stint->stop);
        pthread_join(stint->reporter, NULL);
    }
    sem_destroy(&stint->stop);
    struct path journal = path_with(stint->stem, JOURNAL_SUFFIX);
    bool is_trimmed = truncate(journal.text, (off_t)journal_bytes(&stint->journal)) == 0;
    (void)is_trimmed; /* the unused part does no harm */
    return save_reports(profile);
}
