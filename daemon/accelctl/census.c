/* A census holds no reference, and so peeks at everything. */
#include "daemon/accelctl/census.h"

#include <accel/channel.h>
#include <stdlib.h>
#include <string.h>

#include "shm/block.h"
#include "shm/origin.h"
#include "shm/peek.h"
#include "shm/segment.h"
#include "shm/value.h"

#define IS_CURRENT UINT64_MAX

struct census {
    struct sample *sample;
    int memory;
    struct region region;
    uint32_t records;
    uint32_t names;
    uint32_t walk;     /* counts the walks */
    uint32_t *visited; /* by record: the latest walk that reached it */
    uint32_t *reached; /* the records of the present walk */
    uint32_t reached_count;
    uint64_t *origins; /* by record: 0, IS_CURRENT, or the old version that it is part of */
};

static bool is_live(const struct census *census, uint32_t index)
{
    return index != 0 && index < census->records && record_exists(&census->region, index) &&
           atomic_load(&record_at(&census->region, index)->state) & ACCEL_SHM_USED;
}

static void walk_begin(struct census *census)
{
    census->walk++;
    census->reached_count = 0;
}

static void reach(struct census *census, uint32_t index)
{
    if (!is_live(census, index) || census->visited[index] == census->walk)
        return;
    census->visited[index] = census->walk;
    census->reached[census->reached_count++] = index;
}

static void reach_peeked(void *census, uint32_t index, uint64_t position)
{
    (void)position;
    reach(census, index);
}

/* Adds the items, keys and bases of what has been reached, from the `first` record on. */
static void walk_descend(struct census *census, uint32_t first)
{
    for (uint32_t i = first; i < census->reached_count; i++) {
        uint32_t index = census->reached[i];
        const struct accel_shm_slab *slab = record_slab(&census->region, index);
        uint64_t bytes = slab_field(slab, block_bytes);
        reach(census, cell_load(&record_at(&census->region, index)->link));
        if (slab_field(slab, bucket) & ACCEL_SHM_BUCKET_CELLS)
            peek_cells(
                census->memory, slab_field(slab, offset) + index % ACCEL_SHM_SLAB_RECORDS * bytes,
                min_u64(bytes / sizeof(uint32_t), ACCEL_SHM_MAX_RECORDS), reach_peeked, census);
    }
}

static void add_usage(const struct census *census, struct usage *usage, uint32_t index)
{
    const struct accel_shm_slab *slab = record_slab(&census->region, index);
    uint32_t bucket = slab_field(slab, bucket);
    usage->tensors += bucket_has_tensors(bucket);
    *(bucket & ACCEL_SHM_POOL_GPU ? &usage->gpu_bytes : &usage->host_bytes) +=
        slab_field(slab, block_bytes);
}

static struct usage walk_finish(struct census *census)
{
    struct usage usage = {0};
    walk_descend(census, 0);
    for (uint32_t i = 0; i < census->reached_count; i++)
        add_usage(census, &usage, census->reached[i]);
    return usage;
}

static void reach_from_subscriptions(struct census *census, const struct accel_shm_name *name)
{
    for (int left = ACCEL_CHANNEL_MAX_SUBSCRIBERS; left > 0; left--) {
        uint32_t index = atomic_load(&name->next) - 1;
        if (index >= census->names)
            return;
        name = region_name(&census->region, index);
        peek_name(census->memory, name, ACCEL_SHM_SUBSCRIPTION, reach_peeked, census);
    }
}

static void name_subscriber(struct census *census, struct name_row *row)
{
    struct member_identity identity;
    if (row->entry.member < member_limit(&census->region) &&
        member_read(&census->region, row->entry.member, &identity)) {
        row->pid = identity.pid;
        row->address_space = address_space_text(&identity.space);
    }
}

static void count_name(struct census *census, struct name_row *row)
{
    const struct accel_shm_name *name =
        region_name(&census->region, row->entry.index % ACCEL_SHM_MAX_NAMES);
    const uint32_t kind = row->entry.kind;
    if (kind == ACCEL_SHM_SUBSCRIPTION)
        name_subscriber(census, row);
    walk_begin(census);
    /* An empty ring is not worth reading. A group's length says nothing of its slots. */
    if (row->entry.is_broadcast && row->entry.length > 0)
        reach_from_subscriptions(census, name);
    else if (row->entry.length > 0 || kind == ACCEL_SHM_GROUP || kind == ACCEL_SHM_VARIABLE)
        peek_name(census->memory, name, kind, reach_peeked, census);
    row->held = walk_finish(census);
    for (uint32_t i = 0; kind == ACCEL_SHM_VARIABLE && i < census->reached_count; i++)
        census->origins[census->reached[i]] = IS_CURRENT;
}

