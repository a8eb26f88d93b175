/* The leaders first send each other a summary, so that all know whether they agree, and how much is
 * to come. For an all-gather each then sends its ranks' values to all. The others cut their bytes
 * into one slice for each host, and take two stages:
 *
 *     deal     Each host gets its slice: from the root, or for an all-reduce from every host, and
 *              then it combines them.
 *     spread   Each host sends its slice to those that lack it.
 *
 * So no host sends or gets more than twice the value, and every element is computed only once. */
#include "collective/exchange.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "collective/combine.h"
#include "collective/parcel.h"
#include "collective/request.h"
#include "collective/slots.h"
#include "tensor/variant.h"

/* A bridge has to be polled. Bytes that are moving need that without a pause, but a host that has
 * not made its call yet may take any time. */
#define EAGER_FOR_SUMMARIES (200 * MICROSECOND)
#define EAGER_FOR_BYTES SECOND
#define LONGEST_NAP MILLISECOND

enum stage { STAGE_SUMMARISE, STAGE_AGREE, STAGE_DEAL, STAGE_SPREAD };

/* Hosts may run different releases. Any change to what leaders send needs a new version. */
enum { EXCHANGE_VERSION = 1 };

struct summary {
    uint64_t version;
    struct accel_shm_request request; /* with the status of the host's part */
    uint64_t parcel_bytes;
    char cause[ACCEL_SHM_GROUP_CAUSE_BYTES];
};

static_assert(sizeof(struct summary) == 576 && offsetof(struct summary, version) == 0,
              "these must never change, so that a mismatch can always be explained");

struct exchange {
    enum stage stage;
    int64_t stage_began;
    const char *trouble;   /* the bridge's first */
    accel_tensor *whole;   /* what is cut into slices */
    accel_tensor *inbox;   /* every host's version of this host's slice */
    struct exchange *next; /* among the abandoned */
    int count;
    struct peer {
        struct summary summary;
        accel_tensor *parcel;
    } peers[];
};

struct exchange *exchange_new(int hosts)
{
    struct exchange *exchange = calloc(1, sizeof *exchange + (size_t)hosts * sizeof(struct peer));
    if (exchange)
        exchange->count = hosts;
    else
        (void)fail_no_memory();
    return exchange;
}

static void release_buffers(struct exchange *exchange)
{
    accel_tensor_release(exchange->whole);
    accel_tensor_release(exchange->inbox);
    exchange->whole = exchange->inbox = NULL;
    for (int host = 0; host < exchange->count; host++) {
        accel_tensor_release(exchange->peers[host].parcel);
        exchange->peers[host].parcel = NULL;
    }
}

void exchange_free(struct exchange *exchange)
{
    if (exchange)
        release_buffers(exchange);
    free(exchange);
}

void exchange_abandon(struct exchange *exchange)
{
    static _Atomic(struct exchange *) abandoned; /* only so that leak checkers find them */
    if (exchange)
        exchange->next = atomic_exchange(&abandoned, exchange);
}

void exchange_end(accel_group *group)
{
    release_buffers(group->hosts->exchange);
    group->hosts->finished = group->calls;
}

struct stretch {
    void *data;
    uint64_t bytes;
};

static struct stretch stretch_of(const accel_tensor *tensor)
{
    return (struct stretch){tensor->data, tensor_bytes(tensor)};
}

static void send_to(const struct hosts *hosts, int host, struct stretch stretch)
{
    if (host != hosts->own && stretch.bytes > 0 && !hosts->exchange->trouble)
        hosts->exchange->trouble = hosts->bridge.send(
            hosts->bridge.state, hosts_rank(hosts, host, 0), stretch.data, stretch.bytes);
}

static void receive_from(const struct hosts *hosts, int host, struct stretch stretch)
{
    if (host != hosts->own && stretch.bytes > 0 && !hosts->exchange->trouble)
        hosts->exchange->trouble = hosts->bridge.receive(
            hosts->bridge.state, hosts_rank(hosts, host, 0), stretch.data, stretch.bytes);
}

/* Each host starts with the one after it, so that not all send to the same one at once. */
static int in_turn(const struct hosts *hosts, int turn)
{
    return (hosts->own + turn) % hosts->count;
}

static struct stretch slice(const struct exchange *exchange, int host)
{
    const uint64_t total = tensor_bytes(exchange->whole), hosts = (uint64_t)exchange->count;
    const uint64_t each = align_up((total + hosts - 1) / hosts, LAYOUT_ALIGNMENT);
    const uint64_t begin = min_u64(each * (uint64_t)host, total);
    return (struct stretch){(char *)exchange->whole->data + begin, min_u64(each, total - begin)};
}

