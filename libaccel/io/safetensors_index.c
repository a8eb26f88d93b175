#include "io/safetensors_index.h"

#include <accel/variant.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* Only the text is judged: a shard may be a symbolic link to anywhere, as in Hugging Face's cache.
 * One spelling for each path also means that no shard is read twice. */
static bool stays_in_folder(const char *path)
{
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        path += length;
        if (!*path)
            return true;
    }
}

static accel_status read_entry(struct index_entry *entry, const json_t *value)
{
    const char *shard = text_of_json(value);
    if (!shard)
        return fail(ACCEL_DATA_LOSS, "the shard of tensor %s is no file name",
                    quoted(entry->name).text);
    entry->shard = strncmp(shard, "./", 2) == 0 ? shard + 2 : shard;
    if (!stays_in_folder(entry->shard))
        return fail(ACCEL_DATA_LOSS,
                    "the shard %s of tensor %s is no plain path within the index's folder",
                    quoted(shard).text, quoted(entry->name).text);
    return ACCEL_OK;
}

static int compare_entries(const void *first, const void *second)
{
    const struct index_entry *a = first;
    const struct index_entry *b = second;
    int order = strcmp(a->shard, b->shard);
    return order ? order : strcmp(a->name, b->name);
}

accel_status safetensors_index_read(struct safetensors_index *index, const struct input *input)
{
    *index = (struct safetensors_index){0};
    index->json = read_json_object(input, 0, input->size, "the index");
    if (!index->json) {
        input_check_mistaken(input, "index");
        return error_status();
    }
    json_t *map = json_object_get(index->json, "weight_map");
    size_t count = json_object_size(map);
    if (!json_is_object(map))
        return fail(ACCEL_DATA_LOSS, "it is no index of shards: it lacks a \"weight_map\" object");
    if (count > ACCEL_VARIANT_MAX_ITEMS)
        return fail(ACCEL_INVALID_ARGUMENT, "it lists %zu tensors, and a dict's limit is %d", count,
                    ACCEL_VARIANT_MAX_ITEMS);
    index->entries = calloc(count + 1, sizeof *index->entries);
    if (!index->entries)
        return fail_no_memory();
    const char *name;
    json_t *value;
    json_object_foreach (map, name, value) {
        struct index_entry *entry = &index->entries[index->count];
        entry->name = name;
        entry->position = index->count++;
        if (read_entry(entry, value) != ACCEL_OK)
            return error_status();
    }
    qsort(index->entries, index->count, sizeof *index->entries, compare_entries);
    return ACCEL_OK;
}

void safetensors_index_free(struct safetensors_index *index)
{
    json_decref(index->json);
    free(index->entries);
}