/* The variable that has that origin's label, or NULL. */
static const struct name_row *variable_with(const struct census *census, uint64_t origin)
{
    const struct name_row *row = sample_find_name(census->sample, origin_name(origin));
    bool is_same = row && row->entry.kind == ACCEL_SHM_VARIABLE &&
                   origin_label(row->entry.index, row->text) == slot_record(origin);
    return is_same ? row : NULL;
}

struct note {
    uint64_t origin;
    uint32_t record;
};

static int compare_latest_first(const void *left, const void *right)
{
    const struct note *a = left, *b = right;
    return (a->origin < b->origin) - (a->origin > b->origin);
}

static void spread_origin(struct census *census, const struct note *note)
{
    uint32_t first = census->reached_count;
    reach(census, note->record);
    walk_descend(census, first);
    for (uint32_t i = first; i < census->reached_count; i++)
        if (census->origins[census->reached[i]] == 0)
            census->origins[census->reached[i]] = note->origin;
}

/* A variant that is still whole has not yet passed its origin on to its items. One that is in
 * several versions belongs to the last of them. */
static accel_status find_origins(struct census *census)
{
    struct note *notes = calloc(census->records + 1, sizeof *notes);
    size_t count = 0;
    if (!notes)
        return fail_no_memory();
    for (uint32_t index = 0; index < census->records; index++) {
        uint64_t origin = is_live(census, index) ? origin_of(&census->region, index) : 0;
        if (origin != 0 && census->origins[index] != IS_CURRENT && variable_with(census, origin))
            notes[count++] = (struct note){origin, index};
    }
    qsort(notes, count, sizeof *notes, compare_latest_first);
    walk_begin(census);
    for (size_t i = 0; i < count; i++)
        spread_origin(census, &notes[i]);
    free(notes);
    return ACCEL_OK;
}

/* The variable that the record is an old version of, or NULL. */
static const struct name_row *variable_of(const struct census *census, uint32_t index)
{
    uint64_t origin = census->origins[index];
    if (origin == 0 || origin == IS_CURRENT)
        return NULL;
    const struct name_row *row = variable_with(census, origin);
    return value_version(origin) < row->entry.version ? row : NULL;
}

/* NULL if that name is none. */
static const struct accel_shm_name *replica_at(const struct census *census, uint32_t index)
{
    if (index >= census->names)
        return NULL;
    const struct accel_shm_name *name = region_name(&census->region, index);
    return atomic_load(&name->kind) == ACCEL_SHM_VARIABLE && name->replica_pool ? name : NULL;
}

/* For the member of the last row, whose holdings the present walk has reached. `latest` has, for
 * each name, the number of old rows after its latest was added. */
static accel_status count_old(struct census *census, size_t *latest)
{
    struct sample *sample = census->sample;
    const struct member_row *member = &sample->members.at[sample->members.count - 1];
    size_t rows_of_others = sample->old.count;
    for (uint32_t i = 0; i < census->reached_count; i++) {
        uint32_t index = census->reached[i];
        const struct name_row *variable = variable_of(census, index);
        if (!variable)
            continue;
        size_t name = (size_t)(variable - sample->names.at);
        if (latest[name] <= rows_of_others) {
            struct old_row *added = rows_add(sample->old);
            if (!added)
                return error_status();
            *added = (struct old_row){.pid = member->pid,
                                      .address_space = member->address_space,
                                      .oldest_version = UINT64_MAX,
                                      .current_version = variable->entry.version};
            memcpy(added->variable, variable->text, sizeof added->variable);
            latest[name] = sample->old.count;
        }
        struct old_row *row = &sample->old.at[latest[name] - 1];
        row->oldest_version = min_u64(row->oldest_version, value_version(census->origins[index]));
        add_usage(census, &row->held, index);
    }
    return ACCEL_OK;
}

/* Each member's pages of cells, and its endpoints on replicas, as lists of numbers plus one. */
struct holdings {
    uint32_t first_page[ACCEL_SHM_MAX_MEMBERS];
    uint32_t next_page[ACCEL_SHM_MAX_PAGES];
    uint32_t first_endpoint[ACCEL_SHM_MAX_MEMBERS];
    uint32_t next_endpoint[ACCEL_SHM_MAX_ENDPOINTS];
};

