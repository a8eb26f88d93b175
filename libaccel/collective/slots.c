#include "collective/slots.h"

#include <stdlib.h>

#include "shm/value.h"
#include "tensor/variant.h"

accel_status slot_put(const accel_group *group, accel_shm_slot *slot, const accel_tensor *value)
{
    accel_context *context = group_context(group);
    struct hold *hold = tensor_pack(value, context);
    if (!hold)
        return error_status();
    struct seat *seat = seat_enter(context);
    value_write(&seat->actor, slot, atomic_load(slot), hold->record);
    seat_leave(context, seat);
    hold_release(context, hold);
    return ACCEL_OK;
}

void slot_clear(const accel_group *group, accel_shm_slot *slot)
{
    uint64_t seen = atomic_load(slot);
    if (!slot_record(seen))
        return;
    struct seat *seat = seat_enter_now(group_context(group));
    value_clear(&seat->actor, slot, seen);
    seat_leave(group_context(group), seat);
}

accel_tensor *slot_get(const accel_group *group, const accel_shm_slot *slot)
{
    if (handle_reserve() != ACCEL_OK)
        return NULL;
    struct hold *hold = hold_record(group_context(group), slot_record(atomic_load(slot)));
    return hold ? tensor_unpack(group_context(group), hold) : NULL;
}

accel_tensor *slots_list_offers(const accel_group *group)
{
    accel_tensor **offers = calloc((size_t)group->local_size, sizeof(accel_tensor *));
    if (!offers) {
        (void)fail_no_memory();
        return NULL;
    }
    int got = 0;
    while (got < group->local_size && (offers[got] = slot_get(group, offer_slot(group, got))))
        got++;
    accel_tensor *list = got == group->local_size
                             ? variant_new(group_context(group), (size_t)got, NULL, offers)
                             : NULL;
    while (got > 0)
        accel_tensor_release(offers[--got]);
    free(offers);
    return list;
}

char *slot_data(const accel_group *group, const accel_shm_slot *slot, size_t item)
{
    const struct region *region = &group_context(group)->region;
    uint32_t index = slot_record(atomic_load(slot));
    if (record_at(region, index)->kind == ACCEL_SHM_LIST)
        index = cell_load((accel_shm_cell *)record_block(region, index) + item);
    const struct accel_shm_record *record = record_at(region, index);
    if (record->kind != ACCEL_SHM_VIEW)
        return record_block(region, index);
    const struct accel_shm_view *view = record_block(region, index);
    return (char *)record_block(region, cell_load(&record->link)) +
           view->offset * (int64_t)dtype_size(record->dtype);
}
