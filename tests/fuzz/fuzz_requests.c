/* Any sequence of requests from a few clients, who may hang up or die at any point, as may the
 * daemon. Nobody writes the memory, so once they have all gone the domain must be empty. */
#include <string.h>

#include "tests/fuzz/rig.h"

enum action {
    CALL,
    BEGIN,
    MISSHAPEN,
    FINISH,
    HANG_UP,
    KILL,
    TICK,
    REPLACE_DAEMON,
    ATTACH,
    LET_GO,
    CALL_HOLDING,
    ACTIONS
};

/* Far shorter than a request, so that most mutations land on a field that matters. */
struct step {
    uint8_t action;
    uint8_t client;
    uint8_t type;
    uint8_t filler; /* for the rest of the request */
    uint32_t body[7];
};

static struct accel_msg_request request_of(const struct step *step)
{
    struct accel_msg_request request = rig_request(step->type);
    memset(&request.open, step->filler, sizeof request.open);
    memcpy(&request.open, step->body, sizeof step->body);
    return request;
}

/* The step's bytes are also the start of the message, and give its length. */
static void send_misshapen(struct rig *rig, struct client *client, const struct step *step)
{
    struct accel_msg_request request = request_of(step);
    memcpy(&request, step->body, sizeof step->body);
    rig_begin(rig, client, request, 1 + step->body[6] % (2 * sizeof request));
}

/* To the segment whose number the step has, as a member that gives it to its driver. */
static void attach(const struct rig *rig, const struct client *client, const struct step *step)
{
    const struct heap *heap = &rig->service.domain->heap;
    if (ids_has(&heap->ids, step->body[0]))
        segment_attach(client->memory, heap->segments[step->body[0]].offset,
                       heap->segments[step->body[0]].bytes);
}

/* Holds the record that the step's first word names during the call, as an exporter does. */
static void call_holding(struct rig *rig, struct client *client, const struct step *step)
{
    struct actor *actor = &rig->service.domain->store.actor;
    uint32_t index = step->body[0];
    uint64_t free_state = 0;
    rig_finish(rig, client);
    if (step->type != ACCEL_MSG_EXPORT || !record_exists(actor->region, index) ||
        !atomic_compare_exchange_strong(&record_at(actor->region, index)->state, &free_state,
                                        ACCEL_SHM_USED | 1))
        return;
    rig_call(rig, client, request_of(step));
    record_decrement(actor, 0, index);
}

static void take_step(struct rig *rig, const struct step *step)
{
    struct client *client = &rig->clients[step->client % RIG_CLIENTS];
    enum action action = step->action % ACTIONS;
    if (action <= FINISH)
        rig_finish(rig, client);
    if (action == CALL)
        rig_call(rig, client, request_of(step));
    else if (action == BEGIN)
        rig_begin(rig, client, request_of(step), sizeof(struct accel_msg_request));
    else if (action == MISSHAPEN)
        send_misshapen(rig, client, step);
    else if (action == HANG_UP)
        rig_hang_up(rig, client);
    else if (action == KILL)
        rig_kill(rig, client);
    else if (action == TICK)
        rig_tick(rig);
    else if (action == REPLACE_DAEMON)
        insist(rig_replace_daemon(rig));
    else if (action == ATTACH)
        attach(rig, client, step);
    else if (action == LET_GO)
        segment_let_go(client->memory, 0, window_offset(ACCEL_SHM_MAX_WINDOWS));
    else if (action == CALL_HOLDING)
        call_holding(rig, client, step);
    insist(rig->service.domain->heap.reserved_bytes <= RIG_QUOTA_BYTES);
}

