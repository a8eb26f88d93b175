/* A value is a header. A dense one goes on with its shape and its aligned elements; a variant with
 * its items, each after its key if it has one. */
#include "collective/parcel.h"

#include <stdlib.h>
#include <string.h>

#include "collective/layout.h"
#include "tensor/copy.h"
#include "tensor/variant.h"

struct header {
    uint16_t dtype;
    uint16_t is_dict;
    uint32_t count; /* of dimensions, or of items */
};

/* Without `data` it only measures. */
struct writer {
    char *data;
    uint64_t offset;
};

static void put(struct writer *writer, const void *data, size_t bytes)
{
    if (writer->data)
        memcpy(writer->data + writer->offset, data, bytes);
    writer->offset += bytes;
}

static accel_status put_dense(struct writer *writer, const accel_tensor *value)
{
    static const char zeros[LAYOUT_ALIGNMENT];
    put(writer, &(struct header){(uint16_t)value->dtype, false, value->ndim},
        sizeof(struct header));
    put(writer, value->shape, value->ndim * sizeof(int64_t));
    put(writer, zeros, align_up(writer->offset, LAYOUT_ALIGNMENT) - writer->offset);
    if (writer->data && tensor_store(value, writer->data + writer->offset) != ACCEL_OK)
        return error_status();
    writer->offset += tensor_bytes(value);
    if (writer->offset > INT64_MAX / 2)
        return fail(ACCEL_RESOURCE_EXHAUSTED, "the value is larger than any memory");
    return ACCEL_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as variants nest */
static accel_status put_value(struct writer *writer, const accel_tensor *value)
{
    if (value->dtype != ACCEL_VARIANT)
        return put_dense(writer, value);
    const struct header header = {ACCEL_VARIANT, variant_is_dict(value),
                                  (uint32_t)variant_count(value)};
    put(writer, &header, sizeof header);
    accel_status status = ACCEL_OK;
    for (size_t i = 0; status == ACCEL_OK && i < header.count; i++) {
        if (header.is_dict)
            put(writer, variant_key(value, i), strlen(variant_key(value, i)) + 1);
        accel_tensor *item = variant_item(value, i);
        status = item ? put_value(writer, item) : error_status();
        accel_tensor_release(item);
    }
    return status;
}

accel_tensor *parcel_pack(const accel_tensor *value)
{
    struct writer measure = {0};
    if (variant_check_total(value) != ACCEL_OK || put_value(&measure, value) != ACCEL_OK)
        return NULL;
    accel_tensor *parcel = byte_tensor_new(tensor_context(value), measure.offset);
    return release_unless(parcel && put_value(&(struct writer){parcel->data, 0}, value) == ACCEL_OK,
                          parcel);
}

struct reader {
    const accel_tensor *parcel;
    uint64_t offset;
};

static uint64_t bytes_left(const struct reader *reader)
{
    const uint64_t total = tensor_bytes(reader->parcel);
    return total - min_u64(reader->offset, total);
}

static void *fail_damaged(void)
{
    error_set(ACCEL_DATA_LOSS, "what another host sent is not a value");
    return NULL;
}

static bool get(struct reader *reader, void *data, size_t bytes)
{
    if (bytes > bytes_left(reader))
        return false;
    memcpy(data, (const char *)reader->parcel->data + reader->offset, bytes);
    reader->offset += bytes;
    return true;
}

static const char *get_key(struct reader *reader)
{
    const char *key = (const char *)reader->parcel->data + reader->offset;
    if (!memchr(key, 0, bytes_left(reader)))
        return fail_damaged();
    reader->offset += strlen(key) + 1;
    return key;
}

static accel_tensor *get_dense(struct reader *reader, struct header header)
{
    int64_t shape[ACCEL_MAX_RANK];
    if (dtype_size(header.dtype) == 0 || header.count > ACCEL_MAX_RANK ||
        !get(reader, shape, header.count * sizeof(int64_t)))
        return fail_damaged();
    reader->offset = align_up(reader->offset, LAYOUT_ALIGNMENT);
    accel_tensor *value =
        bytes_view(reader->parcel, reader->offset, header.dtype, (int)header.count, shape);
    reader->offset += value ? tensor_bytes(value) : 0;
    return value;
}

static accel_tensor *get_value(struct reader *reader, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than variants may nest */
static accel_tensor *get_variant(struct reader *reader, struct header header, int depth)
{
    if (depth == ACCEL_VARIANT_MAX_DEPTH || header.count > ACCEL_VARIANT_MAX_ITEMS)
        return fail_damaged();
    accel_tensor **items = calloc(header.count + 1, sizeof(accel_tensor *) + sizeof(char *));
    if (!items) {
        (void)fail_no_memory();
        return NULL;
    }
    const char **keys = header.is_dict ? (const char **)(items + header.count) : NULL;
    size_t got = 0;
    while (got < header.count && (!keys || (keys[got] = get_key(reader))) &&
           (items[got] = get_value(reader, depth + 1)))
        got++;
    accel_tensor *variant =
        got == header.count ? variant_new(tensor_context(reader->parcel), got, keys, items) : NULL;
    while (got > 0)
        accel_tensor_release(items[--got]);
    free(items);
    return variant;
}

/* NOLINTNEXTLINE(misc-no-recursion): as above */
static accel_tensor *get_value(struct reader *reader, int depth)
{
    struct header header;
    if (!get(reader, &header, sizeof header))
        return fail_damaged();
    return header.dtype == ACCEL_VARIANT ? get_variant(reader, header, depth)
                                         : get_dense(reader, header);
}

accel_tensor *parcel_unpack(const accel_tensor *parcel)
{
    return get_value(&(struct reader){parcel, 0}, 0);
}
