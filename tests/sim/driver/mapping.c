/* Device addresses: reserving them, mapping memory there, and granting access. */
#include "tests/sim/driver/driver.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct reservation {
    struct reservation *next;
    uint64_t address, bytes;
    bool is_explicit;
} * reservations;

static struct mapping *mappings;

static struct reservation **find_reservation(uint64_t address, uint64_t bytes)
{
    struct reservation **link = &reservations;
    while (*link &&
           ((*link)->address >= address + bytes || (*link)->address + (*link)->bytes <= address))
        link = &(*link)->next;
    return link;
}

static struct mapping **find_mapping(uint64_t address, uint64_t bytes)
{
    struct mapping **link = &mappings;
    while (*link && ((*link)->map.address >= address + bytes ||
                     (*link)->map.address + (*link)->map.bytes <= address))
        link = &(*link)->next;
    return link;
}

struct mapping *mapping_at(uint64_t address)
{
    return *find_mapping(address, 1);
}

/* Each process starts somewhere else, leaves gaps, and reuses an address as late as it can. */
CUresult address_reserve(uint64_t bytes, uint64_t alignment, uint64_t *address)
{
    static uint64_t cursor;
    if (!cursor)
        cursor = DEVICE_BASE + ((uint64_t)getpid() % 4096 << 30);
    alignment = alignment > settings.granularity ? alignment : settings.granularity;
    if (bytes >= DEVICE_SPAN || alignment >= DEVICE_SPAN)
        return CUDA_ERROR_OUT_OF_MEMORY;
    for (int laps = 0; laps < 2;) {
        uint64_t start = round_up(cursor + 1, alignment);
        struct reservation *taken = *find_reservation(start, bytes);
        cursor = taken ? taken->address + taken->bytes : start + bytes;
        if (cursor > DEVICE_BASE + DEVICE_SPAN) {
            cursor = DEVICE_BASE;
            laps++;
        } else if (!taken) {
            struct reservation *reservation = allocate_zeroed(sizeof *reservation);
            *reservation = (struct reservation){reservations, start, bytes, false};
            reservations = reservation;
            *address = start;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

void address_free(uint64_t address)
{
    struct reservation **link = find_reservation(address, 1), *reservation = *link;
    assert(reservation);
    *link = reservation->next;
    free(reservation);
}

CUresult mapping_add(const struct memory_map *map, const int files[2], int gpu)
{
    TRY(link_start());
    if (link_ask(&(struct message){MESSAGE_MAP, .map = *map}, NULL, files, map->is_host ? 1 : 2)
            .number)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct mapping *mapping = allocate_zeroed(sizeof *mapping);
    *mapping = (struct mapping){mappings, *map, gpu, NULL};
    mappings = mapping;
    usage.mappings += !map->is_host;
    return CUDA_SUCCESS;
}

void mapping_remove(uint64_t address)
{
    struct mapping **link = find_mapping(address, 1), *mapping = *link;
    link_ask(&(struct message){MESSAGE_UNMAP, .map = mapping->map}, NULL, NULL, 0);
    usage.mappings -= !mapping->map.is_host;
    *link = mapping->next;
    free(mapping);
}

bool mapping_allows(uint64_t address, uint64_t bytes, int gpu, int protection)
{
    if (bytes >= DEVICE_SPAN || address - DEVICE_BASE >= DEVICE_SPAN)
        return false;
    for (uint64_t end = address + bytes; address < end;) {
        const struct mapping *mapping = mapping_at(address);
        int granted = PROT_NONE;
        for (int each = 0; mapping && each < MAX_GPUS; each++)
            granted |= gpu < 0 || gpu == each ? mapping->map.protection[each] : 0;
        if (!(granted & protection))
            return false;
        address = mapping->map.address + mapping->map.bytes;
    }
    return true;
}

/* Whether the range is made of whole mappings from cuMemMap. */
static bool is_whole(uint64_t address, uint64_t bytes)
{
    uint64_t end = address + bytes;
    while (address < end) {
        const struct mapping *mapping = mapping_at(address);
        if (!mapping || mapping->map.address != address || mapping->map.is_host || mapping->owner)
            return false;
        address += mapping->map.bytes;
    }
    return bytes > 0 && address == end;
}

CUresult cuMemAddressReserve(CUdeviceptr *result, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    CALL(NEEDS_INIT);
    uint64_t page = (uint64_t)getpagesize(), address;
    REQUIRE(result && flags == 0 && bytes > 0 && bytes % page == 0 && hint % page == 0);
    REQUIRE((alignment & (alignment - 1)) == 0);
    TRY(address_reserve(bytes, alignment, &address));
    reservations->is_explicit = true;
    usage.reservations++;
    *result = address;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes)
{
    CALL(NEEDS_INIT);
    const struct reservation *found = *find_reservation(address, 1);
    REQUIRE(found && found->is_explicit && found->address == address && found->bytes == bytes);
    REQUIRE(!*find_mapping(address, bytes));
    address_free(address);
    usage.reservations--;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    CALL(NEEDS_INIT);
    const struct reservation *room = *find_reservation(address, 1);
    REQUIRE(offset == 0 && flags == 0 && address % settings.granularity == 0);
    REQUIRE(room && room->is_explicit && bytes <= room->address + room->bytes - address);
    REQUIRE(!*find_mapping(address, bytes));
    struct allocation allocation;
    int files[2];
    TRY(allocation_open(handle, &allocation, files));
    CUresult result = CUDA_ERROR_INVALID_VALUE; /* policy: all of the allocation, or none */
    if (bytes == allocation.bytes)
        result = mapping_add(&(struct memory_map){.address = address, .bytes = bytes}, files,
                             allocation.gpu);
    close_both(files);
    return result;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes)
{
    CALL(NEEDS_INIT);
    streams_maybe_drain();
    REQUIRE(is_whole(address, bytes));
    while (*find_mapping(address, bytes))
        mapping_remove((*find_mapping(address, bytes))->map.address);
    return CUDA_SUCCESS;
}

static CUresult grant(struct memory_map *map, int owner, const CUmemAccessDesc *access)
{
    int gpu;
    REQUIRE(access->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    TRY(device_gpu(access->location.id, &gpu));
    if (gpu != owner && !setting("CUSIM_PEERS", 1))
        return CUDA_ERROR_INVALID_DEVICE;
    if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        map->protection[gpu] = PROT_READ | PROT_WRITE;
    else if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READ)
        map->protection[gpu] = PROT_READ;
    else if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_NONE)
        map->protection[gpu] = PROT_NONE;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *accesses,
                        size_t count)
{
    CALL(NEEDS_INIT);
    streams_maybe_drain();
    REQUIRE(accesses && count > 0 && is_whole(address, bytes));
    for (uint64_t end = address + bytes; address < end;) {
        struct mapping *mapping = mapping_at(address);
        struct message message = {MESSAGE_ACCESS, .map = mapping->map};
        for (size_t i = 0; i < count; i++)
            TRY(grant(&message.map, mapping->gpu, &accesses[i]));
        mapping->map = message.map;
        link_send(&message, NULL);
        address += mapping->map.bytes;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(address && bytes > 0 && bytes < DEVICE_SPAN);
    int gpu = context_current()->gpu, files[2];
    struct memory_map map = {.bytes = round_up(bytes, (uint64_t)getpagesize())};
    map.protection[gpu] = PROT_READ | PROT_WRITE;
    TRY(address_reserve(map.bytes, 0, &map.address));
    CUresult result =
        allocation_create(&(struct allocation){.bytes = map.bytes, .gpu = gpu}, files);
    if (result == CUDA_SUCCESS) {
        result = mapping_add(&map, files, gpu);
        close_both(files);
    }
    if (result != CUDA_SUCCESS) {
        address_free(map.address);
        return result;
    }
    mappings->owner = context_current();
    *address = map.address;
    return CUDA_SUCCESS;
}

static void free_allocated(uint64_t address)
{
    mapping_remove(address);
    address_free(address);
}

CUresult cuMemFree(CUdeviceptr address)
{
    CALL(NEEDS_CONTEXT);
    streams_drain(context_current());
    const struct mapping *mapping = mapping_at(address);
    REQUIRE(mapping && mapping->owner && mapping->map.address == address);
    free_allocated(address);
    return CUDA_SUCCESS;
}

void mappings_destroy(CUcontext context)
{
    for (struct mapping *mapping = mappings, *next; mapping; mapping = next) {
        next = mapping->next;
        if (mapping->owner == context)
            free_allocated(mapping->map.address);
    }
}

CUresult cuPointerGetAttribute(void *result, CUpointer_attribute attribute, CUdeviceptr address)
{
    CALL(NEEDS_INIT);
    const struct pinned *pinned = pinned_at(at(address));
    const struct mapping *mapping = mapping_at(pinned ? pinned->address : address);
    REQUIRE(result && mapping);
    if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *(unsigned *)result = mapping->map.is_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *(int *)result = device_ordinal(mapping->gpu);
    else
        return CUDA_ERROR_NOT_SUPPORTED;
    return CUDA_SUCCESS;
}
