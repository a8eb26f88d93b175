/* Taking a snapshot of a tensor's layout and memory, and reading it. */
#include "tensor/debug_info.h"

#include <numaif.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sized.h"
#include "domain/point.h"
#include "tensor/gpu.h"
#include "tensor/storage.h"

/* An axis along which the address never changes is neither slow nor fast. */
static bool has_pace(const accel_tensor *tensor, int axis)
{
    return tensor->shape[axis] > 1 && tensor->strides[axis] != 0;
}

static void order_axes(int *axes, const accel_tensor *tensor)
{
    for (int i = 0; i < tensor->ndim; i++)
        axes[i] = i;
    for (int i = 0; i < tensor->ndim; i++) {
        for (int later = i + 1; has_pace(tensor, axes[i]) && later < tensor->ndim; later++) {
            int axis = axes[later];
            if (has_pace(tensor, axis) &&
                llabs(tensor->strides[axis]) > llabs(tensor->strides[axes[i]])) {
                axes[later] = axes[i];
                axes[i] = axis;
            }
        }
    }
}

/* An axis of a view has padding if it is all of one of the storage's. */
static int64_t padded_length(const accel_tensor *tensor, const struct accel_shm_padding *padding,
                             int axis)
{
    if (storage_is_corner(tensor, padding))
        return padding->axes[axis].padded;
    int64_t stride = 1;
    for (uint32_t own = padding && has_pace(tensor, axis) ? padding->ndim : 0; own-- > 0;) {
        if (llabs(tensor->strides[axis]) == stride &&
            tensor->shape[axis] == padding->axes[own].length)
            return padding->axes[own].padded;
        stride *= padding->axes[own].padded;
    }
    return tensor->shape[axis];
}

static accel_layout classify(const accel_debug_info *info, const accel_tensor *tensor)
{
    if (tensor->dtype == ACCEL_VARIANT)
        return ACCEL_LAYOUT_VARIANT;
    if (tensor->contiguous && shape_equal(info->ndim, info->dims, info->ndim, info->shape))
        return ACCEL_LAYOUT_DENSE;
    int64_t strides[ACCEL_MAX_RANK];
    shape_dense_strides(info->ndim, info->dims, strides);
    for (int axis = 0; axis < info->ndim; axis++)
        if (info->axes[axis] != axis ||
            (info->shape[axis] > 1 && info->strides[axis] != strides[axis]))
            return ACCEL_LAYOUT_STRIDED;
    return ACCEL_LAYOUT_PADDED;
}

static void find_layout(accel_debug_info *info, const accel_tensor *tensor)
{
    info->dtype = tensor->dtype;
    info->ndim = tensor->ndim;
    order_axes(info->axes, tensor);
    for (int i = 0; i < tensor->ndim; i++) {
        info->shape[i] = tensor->shape[i];
        info->strides[i] = tensor->strides[i];
        info->dims[i] = padded_length(tensor, storage_padding(tensor), info->axes[i]);
    }
    info->layout = classify(info, tensor);
}

/* The kernel maps each page in order to answer. False if it refuses, as a container's may. */
static bool count_by_node(uint64_t *bytes, char *block, uint64_t size, uint64_t page_size)
{
    for (uint64_t done = 0, step; done < size; done += step) {
        int node = -1;
        if (get_mempolicy(&node, NULL, 0, block + done, MPOL_F_NODE | MPOL_F_ADDR) != 0 ||
            (unsigned)node >= ACCEL_SHM_MAX_NODES)
            return false;
        step = min_u64(size - done, page_size - (uintptr_t)(block + done) % page_size);
        bytes[node] += step;
    }
    return true;
}

static accel_status find_nodes(accel_debug_info *info, const accel_tensor *tensor)
{
    const accel_context *context = tensor_context(tensor);
    uint64_t bytes[ACCEL_SHM_MAX_NODES] = {0};
    if (!count_by_node(bytes, record_block(&context->region, tensor->hold->record),
                       info->reserved_bytes, info->page_size)) {
        if (context->device_count > 1)
            return ACCEL_OK;
        bytes[context->devices->pool & ACCEL_SHM_POOL_NODE_MASK] = info->reserved_bytes;
    }
    for (int node = 0; node < ACCEL_SHM_MAX_NODES; node++) {
        if (bytes[node] == 0)
            continue;
        struct node_share *more = reallocarray(info->nodes, info->node_count + 1, sizeof *more);
        if (!more)
            return fail_no_memory();
        info->nodes = more;
        more[info->node_count++] = (struct node_share){node, bytes[node]};
    }
    return ACCEL_OK;
}

static accel_status find_host_memory(accel_debug_info *info, const accel_tensor *tensor)
{
    unsigned flags = accel_tensor_storage_flags(tensor);
    info->page_size =
        flags & ACCEL_STORAGE_HUGE_PAGES ? ACCEL_SHM_HUGE_PAGE : (uint64_t)getpagesize();
    info->pin_state = flags & ACCEL_STORAGE_PINNED   ? ACCEL_PAGES_PINNED
                      : flags & ACCEL_STORAGE_LOCKED ? ACCEL_PAGES_LOCKED
                                                     : ACCEL_PAGES_UNLOCKED;
    return find_nodes(info, tensor);
}

