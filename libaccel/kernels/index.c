#include "kernels/index.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/convert.h"
#include "kernels/map.h"
#include "kernels/parallel.h"
#include "kernels/tiles.h"
#include "tensor/copy.h"
#include "tensor/gpu.h"
#include "tensor/shape.h"

static NOINLINE accel_status fetch(int64_t *values, const accel_tensor *indices)
{
    if (tensor_store_early(indices, values) != ACCEL_OK)
        return error_status();
    /* From the end, so that widening overwrites none that has yet to be read. */
    for (int64_t i = indices->elements - 1; indices->dtype == ACCEL_INT32 && i >= 0; i--) {
        int32_t narrow;
        memcpy(&narrow, (const char *)values + i * (int64_t)sizeof narrow, sizeof narrow);
        values[i] = narrow;
    }
    return ACCEL_OK;
}

accel_status index_list_read(struct index_list *list, const accel_tensor *indices,
                             const accel_tensor *indexed, int axis)
{
    const size_t count = (size_t)indices->elements;
    list->values =
        count <= ARRAY_LENGTH(list->few) ? list->few : reallocarray(NULL, count, sizeof(int64_t));
    if (!list->values)
        return fail_no_memory();
    if (likely(!tensor_is_on_gpu(indices))) {
        convert_out(list->values, ACCEL_INT64, indices);
    } else if (fetch(list->values, indices) != ACCEL_OK) {
        index_list_free(list);
        return error_status();
    }
    for (size_t i = 0; i < count; i++) {
        const int64_t index = list->values[i];
        if (unlikely(index < 0 || index >= indexed->shape[axis])) {
            index_list_free(list);
            return fail(ACCEL_INVALID_ARGUMENT,
                        "index %" PRId64 " is out of range for axis %d of shape %s", index, axis,
                        shape_text(indexed->ndim, indexed->shape).text);
        }
    }
    return ACCEL_OK;
}

void index_list_free(struct index_list *list)
{
    if (list->values != list->few)
        free(list->values);
}

/* A table is a sequence of sheets, one for each position along the axes before the indexed one.
 * Each index picks a slab from each sheet: all that lies along the later axes. */
struct picking {
    const int64_t *indices;
    int64_t index_count, sheet_count, slab_length;
    char *picked; /* the slabs, densely */
    accel_dtype dtype;
    int64_t element_bytes;
    int64_t slab_step;  /* in the table */
    map_loop *combine;  /* a slab of the table with a picked one; NULL to assign */
    struct walk sheets; /* over the table's sheets */
    struct walk slab;   /* over the rows of one of its slabs, from wherever its data is pointed */
};

/* For a `picked` that has elements. */
static void picking_init(struct picking *picking, const accel_tensor *table,
                         const accel_tensor *picked, const struct index_list *indices,
                         int64_t index_count, int axis)
{
    struct array array;
    array_init(&array, table);
    picking->indices = indices->values;
    picking->index_count = index_count;
    picking->sheet_count = 1;
    for (int before = 0; before < axis; before++)
        picking->sheet_count *= table->shape[before];
    picking->slab_length = picked->elements / picking->sheet_count / index_count;
    picking->picked = picked->data;
    picking->dtype = table->dtype;
    picking->element_bytes = array.element_bytes;
    picking->slab_step = array.strides[axis];
    array.ndim = axis;
    walk_elements(&picking->sheets, 1, &array);
    array.ndim = table->ndim;
    array_splice(&array, 0, axis + 1, 0);
    walk_rows(&picking->slab, 1, &array);
}