static void list_pages(const struct census *census, struct holdings *lists)
{
    _Atomic uint32_t *owners = region_table(&census->region, ACCEL_SHM_PAGE_OWNERS);
    uint32_t pages = peek_page_count(&census->region);
    for (uint32_t page = 0; page < pages; page++) {
        uint32_t owner = atomic_load(&owners[page]);
        if (!(owner & ACCEL_SHM_OWNER_CELLS))
            continue;
        lists->next_page[page] = lists->first_page[owner % ACCEL_SHM_MAX_MEMBERS];
        lists->first_page[owner % ACCEL_SHM_MAX_MEMBERS] = page + 1;
    }
}

static void list_endpoints(const struct census *census, struct holdings *lists)
{
    const struct accel_shm_endpoint *all = region_table(&census->region, ACCEL_SHM_ENDPOINTS);
    uint32_t count =
        peek_entries(&census->region, ACCEL_SHM_ENDPOINTS, sizeof *all, ACCEL_SHM_MAX_ENDPOINTS);
    for (uint32_t id = 0; id < count; id++) {
        uint32_t member = atomic_load(&all[id].member) % ACCEL_SHM_MAX_MEMBERS;
        if (member == 0 || !replica_at(census, all[id].name))
            continue;
        lists->next_endpoint[id] = lists->first_endpoint[member];
        lists->first_endpoint[member] = id + 1;
    }
}

/* A replica lasts while it is open, so whoever has it open keeps its version alive. */
static void walk_replicas_of(struct census *census, uint32_t member, const struct holdings *lists)
{
    const struct accel_shm_endpoint *all = region_table(&census->region, ACCEL_SHM_ENDPOINTS);
    uint32_t first = census->reached_count;
    for (uint32_t id = lists->first_endpoint[member]; id != 0; id = lists->next_endpoint[id - 1]) {
        const struct accel_shm_name *replica = replica_at(census, all[id - 1].name);
        if (replica)
            reach(census, slot_record(atomic_load(&replica->value.word)));
    }
    walk_descend(census, first);
}

static accel_status count_member(struct census *census, uint32_t member,
                                 const struct holdings *lists, size_t *latest)
{
    struct member_identity identity;
    if (!member_read(&census->region, member, &identity))
        return ACCEL_OK;
    struct member_row *row = rows_add(census->sample->members);
    if (!row)
        return error_status();
    row->pid = identity.pid;
    row->address_space = address_space_text(&identity.space);
    walk_begin(census);
    for (uint32_t page = lists->first_page[member]; page != 0; page = lists->next_page[page - 1])
        for (size_t i = 0; i < ACCEL_SHM_PAGE_CELLS; i++)
            reach(census, cell_load(&region_page(&census->region, page - 1)->cells[i]));
    row->held = walk_finish(census);
    walk_replicas_of(census, member, lists);
    return count_old(census, latest);
}

static accel_status count_members(struct census *census)
{
    struct holdings *lists = calloc(1, sizeof *lists);
    size_t *latest = calloc(census->sample->names.count + 1, sizeof *latest);
    accel_status status = lists && latest ? ACCEL_OK : fail_no_memory();
    if (status == ACCEL_OK) {
        list_pages(census, lists);
        list_endpoints(census, lists);
    }
    uint32_t limit = member_limit(&census->region);
    for (uint32_t member = 1; status == ACCEL_OK && member < limit; member++)
        status = count_member(census, member, lists, latest);
    free(lists);
    free(latest);
    return status;
}

/* Nodes, then GPUs, then these two. */
enum { PLACE_INTERLEAVED = 2 * ACCEL_SHM_POOL_GPU, PLACE_CONTROL, PLACES };

static uint32_t place_of(uint32_t pool)
{
    if (pool & ACCEL_SHM_POOL_CONTROL)
        return PLACE_CONTROL;
    return pool & ACCEL_SHM_POOL_INTERLEAVED ? PLACE_INTERLEAVED : pool % PLACE_INTERLEAVED;
}

static struct short_text place_name(const struct census *census, uint32_t place)
{
    struct short_text name;
    if (place >= PLACE_INTERLEAVED)
        snprintf(name.text, sizeof name.text, place == PLACE_CONTROL ? "control" : "interleaved");
    else if (place & ACCEL_SHM_POOL_GPU)
        name = uuid_text(&census->region.header->gpus[place % ACCEL_SHM_MAX_GPUS]);
    else
        snprintf(name.text, sizeof name.text, "CPU:%u", (unsigned)place);
    return name;
}

struct place {
    struct usage used, exported;
    uint64_t reserved;
};

static struct place *place_of_record(const struct census *census, struct place *places,
                                     uint32_t index)
{
    return &places[place_of(slab_field(record_slab(&census->region, index), bucket))];
}

