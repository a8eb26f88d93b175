#include "tests/crash/operations.h"

#include <sys/wait.h>
#include <unistd.h>

#include "tests/crash/audience.h"
#include "tests/crash/calls.h"
#include "tests/crash/oversight.h"

enum { FIRST_STOCK = 64 }; /* of free holds, which a thread gets on joining */

/* The victim's own state. A marked stretch only calls the library and stores what it returns. */
static struct holding operand;
static struct holding bystander; /* untouched by the operation, and so left for the reaper */
static accel_tensor *result;
static accel_status status;
static accel_channel *own_channel;
static accel_variable *replica;
static accel_context *own_context;
static accel_variable *own_variable;
static const accel_device *own_device;
static accel_tensor *hoard[FIRST_STOCK];
static accel_tensor *positions;
static accel_optimizer *optimizer;
static uint64_t version;
static pid_t child;

static accel_tensor *small_payload(void)
{
    return payload_new(ledger_ticket(), SMALL_WORDS);
}

static accel_tensor *current_value(void)
{
    accel_tensor *value = accel_variable_read(stage.value, NULL);
    require(value);
    return value;
}

static accel_tensor *view_instead(accel_tensor *vector)
{
    accel_tensor *view = payload_view(vector, 1, 2);
    accel_tensor_release(vector);
    return view;
}

/* {"head": first, "tail": [a view of second, second]} */
static accel_tensor *nest(accel_tensor *first, accel_tensor *second)
{
    accel_tensor *view = payload_view(second, 1, 2);
    accel_tensor *list = accel_variant_list(context, 2, (accel_tensor *[]){view, second});
    accel_tensor *dict = accel_variant_dict(context, 2, (const char *[]){"head", "tail"},
                                            (accel_tensor *[]){first, list});
    accel_tensor_release(view);
    accel_tensor_release(list);
    return dict;
}

/* It alone holds its first payload, and shares the other with the variable, and so the peer. */
static accel_tensor *nested_variant(void)
{
    accel_tensor *own = small_payload();
    accel_tensor *shared = current_value();
    accel_tensor *variant = nest(own, shared);
    accel_tensor_release(own);
    accel_tensor_release(shared);
    return variant;
}

static accel_tensor *entered(accel_tensor *tensor, enum parcel kind)
{
    ledger_enter(tensor, kind);
    return tensor;
}

/* Preparations. */

static void hold_payload(void)
{
    operand = holding_of(small_payload());
}

static void hold_value(void)
{
    operand = holding_of(current_value());
}

static void hold_variant(void)
{
    operand = holding_of(nested_variant());
}

static void hold_message(void)
{
    operand = holding_of(stage_parcel(PARCEL_MESSAGE));
}

static void hold_view_message(void)
{
    operand = holding_of(entered(view_instead(small_payload()), PARCEL_MESSAGE));
}

static void hold_next_value(void)
{
    operand = holding_of(stage_parcel(PARCEL_VALUE));
}

static void fill_latest(void)
{
    stage_fill(stage.latest, QUEUE_CAPACITY);
    operand = holding_of(stage_parcel(PARCEL_DROPPABLE));
}

static void queue_payload(void)
{
    stage_fill(stage.queue, 1);
}

static void queue_view(void)
{
    hold_view_message();
    require(accel_channel_give(stage.queue, operand.tensor, 0) == ACCEL_OK);
    operand.tensor = NULL;
}

static void assign_variant(void)
{
    accel_tensor *variant = entered(nested_variant(), PARCEL_VALUE);
    hold_variant();
    ledger_enter(operand.tensor, PARCEL_VALUE);
    domain_remove_name("value"); /* only an empty variable takes another dtype */
    stage_assign(variant);
}

static void hold_ones(void)
{
    result = counter_of(1);
}

static void hold_ones_and_positions(void)
{
    hold_ones();
    positions = accel_tensor_from_data(cpu, ACCEL_INT64, SHAPE(4), (int64_t[]){3, 1, 0, 2});
}

static void hold_next_count(void)
{
    version = accel_variable_version(stage.counter);
    result = counter_of((int64_t)version);
}

static void hold_next_head(void)
{
    assign_variant();
    result = small_payload();
    accel_tensor *next = current_value();
    require(accel_variant_set(next, "head", result) == ACCEL_OK);
    accel_tensor_release(entered(next, PARCEL_VALUE));
}

/* It is a version behind, and so must be replaced. */
static void open_replica(void)
{
    replica = accel_variable_open_replica(cpu, accel_variable_name(stage.value));
    accel_tensor *value = accel_variable_read(replica, NULL);
    require(value && accel_variable_assign(stage.value, value) == ACCEL_OK);
    accel_tensor_release(value);
    hold_payload();
}

