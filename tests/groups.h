/* Ranks as threads, on one host or on several that a bridge in memory joins. Each host is a domain
 * of its own, and the first is `context`'s. */
#ifndef TESTS_GROUPS_H
#define TESTS_GROUPS_H

#include <accel/private/bridge.h>
#include <pthread.h>
#include <stdlib.h>

#include "tests/support/members.h"

enum { MOST_RANKS = 16, MOST_HOSTS = 4, MOST_TRANSFERS = 8 };

/* What one leader has started with another. As with MPI, a send lasts until it is received. */
struct wire {
    struct transfer {
        void *data;
        size_t bytes;
    } sends[MOST_TRANSFERS], receives[MOST_TRANSFERS];
    unsigned sent, awaited, done;
    uint64_t notice;
    unsigned char skew; /* is added to the first byte of each transfer */
};

struct rank {
    int index, size, host;
    accel_context *context;
    const accel_device *cpu;
    accel_group *group;
    void (*body)(struct rank *rank);
    const char *trouble; /* what its bridge fails with */
    pthread_t thread;
};

static pthread_mutex_t wires_lock = PTHREAD_MUTEX_INITIALIZER;
static struct wire wires[MOST_RANKS][MOST_RANKS]; /* by sender, then receiver */

static const char *wire_send(void *state, int leader, const void *data, size_t bytes)
{
    struct wire *wire = &wires[((struct rank *)state)->index][leader];
    pthread_mutex_lock(&wires_lock);
    wire->sends[wire->sent++ % MOST_TRANSFERS] = (struct transfer){(void *)data, bytes};
    pthread_mutex_unlock(&wires_lock);
    return NULL;
}

static const char *wire_receive(void *state, int leader, void *data, size_t bytes)
{
    struct wire *wire = &wires[leader][((struct rank *)state)->index];
    pthread_mutex_lock(&wires_lock);
    wire->receives[wire->awaited++ % MOST_TRANSFERS] = (struct transfer){data, bytes};
    pthread_mutex_unlock(&wires_lock);
    return NULL;
}

static void wire_deliver(struct wire *wire)
{
    for (; wire->done < wire->sent && wire->done < wire->awaited; wire->done++) {
        const struct transfer from = wire->sends[wire->done % MOST_TRANSFERS];
        const struct transfer to = wire->receives[wire->done % MOST_TRANSFERS];
        require(from.bytes == to.bytes && from.bytes > 0);
        memcpy(to.data, from.data, to.bytes);
        *(unsigned char *)to.data += wire->skew;
    }
}

static const char *wire_poll(void *state, bool *finished, uint64_t *notice)
{
    const struct rank *rank = state;
    *finished = true;
    pthread_mutex_lock(&wires_lock);
    for (int other = 0; other < rank->size; other++) {
        struct wire *out = &wires[rank->index][other], *in = &wires[other][rank->index];
        wire_deliver(out);
        wire_deliver(in);
        *finished &= out->done >= out->sent && in->done >= in->awaited;
        if (!*notice) {
            *notice = in->notice;
            in->notice = 0;
        }
    }
    pthread_mutex_unlock(&wires_lock);
    return rank->trouble;
}

static void wire_notify(void *state, int leader, uint64_t notice)
{
    pthread_mutex_lock(&wires_lock);
    wires[((struct rank *)state)->index][leader].notice = notice;
    pthread_mutex_unlock(&wires_lock);
}

static bool wire_close(void *state)
{
    const struct rank *rank = state;
    pthread_mutex_lock(&wires_lock);
    for (int other = 0; other < rank->size; other++) {
        wires[rank->index][other].sent = wires[rank->index][other].done;
        wires[other][rank->index].awaited = wires[other][rank->index].done;
    }
    pthread_mutex_unlock(&wires_lock);
    return true;
}

static void *run_rank(void *argument)
{
    struct rank *rank = argument;
    rank->body(rank);
    accel_group_close(rank->group);
    return NULL;
}

static accel_group *open_rank(struct rank *rank, const uint64_t *domain_ids, bool is_bridged)
{
    const accel_bridge bridge = {sizeof bridge, rank,        wire_send, wire_receive,
                                 wire_poll,     wire_notify, wire_close};
    return is_bridged ? accel_group_open_bridged(rank->context, "ranks", rank->index, rank->size,
                                                 domain_ids, &bridge)
                      : accel_group_open(rank->context, "ranks", rank->index, rank->size);
}

/* Runs the body in one rank for each digit, which is its host. A body uses require(), and may close
 * its group if it leaves NULL there. */
static void run_ranks(const char *hosts, void (*body)(struct rank *rank))
{
    struct rank ranks[MOST_RANKS];
    uint64_t domain_ids[MOST_RANKS];
    accel_context *contexts[MOST_HOSTS] = {context};
    const int size = (int)strlen(hosts);
    memset(wires, 0, sizeof wires);
    for (int i = 0; i < size; i++) {
        const int host = hosts[i] - '0';
        if (!contexts[host])
            require((contexts[host] = accel_context_open(NULL, NULL)));
        ranks[i] = (struct rank){
            i, size, host, contexts[host], accel_device_at(contexts[host], 0), .body = body};
        domain_ids[i] = accel_context_domain_id(contexts[host]);
    }
    for (int i = 0; i < size; i++)
        require((ranks[i].group = open_rank(&ranks[i], domain_ids, hosts[strspn(hosts, "0")])));
    for (int i = 0; i < size; i++)
        require(pthread_create(&ranks[i].thread, NULL, run_rank, &ranks[i]) == 0);
    for (int i = 0; i < size; i++)
        pthread_join(ranks[i].thread, NULL);
    for (int host = 1; host < MOST_HOSTS; host++) {
        require(!contexts[host] || stats_of(contexts[host]).tensors == 0);
        accel_context_close(contexts[host]);
    }
}

#endif
