/* The search goes upward a level at a time: each pass finds the variants and views that name what
 * the last one found. Then one pass finds everybody else who names any of those.
 *
 * It holds only the tensor, and so peeks at all else. */
#include "tensor/holders.h"

#include <accel/variant.h>
#include <stdlib.h>

#include "shm/member.h"
#include "shm/peek.h"
#include "tensor/storage.h"
#include "tensor/weak.h"

enum {
    MOST_LEVELS = ACCEL_VARIANT_MAX_DEPTH + 2, /* with a view, and the storage itself */
    LISTED = 0x80                              /* in a record's level, once its holders are */
};

/* Some cells of one holder that name one record. */
struct reference {
    uint32_t record;
    accel_holder_kind kind;
    uint32_t holder;   /* its index in the table of its kind */
    uint32_t position; /* of the first, in a variant */
    uint32_t cells;
};

struct search {
    const accel_tensor *tensor;
    accel_context *context;
    struct region *region;
    int memory;
    uint32_t records;
    uint8_t *levels; /* by record: 1 for the storage, 2 for what holds that, and so on; else 0 */
    uint8_t level;   /* that is sought, or 0 for any */
    bool has_risen;  /* whether this pass has found the next level */
    bool is_out_of_memory;
    struct reference *found;
    size_t count, room;
};

static uint64_t block_offset(const struct search *search, uint32_t index)
{
    return (uint64_t)((char *)record_block(search->region, index) - search->region->heap);
}

static void append(struct search *search, struct reference reference)
{
    if (search->count == search->room) {
        struct reference *more = reallocarray(search->found, 2 * search->room + 8, sizeof *more);
        search->is_out_of_memory |= !more;
        if (!more)
            return;
        search->found = more;
        search->room = 2 * search->room + 8;
    }
    search->found[search->count++] = reference;
}

/* Takes note of one cell, if it names a record that is sought. */
static bool see(struct search *search, uint32_t record, accel_holder_kind kind, uint32_t holder,
                uint32_t position)
{
    uint8_t level = record < search->records ? search->levels[record] : 0;
    if (level == 0 || (search->level != 0 && level != search->level))
        return false;
    append(search, (struct reference){record, kind, holder, position, 1});
    return true;
}

static void see_parent(struct search *search, uint32_t record, accel_holder_kind kind,
                       uint32_t parent, uint32_t position)
{
    if (see(search, record, kind, parent, position) && search->levels[parent] == 0) {
        search->levels[parent] = search->level + 1;
        search->has_risen = true;
    }
}

/* The blocks of one slab of variants, whose cells lie end to end. */
struct variants {
    struct search *search;
    uint32_t first;
    uint64_t cells_each;
};

static void see_item(void *state, uint32_t record, uint64_t position)
{
    const struct variants *slab = state;
    see_parent(slab->search, record, ACCEL_HOLDER_VARIANT,
               slab->first + (uint32_t)(position / slab->cells_each),
               (uint32_t)(position % slab->cells_each));
}

/* A free block's cells are all empty. */
static void search_variants(struct search *search, uint32_t first, uint32_t blocks)
{
    const uint64_t each =
        min_u64(slab_field(record_slab(search->region, first), block_bytes) / sizeof(uint32_t),
                ACCEL_SHM_MAX_RECORDS);
    peek_cells(search->memory, block_offset(search, first), blocks * each, see_item,
               &(struct variants){search, first, each});
}

/* Of all links, only a view's can name elements. */
static void search_parents(struct search *search)
{
    for (uint32_t first = 0; first < search->records; first += ACCEL_SHM_SLAB_RECORDS) {
        const struct accel_shm_slab *slab = record_slab(search->region, first);
        uint32_t bucket = slab_field(slab, bucket);
        uint32_t blocks = (uint32_t)min_u64(slab_field(slab, blocks), ACCEL_SHM_SLAB_RECORDS);
        if (bucket & ACCEL_SHM_BUCKET_CELLS)
            search_variants(search, first, blocks);
        else if (search->level == 1 && bucket & ACCEL_SHM_POOL_CONTROL)
            for (uint32_t index = first; index < first + blocks; index++)
                see_parent(search, cell_load(&record_at(search->region, index)->link),
                           ACCEL_HOLDER_VIEW, index, 0);
    }
}