static accel_status find_gpu_memory(accel_debug_info *info, const accel_tensor *tensor)
{
    const struct gpu *gpu = atomic_load(&tensor->device->gpu);
    info->page_size = gpu ? gpu->granularity : 0;
    info->pin_state = ACCEL_PAGES_PINNED;
    struct error_trap last;
    error_save(&last);
    info->status = record_wait(tensor_context(tensor), tensor->hold->record, clock_now());
    error_restore(&last);
    return ACCEL_OK;
}

static accel_status fill(accel_debug_info *info, const accel_tensor *tensor)
{
    if (context_check(tensor_context(tensor)) != ACCEL_OK)
        return error_status();
    find_layout(info, tensor);
    info->storage_id = storage_id(tensor);
    info->logical_bytes = storage_logical_bytes(tensor);
    info->reserved_bytes = storage_reserved_bytes(tensor);
    info->padding_bytes = storage_padding_bytes(tensor);
    info->is_on_gpu = tensor_is_on_gpu(tensor);
    info->device = strdup(device_name(tensor->device));
    if (!info->device)
        return fail_no_memory();
    if ((info->is_on_gpu ? find_gpu_memory : find_host_memory)(info, tensor) != ACCEL_OK ||
        holders_find(&info->holders, tensor) != ACCEL_OK)
        return error_status();
    return debug_info_write_text(info);
}

accel_debug_info *accel_tensor_debug_info(const accel_tensor *tensor)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    accel_debug_info *info = calloc(1, sizeof *info);
    if (report(__func__, info ? fill(info, tensor) : fail_no_memory()) == ACCEL_OK)
        return info;
    accel_debug_info_free(info);
    return NULL;
}

void accel_debug_info_free(accel_debug_info *info)
{
    if (!info)
        return;
    holders_free(&info->holders);
    free(info->nodes);
    free(info->device);
    free(info->text);
    free(info);
}

#define DEFINE_GETTER(type, name, field, failure)                                                  \
    type accel_debug_info_##name(const accel_debug_info *info)                                     \
    {                                                                                              \
        return REPORT_IF_NULL(info) ? (failure) : info->field;                                     \
    }

DEFINE_GETTER(const char *, text, text, NULL)
DEFINE_GETTER(int, ndim, ndim, -1)
DEFINE_GETTER(accel_layout, layout, layout, 0)
DEFINE_GETTER(accel_dtype, dtype, dtype, 0)
DEFINE_GETTER(const char *, device, device, NULL)
DEFINE_GETTER(accel_status, status, status, error_status())
DEFINE_GETTER(uint64_t, storage_id, storage_id, 0)
DEFINE_GETTER(uint64_t, logical_bytes, logical_bytes, 0)
DEFINE_GETTER(uint64_t, reserved_bytes, reserved_bytes, 0)
DEFINE_GETTER(uint64_t, padding_bytes, padding_bytes, 0)
DEFINE_GETTER(size_t, node_count, node_count, 0)
DEFINE_GETTER(uint64_t, page_size, page_size, 0)
DEFINE_GETTER(accel_pin_state, pin_state, pin_state, 0)
DEFINE_GETTER(size_t, holder_count, holders.count, 0)

/* A negative index has become a huge one, which is spelt as it was. */
static bool has_index(const char *function, size_t index, size_t count, const char *things)
{
    if (index >= count)
        report(function, fail(ACCEL_INVALID_ARGUMENT, "index %zd is out of range for %zu %s",
                              (ssize_t)index, count, things));
    return index < count;
}

int64_t accel_debug_info_dim(const accel_debug_info *info, int index)
{
    if (REPORT_IF_NULL(info) ||
        !has_index(__func__, (size_t)index, (size_t)info->ndim, "dimensions"))
        return -1;
    return info->dims[index];
}

int accel_debug_info_axis(const accel_debug_info *info, int index)
{
    if (REPORT_IF_NULL(info) ||
        !has_index(__func__, (size_t)index, (size_t)info->ndim, "dimensions"))
        return -1;
    return info->axes[index];
}

int accel_debug_info_node(const accel_debug_info *info, size_t index)
{
    if (REPORT_IF_NULL(info) || !has_index(__func__, index, info->node_count, "nodes"))
        return -1;
    return info->nodes[index].node;
}

uint64_t accel_debug_info_node_bytes(const accel_debug_info *info, size_t index)
{
    if (REPORT_IF_NULL(info) || !has_index(__func__, index, info->node_count, "nodes"))
        return 0;
    return info->nodes[index].bytes;
}

accel_status accel_debug_info_holder(const accel_debug_info *info, size_t index,
                                     accel_holder *holder)
{
    if (REPORT_IF_NULL(info) || REPORT_IF_NULL(holder) ||
        !has_index(__func__, index, info->holders.count, "holders"))
        return error_status();
    return report(__func__, sized_write(holder, &info->holders.at[index], sizeof *holder));
}
