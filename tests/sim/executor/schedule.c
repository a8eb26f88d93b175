/* The streams' queues, and the seeded choice of which goes next. */
#include "tests/sim/executor/executor.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SHORTEST_POLL_NS = 20000, LONGEST_POLL_NS = 2000000 };

static struct queue {
    struct operation *first, *last;
    int64_t last_wait; /* when its latest wait ended */
    bool is_held;
} queues[MAX_STREAMS];

static uint32_t busy[MAX_STREAMS], busy_count; /* the streams that have work */
static uint64_t arrivals;
static int64_t last_progress;

void schedule_add(const struct message *message, const void *payload)
{
    struct operation *operation = malloc(sizeof *operation + message->payload_bytes);
    if (!operation)
        violation("the executor is out of memory");
    struct queue *queue = &queues[message->stream];
    *operation = (struct operation){NULL, arrivals++, queue->is_held, *message};
    memcpy(operation->payload, payload, message->payload_bytes);
    if (queue->first) {
        queue->last->next = operation;
    } else {
        queue->first = operation;
        busy[busy_count++] = message->stream;
    }
    queue->last = operation;
    last_progress = message->submitted;
}

void schedule_hold(uint32_t stream, bool is_held)
{
    for (uint32_t i = 0; i < MAX_STREAMS; i++) {
        if (stream != ALL_STREAMS && stream != i)
            continue;
        queues[i].is_held = is_held;
        for (struct operation *each = queues[i].first; each && !is_held; each = each->next)
            each->is_held = false;
    }
}

bool schedule_is_empty(void)
{
    return busy_count == 0;
}

static bool is_oldest_of_its_gpu(const struct operation *operation)
{
    for (uint32_t i = 0; i < busy_count; i++) {
        const struct operation *other = queues[busy[i]].first;
        if (other->message.gpu == operation->message.gpu && other->arrival < operation->arrival)
            return false;
    }
    return true;
}

static void finish_first(uint32_t busy_index)
{
    uint32_t stream = busy[busy_index];
    struct operation *operation = queues[stream].first;
    queues[stream].first = operation->next;
    if (!operation->next)
        busy[busy_index] = busy[--busy_count];
    free(operation);
    __atomic_add_fetch(&board->finished[stream], 1, __ATOMIC_SEQ_CST);
    if (__atomic_exchange_n(&board->sleepers[stream], 0, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &board->finished[stream], FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

/* Nothing announces a store to a word that a stream waits for, so look less and less often. */
static int64_t next_poll(int64_t now)
{
    int64_t pause = SHORTEST_POLL_NS + (now - last_progress) / 8;
    return now + (pause < LONGEST_POLL_NS ? pause : LONGEST_POLL_NS);
}

/* Returns 0 if the queue's first operation is over, or else when to try it again. */
static int64_t try_first(struct queue *queue, int64_t now)
{
    const struct message *message = &queue->first->message;
    if (board->error[message->gpu])
        return 0;
    if (queue->first->is_held || (client.is_serial && !is_oldest_of_its_gpu(queue->first)))
        return NEVER;
    if (message->due > now)
        return message->due;
    race_begin(message->stream_serial,
               message->submitted > queue->last_wait ? message->submitted : queue->last_wait);
    if (!run_operation(queue->first))
        return message->kind == MESSAGE_WAIT_VALUE ? next_poll(now) : NEVER;
    if (message->kind == MESSAGE_WAIT_VALUE || message->kind == MESSAGE_WAIT_STREAM)
        queue->last_wait = now_ns();
    return 0;
}

int64_t schedule_step(void)
{
    int64_t now = now_ns(), next = NEVER;
    uint64_t first = draw(&client.seed);
    for (uint32_t i = 0; i < busy_count; i++) {
        uint32_t index = (uint32_t)((first + i) % busy_count);
        int64_t again = try_first(&queues[busy[index]], now);
        if (again == 0) {
            finish_first(index);
            last_progress = now;
            return busy_count ? 0 : NEVER;
        }
        next = again < next ? again : next;
    }
    return next;
}