static void hold_destination(void)
{
    result = small_payload();
}

/* A first step with this gradient adds one. */
static void hold_gradient(void)
{
    stage_assign_weight();
    result = accel_tensor_from_data(cpu, ACCEL_FLOAT64, 0, NULL, &(double){-1});
    accel_optimizer_free(optimizer);
    optimizer = accel_optimizer_new_sgd(
        1, &(accel_sgd_options){sizeof(accel_sgd_options), .learning_rate = 1, .momentum = 0.5});
}

static void open_own_channel(void)
{
    own_channel = channel_named("own", ACCEL_SEND | ACCEL_RECV);
}

static void close_own_channel(void)
{
    accel_channel_close(own_channel);
    own_channel = NULL;
}

static void leave_backlog(void)
{
    open_own_channel();
    require(accel_channel_give(own_channel, nested_variant(), 0) == ACCEL_OK);
    close_own_channel();
}

static void open_to_listener(void)
{
    /* What the unmarked run gave, since no listener was there yet. */
    own_channel = channel_named(LISTENERS_CHANNEL, ACCEL_SEND | ACCEL_RECV);
    stage_drain(own_channel);
    close_own_channel();
    own_channel = channel_named(LISTENERS_CHANNEL, ACCEL_SEND);
    hold_message();
}

static void join_again(void)
{
    accel_context_options options = {.size = sizeof options, .pinning = ACCEL_PINNING_OFF};
    own_context = accel_context_open(TEST_DOMAIN, &options);
    require(own_context);
}

/* Leaves an empty slab of a rare size, and the domain's last segment empty but in another pool. */
static void use_up_quota(void)
{
    accel_tensor_release(payload_new(ledger_ticket(), RARE_WORDS));
    join_again();
    accel_tensor *large =
        accel_tensor_new(accel_device_current(own_context), ACCEL_UINT64, SHAPE(SEGMENT_WORDS));
    require(large);
    accel_tensor_release(large);
}

/* A quick path finds that it has no free hold only after its first step, and must undo that. */
static void use_up_holds(void)
{
    own_context = accel_context_open(TEST_DOMAIN, NULL);
    own_device = accel_device_current(own_context);
    own_variable = accel_variable_open(own_context, "value");
    own_channel = accel_channel_open(own_context, "queue", ACCEL_RECV, NULL);
    queue_payload();
    accel_tensor_release(accel_tensor_new(own_device, ACCEL_UINT64, SHAPE(SMALL_WORDS)));
    for (size_t i = 0; i < FIRST_STOCK; i++)
        require((hoard[i] = accel_variable_read(own_variable, NULL)));
    accel_tensor_release(accel_tensor_share(bystander.tensor)); /* leaves a free handle */
}

/* Marked stretches. */

static void allocate_without_hold(void)
{
    result = accel_tensor_new(own_device, ACCEL_UINT64, SHAPE(SMALL_WORDS));
}

static void receive_without_hold(void)
{
    result = accel_channel_recv(own_channel, 0);
}

static void read_without_hold(void)
{
    result = accel_variable_read(own_variable, NULL);
}

static void allocate(void)
{
    result = accel_tensor_new(test_device(), ACCEL_UINT64, SHAPE(SMALL_WORDS));
}

static void allocate_segment(void)
{
    result = accel_tensor_new(cpu, ACCEL_UINT64, SHAPE(SEGMENT_WORDS));
}

static void view(void)
{
    result = accel_tensor_view(operand.tensor, SHAPE(SMALL_WORDS), NULL, 0);
}

static void share(void)
{
    result = accel_tensor_share(operand.tensor);
}

static void copy_on_write(void)
{
    require(accel_tensor_mutable_data(operand.tensor));
}

static void release(void)
{
    accel_tensor_release(operand.tensor);
    operand.tensor = NULL;
}

static void send(void)
{
    status = accel_channel_send(stage.queue, operand.tensor, 0);
}

static void give(void)
{
    status = accel_channel_give(stage.queue, operand.tensor, 0);
    if (status == ACCEL_OK)
        operand.tensor = NULL;
}

/* On a GPU, the copy is still running when it is given, and still reads what is released. */
static void give_copy(void)
{
    require(accel_channel_give(stage.queue, accel_tensor_copy(operand.tensor, NULL), 0) ==
            ACCEL_OK);
    release();
}

static void send_latest(void)
{
    require(accel_channel_send(stage.latest, operand.tensor, 0) == ACCEL_OK);
}

