/* Loading safetensors files, whole or sharded. Every header is checked before the domain is asked
 * for any memory. */
#include <accel/file.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "io/locate.h"
#include "io/path.h"
#include "io/safetensors_header.h"
#include "io/safetensors_index.h"
#include "tensor/variant.h"

/* A file that is open, and whose header has been accepted. */
struct file {
    struct input input;
    struct safetensors_header header;
};

/* A dict in the making. */
struct items {
    const accel_device *device;
    size_t count;
    const char **keys;
    accel_tensor **tensors;
};

static void file_close(struct file *file)
{
    safetensors_header_free(&file->header);
    input_close(&file->input);
}

/* The caller closes it if this succeeds. */
static accel_status file_open(struct file *file, const char *path)
{
    accel_status status = input_open(&file->input, path);
    if (status == ACCEL_OK) {
        status = safetensors_header_read(&file->header, &file->input);
        if (status != ACCEL_OK)
            file_close(file);
    }
    return path_blame(path, status);
}

/* The caller frees it either way. */
static accel_status index_open(struct safetensors_index *index, const char *path)
{
    struct input input;
    *index = (struct safetensors_index){0};
    accel_status status = input_open(&input, path);
    if (status == ACCEL_OK) {
        status = safetensors_index_read(index, &input);
        input_close(&input);
    }
    return path_blame(path, status);
}

static accel_status items_begin(struct items *items, size_t count)
{
    items->keys = calloc(count + 1, sizeof(const char *));
    items->tensors = calloc(count + 1, sizeof(accel_tensor *));
    if (!items->keys || !items->tensors)
        return fail_no_memory();
    items->count = count;
    return ACCEL_OK;
}

static accel_status items_load(struct items *items, size_t position, const char *key,
                               const struct input *input, const struct stored *stored)
{
    accel_tensor *tensor = tensor_new(items->device, stored->dtype, stored->ndim, stored->shape);
    items->keys[position] = key;
    items->tensors[position] = tensor;
    if (!tensor ||
        input_read(input, stored->offset, tensor->data, stored->bytes, "its data") != ACCEL_OK)
        return fail(error_status(), "tensor %s: %s", quoted(key).text, accel_last_error());
    return ACCEL_OK;
}

/* Frees the items, and gives a dict of them if `status` is ACCEL_OK. */
static accel_tensor *items_end(struct items *items, accel_status status)
{
    accel_tensor *dict = NULL;
    if (status == ACCEL_OK)
        dict = variant_new(items->device->context, items->count, items->keys, items->tensors);
    for (size_t i = 0; i < items->count; i++)
        accel_tensor_release(items->tensors[i]);
    free(items->keys);
    free(items->tensors);
    return dict;
}

static accel_tensor *load_file(const accel_device *device, const char *path)
{
    struct file file;
    if (file_open(&file, path) != ACCEL_OK)
        return NULL;
    struct items items = {.device = device};
    accel_status status = items_begin(&items, file.header.count);
    for (size_t i = 0; status == ACCEL_OK && i < file.header.count; i++) {
        const struct safetensors_entry *entry = &file.header.entries[i];
        status = items_load(&items, entry->position, entry->name, &file.input, &entry->stored);
    }
    accel_tensor *dict = items_end(&items, path_blame(path, status));
    file_close(&file);
    return dict;
}

static int compare_name_to_entry(const void *name, const void *entry)
{
    return strcmp(name, ((const struct index_entry *)entry)->name);
}

/* Checks that a shard has the tensors that the index lists for it, and loads those unless `items`
 * is NULL. */
static accel_status visit_shard(const char *path, const struct index_entry *listed, size_t count,
                                struct items *items)
{
    struct file file;
    if (file_open(&file, path) != ACCEL_OK)
        return error_status();
    accel_status status = ACCEL_OK;
    for (size_t i = 0; status == ACCEL_OK && i < count; i++)
        if (!json_object_get(file.header.json, listed[i].name) ||
            strcmp(listed[i].name, SAFETENSORS_METADATA_KEY) == 0)
            status = fail(ACCEL_DATA_LOSS, "it lacks the tensor %s, which the index puts there",
                          quoted(listed[i].name).text);
    for (size_t i = 0; status == ACCEL_OK && items && i < file.header.count; i++) {
        const struct safetensors_entry *entry = &file.header.entries[i];
        const struct index_entry *wanted =
            bsearch(entry->name, listed, count, sizeof *listed, compare_name_to_entry);
        if (wanted)
            status = items_load(items, wanted->position, wanted->name, &file.input, &entry->stored);
    }
    file_close(&file);
    return path_blame(path, status);
}

