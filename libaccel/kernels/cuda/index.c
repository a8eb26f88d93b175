/* Gathering and scattering on a GPU. Indices are checked before anything is queued, and kernels get
 * a private copy of them, so no index can lead one out of bounds. */
#include <stdlib.h>

#include "kernels/cuda/operands.h"
#include "tensor/copy.h"
#include "tensor/hook.h"

/* More than this many indices on a GPU are checked there, rather than fetched. */
enum { MOST_TO_FETCH = 1 << 14 };

static bool find_extreme(enum fold fold, const accel_tensor *indices, int64_t *extreme)
{
    accel_tensor *result = tensor_new(indices->device, ACCEL_INT64, 0, NULL);
    const bool is_found =
        result &&
        gpu_reduce((struct reduction){fold, YIELD_VALUE}, result, indices, ~0U) == ACCEL_OK &&
        tensor_store(result, extreme) == ACCEL_OK;
    accel_tensor_release(result);
    return is_found;
}

/* False if some index is out of range, or on any failure. The slow way then finds the cause. */
static bool copy_if_in_range(accel_tensor *copy, const accel_tensor *indices, int64_t length)
{
    int64_t least, most;
    return gpu_convert(copy, indices) == ACCEL_OK && find_extreme(FOLD_SMALLEST, copy, &least) &&
           find_extreme(FOLD_LARGEST, copy, &most) && least >= 0 && most < length;
}

static accel_status load_checked(accel_tensor *copy, const accel_tensor *indices,
                                 const accel_tensor *indexed, int axis)
{
    struct index_list list;
    if (index_list_read(&list, indices, indexed, axis) != ACCEL_OK)
        return error_status();
    const accel_status status = tensor_load(copy, list.values, NULL);
    index_list_free(&list);
    return status;
}

accel_tensor *indices_for_gpu(const accel_tensor *indices, const accel_tensor *indexed, int axis)
{
    accel_tensor *copy = tensor_new(indexed->device, ACCEL_INT64, indices->ndim, indices->shape);
    if (!copy)
        return NULL;
    hook_note_copy(copy, "indices");
    if ((indices->elements > MOST_TO_FETCH && are_together(indices, indexed) &&
         copy_if_in_range(copy, indices, indexed->shape[axis])) ||
        load_checked(copy, indices, indexed, axis) == ACCEL_OK)
        return copy;
    accel_tensor_release(copy);
    return NULL;
}

/* Gives the table, the dense picked elements and the list the shape of the table, with `count` in
 * place of its indexed axis. Returns the table's stride along that. */
static int64_t align_arrays(struct array *arrays, int axis, int64_t count)
{
    struct array *table = &arrays[INDEXED_TABLE], *picked = &arrays[INDEXED_PICKED],
                 *list = &arrays[INDEXED_LIST];
    const int64_t slab_step = table->strides[axis];
    table->shape[axis] = count;
    table->strides[axis] = 0;
    picked->ndim = list->ndim = table->ndim;
    for (int each = 0; each < table->ndim; each++) {
        picked->shape[each] = list->shape[each] = table->shape[each];
        list->strides[each] = each == axis;
    }
    array_make_dense(picked);
    return slab_step;
}

static accel_status gather_by(accel_tensor *out, const accel_tensor *x, const accel_tensor *list,
                              int axis)
{
    if (out->elements == 0)
        return ACCEL_OK;
    struct gpu_work work;
    struct array given[3];
    if (operands_begin(&work, 1, 3, (const accel_tensor *[]){out, x, list}, given) != ACCEL_OK)
        return error_status();
    struct array arrays[] = {
        [INDEXED_PICKED] = given[0], [INDEXED_TABLE] = given[1], [INDEXED_LIST] = given[2]};
    struct gather_parameters gather = {.table = pointer_to(&arrays[INDEXED_TABLE]),
                                       .picked = pointer_to(&arrays[INDEXED_PICKED]),
                                       .indices = pointer_to(&arrays[INDEXED_LIST]),
                                       .size = (int)arrays->element_bytes};
    gather.slab_step = align_arrays(arrays, axis, list->elements);
    rows_of(&gather.rows, 3, arrays);
    return gpu_end(&work, gpu_launch(&work, KERNEL_gather, gather.rows.packs.count, &gather));
}