static void give_latest(void)
{
    require(accel_channel_give(stage.latest, operand.tensor, 0) == ACCEL_OK);
    operand.tensor = NULL;
}

static void send_to_listener(void)
{
    require(accel_channel_send(own_channel, operand.tensor, 0) == ACCEL_OK);
}

static void receive(void)
{
    result = accel_channel_recv(stage.queue, 0);
}

static void build_variant(void)
{
    result = nest(bystander.tensor, operand.tensor);
}

static void change_variant(void)
{
    require(accel_variant_set(operand.tensor, "head", bystander.tensor) == ACCEL_OK);
}

static void take_items(void)
{
    accel_tensor *items[2];
    require(accel_variant_take(operand.tensor, 2, items) == ACCEL_OK);
    accel_tensor_release(items[0]);
    result = items[1];
}

static void read_variable(void)
{
    result = accel_variable_read(stage.value, NULL);
}

static void read_replica(void)
{
    result = accel_variable_read(replica, NULL);
}

static void assign(void)
{
    require(accel_variable_assign(stage.value, operand.tensor) == ACCEL_OK);
}

static void update(void)
{
    require(accel_variable_assign_add(stage.counter, result) == ACCEL_OK);
}

static void scatter(void)
{
    require(accel_variable_scatter_add(stage.counter, positions, result, 0) == ACCEL_OK);
}

static void compare_and_assign(void)
{
    bool assigned;
    require(accel_variable_compare_assign(stage.counter, version, result, &assigned) == ACCEL_OK);
}

static void assign_copy(void)
{
    require(accel_variable_assign_copy(stage.value, operand.tensor) == ACCEL_OK);
}

/* The peer replaces the dict by a list. */
static void assign_head(void)
{
    status = accel_variable_assign_item(stage.value, "head", result);
    require(status == ACCEL_OK || status == ACCEL_INVALID_ARGUMENT);
}

static void read_into(void)
{
    require(accel_variable_read_into(stage.value, 1, &result, &(uint64_t){0}) == ACCEL_OK);
}

static void clear_weight(void)
{
    require(accel_variable_clear(stage.weight) == ACCEL_OK);
}

static void step_weight(void)
{
    require(accel_optimizer_step_variables(optimizer, 1, &stage.weight, &result) == ACCEL_OK);
}

static void reset_own_channel(void)
{
    own_channel = channel_with("own", ACCEL_SEND | ACCEL_RECV, .flags = ACCEL_CHANNEL_RESET);
}

static void leave_again(void)
{
    accel_context_close(own_context);
    own_context = NULL;
}

static void fork_child(void)
{
    child = fork();
    require(child >= 0);
    if (child > 0)
        return;
    holding_release(&operand);
    holding_release(&bystander);
    _exit(0);
}

/* Conclusions. */

static void fill_result(void)
{
    require(result);
    payload_fill(result, ledger_ticket());
    payload_digest(result);
}

static void expect_same(void)
{
    require(result && payload_digest(result) == operand.digest);
}

static void withdraw_if_refused(void)
{
    require(status == ACCEL_OK || status == ACCEL_TIMED_OUT);
    if (status != ACCEL_OK)
        ledger_claim(operand.tensor, PARCEL_MESSAGE);
}

static void claim_message(void)
{
    ledger_claim(result, PARCEL_MESSAGE);
}

static void claim_value(void)
{
    ledger_claim(result, PARCEL_VALUE);
}

static void close_replica(void)
{
    claim_value();
    accel_variable_close(replica);
}

static void expect_nest(void)
{
    struct holding again = holding_of(nest(bystander.tensor, operand.tensor));
    require(result && payload_digest(result) == again.digest);
    holding_release(&again);
}

static void expect_new_head(void)
{
    result = accel_variant_get(operand.tensor, "head");
    require(result && payload_digest(result) == bystander.digest);
    operand = holding_of(operand.tensor);
}

static void expect_tail(void)
{
    require(accel_variant_count(operand.tensor) == 0);
    operand = holding_of(operand.tensor);
    accel_tensor *value = accel_variant_at(result, 1);
    ledger_claim(value, PARCEL_VALUE);
    accel_tensor_release(value);
}

static void use_own_channel(void)
{
    stage_fill(own_channel, 1);
    stage_drain(own_channel);
}

static void await_child(void)
{
    int ending;
    require(waitpid(child, &ending, 0) == child && ending == 0);
}

static void release_hoard(void)
{
    for (size_t i = 0; i < FIRST_STOCK; i++) {
        accel_tensor_release(hoard[i]);
        hoard[i] = NULL;
    }
    accel_variable_close(own_variable);
    own_variable = NULL;
}