static void insist_nothing_is_left(struct rig *rig)
{
    enum { SWEEPS_TO_EMPTY = 8 };
    struct accel_msg_stats stats;
    for (size_t i = 0; i < RIG_CLIENTS; i++)
        rig_kill(rig, &rig->clients[i]);
    for (int i = 0; i < SWEEPS_TO_EMPTY; i++)
        rig_tick(rig);
    domain_stats(rig->service.domain, &stats);
    insist(stats.members == 0 && stats.channels == 0 && stats.variables == 0);
    insist(rig->service.domain->names.subscriptions == 0);
    insist(stats.bytes_used == 0 && stats.bytes_reserved == 0 && stats.exports == 0);
    insist(stats.bytes_locked == 0 && stats.bytes_pinned == 0);
    insist(stats.gpu_bytes_used == 0 && stats.gpu_bytes_reserved == 0);
    insist(rig->service.domain->heap.windows.count == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rig rig;
    struct step step;
    rig_open(&rig);
    for (size_t at = 0; at + sizeof step <= size && !rig.service.is_stopping; at += sizeof step) {
        memcpy(&step, data + at, sizeof step);
        take_step(&rig, &step);
    }
    insist_nothing_is_left(&rig);
    rig_close(&rig);
    return 0;
}

/* Each has a member that is attached to a GPU segment and to one of the host's, one more step, and
 * what a member does with such segments. */
static void make_gpu_seeds(void)
{
    enum {
        GPU = ACCEL_SHM_POOL_GPU,
        FIRST_RECORD = ACCEL_SHM_SHELF_SLABS * ACCEL_SHM_SLAB_RECORDS
    };
    static const struct step middles[] = {
        {CALL, 0, ACCEL_MSG_GROW, 0, {64 << 20, 0, GPU}},
        {CALL, 0, ACCEL_MSG_GROW, 0, {1 << 30, 0, GPU, 0, 1 << 30}},
        {CALL, 0, ACCEL_MSG_RESERVE, 0, {1, 0, GPU, 0, 2 << 20}},
        {CALL, 0, ACCEL_MSG_RESERVE, 0, {RIG_QUOTA_BYTES, 0, ACCEL_SHM_POOL_HOST}},
        {CALL, 0, ACCEL_MSG_QUARANTINE, 0, {FIRST_RECORD}},
        {CALL, 0, ACCEL_MSG_QUARANTINE, 0, {2 * FIRST_RECORD}},
        {CALL, 0, ACCEL_MSG_UNRESERVE, 0, {0}},
        {LET_GO, 0, 0, 0, {0}},
        {KILL, 0, 0, 0, {0}},
        {REPLACE_DAEMON, 0, 0, 0, {0}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(middles); i++) {
        const struct step seed[] = {
            {CALL, 0, ACCEL_MSG_JOIN, 0, {0}},
            {CALL, 0, ACCEL_MSG_GPU, 0, {7}},
            {CALL, 0, ACCEL_MSG_GROW, 0, {100, 0, GPU, 0, 8 << 20}},
            {CALL, 0, ACCEL_MSG_GROW, 0, {100, 0, ACCEL_SHM_POOL_HOST}},
            {ATTACH, 0, 0, 0, {0}},
            {ATTACH, 0, 0, 0, {1}},
            middles[i],
            {CALL, 0, ACCEL_MSG_RESUME, 0, {1}},
            {CALL, 0, ACCEL_MSG_FETCH, 0, {0}},
            {CALL, 0, ACCEL_MSG_RESTORE, 0, {0}},
            {TICK, 0, 0, 0, {0}},
            {CALL, 0, ACCEL_MSG_RECALL, 0, {0, 0, GPU}},
        };
        save_seed(seed, sizeof seed);
    }
}

/* An export of a whole block, and of one in each kind of memory that must be refused. */
static void make_export_seeds(void)
{
    enum { FIRST_RECORD = ACCEL_SHM_SHELF_SLABS * ACCEL_SHM_SLAB_RECORDS, BYTES = 16 << 10 };
    static const struct step growths[] = {
        {CALL, 0, ACCEL_MSG_GROW, 0, {BYTES, 0, ACCEL_SHM_POOL_HOST}},
        {CALL, 0, ACCEL_MSG_GROW, 0, {BYTES, 0, ACCEL_SHM_CONTROL_POOL}},
        {CALL, 0, ACCEL_MSG_GROW, 0, {BYTES, 0, ACCEL_SHM_POOL_GPU, 0, 8 << 20}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(growths); i++) {
        const struct step seed[] = {
            {CALL, 0, ACCEL_MSG_JOIN, 0, {0}},
            {CALL, 0, ACCEL_MSG_GPU, 0, {7}},
            growths[i],
            {CALL_HOLDING, 0, ACCEL_MSG_EXPORT, 0, {FIRST_RECORD, 1, 0, 0, BYTES}},
            {CALL, 0, ACCEL_MSG_EXPORT, 0, {FIRST_RECORD, 0, 0, 0, BYTES}},
            {CALL, 0, ACCEL_MSG_COLLECT, 0, {0}},
        };
        save_seed(seed, sizeof seed);
    }
}

/* Two subscribers, of which something befalls the first, and a third that may take its ring. */
static void make_broadcast_seeds(void)
{
    enum { FEED = ACCEL_SHM_BROADCAST_CHANNEL, SUBSCRIPTION = ACCEL_SHM_SUBSCRIPTION };
    static const struct step middles[] = {
        {CALL, 0, ACCEL_MSG_CLOSE, 0, {1}},
        {CALL, 0, ACCEL_MSG_CLOSE, 0, {2}},
        {CALL, 0, ACCEL_MSG_OPEN, 0, {3, FEED, 1, 0, 0, 1, 'b'}},
        {CALL, 2, ACCEL_MSG_REMOVE, 0, {[6] = 'b'}},
        {KILL, 0, 0, 0, {0}},
        {REPLACE_DAEMON, 0, 0, 0, {0}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(middles); i++) {
        const struct step seed[] = {
            {CALL, 0, ACCEL_MSG_JOIN, 0, {0}},
            {CALL, 1, ACCEL_MSG_JOIN, 0, {0}},
            {CALL, 0, ACCEL_MSG_OPEN, 0, {1, FEED, 1, 4, 0, 0, 'b'}},
            {CALL, 0, ACCEL_MSG_OPEN, 0, {2, SUBSCRIPTION, 2, 0, 2, 0, 'b'}},
            {BEGIN, 1, ACCEL_MSG_OPEN, 0, {1, SUBSCRIPTION, 2, 0, 0, 0, 'b'}},
            {CALL, 0, ACCEL_MSG_FIFO, 0, {2}},
            middles[i],
            {CALL, 1, ACCEL_MSG_RESUME, 0, {2}},
            {CALL, 1, ACCEL_MSG_OPEN, 0, {2, SUBSCRIPTION, 2, 0, 1, 0, 'b'}},
            {CALL, 1, ACCEL_MSG_LIST, 0, {0}},
            {CALL, 1, ACCEL_MSG_LIST, 0, {1}},
        };
        save_seed(seed, sizeof seed);
    }
}

/* Each seed has two members with a name open, one more step, and what must still work afterwards.
 */
void make_seeds(void)
{
    enum { BOTH_ROLES = 3, CELLS = ACCEL_SHM_CONTROL_POOL | ACCEL_SHM_BUCKET_CELLS };
    static const struct step middles[] = {
        {CALL, 0, ACCEL_MSG_PAGE, 0, {ACCEL_SHM_OWNER_CELLS}},
        {CALL, 0, ACCEL_MSG_GROW, 0, {100, 0, ACCEL_SHM_POOL_HOST}},
        {CALL, 0, ACCEL_MSG_GROW, 0, {100, 0, CELLS}},
        {BEGIN, 0, ACCEL_MSG_GROW, 0, {9 << 20, 0, ACCEL_SHM_POOL_HOST | ACCEL_SHM_POOL_STRICT}},
        {BEGIN, 0, ACCEL_MSG_RESERVE, 0, {1, 0, ACCEL_SHM_POOL_HOST | ACCEL_SHM_POOL_MUST_LOCK}},
        {CALL, 0, ACCEL_MSG_OPEN, 0, {2, ACCEL_SHM_CHANNEL, BOTH_ROLES, 4, 2, 1, 'c'}},
        {BEGIN, 0, ACCEL_MSG_OPEN, 0, {2, ACCEL_SHM_CHANNEL, 1, 0, 0, 0, 'c'}},
        {CALL, 0, ACCEL_MSG_OPEN, 0, {2, ACCEL_SHM_GROUP, 1 << 8 | 2, 3, 0, 0, 'g'}},
        {CALL, 0, ACCEL_MSG_CLOSE, 0, {1}},
        {CALL, 0, ACCEL_MSG_LEAVE, 0, {0}},
        {CALL, 2, ACCEL_MSG_JOIN, 0, {0, 0, 0, 0, 1}},
        {CALL, 2, ACCEL_MSG_REMOVE, 0, {[6] = 'v'}},
        {CALL, 2, ACCEL_MSG_STATS, 0, {0}},
        {CALL, 2, ACCEL_MSG_STOP, 0, {0}},
        {MISSHAPEN,
         2,
         0,
         0,
         {ACCEL_MSG_MAGIC, ACCEL_MSG_VERSION | ACCEL_SHM_VERSION << 16, [6] = 9}},
        {HANG_UP, 0, 0, 0, {0}},
        {KILL, 0, 0, 0, {0}},
        {REPLACE_DAEMON, 0, 0, 0, {0}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(middles); i++) {
        const struct step seed[] = {
            {CALL, 0, ACCEL_MSG_JOIN, 0, {0}},
            {CALL, 1, ACCEL_MSG_JOIN, 0, {0}},
            {CALL, 0, ACCEL_MSG_OPEN, 0, {1, ACCEL_SHM_VARIABLE, 2, 0, 0, 0, 'v'}},
            middles[i],
            {TICK, 0, 0, 0, {0}},
            {CALL, 0, ACCEL_MSG_RESUME, 0, {1}},
            {CALL, 0, ACCEL_MSG_FIFO, 0, {2}},
            {CALL, 1, ACCEL_MSG_LIST, 0, {0}},
            {CALL, 1, ACCEL_MSG_CHECK, 0, {0}},
        };
        save_seed(seed, sizeof seed);
    }
    make_gpu_seeds();
    make_export_seeds();
    make_broadcast_seeds();
}
