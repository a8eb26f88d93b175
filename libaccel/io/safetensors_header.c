#include "io/safetensors_header.h"

#include <accel/variant.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tensor/shape.h"

static const char *const dtype_names[ACCEL_VARIANT + 1] = {
    [ACCEL_BOOL] = "BOOL",           [ACCEL_INT8] = "I8",
    [ACCEL_INT16] = "I16",           [ACCEL_INT32] = "I32",
    [ACCEL_INT64] = "I64",           [ACCEL_UINT8] = "U8",
    [ACCEL_UINT16] = "U16",          [ACCEL_UINT32] = "U32",
    [ACCEL_UINT64] = "U64",          [ACCEL_FLOAT8_E4M3FN] = "F8_E4M3",
    [ACCEL_FLOAT8_E5M2] = "F8_E5M2", [ACCEL_FLOAT16] = "F16",
    [ACCEL_BFLOAT16] = "BF16",       [ACCEL_FLOAT32] = "F32",
    [ACCEL_FLOAT64] = "F64",         [ACCEL_COMPLEX64] = "C64",
};

const char *safetensors_dtype_name(accel_dtype dtype)
{
    return dtype_names[dtype];
}

static accel_status read_dtype(struct stored *stored, const json_t *value)
{
    const char *name = text_of_json(value);
    if (!name)
        return fail(ACCEL_DATA_LOSS, "it needs a string as its \"dtype\"");
    for (size_t dtype = 0; dtype < ARRAY_LENGTH(dtype_names); dtype++) {
        if (dtype_names[dtype] && strcmp(dtype_names[dtype], name) == 0) {
            stored->dtype = (accel_dtype)dtype;
            return ACCEL_OK;
        }
    }
    return fail(ACCEL_INVALID_ARGUMENT, "accel has no dtype for %s", quoted(name).text);
}

/* Whether the value is an array of that many integers, none of them negative. */
static bool read_sizes(int64_t *sizes, size_t count, const json_t *value)
{
    if (!json_is_array(value) || json_array_size(value) != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *size = json_array_get(value, i);
        sizes[i] = json_integer_value(size);
        if (!json_is_integer(size) || sizes[i] < 0)
            return false;
    }
    return true;
}

static accel_status read_shape(struct stored *stored, const json_t *value)
{
    size_t ndim = json_array_size(value);
    if (ndim > ACCEL_MAX_RANK)
        return fail(ACCEL_INVALID_ARGUMENT, "its rank is %zu, and the limit is %d", ndim,
                    ACCEL_MAX_RANK);
    if (!read_sizes(stored->shape, ndim, value))
        return fail(ACCEL_DATA_LOSS, "it needs a list of whole numbers as its \"shape\"");
    stored->ndim = (int)ndim;
    int64_t elements;
    if (shape_check(stored->dtype, stored->ndim, stored->shape, &elements) != ACCEL_OK)
        return fail(ACCEL_DATA_LOSS, "%s", accel_last_error());
    stored->bytes = (uint64_t)elements * dtype_size(stored->dtype);
    return ACCEL_OK;
}

static accel_status read_range(struct stored *stored, const json_t *value, uint64_t data_start)
{
    int64_t range[2];
    if (!read_sizes(range, 2, value) || range[1] < range[0])
        return fail(ACCEL_DATA_LOSS, "it needs a start and an end as its \"data_offsets\"");
    if ((uint64_t)(range[1] - range[0]) != stored->bytes)
        return fail(ACCEL_DATA_LOSS, "%s %s takes %" PRIu64 " bytes, but its offsets span %" PRId64,
                    dtype_names[stored->dtype], shape_text(stored->ndim, stored->shape).text,
                    stored->bytes, range[1] - range[0]);
    stored->offset = data_start + (uint64_t)range[0];
    return ACCEL_OK;
}