/* One shard is open at a time, since a model may have more than a process may open. */
static accel_status visit_shards(const struct location *model,
                                 const struct safetensors_index *index, struct items *items)
{
    for (size_t first = 0, end = 0; first < index->count; first = end) {
        const char *name = index->entries[first].shard;
        while (end < index->count && strcmp(index->entries[end].shard, name) == 0)
            end++;
        struct location shard;
        if (locate_shard(&shard, model, name) != ACCEL_OK ||
            visit_shard(shard.path, index->entries + first, end - first, items) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

static accel_tensor *load_sharded(const accel_device *device, const struct location *model)
{
    struct safetensors_index index;
    struct items items = {.device = device};
    accel_status status = index_open(&index, model->path);
    if (status == ACCEL_OK)
        status = visit_shards(model, &index, NULL);
    if (status == ACCEL_OK)
        status = items_begin(&items, index.count);
    if (status == ACCEL_OK)
        status = visit_shards(model, &index, &items);
    accel_tensor *dict = items_end(&items, status);
    safetensors_index_free(&index);
    return dict;
}

accel_tensor *accel_safetensors_load(const accel_device *device, const char *path)
{
    if (REPORT_IF_NULL(device) || REPORT_IF_NULL(path))
        return NULL;
    struct location model;
    if (locate_model(&model, path) != ACCEL_OK)
        return report_pointer(__func__, NULL);
    return tensor_return(__func__, location_is_index(&model) ? load_sharded(device, &model)
                                                             : load_file(device, model.path));
}

/* One block: the pointers, and then their text. `metadata` may be NULL. */
static accel_status copy_pairs(json_t *metadata, char ***pairs)
{
    size_t pointers = 2 * json_object_size(metadata) + 1;
    size_t bytes = pointers * sizeof(char *);
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        if (!text_of_json(value))
            return fail(ACCEL_INVALID_ARGUMENT, "the metadata's %s has a NUL in it",
                        quoted(key).text);
        bytes += strlen(key) + json_string_length(value) + 2;
    }
    char **next = *pairs = malloc(bytes);
    if (!next)
        return fail_no_memory();
    char *text = (char *)(next + pointers);
    json_object_foreach (metadata, key, value) {
        *next++ = text;
        text = stpcpy(text, key) + 1;
        *next++ = text;
        text = stpcpy(text, json_string_value(value)) + 1;
    }
    *next = NULL;
    return ACCEL_OK;
}

static accel_status metadata_of_file(const char *path, char ***pairs)
{
    struct file file;
    if (file_open(&file, path) != ACCEL_OK)
        return error_status();
    accel_status status = copy_pairs(file.header.metadata, pairs);
    file_close(&file);
    return path_blame(path, status);
}

static accel_status metadata_of_shards(const struct location *model, char ***pairs)
{
    struct safetensors_index index;
    struct location shard;
    accel_status status = index_open(&index, model->path);
    if (status == ACCEL_OK && index.count > 0)
        status = locate_shard(&shard, model, index.entries[0].shard);
    if (status == ACCEL_OK)
        status = index.count > 0 ? metadata_of_file(shard.path, pairs) : copy_pairs(NULL, pairs);
    safetensors_index_free(&index);
    return status;
}

char **accel_safetensors_metadata(const char *path)
{
    if (REPORT_IF_NULL(path))
        return NULL;
    struct location model;
    char **pairs = NULL;
    accel_status status = locate_model(&model, path);
    if (status == ACCEL_OK)
        status = location_is_index(&model) ? metadata_of_shards(&model, &pairs)
                                           : metadata_of_file(model.path, &pairs);
    report(__func__, status);
    return pairs;
}
