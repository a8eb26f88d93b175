#include "tests/crash/trial.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/crash/audience.h"
#include "tests/crash/nursery.h"
#include "tests/crash/oversight.h"

enum { LONGEST_REPRIEVE = 96 }; /* instructions, for FATE_KILLED_LATER */

struct trial {
    struct series *series;
    struct accel_msg_stats baseline;
    uint64_t first_ticket;
    pid_t member; /* 0 once it has been killed */
    struct tracee victim;
};

static bool is_of_daemon(const struct series *series)
{
    return series->scenario->daemon_mark != MARK_NONE;
}

static const struct counterpart *counterpart_of(const struct series *series)
{
    return series->scenario->operation->counterpart;
}

static void kill_member(struct trial *trial)
{
    kill_and_reap(trial->member);
    trial->member = 0;
}

static void run_unrelated(void *operation)
{
    join_domain();
    stage_attach();
    operation_run(operation);
    finish_streams();
}

static void start_member(struct trial *trial, struct series *series)
{
    finish_streams();
    *trial = (struct trial){series, domain_usage(), ledger_last_ticket(), .member = 0};
    stage_open();
    if (series->scenario->operation->has_audience)
        audience_open();
    if (counterpart_of(series))
        counterpart_of(series)->begin();
    mark_arm(MARK_OPERATION);
    void *operation = (void *)series->scenario->operation;
    trial->member =
        on_gpu ? nursery_start(run_unrelated, operation) : child_start(operation_run, operation);
    tracee_catch(&trial->victim);
    if (series->scenario->operation->listener)
        listener_start(series->scenario->operation->listener);
}

static void turn_to_daemon(struct trial *trial)
{
    const struct scenario *scenario = trial->series->scenario;
    const struct path *path = &trial->series->member_path;
    if (scenario->cue != CUE_OPERATION)
        require(tracee_run_to(&trial->victim, path, path->length / 2));
    pid_t daemon = (pid_t)domain_usage().daemon_pid;
    mark_arm(scenario->daemon_mark);
    if (scenario->cue == CUE_OPERATION)
        tracee_release(&trial->victim);
    if (scenario->cue == CUE_BOTH_DEATHS)
        kill_and_reap(daemon);
    if (scenario->cue != CUE_OPERATION)
        kill_member(trial);
    tracee_catch(&trial->victim);
}

static void start(struct trial *trial, struct series *series)
{
    start_member(trial, series);
    if (is_of_daemon(series))
        turn_to_daemon(trial);
}

static void kill_victim(struct trial *trial)
{
    if (trial->victim.pid == trial->member)
        kill_member(trial);
    else
        kill_and_reap(trial->victim.pid);
}

static void await_departures(struct trial *trial)
{
    int status;
    if (trial->member)
        require(waitpid(trial->member, &status, 0) == trial->member && status == 0);
    await(domain_usage().members == 1);
    if (trial->series->scenario->operation->listener)
        listener_join();
}

static bool is_at_baseline(const struct trial *trial)
{
    finish_streams();
    struct accel_msg_stats now = domain_usage();
    return now.tensors == trial->baseline.tensors && now.bytes_used == trial->baseline.bytes_used &&
           now.gpu_bytes_used == trial->baseline.gpu_bytes_used &&
           now.channels + now.variables == 0;
}

static void check_deliveries(const struct trial *trial, uint64_t dropped)
{
    uint64_t missing = ledger_unclaimed(trial->first_ticket, PARCEL_MESSAGE) +
                       ledger_unclaimed(trial->first_ticket, PARCEL_DROPPABLE);
    uint64_t may_lose = trial->member ? 0 : trial->series->scenario->operation->may_lose;
    require(missing >= dropped && missing - dropped <= may_lose);
}

