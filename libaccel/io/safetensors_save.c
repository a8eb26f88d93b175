/* Saving safetensors files. The header keeps the dict's order. The data goes from the widest
 * elements to the narrowest, after a padded header, so that a reader which maps the file finds
 * every element aligned. */
#include <accel/file.h>
#include <stdlib.h>
#include <string.h>

#include "base/sized.h"
#include "base/text.h"
#include "io/output.h"
#include "io/path.h"
#include "io/safetensors_header.h"
#include "tensor/variant.h"

enum { WIDEST_ELEMENT = 8 };

struct item {
    const char *key;
    accel_tensor *tensor;
    int64_t start, end; /* within the data */
};

struct contents {
    size_t count;
    struct item *items;       /* in the dict's order */
    const struct item **data; /* in the order of their data */
    int64_t data_bytes;
    char *header;
    size_t header_bytes;
};

static accel_status check_utf8(const char *what, const char *text)
{
    json_t *checked = json_string(text);
    json_decref(checked);
    if (!checked)
        return fail(ACCEL_INVALID_ARGUMENT, "%s %s is not UTF-8", what, quoted(text).text);
    return ACCEL_OK;
}

static accel_status check_item(const struct item *item)
{
    accel_dtype dtype = item->tensor->dtype;
    if (strcmp(item->key, SAFETENSORS_METADATA_KEY) == 0)
        return fail(ACCEL_INVALID_ARGUMENT, "safetensors reserves the key %s",
                    quoted(item->key).text);
    if (!safetensors_dtype_name(dtype))
        return fail(ACCEL_INVALID_ARGUMENT, "safetensors cannot hold %s, which is %s",
                    quoted(item->key).text,
                    dtype == ACCEL_VARIANT ? "a list or dict" : accel_dtype_name(dtype));
    return check_utf8("the key", item->key);
}