static void search_members(struct search *search)
{
    _Atomic uint32_t *owners = region_table(search->region, ACCEL_SHM_PAGE_OWNERS);
    uint32_t pages = peek_page_count(search->region);
    for (uint32_t page = 0; page < pages; page++) {
        uint32_t owner = atomic_load(&owners[page]);
        for (size_t i = 0; owner & ACCEL_SHM_OWNER_CELLS && i < ACCEL_SHM_PAGE_CELLS; i++)
            see(search, cell_load(&region_page(search->region, page)->cells[i]),
                ACCEL_HOLDER_MEMBER, owner & ACCEL_SHM_OWNER_MEMBER_MASK, 0);
    }
}

struct named {
    struct search *search;
    accel_holder_kind kind;
    uint32_t index;
};

static void see_in_name(void *state, uint32_t record, uint64_t position)
{
    (void)position;
    const struct named *name = state;
    see(name->search, record, name->kind, name->index, 0);
}

static accel_holder_kind holder_kind_of(const struct accel_shm_name *name, uint32_t kind)
{
    if (kind == ACCEL_SHM_VARIABLE)
        return name->replica_pool ? ACCEL_HOLDER_REPLICA : ACCEL_HOLDER_VARIABLE;
    if (kind == ACCEL_SHM_GROUP)
        return ACCEL_HOLDER_GROUP;
    return kind == ACCEL_SHM_SERVICE ? ACCEL_HOLDER_SERVICE : ACCEL_HOLDER_CHANNEL;
}

static void search_names(struct search *search)
{
    uint32_t names = peek_entries(search->region, ACCEL_SHM_NAMES, sizeof(struct accel_shm_name),
                                  ACCEL_SHM_MAX_NAMES);
    for (uint32_t index = 0; index < names; index++) {
        const struct accel_shm_name *name = region_name(search->region, index);
        uint32_t kind = atomic_load(&name->kind);
        peek_name(search->memory, name, kind, see_in_name,
                  &(struct named){search, holder_kind_of(name, kind), index});
    }
}

static void search_exports(struct search *search)
{
    const accel_shm_cell *cells = region_table(search->region, ACCEL_SHM_EXPORTS);
    uint32_t count = peek_entries(search->region, ACCEL_SHM_EXPORTS, sizeof *cells, UINT32_MAX);
    for (uint32_t i = 0; i < count; i++)
        see(search, cell_load(&cells[i]), ACCEL_HOLDER_EXPORT, 0, 0);
}

