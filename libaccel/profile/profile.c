#include "profile/profile.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/sized.h"
#include "domain/fork.h"
#include "profile/chrome.h"
#include "profile/snapshot.h"
#include "profile/symbols.h"
#include "tensor/hook.h"

enum { DEFAULT_EVENTS = 1 << 16 };

/* The files and the thread are the parent's. What had stopped before the fork stays as it was. */
static void notice_fork(accel_profile *profile)
{
    if (likely(profile->fork_count == hooks_fork_count))
        return;
    profile->fork_count = hooks_fork_count;
    struct stint *stint = &profile->stint;
    if (stint->end_ns)
        return;
    journal_close(&stint->journal);
    free(stint->stem);
    *stint = (struct stint){.begin_ns = hooks_forked_ns};
    accounts_restart(&profile->ledger.accounts);
}

/* Takes the hooks' lock, and begins a new stint if this is a fork's child. */
static void profile_lock(accel_profile *profile)
{
    hooks_lock();
    notice_fork(profile);
}

/* This is in the middle of some other call, which must see nothing of it. */
static COLD void open_journal(accel_profile *profile)
{
    struct stint *stint = &profile->stint;
    struct error_trap last;
    int cancel_state, saved_errno = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    error_save(&last);
    if ((profile->folder ? files_begin(profile)
                         : journal_open(&stint->journal, profile->timeline_events, -1)) != ACCEL_OK)
        error_save(&stint->failure);
    error_restore(&last);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static void on_event(void *state, const accel_hook_event *event)
{
    accel_profile *profile = state;
    notice_fork(profile);
    if (unlikely(profile->stint.events++ == 0))
        open_journal(profile);
    ledger_enter(&profile->ledger, event);
    journal_note(&profile->stint.journal, event, profile->ledger.accounts.live_bytes);
}

static accel_status read_options(accel_profile *profile, const accel_profile_options *options)
{
    accel_profile_options known;
    if (sized_read(&known, sizeof known, options) != ACCEL_OK)
        return error_status();
    if (known.timeline_events > ACCEL_PROFILE_MAX_EVENTS)
        return fail(ACCEL_INVALID_ARGUMENT, "%zu events are more than a timeline's limit of %d",
                    known.timeline_events, ACCEL_PROFILE_MAX_EVENTS);
    profile->timeline_events = known.timeline_events ? known.timeline_events : DEFAULT_EVENTS;
    profile->folder = known.folder ? files_prepare_folder(known.folder) : NULL;
    return known.folder && !profile->folder ? error_status() : ACCEL_OK;
}

accel_profile *profile_start(const accel_profile_options *options)
{
    accel_profile *profile = calloc(1, sizeof *profile);
    if (!profile) {
        (void)fail_no_memory();
        return NULL;
    }
    profile->fork_count = hooks_fork_count;
    profile->stint.begin_ns = clock_now();
    if (read_options(profile, options) == ACCEL_OK)
        profile->hook = hook_add(on_event, profile);
    if (profile->hook)
        return profile;
    free(profile->folder);
    free(profile);
    return NULL;
}

accel_profile *accel_profile_start(const accel_profile_options *options)
{
    return report_pointer(__func__, profile_start(options));
}

static accel_status stop(accel_profile *profile)
{
    profile_lock(profile);
    accel_hook *hook = profile->hook;
    if (hook) {
        hook_remove_locked(hook);
        profile->hook = NULL;
        profile->stint.end_ns = clock_now();
    }
    hooks_unlock();
    if (!hook)
        return ACCEL_OK;
    accel_status status = profile->stint.stem ? files_end(profile) : ACCEL_OK;
    if (profile->stint.failure.status == ACCEL_OK)
        return status;
    error_restore(&profile->stint.failure);
    return error_status();
}

accel_status accel_profile_stop(accel_profile *profile)
{
    return REPORT_IF_NULL(profile) ? error_status() : report(__func__, stop(profile));
}

void accel_profile_free(accel_profile *profile)
{
    if (!profile)
        return;
    struct error_trap last;
    error_save(&last);
    stop(profile);
    error_restore(&last);
    journal_close(&profile->stint.journal);
    ledger_free(&profile->ledger);
    free(profile->stint.stem);
    free(profile->folder);
    free(profile);
}

/* The accounts as they were at one moment. Their rows are in the order of the list. */
struct reading {
    struct account *first;
    size_t count;
    accel_snapshot_row *rows;
    struct gauge *gauges; /* a copy for each row, since a GPU's name can change */
    struct snapshot_facts facts;
};

static bool read_accounts(accel_profile *profile, struct reading *reading)
{
    const struct stint *stint = &profile->stint;
    const struct accounts *accounts = &profile->ledger.accounts;
    size_t count = accounts->by_hash.count;
    *reading = (struct reading){
        accounts->first,
        count,
        calloc(count + 1, sizeof *reading->rows),
        calloc(count + 1, sizeof *reading->gauges),
        {.duration_ns = (stint->end_ns ? stint->end_ns : clock_now()) - stint->begin_ns,
         .lost_events = profile->ledger.lost_events}};
    if (!reading->rows || !reading->gauges)
        return false;
    size_t i = 0;
    for (struct account *account = accounts->first; account; account = account->next, i++) {
        if (account->gauge)
            reading->gauges[i] = *account->gauge;
        reading->rows[i] = account_read(account);
        reading->rows[i].device = reading->gauges[i].name;
    }
    return true;
}

/* A fork waits for this, or its child could inherit one of libdw's or the loader's locks. */
static bool name_sites(const struct reading *reading)
{
    struct symbols symbols = {0};
    accel_snapshot_row *row = reading->rows;
    struct account *account = reading->first;
    fork_forbid();
    for (; account; account = account->next, row++) {
        if (!account->address)
            continue;
        if (!account->place && !(account->place = symbols_find(&symbols, account->address)))
            break;
        row->function = account->place->function;
        row->file = account->place->file;
        row->line = account->place->line;
    }
    symbols_end(&symbols);
    fork_allow();
    return !account;
}

accel_snapshot *profile_snapshot(accel_profile *profile)
{
    struct reading reading;
    profile_lock(profile);
    bool is_read = read_accounts(profile, &reading);
    hooks_unlock();
    accel_snapshot *snapshot = NULL;
    if (is_read && name_sites(&reading))
        snapshot = snapshot_new(reading.rows, reading.count, reading.facts);
    else
        (void)fail_no_memory();
    free(reading.rows);
    free(reading.gauges);
    return snapshot;
}

accel_snapshot *accel_profile_snapshot(accel_profile *profile)
{
    return REPORT_IF_NULL(profile) ? NULL : report_pointer(__func__, profile_snapshot(profile));
}

static accel_status copy_own_journal(void *state, size_t index, struct journal_copy *copy)
{
    (void)index;
    accel_profile *profile = state;
    profile_lock(profile);
    accel_status status = journal_copy(&profile->stint.journal, copy);
    hooks_unlock();
    return status;
}

accel_status accel_profile_save_timeline(accel_profile *profile, const char *path)
{
    if (REPORT_IF_NULL(profile) || REPORT_IF_NULL(path))
        return error_status();
    return report(__func__, chrome_save(path, 1, copy_own_journal, profile));
}
