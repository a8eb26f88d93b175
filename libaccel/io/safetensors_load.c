/* Loading safetensors files, whole or sharded. Every header is checked before the domain is asked
 * for any memory. */
#include "io/safetensors_load.h"

#include <accel/file.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "io/locate.h"
#include "io/path.h"
#include "io/safetensors_header.h"
#include "io/safetensors_index.h"
#include "shm/block.h"
#include "tape/handles.h"
#include "tensor/padded.h"
#include "tensor/variant.h"

/* A file that is open, and whose header has been accepted. */
struct file {
    struct input input;
    struct safetensors_header header;
};

/* One pass over a model's tensors. */
struct pass {
    const accel_device *device; /* to load onto; NULL only checks and measures */
    uint64_t block_bytes;
    size_t count;
    const char **keys;
    accel_tensor **tensors;
    accel_tensor *dict; /* the result of loading */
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

static accel_status pass_begin(struct pass *pass, size_t count)
{
    pass->keys = calloc(count + 1, sizeof(const char *));
    pass->tensors = calloc(count + 1, sizeof(accel_tensor *));
    if (!pass->keys || !pass->tensors)
        return fail_no_memory();
    pass->count = count;
    return ACCEL_OK;
}

static accel_status pass_visit(struct pass *pass, size_t position, const char *key,
                               const struct input *input, const struct stored *stored)
{
    pass->block_bytes += block_class_of(0, stored->bytes).bytes;
    if (!pass->device)
        return ACCEL_OK;
    accel_tensor *tensor = tensor_new(pass->device, stored->dtype, stored->ndim, stored->shape);
    pass->keys[position] = key;
    pass->tensors[position] = tensor;
    if (!tensor || input_read_tensor(input, stored->offset, tensor, "its data") != ACCEL_OK)
        return fail(error_status(), "tensor %s: %s", quoted(key).text, accel_last_error());
    pass->tensors[position] = padded_from(tensor);
    return pass->tensors[position] ? ACCEL_OK : error_status();
}

static accel_status pass_end(struct pass *pass, accel_status status)
{
    if (status == ACCEL_OK && pass->device) {
        pass->dict = variant_new(pass->device->context, pass->count, pass->keys, pass->tensors);
        status = pass->dict ? ACCEL_OK : error_status();
    }
    handles_release(pass->count, pass->tensors);
    free(pass->keys);
    free(pass->tensors);
    return status;
}

static accel_status pass_over_file(struct pass *pass, const char *path)
{
    struct file file;
    if (file_open(&file, path) != ACCEL_OK)
        return error_status();
    accel_status status = pass_begin(pass, file.header.count);
    for (size_t i = 0; status == ACCEL_OK && i < file.header.count; i++) {
        const struct safetensors_entry *entry = &file.header.entries[i];
        status = pass_visit(pass, entry->position, entry->name, &file.input, &entry->stored);
    }
    status = pass_end(pass, status);
    file_close(&file);
    return path_blame(path, status);
}

static int compare_name_to_entry(const void *name, const void *entry)
{
    return strcmp(name, ((const struct index_entry *)entry)->name);
}

/* Checks that a shard has the tensors that the index lists for it, and visits those. */
static accel_status visit_shard(const char *path, const struct index_entry *listed, size_t count,
                                struct pass *pass)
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
    for (size_t i = 0; status == ACCEL_OK && i < file.header.count; i++) {
        const struct safetensors_entry *entry = &file.header.entries[i];
        const struct index_entry *wanted =
            bsearch(entry->name, listed, count, sizeof *listed, compare_name_to_entry);
        if (wanted)
            status = pass_visit(pass, wanted->position, wanted->name, &file.input, &entry->stored);
    }
    file_close(&file);
    return path_blame(path, status);
}

/* One shard is open at a time, since a model may have more than a process may open. */
static accel_status visit_shards(const struct location *model,
                                 const struct safetensors_index *index, struct pass *pass)
{
    for (size_t first = 0, end = 0; first < index->count; first = end) {
        const char *name = index->entries[first].shard;
        while (end < index->count && strcmp(index->entries[end].shard, name) == 0)
            end++;
        struct location shard;
        if (locate_shard(&shard, model, name) != ACCEL_OK ||
            visit_shard(shard.path, index->entries + first, end - first, pass) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

static accel_status pass_over_shards(struct pass *pass, const struct location *model)
{
    struct safetensors_index index;
    accel_status status = index_open(&index, model->path);
    if (status == ACCEL_OK && pass->device)
        status = visit_shards(model, &index, &(struct pass){0});
    if (status == ACCEL_OK)
        status = pass_begin(pass, index.count);
    if (status == ACCEL_OK)
        status = visit_shards(model, &index, pass);
    status = pass_end(pass, status);
    safetensors_index_free(&index);
    return status;
}

static accel_status pass_over_model(struct pass *pass, const char *path)
{
    struct location model;
    if (locate_model(&model, path) != ACCEL_OK)
        return error_status();
    return location_is_index(&model) ? pass_over_shards(pass, &model)
                                     : pass_over_file(pass, model.path);
}

accel_tensor *accel_safetensors_load(const accel_device *device, const char *path)
{
    if (REPORT_IF_NULL(device) || REPORT_IF_NULL(path))
        return NULL;
    struct pass pass = {.device = device};
    struct span span;
    span_begin(&span, __func__, path);
    span_end(&span, pass_over_model(&pass, path));
    return tensor_return(__func__, pass.dict);
}

accel_status safetensors_measure(const char *path, uint64_t *bytes)
{
    struct pass pass = {0};
    accel_status status = pass_over_model(&pass, path);
    *bytes = pass.block_bytes;
    return status;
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
