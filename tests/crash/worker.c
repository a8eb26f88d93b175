#include "tests/crash/worker.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/crash/oversight.h"

enum {
    CHANNELS = 4,
    DROPPING_CHANNEL = 0,
    VARIABLES = 4, /* the even ones hold variants */
    HAND = 12,
    MOST_ITEMS = 4,
    MOST_WEIGHT = 24,
    ERRAND_OPERATIONS = 60, /* what a thread or a child does before it ends */
};

#if defined(__SANITIZE_THREAD__)
#define HAS_THREAD_SANITIZER true
#elif defined(__has_feature)
#define HAS_THREAD_SANITIZER __has_feature(thread_sanitizer)
#else
#define HAS_THREAD_SANITIZER false
#endif

static struct worker *self;
static accel_channel *channels[CHANNELS];
static accel_variable *variables[VARIABLES];
static accel_variable *counter;

/* One thread's state. */
struct hand {
    uint64_t random;
    struct holding held[HAND];
    uint64_t versions[VARIABLES]; /* the latest that it has seen */
};

static uint64_t roll(struct hand *hand, uint64_t sides)
{
    return random_below(&hand->random, sides);
}

static void tally(_Atomic uint64_t *count, uint64_t more)
{
    atomic_fetch_add_explicit(count, more, memory_order_relaxed);
}

/* From one word to 4 MiB, and mostly small. */
static accel_tensor *any_payload(struct hand *hand, uint64_t id)
{
    uint64_t doublings = roll(hand, 200) == 0 ? roll(hand, 20) : roll(hand, 10);
    return payload_new(id, 1 + (int64_t)roll(hand, (uint64_t)1 << doublings));
}

static void keep(struct hand *hand, accel_tensor *tensor)
{
    struct holding *place = &hand->held[roll(hand, HAND)];
    holding_release(place);
    *place = holding_of(tensor);
}

/* How many tensors a digest visits. */
static size_t weight_of(const accel_tensor *tensor)
{
    size_t weight = 1;
    bool is_variant = accel_tensor_dtype(tensor) == ACCEL_VARIANT;
    for (size_t i = 0; is_variant && i < accel_variant_count(tensor); i++) {
        accel_tensor *item = accel_variant_at(tensor, i);
        require(item);
        weight += weight_of(item);
        accel_tensor_release(item);
    }
    return weight;
}

/* A place in the hand that has a tensor, which is light enough to be nested once more. */
static struct holding *pick(struct hand *hand)
{
    struct holding *place = &hand->held[roll(hand, HAND)];
    if (!place->tensor || weight_of(place->tensor) > MOST_WEIGHT) {
        holding_release(place);
        *place = holding_of(any_payload(hand, ledger_other_id(random_next(&hand->random))));
    }
    return place;
}

static accel_tensor *any_view(struct hand *hand, accel_tensor *vector)
{
    uint64_t words = (uint64_t)accel_tensor_elements(vector);
    return payload_view(vector, (int64_t)roll(hand, words), 1 + (int64_t)roll(hand, 3));
}

/* A list or dict of `first`, which it releases, and some of what is in the hand. */
static accel_tensor *any_variant(struct hand *hand, accel_tensor *first)
{
    static const char *const keys[MOST_ITEMS] = {"first", "b", "third", "a longer key"};
    accel_tensor *items[MOST_ITEMS] = {first};
    size_t count = 1 + roll(hand, MOST_ITEMS);
    for (size_t i = 1; i < count; i++)
        items[i] = accel_tensor_share(pick(hand)->tensor);
    accel_tensor *variant = roll(hand, 2) ? accel_variant_list(context, count, items)
                                          : accel_variant_dict(context, count, keys, items);
    require(variant);
    for (size_t i = 0; i < count; i++)
        accel_tensor_release(items[i]);
    return variant;
}

static accel_tensor *any_parcel(struct hand *hand, enum parcel kind, bool is_variant)
{
    accel_tensor *parcel = any_payload(hand, ledger_ticket());
    if (roll(hand, 3) == 0) {
        accel_tensor *whole = parcel;
        parcel = any_view(hand, whole);
        accel_tensor_release(whole);
    }
    if (is_variant)
        parcel = any_variant(hand, parcel);
    ledger_enter(parcel, kind);
    return parcel;
}

