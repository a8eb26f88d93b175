#include "tests/crash/stage.h"

#include "tests/crash/nursery.h"
#include "tests/crash/oversight.h"

enum {
    SLAB = ACCEL_SHM_SLAB_RECORDS,
    RECYCLED = SLAB + SLAB / 2, /* all that is free in one slab, wherever the search begins */
    RECYCLED_ON_GPU = 8,
};

struct stage stage;

static struct holding recycled[RECYCLED];
static struct holding kept_value;

/* The daemon never retires a slab that has a block in use. */
static void anchor_two_slabs(void)
{
    accel_tensor *tensors[SLAB + 1];
    for (size_t i = 0; i <= SLAB; i++)
        tensors[i] = payload_new(ledger_other_id(i), SMALL_WORDS);
    for (size_t i = 1; i < SLAB; i++)
        accel_tensor_release(tensors[i]);
    /* A dict of a view takes one of each kind of control block. */
    accel_tensor *view = payload_view(tensors[0], 1, 2);
    require(accel_variant_dict(context, 1, (const char *[]){"anchor"}, &view));
}

void stage_build(void)
{
    /* A segment each for control blocks, small payloads and SEGMENT_WORDS. So a large block can be
     * had only by retiring another, and a segment that leaks makes the next trial fail. */
    accel_context_options options = {.size = sizeof options,
                                     .quota_bytes = 3 * (uint64_t)ACCEL_SHM_HUGE_PAGE};
    ledger_create();
    if (on_gpu)
        nursery_open();
    context = accel_context_open(TEST_DOMAIN, on_gpu ? NULL : &options);
    require(context);
    cpu = accel_device_current(context);
    anchor_two_slabs();
}

accel_tensor *stage_parcel(enum parcel kind)
{
    accel_tensor *parcel = payload_new(ledger_ticket(), SMALL_WORDS);
    ledger_enter(parcel, kind);
    return parcel;
}

static enum parcel kind_of(const accel_channel *channel)
{
    return channel == stage.latest ? PARCEL_DROPPABLE : PARCEL_MESSAGE;
}

void stage_fill(accel_channel *channel, size_t messages)
{
    for (size_t i = 0; i < messages; i++)
        require(accel_channel_give(channel, stage_parcel(kind_of(channel)), 0) == ACCEL_OK);
}

void stage_drain(accel_channel *channel)
{
    for (accel_tensor *message; (message = accel_channel_recv(channel, 0));) {
        /* One that died with its writer counts as missing. */
        if (accel_tensor_wait(message, PATIENCE) == ACCEL_OK)
            ledger_claim(message, kind_of(channel));
        else
            require(accel_last_status() == ACCEL_DATA_LOSS);
        accel_tensor_release(message);
    }
    require(accel_last_status() == ACCEL_TIMED_OUT);
}

void stage_assign(accel_tensor *value)
{
    require(accel_variable_assign(stage.value, value) == ACCEL_OK);
    accel_tensor_release(value);
}

void stage_assign_weight(void)
{
    double next_version = (double)accel_variable_version(stage.weight) + 1;
    accel_tensor *weight = accel_tensor_from_data(cpu, ACCEL_FLOAT64, 0, NULL, &next_version);
    require(accel_variable_assign(stage.weight, weight) == ACCEL_OK);
    accel_tensor_release(weight);
}

static void replace_weight(void)
{
    uint64_t version = 0;
    accel_tensor *weight = accel_variable_read(stage.weight, &version);
    require(weight && *(const double *)accel_tensor_data(weight) == (double)version);
    accel_tensor_release(weight);
    stage_assign_weight();
}

void stage_attach(void)
{
    stage.queue = channel_with("queue", ACCEL_SEND | ACCEL_RECV, .capacity = QUEUE_CAPACITY);
    stage.latest = channel_with("latest", ACCEL_SEND | ACCEL_RECV, .capacity = QUEUE_CAPACITY,
                                .overflow = ACCEL_OVERFLOW_DROP_OLDEST);
    stage.value = accel_variable_open(context, "value");
    stage.counter = accel_variable_open(context, "counter");
    stage.weight = accel_variable_open(context, "weight");
}

void stage_open(void)
{
    stage_attach();
    counter_start(stage.counter);
}

static void release_recycled(void)
{
    for (size_t i = 0; i < RECYCLED; i++)
        holding_release(&recycled[i]);
}

void stage_close(void)
{
    stage_drain(stage.queue);
    stage_drain(stage.latest);
    release_recycled();
    holding_release(&kept_value);
    domain_remove_name("value");
    domain_remove_name("counter");
    domain_remove_name("weight");
    accel_channel_close(stage.queue);
    accel_channel_close(stage.latest);
    accel_variable_close(stage.value);
    accel_variable_close(stage.counter);
    accel_variable_close(stage.weight);
}

/* The victim is not running, so each message must come straight back. */
static void lap(accel_channel *channel)
{
    stage_drain(channel);
    for (size_t i = 0; i < QUEUE_CAPACITY; i++) {
        stage_fill(channel, 1);
        accel_tensor *message = accel_channel_recv(channel, 0);
        ledger_claim(message, kind_of(channel));
        accel_tensor_release(message);
    }
}

static accel_tensor *value_like(const accel_tensor *old)
{
    accel_tensor *parcel = stage_parcel(PARCEL_VALUE);
    if (accel_tensor_dtype(old) != ACCEL_VARIANT)
        return parcel;
    accel_tensor *list = accel_variant_list(context, 1, &parcel);
    accel_tensor_release(parcel);
    ledger_enter(list, PARCEL_VALUE);
    return list;
}

static void replace_variables(bool keeps_value)
{
    struct holding value = holding_of(accel_variable_read(stage.value, NULL));
    ledger_claim(value.tensor, PARCEL_VALUE);
    stage_assign(value_like(value.tensor));
    if (keeps_value && !kept_value.tensor)
        kept_value = value;
    else
        holding_release(&value);

    counter_add(stage.counter);
    counter_check(stage.counter);
    if (accel_variable_is_assigned(stage.weight))
        replace_weight();
}

void peer_work(bool keeps_value, size_t leaves_queued)
{
    release_recycled();
    lap(stage.queue);
    lap(stage.latest);
    replace_variables(keeps_value);
    stage_fill(stage.queue, leaves_queued);
    for (size_t i = 0; i < SCALED(RECYCLED, RECYCLED_ON_GPU); i++)
        recycled[i] = holding_of(payload_new(ledger_ticket(), SMALL_WORDS));
}
