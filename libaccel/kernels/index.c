#include "kernels/index.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/convert.h"
#include "kernels/loops.h"
#include "tensor/shape.h"

accel_status index_read(const void *element, accel_dtype dtype, const accel_tensor *indexed,
                        int axis, int64_t *index)
{
    *index = dtype == ACCEL_INT32 ? *(const int32_t *)element : *(const int64_t *)element;
    if (likely(*index >= 0 && *index < indexed->shape[axis]))
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "index %" PRId64 " is out of range for axis %d of shape %s",
                *index, axis, shape_text(indexed->ndim, indexed->shape).text);
}

static ALWAYS_INLINE void copy_each(const struct row *row, int64_t bytes)
{
    char *out = row->data[0];
    const char *x = row->data[1];
    const int64_t count = row->count, out_step = row->step[0], x_step = row->step[1];
    for (int64_t i = 0; i < count; i++)
        memcpy(out + i * out_step * bytes, x + i * x_step * bytes, (size_t)bytes);
}

static void copy_row(const struct row *row, int64_t bytes)
{
    if (row->step[0] == 1 && row->step[1] == 1)
        memcpy(row->data[0], row->data[1], (size_t)(row->count * bytes));
    else if (bytes == 4) /* a constant size makes each copy one instruction */
        copy_each(row, 4);
    else if (bytes == 8)
        copy_each(row, 8);
    else
        copy_each(row, bytes);
}

void index_copy(accel_tensor *out, const accel_tensor *x)
{
    struct array arrays[2];
    array_init(&arrays[0], out);
    array_init(&arrays[1], x);
    struct walk walk;
    for (bool more = walk_rows(&walk, 2, arrays); more; more = walk_next(&walk))
        copy_row(&walk.row, arrays[0].element_bytes);
}

/* Each index pairs a slab of the `table` with a slab of the `picked`: all that lies at one position
 * along the indexed axes. */
struct slabs {
    struct walk indices; /* over the indices, and the first element of each picked slab */
    struct walk slab;    /* over a picked slab and a table slab; each full pass rewinds it */
    bool any_indices, any_elements;
    int64_t table_step_bytes;
};

static void slabs_init(struct slabs *slabs, const accel_tensor *table, const accel_tensor *picked,
                       const accel_tensor *indices, int axis)
{
    struct array arrays[2];
    array_init(&arrays[0], indices);
    array_init(&arrays[1], picked);
    array_splice(&arrays[1], 0, axis, 0);
    arrays[1].ndim = indices->ndim;
    slabs->any_indices = walk_elements(&slabs->indices, 2, arrays);

    array_init(&arrays[0], picked);
    array_init(&arrays[1], table);
    slabs->table_step_bytes = arrays[1].strides[axis] * arrays[1].element_bytes;
    array_splice(&arrays[0], axis, indices->ndim, 0);
    array_splice(&arrays[1], axis, 1, 0);
    slabs->any_elements = walk_rows(&slabs->slab, 2, arrays);
}

/* Copies from the table to the picked or, given a loop that sums, adds the other way. */
static accel_status move_slabs(const accel_tensor *table, const accel_tensor *picked,
                               const accel_tensor *indices, int axis, row_loop *sum)
{
    int64_t bytes = (int64_t)accel_dtype_size(table->dtype);
    struct slabs slabs;
    slabs_init(&slabs, table, picked, indices, axis);
    for (bool more = slabs.any_indices; more; more = walk_next(&slabs.indices)) {
        int64_t index;
        accel_status status =
            index_read(slabs.indices.row.data[0], indices->dtype, table, axis, &index);
        if (status != ACCEL_OK)
            return status;
        slabs.slab.row.data[0] = slabs.indices.row.data[1];
        slabs.slab.row.data[1] = (char *)table->data + index * slabs.table_step_bytes;
        for (bool rows = slabs.any_elements; rows; rows = walk_next(&slabs.slab)) {
            if (sum)
                sum(&slabs.slab.row);
            else
                copy_row(&slabs.slab.row, bytes);
        }
    }
    return ACCEL_OK;
}

accel_status index_gather(accel_tensor *out, const accel_tensor *x, const accel_tensor *indices,
                          int axis)
{
    return move_slabs(x, out, indices, axis, NULL);
}

accel_status index_scatter_add(accel_tensor *out, const accel_tensor *indices,
                               const accel_tensor *updates, int axis)
{
    return move_slabs(out, updates, indices, axis, loops_for(out->dtype)->sum);
}

accel_status index_one_hot(accel_tensor *out, const accel_tensor *indices)
{
    int axis = out->ndim - 1;
    const double one = 1;
    convert_fill(out, 0);

    struct array array;
    array_init(&array, indices);
    int64_t lane = 0;
    struct walk walk;
    for (bool more = walk_elements(&walk, 1, &array); more; more = walk_next(&walk)) {
        int64_t index;
        accel_status status = index_read(walk.row.data[0], indices->dtype, out, axis, &index);
        if (status != ACCEL_OK)
            return status;
        convert_store(out, lane + index, &one, 1);
        lane += out->shape[axis];
    }
    return ACCEL_OK;
}
