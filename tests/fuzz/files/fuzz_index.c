/* An index is either refused, or names only shards within its folder. */
#include <stdio.h>
#include <string.h>

#include "io/safetensors_index.h"
#include "tests/fuzz/files/sample.h"

static void insist_on_staying_inside(const char *shard)
{
    char path[8192];
    snprintf(path, sizeof path, "/%s/", shard);
    insist(!strstr(path, "/../") && !strstr(path, "/./") && !strstr(path, "//"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = sample_of(data, size);
    struct safetensors_index index;
    accel_status status = safetensors_index_read(&index, &input);
    if (status != ACCEL_OK)
        insist_on_clear_refusal(status);
    for (size_t i = 0; status == ACCEL_OK && i < index.count; i++) {
        const struct index_entry *entry = &index.entries[i];
        insist_on_staying_inside(entry->shard);
        insist(entry->position < index.count);
        insist(i == 0 || strcmp(entry[-1].shard, entry->shard) <= 0);
    }
    safetensors_index_free(&index);
    return 0;
}

void make_seeds(void)
{
    static const char *const seeds[] = {
        "{\"metadata\":{\"total_size\":8},\"weight_map\":{\"b\":\"2.st\",\"a\":\"1.st\"}}",
        "\xef\xbb\xbf{\r\n\"weight_map\": {\"a\": \"./x/..y\", \"b\": \"x\\/\\u002e./z\"}}",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(seeds); i++)
        save_seed(seeds[i], strlen(seeds[i]));
}