static void count_exports(struct census *census, struct place *places)
{
    const accel_shm_cell *cells = region_table(&census->region, ACCEL_SHM_EXPORTS);
    uint32_t count =
        peek_entries(&census->region, ACCEL_SHM_EXPORTS, sizeof *cells, ACCEL_SHM_MAX_EXPORTS);
    walk_begin(census);
    for (uint32_t i = 0; i < count; i++)
        reach(census, cell_load(&cells[i]));
    for (uint32_t i = 0; i < census->reached_count; i++) {
        uint32_t index = census->reached[i];
        add_usage(census, &place_of_record(census, places, index)->exported, index);
    }
}

static accel_status count_devices(struct census *census)
{
    struct place places[PLACES] = {0};
    uint32_t segments = peek_entries(&census->region, ACCEL_SHM_SEGMENTS,
                                     sizeof(struct accel_shm_segment), ACCEL_SHM_MAX_SEGMENTS);
    for (uint32_t id = 0; id < segments; id++) {
        const struct accel_shm_segment *segment = region_segment(&census->region, id);
        uint64_t bytes = atomic_load(&segment->bytes); /* pairs with the daemon's last store */
        places[place_of(segment->pool)].reserved += bytes;
    }
    for (uint32_t index = 0; index < census->records; index++)
        if (is_live(census, index))
            add_usage(census, &place_of_record(census, places, index)->used, index);
    count_exports(census, places);
    for (uint32_t place = 0; place < PLACES; place++) {
        struct usage usage = places[place].used;
        if (places[place].reserved == 0 && usage.tensors == 0)
            continue;
        struct device_row *row = rows_add(census->sample->devices);
        if (!row)
            return error_status();
        *row = (struct device_row){place_name(census, place), usage.tensors,
                                   usage.host_bytes + usage.gpu_bytes, places[place].reserved,
                                   places[place].exported.host_bytes};
    }
    return ACCEL_OK;
}

static accel_status count_replica(struct census *census, uint32_t index)
{
    const struct accel_shm_name *name = replica_at(census, index);
    const struct name_row *variable =
        name ? sample_find_name(census->sample, name->original) : NULL;
    if (!variable || variable->entry.kind != ACCEL_SHM_VARIABLE)
        return ACCEL_OK;
    struct replica_row *row = rows_add(census->sample->replicas);
    if (!row)
        return error_status();
    uint64_t slot = atomic_load(&name->value.word);
    *row = (struct replica_row){.device = place_name(census, place_of(name->replica_pool)),
                                .index = index,
                                .version = slot_record(slot) ? value_version(slot) : 0};
    /* The variable was looked at first. */
    row->current_version = max_u64(row->version, variable->entry.version);
    memcpy(row->variable, variable->text, sizeof row->variable);
    walk_begin(census);
    reach(census, slot_record(slot));
    walk_descend(census, 0);
    for (uint32_t i = 0; i < census->reached_count; i++)
        if (census->origins[census->reached[i]] != IS_CURRENT)
            add_usage(census, &row->held, census->reached[i]);
    return ACCEL_OK;
}

static accel_status count_all(struct census *census)
{
    census->records = peek_entries(&census->region, ACCEL_SHM_ORIGINS, sizeof(uint64_t),
                                   peek_record_count(&census->region));
    census->names = peek_entries(&census->region, ACCEL_SHM_NAMES, sizeof(struct accel_shm_name),
                                 ACCEL_SHM_MAX_NAMES);
    census->visited = calloc(census->records + 1, sizeof *census->visited);
    census->reached = calloc(census->records + 1, sizeof *census->reached);
    census->origins = calloc(census->records + 1, sizeof *census->origins);
    if (!census->visited || !census->reached || !census->origins)
        return fail_no_memory();
    FOR_EACH_ROW (struct name_row, row, census->sample->names)
        count_name(census, row);
    for (uint32_t index = 0; index < census->names; index++)
        if (count_replica(census, index) != ACCEL_OK)
            return error_status();
    if (find_origins(census) != ACCEL_OK || count_members(census) != ACCEL_OK)
        return error_status();
    return count_devices(census);
}

accel_status census_take(struct sample *sample, int memory)
{
    struct census census = {.sample = sample, .memory = memory};
    if (region_map(&census.region, memory, false) != ACCEL_OK)
        return error_status();
    accel_status status = count_all(&census);
    free(census.visited);
    free(census.reached);
    free(census.origins);
    region_unmap(&census.region);
    return status;
}