/* The last slice may have any length, and the next place must still be aligned. */
static uint64_t inbox_offset(const struct hosts *hosts, int host)
{
    return align_up(slice(hosts->exchange, hosts->own).bytes, LAYOUT_ALIGNMENT) * (uint64_t)host;
}

/* Where that host's version of this host's slice goes. */
static struct stretch inbox_place(const struct hosts *hosts, int host)
{
    const uint64_t bytes = slice(hosts->exchange, hosts->own).bytes;
    return (struct stretch){(char *)hosts->exchange->inbox->data + inbox_offset(hosts, host),
                            bytes};
}

/* The host of a broadcast's root, or -1. */
static int root_host(const accel_group *group, int *local_rank)
{
    int host = -1;
    if (group->call.request.collective == ACCEL_SHM_BROADCAST)
        hosts_find(group->hosts, (int)group->call.request.argument, &host, local_rank);
    return host;
}

/* What the other hosts need of this one's offers, if anything. */
static accel_status pack_offers(const accel_group *group, struct peer *own)
{
    int root = 0;
    const bool is_gather = group->call.request.collective == ACCEL_SHM_ALL_GATHER;
    if (!is_gather && root_host(group, &root) != group->hosts->own)
        return ACCEL_OK;
    accel_tensor *value =
        is_gather ? slots_list_offers(group) : slot_get(group, offer_slot(group, root));
    own->parcel = value ? parcel_pack(value) : NULL;
    accel_tensor_release(value);
    if (!own->parcel)
        return error_status();
    own->summary.parcel_bytes = tensor_bytes(own->parcel);
    return ACCEL_OK;
}

void exchange_begin(accel_group *group, accel_status outcome)
{
    struct exchange *exchange = group->hosts->exchange;
    struct peer *own = &exchange->peers[group->hosts->own];
    own->summary = (struct summary){.version = EXCHANGE_VERSION, .request = group->call.request};
    own->summary.request.status = outcome == ACCEL_OK ? pack_offers(group, own) : outcome;
    if (own->summary.request.status != ACCEL_OK)
        snprintf(own->summary.cause, sizeof own->summary.cause, "%s", accel_last_error());
    exchange->stage = STAGE_SUMMARISE;
}

static void swap_summaries(const struct hosts *hosts)
{
    struct peer *peers = hosts->exchange->peers;
    for (int turn = 1; turn < hosts->count; turn++) {
        int host = in_turn(hosts, turn);
        receive_from(hosts, host, (struct stretch){&peers[host].summary, sizeof(struct summary)});
        send_to(hosts, host, (struct stretch){&peers[hosts->own].summary, sizeof(struct summary)});
    }
}

static accel_status check_versions(const struct hosts *hosts)
{
    for (int host = 0; host < hosts->count; host++) {
        const uint64_t version = hosts->exchange->peers[host].summary.version;
        if (version != EXCHANGE_VERSION)
            return fail(ACCEL_FAILED_PRECONDITION,
                        "rank %d has version %llu of the messages between hosts, but rank %d has "
                        "version %d; run all hosts from one release",
                        hosts_rank(hosts, host, 0), (unsigned long long)version,
                        hosts_rank(hosts, hosts->own, 0), EXCHANGE_VERSION);
    }
    return ACCEL_OK;
}

