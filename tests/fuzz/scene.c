#include "tests/fuzz/scene.h"

#include <accel/channel.h>
#include <stdio.h>
#include <unistd.h>

#include "shm/value.h"

enum { CELLS = ACCEL_SHM_CONTROL_POOL | ACCEL_SHM_BUCKET_CELLS, BLOCK_BYTES = 64 };

/* The first shelf has dense tensors, and the second variants. Clients from ONLOOKER up have not
 * joined. */
enum { SHELF_RECORDS = ACCEL_SHM_SHELF_SLABS * ACCEL_SHM_SLAB_RECORDS, ONLOOKER = 2 };

static const char *const names[] = {"channel", "variable"};

static struct region *region_of(struct scene *scene)
{
    return &scene->rig.service.domain->store.region;
}

static struct accel_msg_request naming(enum accel_msg_type type, uint32_t which)
{
    struct accel_msg_request request = rig_request(type);
    request.open = (struct accel_msg_open){.handle = which,
                                           .kind = ACCEL_SHM_CHANNEL + which % 2,
                                           .roles = ACCEL_SEND | ACCEL_RECV,
                                           .capacity = which % 2 ? 0 : 4};
    snprintf(request.open.name, sizeof request.open.name, "%s", names[which % 2]);
    return request;
}

static struct accel_msg_request growing(uint32_t pool, uint64_t bytes)
{
    struct accel_msg_request request = rig_request(ACCEL_MSG_GROW);
    request.memory = (struct accel_msg_memory){.bytes = bytes, .bucket = pool};
    return request;
}

static const struct accel_msg_reply *granted(struct scene *scene, struct client *client,
                                             struct accel_msg_request request)
{
    insist(rig_call(&scene->rig, client, request) == ACCEL_OK);
    return &client->session.reply;
}

static void add_target(struct scene *scene, const void *address, uint64_t bytes)
{
    insist(scene->target_count < SCENE_MOST_TARGETS);
    uint64_t offset = (uint64_t)((const char *)address - (char *)region_of(scene)->header);
    scene->targets[scene->target_count++] = (struct target){offset, bytes};
}

static uint32_t allocate(struct actor *actor, uint32_t pool, accel_shm_cell *cell)
{
    uint32_t index = block_search(actor, block_class_of(pool, BLOCK_BYTES), cell);
    insist(index != 0);
    return index;
}

/* A list in a list, with a dense tensor as an item and another as a link. */
static void fill_holdings(struct scene *scene, struct actor *actor, accel_shm_cell *cells)
{
    const struct region *region = actor->region;
    struct names *all = &scene->rig.service.domain->names;
    uint32_t dense = allocate(actor, ACCEL_SHM_POOL_HOST, &cells[0]);
    uint32_t outer = allocate(actor, CELLS, &cells[1]);
    uint32_t inner = allocate(actor, CELLS, record_block(region, outer));
    cell_fill(actor, record_block(region, inner), dense);
    allocate(actor, ACCEL_SHM_POOL_HOST, &record_at(region, inner)->link);
    insist(ring_push(actor, &all->by_index[0]->ring, outer, NULL, NULL));
    accel_shm_slot *value = &all->by_index[1]->shared->value.word;
    insist(value_write(actor, value, atomic_load(value), inner));
    add_target(scene, record_at(region, dense), 2 * sizeof(struct accel_shm_record));
    add_target(scene, record_at(region, outer), 2 * sizeof(struct accel_shm_record));
    add_target(scene, record_block(region, outer), 2 * BLOCK_BYTES);
}

static void add_member(struct scene *scene, struct client *client)
{
    struct region *region = region_of(scene);
    uint32_t intents = granted(scene, client, rig_request(ACCEL_MSG_JOIN))->joined.intent_page;
    struct accel_msg_request page = rig_request(ACCEL_MSG_PAGE);
    page.page.use = ACCEL_SHM_OWNER_CELLS;
    accel_shm_cell *cells = region_page(region, granted(scene, client, page)->index)->cells;
    granted(scene, client, growing(ACCEL_SHM_POOL_HOST, BLOCK_BYTES));
    granted(scene, client, growing(CELLS, BLOCK_BYTES));
    granted(scene, client, naming(ACCEL_MSG_OPEN, 0));
    granted(scene, client, naming(ACCEL_MSG_OPEN, 1));
    granted(scene, client, naming(ACCEL_MSG_FIFO, 0));

    struct actor actor = {.region = region, .intents = region_page(region, intents)->stacks};
    fill_holdings(scene, &actor, cells);
    add_target(scene, cells, 4 * sizeof *cells);
    add_target(scene, intent_at(&actor, 3), 4 * sizeof(uint32_t));
}