static enum parcel kind_in(size_t channel)
{
    return channel == DROPPING_CHANNEL ? PARCEL_DROPPABLE : PARCEL_MESSAGE;
}

static int64_t any_timeout(struct hand *hand)
{
    return roll(hand, 16) == 0 ? MILLISECONDS / 4 : 0;
}

static void allocate(struct hand *hand)
{
    keep(hand, any_payload(hand, ledger_other_id(random_next(&hand->random))));
}

static void release(struct hand *hand)
{
    holding_release(&hand->held[roll(hand, HAND)]);
}

static void take_part(struct hand *hand)
{
    accel_tensor *whole = pick(hand)->tensor;
    if (accel_tensor_dtype(whole) == ACCEL_VARIANT)
        keep(hand, accel_variant_at(whole, roll(hand, accel_variant_count(whole))));
    else
        keep(hand, any_view(hand, whole));
}

static void build_variant(struct hand *hand)
{
    keep(hand, any_variant(hand, accel_tensor_share(pick(hand)->tensor)));
}

/* Whoever else holds the tensor, in any process, will notice if it was changed in place. */
static void change(struct hand *hand)
{
    accel_tensor *item = accel_tensor_share(pick(hand)->tensor);
    struct holding *place = pick(hand);
    accel_tensor *tensor = place->tensor;
    require(payload_digest(tensor) == place->digest);
    if (accel_tensor_dtype(tensor) == ACCEL_VARIANT)
        require(accel_variant_set_at(tensor, roll(hand, accel_variant_count(tensor)), item) ==
                ACCEL_OK);
    else if (accel_tensor_is_contiguous(tensor))
        payload_fill(tensor, ledger_other_id(random_next(&hand->random)));
    *place = holding_of(tensor);
    accel_tensor_release(item);
}

static void send(struct hand *hand)
{
    size_t channel = roll(hand, CHANNELS);
    accel_tensor *parcel = any_parcel(hand, kind_in(channel), roll(hand, 2));
    bool gives = roll(hand, 2);
    accel_status status = (gives ? accel_channel_give : accel_channel_send)(
        channels[channel], parcel, any_timeout(hand));
    require(status == ACCEL_OK || status == ACCEL_TIMED_OUT);
    if (status != ACCEL_OK)
        ledger_claim(parcel, kind_in(channel));
    if (status != ACCEL_OK || !gives)
        keep(hand, parcel);
}

/* NULL if the channel stays empty. */
static accel_tensor *claim_next(size_t channel, int64_t timeout_ns)
{
    accel_tensor *message = accel_channel_recv(channels[channel], timeout_ns);
    require(message || accel_last_status() == ACCEL_TIMED_OUT);
    if (message)
        ledger_claim(message, kind_in(channel));
    return message;
}

static void receive(struct hand *hand)
{
    accel_tensor *message = claim_next(roll(hand, CHANNELS), any_timeout(hand));
    if (message) {
        tally(&self->received, 1);
        keep(hand, message);
    }
}

static void assign_to(struct hand *hand, size_t variable)
{
    accel_tensor *value = any_parcel(hand, PARCEL_VALUE, variable % 2 == 0);
    require(accel_variable_assign(variables[variable], value) == ACCEL_OK);
    accel_tensor_release(value);
}

static void assign(struct hand *hand)
{
    assign_to(hand, roll(hand, VARIABLES));
}

static void read_variable(struct hand *hand)
{
    size_t variable = roll(hand, VARIABLES);
    uint64_t version = 0;
    accel_tensor *value = accel_variable_read(variables[variable], &version);
    ledger_claim(value, PARCEL_VALUE);
    require(version >= hand->versions[variable]);
    hand->versions[variable] = version;
    keep(hand, value);
}

static void count(struct hand *hand)
{
    (void)hand;
    counter_add(counter);
    counter_check(counter);
}

/* Workers meet by chance on these names, and make and remove them in turn. */
static void open_and_close(struct hand *hand)
{
    char name[16];
    snprintf(name, sizeof name, "passing %u", (unsigned)roll(hand, 3));
    accel_channel_close(channel_named(name, 1 + (unsigned)roll(hand, 3)));
}