static accel_status read_entry(struct safetensors_entry *entry, const json_t *value,
                               const struct input *input, uint64_t data_start)
{
    struct stored *stored = &entry->stored;
    if (read_dtype(stored, json_object_get(value, "dtype")) != ACCEL_OK ||
        read_shape(stored, json_object_get(value, "shape")) != ACCEL_OK ||
        read_range(stored, json_object_get(value, "data_offsets"), data_start) != ACCEL_OK ||
        input_require(input, stored->offset, stored->bytes, "the tensor") != ACCEL_OK)
        return fail(error_status(), "tensor %s: %s", quoted(entry->name).text, accel_last_error());
    return ACCEL_OK;
}

static accel_status read_metadata(struct safetensors_header *header, json_t *metadata)
{
    if (json_is_null(metadata))
        return ACCEL_OK;
    if (!json_is_object(metadata))
        return fail(ACCEL_DATA_LOSS, "the header's metadata is no JSON object");
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value)
        if (!json_is_string(value))
            return fail(ACCEL_DATA_LOSS, "the metadata's %s is no string", quoted(key).text);
    header->metadata = metadata;
    return ACCEL_OK;
}

static accel_status read_entries(struct safetensors_header *header, const struct input *input,
                                 uint64_t data_start)
{
    size_t count = json_object_size(header->json) -
                   (json_object_get(header->json, SAFETENSORS_METADATA_KEY) != NULL);
    if (count > ACCEL_VARIANT_MAX_ITEMS)
        return fail(ACCEL_INVALID_ARGUMENT, "it has %zu tensors, and a dict's limit is %d", count,
                    ACCEL_VARIANT_MAX_ITEMS);
    header->entries = calloc(count + 1, sizeof *header->entries);
    if (!header->entries)
        return fail_no_memory();
    const char *name;
    json_t *value;
    json_object_foreach (header->json, name, value) {
        accel_status status;
        if (strcmp(name, SAFETENSORS_METADATA_KEY) == 0) {
            status = read_metadata(header, value);
        } else {
            struct safetensors_entry *entry = &header->entries[header->count];
            entry->name = name;
            entry->position = header->count++;
            status = read_entry(entry, value, input, data_start);
        }
        if (status != ACCEL_OK)
            return status;
    }
    return ACCEL_OK;
}

/* An empty tensor comes before one that starts at the same byte. */
static int compare_ranges(const void *first, const void *second)
{
    const struct stored *a = &((const struct safetensors_entry *)first)->stored;
    const struct stored *b = &((const struct safetensors_entry *)second)->stored;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static accel_status check_coverage(const struct safetensors_header *header, uint64_t data_start,
                                   uint64_t file_size)
{
    uint64_t covered = data_start;
    for (size_t i = 0; i < header->count; i++) {
        const struct safetensors_entry *entry = &header->entries[i];
        if (entry->stored.offset < covered)
            return fail(ACCEL_DATA_LOSS, "the tensors %s and %s overlap",
                        quoted(entry[-1].name).text, quoted(entry->name).text);
        if (entry->stored.offset > covered)
            return fail(ACCEL_DATA_LOSS, "there is a gap of %" PRIu64 " bytes before tensor %s",
                        entry->stored.offset - covered, quoted(entry->name).text);
        covered += entry->stored.bytes;
    }
    if (covered < file_size)
        return fail(ACCEL_DATA_LOSS, "the file's last %" PRIu64 " bytes belong to no tensor",
                    file_size - covered);
    return ACCEL_OK;
}

accel_status safetensors_header_read(struct safetensors_header *header, const struct input *input)
{
    *header = (struct safetensors_header){0};
    uint64_t length = 0;
    if (input_read(input, 0, &length, sizeof length, "the header's length") == ACCEL_OK)
        header->json = read_json_object(input, sizeof length, length, "the header");
    if (!header->json) {
        input_check_mistaken(input, "safetensors");
        return error_status();
    }
    uint64_t data_start = sizeof length + length;
    if (read_entries(header, input, data_start) != ACCEL_OK)
        return error_status();
    qsort(header->entries, header->count, sizeof *header->entries, compare_ranges);
    return check_coverage(header, data_start, input->size);
}

void safetensors_header_free(struct safetensors_header *header)
{
    json_decref(header->json);
    free(header->entries);
}