static void run_once(const struct operation *operation, bool is_marked)
{
    stage_drain(stage.queue);
    stage_drain(stage.latest);
    domain_remove_name("value");
    stage_assign(stage_parcel(PARCEL_VALUE));
    bystander = holding_of(small_payload());
    operation->prepare();
    require(!is_marked || mark_begin(MARK_OPERATION));
    operation->perform();
    if (is_marked)
        mark_end();
    if (operation->conclude)
        operation->conclude();
    accel_tensor_release(result);
    accel_tensor_release(positions);
    result = positions = NULL;
    holding_release(&operand);
    holding_release(&bystander);
    release_hoard();
    close_own_channel();
    leave_again();
}

void operation_run(void *operation)
{
    run_once(operation, false); /* gets first uses, such as of malloc, out of the path */
    run_once(operation, true);
}

#define OPERATION(before, ...) (&(const struct operation){.prepare = before, __VA_ARGS__})
#define SENDING(before, how, ...)                                                                  \
    OPERATION(before, how, withdraw_if_refused, .may_lose = 1, __VA_ARGS__)
#define WAKING(how) OPERATION(open_to_listener, send_to_listener, .may_lose = 1, .listener = (how))
#define BROADCASTING(before, how, ...)                                                             \
    OPERATION(before, how, audience_conclude, .has_audience = true, __VA_ARGS__)
/* Halfway through, it is changing both records that are garbage and one that the peer uses. */
#define REPLACING OPERATION(assign_variant, assign)
#define OPENING OPERATION(hold_payload, open_own_channel, use_own_channel)
#define CLOSING OPERATION(open_own_channel, close_own_channel)
#define FORKING OPERATION(hold_variant, fork_child, await_child)
#define GROWING OPERATION(use_up_quota, allocate_segment, fill_result)