static void add_gpu_segment(struct scene *scene, struct client *client)
{
    struct accel_msg_request request = growing(ACCEL_SHM_POOL_GPU, BLOCK_BYTES);
    request.memory.attached_bytes = ACCEL_SHM_HUGE_PAGE;
    granted(scene, client, rig_request(ACCEL_MSG_GPU));
    granted(scene, client, rig_request(ACCEL_MSG_TIMELINE));
    granted(scene, client, request);
}

static uint32_t open_service(struct scene *scene, struct client *client, unsigned roles)
{
    struct accel_msg_request request = rig_request(ACCEL_MSG_OPEN);
    request.open = (struct accel_msg_open){.handle = ARRAY_LENGTH(names),
                                           .kind = ACCEL_SHM_SERVICE,
                                           .roles = roles,
                                           .capacity = 2,
                                           .name = "service"};
    uint32_t port = granted(scene, client, request)->opened.port;
    request.type = ACCEL_MSG_FIFO;
    granted(scene, client, request);
    return port;
}

/* The first member's call is queued, and the second member has taken another. */
static void add_service(struct scene *scene)
{
    struct domain *domain = scene->rig.service.domain;
    uint32_t client = open_service(scene, &scene->rig.clients[0], ACCEL_SEND);
    uint32_t server = open_service(scene, &scene->rig.clients[1], ACCEL_RECV);
    const struct name *service = domain->names.by_index[ARRAY_LENGTH(names)];
    struct accel_shm_call *calls = calls_after(&service->ring);
    uint64_t claimed = call_claimed_by(client, true);
    insist(call_swap_in(&domain->store.actor, &calls[0], 0,
                        call_advanced(claimed, ACCEL_SHM_CALL_QUEUED, 0), SHELF_RECORDS, NULL));
    insist(call_swap(&calls[1], 0, call_advanced(claimed, ACCEL_SHM_CALL_TAKEN, server)));
    add_target(scene, &calls[0].state, sizeof calls[0].state);
    add_target(scene, &calls[1].state, sizeof calls[1].state);
    add_target(scene, service->shared, offsetof(struct accel_shm_name, dropped));
    add_target(scene, region_port(region_of(scene), client),
               offsetof(struct accel_shm_port, generation));
}

static struct accel_msg_request feeding(enum accel_msg_type type, enum accel_shm_name_kind kind)
{
    struct accel_msg_request request = rig_request(type);
    request.open = (struct accel_msg_open){.handle = ARRAY_LENGTH(names) + kind,
                                           .kind = kind,
                                           .roles = ACCEL_SEND | ACCEL_RECV,
                                           .capacity = 4,
                                           .name = "feed"};
    return request;
}

/* Each member subscribes, and has a tensor queued. */
static void add_broadcast(struct scene *scene)
{
    struct domain *domain = scene->rig.service.domain;
    struct client *clients = scene->rig.clients;
    struct accel_msg_request request = feeding(ACCEL_MSG_OPEN, ACCEL_SHM_BROADCAST_CHANNEL);
    const struct name *feed = domain->names.by_index[granted(scene, clients, request)->opened.name];
    add_target(scene, feed->shared, offsetof(struct accel_shm_name, gone));
    add_target(scene, &feed->shared->next, sizeof feed->shared->next);
    for (size_t i = 0; i < ONLOOKER; i++) {
        granted(scene, &clients[i], feeding(ACCEL_MSG_OPEN, ACCEL_SHM_SUBSCRIPTION));
        granted(scene, &clients[i], feeding(ACCEL_MSG_FIFO, ACCEL_SHM_SUBSCRIPTION));
        const struct name *newest = feed->roster.next;
        insist(ring_push(&domain->store.actor, &newest->ring, SHELF_RECORDS, NULL, NULL));
        add_target(scene, newest->shared, offsetof(struct accel_shm_name, gone));
        add_target(scene, &newest->shared->next, 6 * sizeof(uint32_t));
        add_target(scene, newest->ring.slots, 4 * sizeof(accel_shm_slot));
        add_target(scene, &newest->ring.cursor[i], sizeof(accel_shm_slot));
    }
}