/* Copies the slabs that `count` indices pick from one sheet. */
static void gather_from_sheet(const struct picking *picking, struct walk *slab, char *out,
                              char *sheet, const int64_t *indices, int64_t count)
{
    const struct conversion_loops *loops = ISA_BEST(conversion_loops);
    const int64_t bytes = picking->element_bytes;
    if (picking->slab_length == 1) {
        loops->pick[bytes](out, sheet, picking->slab_step, indices, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        slab->row.data[0] = sheet + indices[i] * picking->slab_step * bytes;
        do {
            loops->copy[bytes](out, 1, slab->row.data[0], slab->row.step[0], slab->row.count);
            out += slab->row.count * bytes;
        } while (walk_next(slab));
    }
}

static void gather_slabs(void *argument, int64_t begin, int64_t end)
{
    const struct picking *picking = argument;
    struct walk sheets = picking->sheets, slab = picking->slab;
    walk_seek(&sheets, begin / picking->index_count);
    for (int64_t first = begin % picking->index_count; begin < end; first = 0) {
        const int64_t count = shorter(end - begin, picking->index_count - first);
        char *out = picking->picked + begin * picking->slab_length * picking->element_bytes;
        gather_from_sheet(picking, &slab, out, sheets.row.data[0], picking->indices + first, count);
        begin += count;
        walk_next(&sheets);
    }
}

/* For an `out` that has elements. */
static void gather_listed(accel_tensor *out, const accel_tensor *x, const struct index_list *list,
                          int64_t index_count, int axis)
{
    struct picking picking;
    picking_init(&picking, x, out, list, index_count, axis);
    parallel_for(out->device, picking.sheet_count * picking.index_count,
                 items_in_grain(GRAIN_CHEAP, picking.slab_length), gather_slabs, &picking);
}

accel_status index_gather(accel_tensor *out, const accel_tensor *x, const accel_tensor *indices,
                          int axis)
{
    struct index_list list;
    if (index_list_read(&list, indices, x, axis) != ACCEL_OK)
        return error_status();
    if (out->elements > 0)
        gather_listed(out, x, &list, indices->elements, axis);
    index_list_free(&list);
    return ACCEL_OK;
}

/* For a dense table. Indices may repeat, so one thread does all of a sheet. */
static void scatter_to_sheets(void *argument, int64_t begin, int64_t end)
{
    const struct picking *picking = argument;
    const int64_t slab_bytes = picking->slab_length * picking->element_bytes;
    char *update = picking->picked + begin * picking->index_count * slab_bytes;
    struct walk sheets = picking->sheets;
    walk_seek(&sheets, begin);
    for (int64_t sheet = begin; sheet < end; sheet++, walk_next(&sheets)) {
        for (int64_t i = 0; i < picking->index_count; i++, update += slab_bytes) {
            char *slab = (char *)sheets.row.data[0] + picking->indices[i] * slab_bytes;
            if (picking->combine)
                picking->combine((void *[]){slab, slab, update}, picking->slab_length);
            else
                memcpy(slab, update, (size_t)slab_bytes);
        }
    }
}

/* Works on dense copies where it must, so half precision is rounded once however indices repeat. */
static accel_status scatter_slabs(enum scatter how, accel_tensor *out,
                                  const struct index_list *list, int64_t index_count,
                                  const accel_tensor *updates, int axis)
{
    const bool assigns = how == SCATTER_ASSIGN;
    accel_tensor *table = convert_dense(out, assigns ? out->dtype : dtype_computed(out->dtype));
    accel_tensor *picked = table ? convert_dense(updates, table->dtype) : NULL;
    if (picked) {
        struct picking picking;
        picking_init(&picking, table, picked, list, index_count, axis);
        picking.combine =
            assigns ? NULL : map_loop_for(how == SCATTER_ADD ? MAP_ADD : MAP_SUB, out->dtype);
        parallel_for(out->device, picking.sheet_count,
                     items_in_grain(GRAIN_CHEAP, index_count * picking.slab_length),
                     scatter_to_sheets, &picking);
        if (table->data != out->data)
            convert(out, table);
    }
    const accel_status status = picked ? ACCEL_OK : error_status();
    accel_tensor_release(picked);
    accel_tensor_release(table);
    return status;
}

static int compare_indices(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* Puts the distinct indices in `distinct`, and turns each of the list's into a position there.
 * Returns how many there are. */
static int64_t renumber(struct index_list *list, size_t count, int64_t *distinct)
{
    qsort(memcpy(distinct, list->values, count * sizeof *distinct), count, sizeof *distinct,
          compare_indices);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (distinct[i] != distinct[kept - 1])
            distinct[kept++] = distinct[i];
    for (int64_t *index = list->values; index < list->values + count; index++)
        *index =
            (int64_t *)bsearch(index, distinct, kept, sizeof *index, compare_indices) - distinct;
    return (int64_t)kept;
}

/* As scatter_slabs(), by way of a table of the picked slabs, so that only they are widened. */
static accel_status scatter_few_slabs(enum scatter how, accel_tensor *out, struct index_list *list,
                                      int64_t index_count, const accel_tensor *updates, int axis)
{
    struct index_list distinct;
    distinct.values = reallocarray(NULL, (size_t)index_count, sizeof(int64_t));
    if (!distinct.values)
        return fail_no_memory();
    int64_t shape[ACCEL_MAX_RANK];
    memcpy(shape, out->shape, out->ndim * sizeof *shape);
    shape[axis] = renumber(list, (size_t)index_count, distinct.values);
    accel_tensor *few = tensor_new(out->device, out->dtype, out->ndim, shape);
    if (few)
        gather_listed(few, out, &distinct, shape[axis], axis);
    accel_status status =
        few ? scatter_slabs(how, few, list, index_count, updates, axis) : error_status();
    if (status == ACCEL_OK)
        status = scatter_slabs(SCATTER_ASSIGN, out, &distinct, shape[axis], few, axis);
    accel_tensor_release(few);
    index_list_free(&distinct);
    return status;
}

/* Sorting an index takes about as long as widening and narrowing this many elements. */
enum { SORTING_COST = 256 };

static bool widens_few(enum scatter how, const accel_tensor *out, int64_t index_count, int axis)
{
    return how != SCATTER_ASSIGN && dtype_in(out->dtype, DTYPES_HALF) &&
           index_count < out->shape[axis] / 2 && index_count < out->elements / SORTING_COST;
}

accel_status index_scatter(enum scatter how, accel_tensor *out, const accel_tensor *indices,
                           const accel_tensor *updates, int axis)
{
    struct index_list list;
    if (index_list_read(&list, indices, out, axis) != ACCEL_OK)
        return error_status();
    accel_status status = ACCEL_OK;
    if (updates->elements > 0)
        status = widens_few(how, out, indices->elements, axis)
                     ? scatter_few_slabs(how, out, &list, indices->elements, updates, axis)
                     : scatter_slabs(how, out, &list, indices->elements, updates, axis);
    index_list_free(&list);
    return status;
}