static int compare_references(const void *left, const void *right)
{
    const struct reference *a = left, *b = right;
    const uint32_t keys[][2] = {{a->record, b->record},
                                {a->kind, b->kind},
                                {a->holder, b->holder},
                                {a->position, b->position}};
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

/* Leaves one entry for each record and holder, in order. */
static void merge(struct search *search)
{
    if (search->count == 0)
        return;
    qsort(search->found, search->count, sizeof *search->found, compare_references);
    struct reference *last = search->found;
    for (const struct reference *next = last + 1; next < search->found + search->count; next++) {
        if (next->record == last->record && next->kind == last->kind &&
            next->holder == last->holder)
            last->cells++;
        else
            *++last = *next;
    }
    search->count = (size_t)(last - search->found) + 1;
}

static void search_all(struct search *search)
{
    search->levels[search->tensor->hold->record] = 1;
    search->has_risen = true;
    for (search->level = 1; search->has_risen && search->level < MOST_LEVELS; search->level++) {
        search->has_risen = false;
        search_parents(search);
    }
    search->level = 0;
    search_members(search);
    search_names(search);
    search_exports(search);
    merge(search);
}

/* Describing what was found. */

static char *read_key(const struct search *search, uint32_t dict, uint32_t position)
{
    uint32_t keys = cell_load(&record_at(search->region, dict)->link);
    if (keys == 0 || keys >= search->records)
        return strdup("");
    struct accel_shm_key key;
    char text[ACCEL_SHM_NAME_BYTES];
    peek_heap(search->memory, &key, sizeof key, block_offset(search, keys) + position * sizeof key);
    peek_heap(search->memory, text, sizeof text, block_offset(search, keys) + key.text_offset);
    return strndup(text, sizeof text - 1);
}

/* The twin of the tensor's weak references is no handle of the user's. */
static uint64_t count_handles(const struct search *search, uint32_t record)
{
    accel_context *context = search->context;
    uint64_t handles = 0;
    pthread_mutex_lock(&context->lock);
    for (struct hold_page *page = context->hold_pages; page; page = page->next)
        for (struct hold *hold = page->holds; hold < page->holds + ACCEL_SHM_PAGE_CELLS; hold++)
            if (cell_load(hold->cell) == record)
                handles += atomic_load(&hold->handles);
    pthread_mutex_unlock(&context->lock);
    return handles - (record == search->tensor->hold->record && weak_exists(search->tensor));
}

static char *describe_member(const struct search *search, const struct reference *reference,
                             accel_holder *holder)
{
    struct member_identity identity;
    if (reference->holder >= member_limit(search->region) ||
        !member_read(search->region, reference->holder, &identity))
        return strdup("");
    holder->pid = identity.pid;
    if (reference->holder == search->context->link.self.member)
        holder->handles = count_handles(search, reference->record);
    return strdup(address_space_text(&identity.space).text);
}

/* Fills in what depends on the kind, and returns the name. */
static char *describe(const struct search *search, const struct reference *reference,
                      accel_holder *holder)
{
    switch (reference->kind) {
    case ACCEL_HOLDER_MEMBER:
        return describe_member(search, reference, holder);
    case ACCEL_HOLDER_CHANNEL:
    case ACCEL_HOLDER_VARIABLE:
    case ACCEL_HOLDER_SERVICE:
    case ACCEL_HOLDER_GROUP:
    case ACCEL_HOLDER_REPLICA:
        return strndup(region_name(search->region, reference->holder)->text,
                       ACCEL_SHM_NAME_BYTES - 1);
    case ACCEL_HOLDER_VARIANT:
        holder->own_id = record_storage_id(search->region, reference->holder);
        holder->index = reference->position;
        return read_key(search, reference->holder, reference->position);
    case ACCEL_HOLDER_VIEW:
        holder->own_id = record_storage_id(search->region, reference->holder);
        return strdup("");
    default:
        return strdup("");
    }
}

static void add_holder(struct search *search, struct holders *holders,
                       const struct reference *reference, int depth)
{
    accel_holder *holder = &holders->at[holders->count++];
    *holder = (accel_holder){.size = sizeof *holder,
                             .kind = reference->kind,
                             .depth = depth,
                             .held_id = record_storage_id(search->region, reference->record),
                             .references = reference->cells,
                             .index = -1};
    holder->name = describe(search, reference, holder);
    search->is_out_of_memory |= !holder->name;
}

static size_t first_reference_to(const struct search *search, uint32_t record)
{
    size_t low = 0;
    for (size_t high = search->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (search->found[middle].record < record)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* NOLINTNEXTLINE(misc-no-recursion): MOST_LEVELS deep at most */
static void list_holders(struct search *search, struct holders *holders, uint32_t record, int depth)
{
    if (search->levels[record] & LISTED || depth == MOST_LEVELS)
        return;
    search->levels[record] |= LISTED;
    uint64_t unexplained =
        atomic_load(&record_at(search->region, record)->state) & ACCEL_SHM_COUNT_MASK;
    for (size_t i = first_reference_to(search, record);
         i < search->count && search->found[i].record == record; i++) {
        const struct reference *reference = &search->found[i];
        unexplained -= min_u64(unexplained, reference->cells);
        add_holder(search, holders, reference, depth);
        if (reference->kind == ACCEL_HOLDER_VARIANT || reference->kind == ACCEL_HOLDER_VIEW)
            list_holders(search, holders, reference->holder, depth + 1);
    }
    if (unexplained > 0)
        add_holder(
            search, holders,
            &(struct reference){record, ACCEL_HOLDER_UNKNOWN, .cells = (uint32_t)unexplained},
            depth);
}

accel_status holders_find(struct holders *holders, const accel_tensor *tensor)
{
    accel_context *context = tensor_context(tensor);
    struct search search = {.tensor = tensor,
                            .context = context,
                            .region = &context->region,
                            .memory = context->link.self.memory};
    *holders = (struct holders){0};
    if (region_extend(search.region) != ACCEL_OK)
        return error_status();
    search.records = peek_record_count(search.region);
    search.levels = calloc(max_u64(search.records, tensor->hold->record + 1), 1);
    if (search.levels)
        search_all(&search);
    /* Each reference leads to one more record at most, which may have an unknown holder. */
    holders->at = search.levels ? calloc(2 * search.count + 1, sizeof *holders->at) : NULL;
    if (holders->at)
        list_holders(&search, holders, tensor->hold->record, 0);
    free(search.levels);
    free(search.found);
    if (holders->at && !search.is_out_of_memory)
        return ACCEL_OK;
    holders_free(holders);
    return fail_no_memory();
}

void holders_free(struct holders *holders)
{
    for (size_t i = 0; holders->at && i < holders->count; i++)
        free((char *)holders->at[i].name);
    free(holders->at);
    *holders = (struct holders){0};
}