static void add_table_targets(struct scene *scene)
{
    const struct region *region = region_of(scene);
    const struct accel_shm_slab *slabs = region_table(region, ACCEL_SHM_SLABS);
    const struct name *channel = scene->rig.service.domain->names.by_index[0];
    add_target(scene, region->header, offsetof(struct accel_shm_header, daemon_intents) + 16);
    add_target(scene, region->shelves, 5 * sizeof *region->shelves);
    add_target(scene, &slabs[ACCEL_SHM_SHELF_SLABS], 3 * sizeof *slabs);
    add_target(scene, &slabs[2 * ACCEL_SHM_SHELF_SLABS], 3 * sizeof *slabs);
    add_target(scene, region_table(region, ACCEL_SHM_SEGMENTS),
               4 * sizeof(struct accel_shm_segment));
    add_target(scene, &slabs[3 * ACCEL_SHM_SHELF_SLABS], sizeof *slabs);
    add_target(scene, &region->header->recalls, 2 * sizeof(uint32_t));
    add_target(scene, region_table(region, ACCEL_SHM_PAGE_OWNERS), 8 * sizeof(uint32_t));
    add_target(scene, region_table(region, ACCEL_SHM_ENDPOINTS),
               10 * sizeof(struct accel_shm_endpoint));
    add_target(scene, region_table(region, ACCEL_SHM_TIMELINES),
               3 * sizeof(struct accel_shm_timeline));
    add_target(scene, region_table(region, ACCEL_SHM_EXPORTS), 4 * sizeof(accel_shm_cell));
    add_target(scene, channel->ring.slots, channel->ring.capacity * sizeof(accel_shm_slot));
    add_target(scene, &channel->shared->cursor[ACCEL_SHM_RECEIVERS], sizeof(accel_shm_slot));
    for (uint32_t index = 0; index < ARRAY_LENGTH(names); index++) {
        const struct accel_shm_name *name = region_name(region, index);
        add_target(scene, name, offsetof(struct accel_shm_name, dropped) + sizeof name->dropped);
        add_target(scene, &name->value, sizeof(accel_shm_slot));
        add_target(scene, name->text, 12);
    }
}

void scene_open(struct scene *scene)
{
    rig_open(&scene->rig);
    scene->target_count = 0;
    for (size_t i = 0; i < ONLOOKER; i++)
        add_member(scene, &scene->rig.clients[i]);
    add_gpu_segment(scene, &scene->rig.clients[0]);
    add_service(scene);
    add_broadcast(scene);
    add_table_targets(scene);
    struct client *onlooker = &scene->rig.clients[ONLOOKER];
    const struct accel_msg_check *found =
        &granted(scene, onlooker, rig_request(ACCEL_MSG_CHECK))->check;
    insist(found->matched == 4 * ONLOOKER && found->too_high + found->too_low == 0);
}

static void scribble(struct scene *scene, enum scene_action action, struct scene_step step)
{
    const struct target *target = &scene->targets[step.target % scene->target_count];
    uint32_t word;
    off_t offset = (off_t)(target->offset + step.word * sizeof word % target->bytes);
    insist(pread(scene->rig.memory, &word, sizeof word, offset) == sizeof word);
    if (action == SCENE_ADD)
        word += step.value;
    else if (action == SCENE_FLIP)
        word ^= 1U << step.value % 32;
    else if (action == SCENE_STORE_RECORD)
        word = (1 + step.value % 2) * SHELF_RECORDS + step.value / 2 % 8;
    else
        word = step.value;
    insist(pwrite(scene->rig.memory, &word, sizeof word, offset) == sizeof word);
}