static accel_status check_agreement(const struct hosts *hosts)
{
    const struct peer *peers = hosts->exchange->peers;
    if (check_versions(hosts) != ACCEL_OK)
        return error_status();
    for (int host = 0; host < hosts->count; host++) {
        const struct summary *summary = &peers[host].summary;
        if (summary->request.status != ACCEL_OK)
            return fail(summary->request.status, "%.*s", (int)sizeof summary->cause,
                        summary->cause);
        if (request_check(&summary->request, hosts_rank(hosts, host, 0), &peers->summary.request,
                          0) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

static accel_status make_room_for_parcels(const accel_group *group)
{
    for (int host = 0; host < group->hosts->count; host++) {
        struct peer *peer = &group->hosts->exchange->peers[host];
        if (peer->summary.parcel_bytes > 0 && !peer->parcel &&
            !(peer->parcel = byte_tensor_new(group_context(group), peer->summary.parcel_bytes)))
            return error_status();
    }
    return ACCEL_OK;
}

static void swap_parcels(const struct hosts *hosts)
{
    const struct peer *peers = hosts->exchange->peers;
    for (int turn = 1; turn < hosts->count; turn++) {
        int host = in_turn(hosts, turn);
        receive_from(hosts, host, stretch_of(peers[host].parcel));
        send_to(hosts, host, stretch_of(peers[hosts->own].parcel));
    }
}

static accel_status deal_parcel(const struct hosts *hosts, int root)
{
    struct exchange *exchange = hosts->exchange;
    if (!(exchange->whole = tensor_alias(exchange->peers[root].parcel)))
        return error_status();
    receive_from(hosts, root, slice(exchange, hosts->own));
    for (int host = 0; hosts->own == root && host < hosts->count; host++)
        send_to(hosts, host, slice(exchange, host));
    return ACCEL_OK;
}

static accel_status deal_block(const accel_group *group)
{
    const struct hosts *hosts = group->hosts;
    struct exchange *exchange = hosts->exchange;
    if (!(exchange->whole = tensor_alias(group->call.block)))
        return error_status();
    const struct stretch own = slice(exchange, hosts->own);
    if (!(exchange->inbox =
              byte_tensor_new(group_context(group), inbox_offset(hosts, hosts->count))))
        return error_status();
    for (int turn = 1; turn < hosts->count; turn++) {
        int host = in_turn(hosts, turn);
        receive_from(hosts, host, inbox_place(hosts, host));
        send_to(hosts, host, slice(exchange, host));
    }
    memcpy(inbox_place(hosts, hosts->own).data, own.data, own.bytes);
    return ACCEL_OK;
}

static accel_status deal(const accel_group *group)
{
    if (group->call.request.collective == ACCEL_SHM_ALL_REDUCE)
        return deal_block(group);
    if (make_room_for_parcels(group) != ACCEL_OK)
        return error_status();
    if (group->call.request.collective == ACCEL_SHM_BROADCAST)
        return deal_parcel(group->hosts, root_host(group, &(int){0}));
    swap_parcels(group->hosts);
    return ACCEL_OK;
}

static uint64_t own_slice_begin(const struct hosts *hosts)
{
    const struct exchange *exchange = hosts->exchange;
    return (uint64_t)((char *)slice(exchange, hosts->own).data - (char *)exchange->whole->data);
}

static const void *locate_in_inbox(const void *argument, int source, size_t part, int64_t element)
{
    const accel_group *group = argument;
    const struct part *place = &group->call.layout.parts[part];
    const uint64_t offset = place->begin + (uint64_t)element * dtype_size(place->kept);
    return (char *)inbox_place(group->hosts, source).data +
           (offset - own_slice_begin(group->hosts));
}

static void combine_inbox(const accel_group *group)
{
    const struct hosts *hosts = group->hosts;
    const struct combination combination = {.layout = &group->call.layout,
                                            .reduction =
                                                (accel_reduction)group->call.request.argument,
                                            .divisor = group->size,
                                            .sources = hosts->count,
                                            .sources_are_blocks = true,
                                            .locate = locate_in_inbox,
                                            .argument = group};
    const uint64_t begin = own_slice_begin(hosts);
    combine(&combination, hosts->exchange->whole->data, begin,
            begin + slice(hosts->exchange, hosts->own).bytes);
}

static void spread(const accel_group *group)
{
    const struct hosts *hosts = group->hosts;
    if (group->call.request.collective == ACCEL_SHM_ALL_REDUCE)
        combine_inbox(group);
    const int root = root_host(group, &(int){0});
    for (int turn = 1; turn < hosts->count; turn++) {
        int host = in_turn(hosts, turn);
        if (hosts->own != root)
            receive_from(hosts, host, slice(hosts->exchange, host));
        if (host != root)
            send_to(hosts, host, slice(hosts->exchange, hosts->own));
    }
}

/* For an error after which the other hosts would wait in vain. */
static accel_status end_group(const accel_group *group)
{
    group_end(group, group_ending_by(group->rank, error_status()));
    return error_status();
}

static accel_status pause_between_polls(accel_group *group, int64_t deadline)
{
    struct waiter *waiter = &group->waiter;
    const struct exchange *exchange = group->hosts->exchange;
    const int64_t now = clock_now(), waited = now - exchange->stage_began;
    if (now >= deadline)
        return ACCEL_TIMED_OUT;
    const uint32_t interrupts = atomic_load(&waiter->interrupts); /* as in wait_pause() */
    if (atomic_exchange(&waiter->answered, interrupts) != interrupts)
        return ACCEL_INTERRUPTED;
    if (waited < (exchange->stage == STAGE_AGREE ? EAGER_FOR_SUMMARIES : EAGER_FOR_BYTES))
        sched_yield();
    else
        clock_sleep(shorter(waited / 16, LONGEST_NAP));
    return ACCEL_OK;
}

static accel_status await_transfers(accel_group *group, int64_t deadline)
{
    const accel_bridge *bridge = &group->hosts->bridge;
    struct exchange *exchange = group->hosts->exchange;
    for (;;) {
        bool finished = false;
        uint64_t notice = 0;
        if (!exchange->trouble)
            exchange->trouble = bridge->poll(bridge->state, &finished, &notice);
        if (exchange->trouble) {
            error_set(ACCEL_UNAVAILABLE, "the group %s cannot reach its other hosts: %s",
                      group->label.text, exchange->trouble);
            return end_group(group);
        }
        if (hosts_take_notice(group, notice) || (!finished && group_has_ended(group)))
            return group_fail_ended(group);
        accel_status status = finished ? ACCEL_OK : pause_between_polls(group, deadline);
        if (finished || status != ACCEL_OK)
            return status;
    }
}

static bool has_next_stage(const accel_group *group)
{
    const enum stage stage = group->hosts->exchange->stage;
    switch (group->call.request.collective) {
    case ACCEL_SHM_BARRIER:
        return stage < STAGE_AGREE;
    case ACCEL_SHM_ALL_GATHER:
        return stage < STAGE_DEAL;
    default:
        return stage < STAGE_SPREAD;
    }
}

static accel_status start_next_stage(const accel_group *group)
{
    struct exchange *exchange = group->hosts->exchange;
    exchange->stage++;
    if (exchange->stage == STAGE_AGREE)
        swap_summaries(group->hosts);
    else if (exchange->stage == STAGE_SPREAD)
        spread(group);
    else if (deal(group) != ACCEL_OK)
        return end_group(group);
    exchange->stage_began = clock_now();
    return ACCEL_OK;
}

accel_status exchange_continue(accel_group *group, int64_t deadline, accel_status *outcome)
{
    const struct exchange *exchange = group->hosts->exchange;
    accel_status status = exchange->stage == STAGE_SUMMARISE ? start_next_stage(group) : ACCEL_OK;
    while (status == ACCEL_OK && (status = await_transfers(group, deadline)) == ACCEL_OK) {
        *outcome = exchange->stage == STAGE_AGREE ? check_agreement(group->hosts) : ACCEL_OK;
        if (*outcome != ACCEL_OK || !has_next_stage(group))
            break;
        status = start_next_stage(group);
    }
    return status;
}

/* Stores a new handle on each of that host's values at its rank. */
static accel_status place_values(const accel_group *group, int host, accel_tensor **values)
{
    const struct hosts *hosts = group->hosts;
    accel_tensor *list = host == hosts->own ? slots_list_offers(group)
                                            : parcel_unpack(hosts->exchange->peers[host].parcel);
    const int size = hosts_size(hosts, host);
    accel_status status = list ? variant_check_index(list, (size_t)size - 1) : error_status();
    for (int i = 0; status == ACCEL_OK && i < size; i++)
        if (!(values[hosts_rank(hosts, host, i)] = variant_item(list, (size_t)i)))
            status = error_status();
    accel_tensor_release(list);
    return status;
}

static accel_tensor *list_all_values(const accel_group *group)
{
    accel_tensor **values = calloc((size_t)group->size, sizeof(accel_tensor *));
    accel_status status = values ? ACCEL_OK : fail_no_memory();
    for (int host = 0; status == ACCEL_OK && host < group->hosts->count; host++)
        status = place_values(group, host, values);
    accel_tensor *list = status == ACCEL_OK
                             ? variant_new(group_context(group), (size_t)group->size, NULL, values)
                             : NULL;
    for (int rank = 0; values && rank < group->size; rank++)
        accel_tensor_release(values[rank]);
    free(values);
    return list;
}

accel_tensor *exchange_result(const accel_group *group)
{
    int root = 0;
    const int host = root_host(group, &root);
    if (host < 0)
        return list_all_values(group);
    return host == group->hosts->own ? slot_get(group, offer_slot(group, root))
                                     : parcel_unpack(group->hosts->exchange->whole);
}