accel_status gpu_index_gather(accel_tensor *out, const accel_tensor *x, const accel_tensor *indices,
                              int axis)
{
    accel_tensor *list = indices_for_gpu(indices, x, axis);
    const accel_status status = list ? gather_by(out, x, list, axis) : error_status();
    accel_tensor_release(list);
    return status;
}

static int compare_occurrences(const void *left, const void *right)
{
    const struct occurrence *a = left, *b = right;
    if (a->index != b->index)
        return a->index < b->index ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* Sorting lets one thread take all of an element's updates in order. Atomic additions would give
 * other bits on each run, and round half precision at every step. */
static accel_tensor *sort_for_gpu(const accel_device *device, const int64_t *indices, int64_t count)
{
    struct occurrence *all = reallocarray(NULL, (size_t)count, sizeof *all);
    if (!all) {
        (void)fail_no_memory();
        return NULL;
    }
    for (int64_t i = 0; i < count; i++)
        all[i] = (struct occurrence){indices[i], i};
    qsort(all, (size_t)count, sizeof *all, compare_occurrences);
    accel_tensor *sorted = tensor_from_strided(device_base(device), ACCEL_INT64, 2,
                                               (int64_t[]){count, 2}, (int64_t[]){2, 1}, all);
    free(all);
    return sorted;
}

static accel_status scatter_sorted(enum scatter how, const accel_tensor *const *tensors, int axis)
{
    struct gpu_work work;
    struct array arrays[3];
    if (operands_begin(&work, 1, 3, tensors, arrays) != ACCEL_OK)
        return error_status();
    struct scatter_parameters scatter = {.table = pointer_to(&arrays[INDEXED_TABLE]),
                                         .picked = pointer_to(&arrays[INDEXED_PICKED]),
                                         .occurrences = pointer_to(&arrays[INDEXED_LIST]),
                                         .dtype = arrays->dtype,
                                         .size = (int)arrays->element_bytes,
                                         .how = how,
                                         .count = arrays[INDEXED_LIST].shape[0]};
    scatter.slab_step = align_arrays(arrays, axis, scatter.count);
    scatter.picked_step = arrays[INDEXED_PICKED].strides[axis];
    arrays[INDEXED_PICKED].strides[axis] = 0;
    layout_of(&scatter.elements, 3, arrays);
    return gpu_end(&work, gpu_launch(&work, KERNEL_scatter, scatter.elements.count, &scatter));
}

static accel_status scatter_listed(enum scatter how, accel_tensor *out, const int64_t *indices,
                                   int64_t count, const accel_tensor *updates, int axis)
{
    accel_tensor *sorted = sort_for_gpu(out->device, indices, count);
    if (!sorted)
        return error_status();
    accel_tensor *picked =
        updates->contiguous ? tensor_share(updates) : tensor_copy_unasked(updates, NULL, "strides");
    const accel_tensor *tensors[] = {
        [INDEXED_TABLE] = out, [INDEXED_PICKED] = picked, [INDEXED_LIST] = sorted};
    const accel_status status = picked ? scatter_sorted(how, tensors, axis) : error_status();
    accel_tensor_release(picked);
    accel_tensor_release(sorted);
    return status;
}

accel_status gpu_index_scatter(enum scatter how, accel_tensor *out, const accel_tensor *indices,
                               const accel_tensor *updates, int axis)
{
    struct index_list list;
    if (index_list_read(&list, indices, out, axis) != ACCEL_OK)
        return error_status();
    const accel_status status =
        updates->elements > 0
            ? scatter_listed(how, out, list.values, indices->elements, updates, axis)
            : ACCEL_OK;
    index_list_free(&list);
    return status;
}