const struct scenario scenarios[] = {
    {"allocate", OPERATION(hold_payload, allocate, fill_result), .needs_repair = true,
     .runs_on_gpu = true},
    {"allocate, out of holds", OPERATION(use_up_holds, allocate_without_hold, fill_result),
     .needs_repair = true, .most_visits = 4},
    {"view", OPERATION(hold_value, view, expect_same), .needs_repair = false},
    {"share", OPERATION(hold_value, share, expect_same), .needs_repair = false},
    {"copy on write", OPERATION(hold_value, copy_on_write), .needs_repair = true,
     .runs_on_gpu = true},
    {"release, last holder", OPERATION(hold_payload, release), .needs_repair = true,
     .runs_on_gpu = true},
    {"release, shared", OPERATION(hold_value, release), .needs_repair = true, .runs_on_gpu = true},
    {"send", SENDING(hold_message, send, ), .needs_repair = true, .runs_on_gpu = true},
    {"send, overtaken", SENDING(hold_message, send, .is_overtaken = true), .needs_repair = true},
    {"give", SENDING(hold_message, give, ), .needs_repair = true, .runs_on_gpu = true},
    {"give, overtaken", SENDING(hold_message, give, .is_overtaken = true), .needs_repair = true},
    {"give a view", SENDING(hold_view_message, give, ), .needs_repair = true, .runs_on_gpu = true},
    {"give a view, overtaken", SENDING(hold_view_message, give, .is_overtaken = true),
     .needs_repair = true},
    {"give a copy", OPERATION(hold_message, give_copy, .may_lose = 1), .needs_repair = true,
     .runs_on_gpu = true},
    {"send, dropping the oldest", OPERATION(fill_latest, send_latest, .may_lose = 2),
     .needs_repair = true, .runs_on_gpu = true},
    {"give, dropping the oldest", OPERATION(fill_latest, give_latest, .may_lose = 2),
     .needs_repair = true},
    {"send to a sleeper", WAKING(LISTENER_SLEEPS), .needs_repair = true},
    {"send to a poller", WAKING(LISTENER_POLLS), .needs_repair = true, .most_visits = 1},
    {"receive", OPERATION(queue_payload, receive, claim_message, .may_lose = 1),
     .needs_repair = true, .runs_on_gpu = true},
    {"receive, out of holds",
     OPERATION(use_up_holds, receive_without_hold, claim_message, .may_lose = 1),
     .needs_repair = true, .most_visits = 4},
    {"receive a view", OPERATION(queue_view, receive, claim_message, .may_lose = 1),
     .needs_repair = true, .runs_on_gpu = true},
    {"broadcast", BROADCASTING(audience_hold_parcel, audience_give, ), .needs_repair = true},
    {"broadcast, overtaken", BROADCASTING(audience_hold_view, audience_give, .is_overtaken = true),
     .needs_repair = true},
    {"broadcast: receive", BROADCASTING(audience_subscribe_with_backlog, audience_receive, ),
     .needs_repair = true},
    {"build a nested variant", OPERATION(hold_value, build_variant, expect_nest),
     .needs_repair = true},
    {"change a variant", OPERATION(hold_variant, change_variant, expect_new_head),
     .needs_repair = true, .runs_on_gpu = true},
    {"take a variant's items", OPERATION(hold_variant, take_items, expect_tail),
     .needs_repair = true},
    {"tear a variant down", OPERATION(hold_variant, release), .needs_repair = true,
     .runs_on_gpu = true},
    {"read a variable", OPERATION(hold_payload, read_variable, claim_value), .needs_repair = true,
     .runs_on_gpu = true},
    {"read, out of holds", OPERATION(use_up_holds, read_without_hold, claim_value),
     .needs_repair = true, .most_visits = 4},
    {"read a replica", OPERATION(open_replica, read_replica, close_replica), .needs_repair = true},
    {"assign", OPERATION(hold_next_value, assign), .needs_repair = true, .runs_on_gpu = true},
    {"assign over a variant", REPLACING, .needs_repair = true},
    {"update a variable", OPERATION(hold_ones, update), .needs_repair = true},
    {"scatter into a variable", OPERATION(hold_ones_and_positions, scatter), .needs_repair = true},
    {"compare and assign", OPERATION(hold_next_count, compare_and_assign), .needs_repair = true},
    {"assign a copy", OPERATION(hold_next_value, assign_copy), .needs_repair = true},
    {"assign an item", OPERATION(hold_next_head, assign_head), .needs_repair = true},
    {"read a variable into", OPERATION(hold_destination, read_into, claim_value),
     .needs_repair = true},
    {"clear a variable", OPERATION(stage_assign_weight, clear_weight), .needs_repair = true},
    {"step a variable", OPERATION(hold_gradient, step_weight), .needs_repair = true},
    {"call: take and answer", &serving, .needs_repair = true, .most_visits = 1},
    {"call: answer, cancelled", &serving_cancelled, .most_visits = 1},
    {"call: take and fail", &failing, .most_visits = 1},
    {"call: submit", &submitting, .needs_repair = true},
    {"call: give a view, overtaken", &submitting_view, .needs_repair = true},
    {"call: cancel", &cancelling, .needs_repair = true},
    {"call: collect", &collecting, .needs_repair = true},
    {"open a channel", OPENING, .needs_repair = false},
    {"close a channel", CLOSING, .needs_repair = false},
    {"join", OPERATION(hold_payload, join_again), .most_visits = 1, .most_steps = 400},
    {"leave", OPERATION(join_again, leave_again), .most_visits = 1, .most_steps = 400},
    {"fork", FORKING, .most_visits = 4, .most_steps = 800},
    {"grow the pool", GROWING, .most_visits = 1, .most_steps = 400},
    {"daemon: reap and repair", REPLACING, .most_visits = 4, .daemon_mark = MARK_DISCONNECT,
     .cue = CUE_MEMBER_DEATH},
    {"daemon: take over", REPLACING, .most_visits = 1, .most_steps = 400,
     .daemon_mark = MARK_REQUEST, .cue = CUE_BOTH_DEATHS},
    {"daemon: open a channel", OPENING, .most_visits = 1, .most_steps = 400,
     .daemon_mark = MARK_REQUEST},
    {"daemon: close a channel", CLOSING, .most_visits = 1, .daemon_mark = MARK_REQUEST},
    {"daemon: reset a channel", OPERATION(leave_backlog, reset_own_channel, use_own_channel),
     .most_visits = 2, .most_steps = 800, .daemon_mark = MARK_REQUEST},
    {"daemon: end a client's calls", &closing_service, .most_visits = 2, .most_steps = 800,
     .daemon_mark = MARK_REQUEST},
    {"daemon: broadcast, subscribe", BROADCASTING(hold_payload, audience_subscribe_inherited, ),
     .most_visits = 1, .most_steps = 400, .daemon_mark = MARK_REQUEST},
    {"daemon: broadcast, leave",
     BROADCASTING(audience_subscribe_with_backlog, audience_unsubscribe, ), .most_visits = 2,
     .most_steps = 400, .daemon_mark = MARK_REQUEST},
    {"daemon: admit a fork", FORKING, .most_visits = 1, .most_steps = 400,
     .daemon_mark = MARK_REQUEST},
    {"daemon: retire, fill, carve", GROWING, .most_visits = 1, .most_steps = 800,
     .daemon_mark = MARK_REQUEST},
};

const int scenario_count = sizeof scenarios / sizeof *scenarios;