static void operate(struct hand *hand, unsigned times)
{
    static void (*const choices[])(struct hand *) = {
        allocate, release, take_part, build_variant, change,        send,   send,
        send,     receive, receive,   receive,       read_variable, assign, count};
    for (unsigned i = 0; i < times; i++)
        choices[roll(hand, sizeof choices / sizeof *choices)](hand);
    if (roll(hand, 8) == 0)
        open_and_close(hand);
    tally(&self->operations, times);
}

static void empty(struct hand *hand)
{
    for (size_t i = 0; i < HAND; i++)
        holding_release(&hand->held[i]);
}

static void *run_errand(void *hand)
{
    operate(hand, ERRAND_OPERATIONS);
    empty(hand);
    return NULL;
}

/* The child carries on with the same hand. It is not tied to its parent, and often outlives it. */
static void fork_errand(struct hand *hand)
{
    uint64_t childs_random = random_next(&hand->random);
    pid_t child = fork();
    require(child >= 0);
    if (child == 0) {
        hand->random = childs_random;
        run_errand(hand);
        _exit(0);
    }
    tally(&self->forks, 1);
    operate(hand, ERRAND_OPERATIONS);
    int status;
    require(waitpid(child, &status, 0) == child && status == 0);
}

static void work_beside_thread(struct hand *hand)
{
    struct hand other = {.random = random_next(&hand->random)};
    for (size_t i = 0; i < HAND; i += 2)
        if (hand->held[i].tensor)
            other.held[i] =
                (struct holding){accel_tensor_share(hand->held[i].tensor), hand->held[i].digest};
    pthread_t thread;
    require(pthread_create(&thread, NULL, run_errand, &other) == 0);
    /* The sanitizers' allocators do not survive a fork while another thread is inside them. And
     * where a block goes from one thread to the other by way of another process, ThreadSanitizer
     * cannot see what orders them. CUDA does not survive a fork at all. */
    if (!IS_SANITIZED && !on_gpu && roll(hand, 4) == 0)
        fork_errand(hand);
    else if (!HAS_THREAD_SANITIZER)
        operate(hand, ERRAND_OPERATIONS);
    require(pthread_join(thread, NULL) == 0);
}

static void open_workplace(void)
{
    static const uint32_t capacities[CHANNELS] = {3, 1, 8, 64};
    char name[16];
    join_domain();
    for (size_t i = 0; i < CHANNELS; i++) {
        snprintf(name, sizeof name, "channel %zu", i);
        channels[i] = channel_with(name, ACCEL_SEND | ACCEL_RECV, .capacity = capacities[i],
                                   .flags = ACCEL_CHANNEL_NO_SPIN,
                                   .overflow = i == DROPPING_CHANNEL ? ACCEL_OVERFLOW_DROP_OLDEST
                                                                     : ACCEL_OVERFLOW_BLOCK);
    }
    for (size_t i = 0; i < VARIABLES; i++) {
        snprintf(name, sizeof name, "variable %zu", i);
        variables[i] = accel_variable_open(context, name);
        require(variables[i]);
    }
    counter = accel_variable_open(context, "counter");
    require(counter);
}

void worker_run(void *worker)
{
    self = worker;
    struct hand hand = {.random = self->seed};
    open_workplace();
    for (;;) {
        operate(&hand, 10);
        tally(&self->turns, 1);
        if (roll(&hand, 24) == 0)
            work_beside_thread(&hand);
    }
}

void workplace_set_up(void *unused)
{
    (void)unused;
    struct hand hand = {0};
    open_workplace();
    for (size_t i = 0; i < VARIABLES; i++)
        assign_to(&hand, i);
    counter_start(counter);
}

void workplace_clear(void)
{
    char name[16];
    open_workplace();
    for (size_t i = 0; i < CHANNELS; i++) {
        for (accel_tensor *message; (message = claim_next(i, 0));)
            accel_tensor_release(message);
        accel_channel_close(channels[i]);
    }
    for (size_t i = 0; i < VARIABLES; i++) {
        accel_tensor *value = accel_variable_read(variables[i], NULL);
        ledger_claim(value, PARCEL_VALUE);
        accel_tensor_release(value);
        snprintf(name, sizeof name, "variable %zu", i);
        domain_remove_name(name);
        accel_variable_close(variables[i]);
    }
    counter_check(counter);
    domain_remove_name("counter");
    accel_variable_close(counter);
}
