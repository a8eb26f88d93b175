#include "daemon/acceld/members.h"

#include <errno.h>
#include <string.h>

#include "base/wire.h"
#include "shm/member.h"

static _Atomic uint32_t *shared_owner(const struct members *members, uint32_t page)
{
    return (_Atomic uint32_t *)region_table(&members->store->region, ACCEL_SHM_PAGE_OWNERS) + page;
}

static bool is_use(uint32_t use)
{
    return use == ACCEL_SHM_OWNER_CELLS || use == ACCEL_SHM_OWNER_INTENTS;
}

static void record_page(struct members *members, uint32_t page, uint32_t member, uint32_t use)
{
    members->owners[page] = use | member;
    ids_take(&members->pages, page);
    if (!ids_has(&members->ids, member)) {
        ids_take(&members->ids, member);
        members->connections[member] = 0;
        members->pids[member] = 0;
        members->count++;
    }
}

/* Pairs with member_read(). */
static void set_present(struct members *members, uint32_t member, bool is_present)
{
    _Atomic uint64_t *generation = &region_member(&members->store->region, member)->generation;
    if (atomic_load(generation) % 2 != is_present)
        atomic_fetch_add(generation, 1);
}

/* The daemon before may have died between changing a member's pages and its entry. */
static void adopt_entries(struct members *members)
{
    uint32_t count = store_entries(members->store, ACCEL_SHM_MEMBERS,
                                   sizeof(struct accel_shm_member), ACCEL_SHM_MAX_MEMBERS);
    for (uint32_t member = 1; member < count; member++) {
        set_present(members, member, ids_has(&members->ids, member));
        members->spaces[member] = member_space(region_member(&members->store->region, member));
    }
}

accel_status members_open(struct members *members, struct store *store)
{
    members->store = store;
    if (!ids_init(&members->ids, ACCEL_SHM_MAX_MEMBERS) ||
        !ids_init(&members->pages, ACCEL_SHM_MAX_PAGES))
        return fail_no_memory();
    uint32_t count =
        store_entries(store, ACCEL_SHM_PAGE_OWNERS, sizeof(uint32_t), ACCEL_SHM_MAX_PAGES);
    for (uint32_t page = 0; page < count; page++) {
        uint32_t owner = atomic_load(shared_owner(members, page));
        uint32_t member = owner & ACCEL_SHM_OWNER_MEMBER_MASK;
        if (member != 0 && member < ACCEL_SHM_MAX_MEMBERS && is_use(owner - member))
            record_page(members, page, member, owner - member);
    }
    adopt_entries(members);
    return ACCEL_OK;
}

void members_close(struct members *members)
{
    ids_free(&members->ids);
    ids_free(&members->pages);
}

accel_status members_add_page(struct members *members, uint32_t member, uint32_t use,
                              uint32_t *page)
{
    if (!is_use(use))
        return fail(ACCEL_INVALID_ARGUMENT, "there is no kind of page %#x", (unsigned)use);
    if (!ids_find(&members->pages, 0, page))
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "the domain's members together hold their limit of %d references",
                    ACCEL_SHM_MAX_PAGES * ACCEL_SHM_PAGE_CELLS);
    struct store *store = members->store;
    if (store_add_entry(store, ACCEL_SHM_PAGE_OWNERS, *page, sizeof(uint32_t)) != ACCEL_OK ||
        store_add_entry(store, ACCEL_SHM_PAGES, *page, sizeof(union accel_shm_page)) != ACCEL_OK)
        return error_status();
    memset(region_page(&store->region, *page), 0, sizeof(union accel_shm_page));
    atomic_store(shared_owner(members, *page), use | member);
    record_page(members, *page, member, use);
    return ACCEL_OK;
}

static accel_status write_entry(struct members *members, uint32_t member,
                                const struct accel_shm_address_space *space, bool is_dormant)
{
    struct accel_shm_member *entry = region_member(&members->store->region, member);
    if (store_add_entry(members->store, ACCEL_SHM_MEMBERS, member, sizeof *entry) != ACCEL_OK)
        return error_status();
    atomic_store(&entry->dormant, is_dormant);
    atomic_store(&entry->pid, 0);
    entry->space = members->spaces[member] = *space;
    return ACCEL_OK;
}

accel_status members_add(struct members *members, const struct accel_shm_address_space *space,
                         bool is_dormant, uint32_t *member, uint32_t *page, int *memory)
{
    /* One that has just left may not have let go of its lock yet. */
    *memory = -1;
    for (*member = 0; *memory < 0;) {
        if (!ids_find(&members->ids, *member + 1, member))
            return fail(ACCEL_RESOURCE_EXHAUSTED, "the domain has its limit of %d members",
                        ACCEL_SHM_MAX_MEMBERS - 1);
        *memory = store_open_for_member(members->store, *member);
        if (*memory < 0 && errno != EAGAIN)
            return fail_errno("the daemon cannot open the domain's memory for a new member");
    }
    /* The page makes it a member for the next daemon, which must find its entry complete. */
    if (write_entry(members, *member, space, is_dormant) != ACCEL_OK ||
        members_add_page(members, *member, ACCEL_SHM_OWNER_INTENTS, page) != ACCEL_OK) {
        close_fd(memory);
        return error_status();
    }
    set_present(members, *member, true);
    return ACCEL_OK;
}

bool suspect_announced(const struct region *region, struct accel_shm_intents *intents)
{
    bool any = false;
    for (size_t level = 0; level < ACCEL_SHM_INTENT_LEVELS; level++) {
        uint32_t index = atomic_load(&intents->level[level]);
        if (index == 0)
            continue;
        if (record_exists(region, index)) {
            _Atomic uint64_t *word = &record_at(region, index)->state;
            uint64_t state = atomic_load(word);
            while ((state & ACCEL_SHM_USED) &&
                   !atomic_compare_exchange_weak(word, &state, state | ACCEL_SHM_SUSPECT))
                continue;
        }
        atomic_store(&intents->level[level], 0);
        any = true;
    }
    return any;
}

bool members_remove(struct members *members, uint32_t member)
{
    struct store *store = members->store;
    bool any_suspects = false;
    FOR_EACH_ID (id, &members->pages) {
        union accel_shm_page *page = region_page(&store->region, id);
        if (members->owners[id] == (ACCEL_SHM_OWNER_INTENTS | member)) {
            for (size_t i = 0; i < ACCEL_SHM_PAGE_STACKS; i++)
                any_suspects |= suspect_announced(&store->region, &page->stacks[i]);
        } else if (members->owners[id] == (ACCEL_SHM_OWNER_CELLS | member)) {
            cells_release(&store->actor, 0, page->cells, ACCEL_SHM_PAGE_CELLS);
        } else {
            continue;
        }
        atomic_store(shared_owner(members, id), 0);
        ids_give(&members->pages, id);
    }
    set_present(members, member, false);
    ids_give(&members->ids, member);
    members->count--;
    return any_suspects;
}