/* A check would set off the repair that is on trial here, so usage is looked at first. */
static void finish(struct trial *trial, bool checks_while_holding)
{
    await_departures(trial);
    peer_work(false, 0);
    if (counterpart_of(trial->series))
        counterpart_of(trial->series)->end(!trial->member);
    if (checks_while_holding)
        domain_check_counts();
    if (trial->series->scenario->operation->has_audience)
        audience_close(!trial->member);
    uint64_t dropped = accel_channel_dropped(stage.latest);
    stage_close();
    check_deliveries(trial, dropped);
    if (trial->series->expects_leaks && !is_at_baseline(trial)) {
        trial->series->leaks++;
        domain_check_counts(); /* clears the leak for the next trial */
    }
    await(is_at_baseline(trial));
    require(domain_check_counts() == 0);
    reap_orphans();
}

static void *allocate_rare_size(void *holding)
{
    *(struct holding *)holding = holding_of(payload_new(ledger_ticket(), RARE_WORDS));
    return NULL;
}

/* Competes with a stopped daemon for a slab that it may be retiring or carving. That can mean
 * waiting for the daemon, so it takes a thread. True if the thread has yet to be joined. */
static bool start_rival(pthread_t *rival, struct holding *holding)
{
    require(pthread_create(rival, NULL, allocate_rare_size, holding) == 0);
    int64_t deadline = monotonic_ns() + MILLISECONDS / 2;
    struct timespec until = {deadline / SECONDS, deadline % SECONDS};
    return pthread_clockjoin_np(*rival, NULL, CLOCK_MONOTONIC, &until) != 0;
}

static void overtake(struct trial *trial, enum fate fate)
{
    struct series *series = trial->series;
    pthread_t rival;
    struct holding rare = {0};
    bool has_rival = is_of_daemon(series) && start_rival(&rival, &rare);
    const struct operation *operation = series->scenario->operation;
    size_t leaves_queued = operation->is_overtaken ? QUEUE_CAPACITY : 1;
    if (operation->has_audience)
        audience_work(leaves_queued, !is_of_daemon(series));
    /* Letting go of the value can leave a member its last holder. Keeping it moves a reference
     * under a recount, or leaves a survivor on a count that a death has spoilt. */
    peer_work(fate == FATE_KILLED_LATER || is_of_daemon(series), leaves_queued);
    if (counterpart_of(series))
        counterpart_of(series)->meanwhile();
    if (!is_of_daemon(series))
        domain_check_counts(); /* a recount must leave alone what the victim is in the middle of */

    if (fate == FATE_RESUMED) {
        tracee_release(&trial->victim);
    } else {
        tracee_advance(&trial->victim, random_below(&series->random, LONGEST_REPRIEVE));
        kill_victim(trial);
    }
    require(!has_rival || pthread_join(rival, NULL) == 0);
    holding_release(&rare);
}

bool trial_run(struct series *series, size_t step, enum fate fate)
{
    struct trial trial;
    start(&trial, series);
    const struct path *path = is_of_daemon(series) ? &series->daemon_path : &series->member_path;
    bool arrived = tracee_run_to(&trial.victim, path, step);
    if (fate == FATE_KILLED)
        kill_victim(&trial);
    else
        overtake(&trial, fate);
    finish(&trial, fate != FATE_KILLED);
    return arrived;
}

static struct path record(struct series *series, void (*begin)(struct trial *, struct series *))
{
    struct trial trial;
    begin(&trial, series);
    struct path path = tracee_record(&trial.victim);
    tracee_release(&trial.victim);
    finish(&trial, true);
    return path;
}

const struct path *series_begin(struct series *series)
{
    adopt_orphans();
    marks_open();
    stage_build();
    if (series->scenario->cue != CUE_OPERATION)
        series->member_path = record(series, start_member);
    /* The first trial grows the domain's tables, and so takes a path that no later one does. */
    trial_run(series, 0, FATE_KILLED);
    struct path *path = is_of_daemon(series) ? &series->daemon_path : &series->member_path;
    *path = record(series, start);
    return path;
}