static accel_status collect(struct contents *contents, const accel_tensor *dict)
{
    if (context_check(tensor_context(dict)) != ACCEL_OK)
        return error_status();
    if (dict->dtype != ACCEL_VARIANT || !variant_is_dict(dict))
        return fail(ACCEL_INVALID_ARGUMENT, "safetensors holds a dict of tensors, but this is %s",
                    dict->dtype == ACCEL_VARIANT ? "a list" : "one tensor, which .npy can hold");
    size_t count = variant_count(dict);
    contents->items = calloc(count + 1, sizeof(struct item));
    contents->data = calloc(count + 1, sizeof(struct item *));
    if (!contents->items || !contents->data)
        return fail_no_memory();
    for (size_t i = 0; i < count; i++) {
        struct item *item = &contents->items[contents->count++];
        *item = (struct item){.key = variant_key(dict, i), .tensor = variant_item(dict, i)};
        if (!item->tensor || check_item(item) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

static accel_status lay_out(struct contents *contents)
{
    const struct item **next = contents->data;
    for (int64_t size = WIDEST_ELEMENT; size > 0; size /= 2) {
        for (struct item *item = contents->items; item < contents->items + contents->count;
             item++) {
            if (dtype_size(item->tensor->dtype) != (size_t)size)
                continue;
            item->start = contents->data_bytes;
            if (__builtin_add_overflow(item->start, item->tensor->elements * size, &item->end))
                return fail(ACCEL_RESOURCE_EXHAUSTED, "the tensors are too large for any file");
            contents->data_bytes = item->end;
            *next++ = item;
        }
    }
    return ACCEL_OK;
}

static accel_status describe_metadata(json_t *header, const char *const *pairs)
{
    json_t *metadata = json_object();
    if (json_object_set_new(header, SAFETENSORS_METADATA_KEY, metadata) != 0)
        return fail_no_memory();
    for (; pairs[0]; pairs += 2) {
        if (!pairs[1] || json_object_get(metadata, pairs[0]))
            return fail(ACCEL_INVALID_ARGUMENT, "the metadata key %s %s", quoted(pairs[0]).text,
                        pairs[1] ? "is repeated" : "has no value");
        if (check_utf8("the metadata key", pairs[0]) != ACCEL_OK ||
            check_utf8("the metadata value", pairs[1]) != ACCEL_OK)
            return error_status();
        if (json_object_set_new(metadata, pairs[0], json_string(pairs[1])) != 0)
            return fail_no_memory();
    }
    return ACCEL_OK;
}

static accel_status describe_item(json_t *header, const struct item *item)
{
    json_t *shape = json_array();
    int failed = 0;
    for (int axis = 0; axis < item->tensor->ndim; axis++)
        failed |= json_array_append_new(shape, json_integer(item->tensor->shape[axis]));
    json_t *entry =
        json_pack("{s:s, s:o, s:[I, I]}", "dtype", safetensors_dtype_name(item->tensor->dtype),
                  "shape", shape, "data_offsets", (json_int_t)item->start, (json_int_t)item->end);
    failed |= json_object_set_new(header, item->key, entry);
    return failed ? fail_no_memory() : ACCEL_OK;
}

/* Not json_dumps(), whose memory would be from whatever allocator the program gave Jansson. */
static accel_status print_header(struct contents *contents, const json_t *header)
{
    size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    size_t padded = contents->header_bytes = align_up(length, WIDEST_ELEMENT);
    if (padded > JSON_MAX_BYTES)
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the header would be oversized: %zu bytes, and the limit is %d", padded,
                    JSON_MAX_BYTES);
    contents->header = length ? malloc(padded) : NULL;
    if (!contents->header || json_dumpb(header, contents->header, length, JSON_COMPACT) != length)
        return fail_no_memory();
    memset(contents->header + length, ' ', padded - length);
    return ACCEL_OK;
}

static accel_status describe(struct contents *contents, const char *const *metadata)
{
    json_t *header = json_object();
    accel_status status = metadata && *metadata ? describe_metadata(header, metadata) : ACCEL_OK;
    for (size_t i = 0; status == ACCEL_OK && i < contents->count; i++)
        status = describe_item(header, &contents->items[i]);
    if (status == ACCEL_OK)
        status = print_header(contents, header);
    json_decref(header);
    return status;
}

static accel_status write_contents(struct output *output, const void *state)
{
    const struct contents *contents = state;
    uint64_t length = contents->header_bytes;
    accel_status status = output_write(output, &length, sizeof length);
    if (status == ACCEL_OK)
        status = output_write(output, contents->header, length);
    for (size_t i = 0; status == ACCEL_OK && i < contents->count; i++)
        status = output_write_tensor(output, contents->data[i]->tensor);
    return status;
}

static accel_status save(const char *path, struct contents *contents, const accel_tensor *dict,
                         const accel_safetensors_save_options *given)
{
    accel_safetensors_save_options options;
    if (sized_read(&options, sizeof options, given) != ACCEL_OK ||
        collect(contents, dict) != ACCEL_OK || lay_out(contents) != ACCEL_OK ||
        describe(contents, options.metadata) != ACCEL_OK)
        return error_status();
    uint64_t size = sizeof(uint64_t) + contents->header_bytes + (uint64_t)contents->data_bytes;
    return path_blame(path, output_save(path, size, write_contents, contents));
}

accel_status accel_safetensors_save(const char *path, accel_tensor *dict,
                                    const accel_safetensors_save_options *options)
{
    if (REPORT_IF_NULL(path) || REPORT_IF_NULL(dict))
        return error_status();
    struct contents contents = {0};
    struct span span;
    span_begin(&span, __func__, path);
    accel_status status = span_end(&span, save(path, &contents, dict, options));
    for (size_t i = 0; i < contents.count; i++)
        accel_tensor_release(contents.items[i].tensor);
    free(contents.items);
    free(contents.data);
    free(contents.header);
    return report(__func__, status);
}