static void list_all(struct rig *rig, struct client *client)
{
    struct accel_msg_request request = rig_request(ACCEL_MSG_LIST);
    while (rig_call(rig, client, request) == ACCEL_OK) {
        const struct accel_msg_reply *reply = &client->session.reply;
        insist(reply->entry.index >= request.list.from);
        insist(check_object_name(reply->text) == ACCEL_OK);
        request.list.from = reply->entry.index + 1;
    }
    insist(rig_call(rig, client, rig_request(ACCEL_MSG_STATS)) == ACCEL_OK);
}

/* A member who comes for one request, which may well be refused. */
static void visit(struct rig *rig, struct accel_msg_request request)
{
    struct client *visitor = &rig->clients[ONLOOKER + 1];
    if (rig_call(rig, visitor, rig_request(ACCEL_MSG_JOIN)) == ACCEL_OK)
        rig_call(rig, visitor, request);
    rig_kill(rig, visitor);
}

void scene_take_step(struct scene *scene, struct scene_step step)
{
    struct rig *rig = &scene->rig;
    struct client *onlooker = &rig->clients[ONLOOKER];
    enum scene_action action = step.action % SCENE_ACTIONS;
    struct accel_msg_request reset = naming(ACCEL_MSG_OPEN, step.target);
    reset.open.reset = true;
    bool is_for_feed = step.target % 4 >= 2;
    if (action < SCENE_SCRIBBLES)
        scribble(scene, action, step);
    else if (action == SCENE_CHECK)
        insist(rig_call(rig, onlooker, rig_request(ACCEL_MSG_CHECK)) == ACCEL_OK);
    else if (action == SCENE_LIST)
        list_all(rig, onlooker);
    else if (action == SCENE_REMOVE && is_for_feed)
        rig_call(rig, onlooker, feeding(ACCEL_MSG_REMOVE, ACCEL_SHM_BROADCAST_CHANNEL));
    else if (action == SCENE_REMOVE)
        rig_call(rig, onlooker, naming(ACCEL_MSG_REMOVE, step.target));
    else if (action == SCENE_RESET)
        visit(rig, is_for_feed ? feeding(ACCEL_MSG_OPEN, ACCEL_SHM_SUBSCRIPTION) : reset);
    else if (action == SCENE_GROW)
        visit(rig, growing(step.target % 2 ? CELLS : ACCEL_SHM_POOL_HOST, step.word));
    else if (action == SCENE_TICK)
        rig_tick(rig);
    else
        rig_kill(rig, &rig->clients[step.target % ONLOOKER]);
}

void scene_play_out(struct scene *scene)
{
    static const struct scene_step steps[] = {
        {SCENE_LIST, 0, 0, 0},   {SCENE_KILL, 0, 0, 0},   {SCENE_TICK, 0, 0, 0},
        {SCENE_CHECK, 0, 0, 0},  {SCENE_KILL, 1, 0, 0},   {SCENE_TICK, 0, 0, 0},
        {SCENE_REMOVE, 0, 0, 0}, {SCENE_REMOVE, 1, 0, 0}, {SCENE_CHECK, 0, 0, 0},
        {SCENE_TICK, 0, 0, 0},   {SCENE_TICK, 0, 0, 0},   {SCENE_GROW, 1, 1000, 0},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(steps); i++)
        scene_take_step(scene, steps[i]);
    insist(scene->rig.service.domain->members.count == 0);
}

void scene_save_seeds(enum scene_action other)
{
    struct scene scene;
    scene_open(&scene);
    for (size_t target = 0; target < scene.target_count; target++) {
        for (int action = 0; action < SCENE_SCRIBBLES; action++) {
            const struct scene_step seed[] = {
                {(uint8_t)action, (uint8_t)target, (uint16_t)action, 15},
                {(uint8_t)other, (uint8_t)action, 0, 0},
                {(uint8_t)action, (uint8_t)target, (uint16_t)(8 + action), UINT32_MAX},
            };
            save_seed(seed, sizeof seed);
        }
    }
    rig_close(&scene.rig);
}
