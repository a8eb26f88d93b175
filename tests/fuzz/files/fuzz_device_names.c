/* Two device names, one on each line, are either refused or obey the laws of names. */
#include <accel/device_name.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/files/sample.h"

typedef char name_text[ACCEL_DEVICE_NAME_BYTES];

static bool is_name(const char *name)
{
    name_text once, twice;
    accel_device_fields before = {.size = sizeof before}, after = before;
    if (accel_device_name_parse_local(name, &before) == ACCEL_OK)
        insist(accel_device_name_parse(name, &before) != ACCEL_OK);
    if (accel_device_name_normalize(name, once) != ACCEL_OK) {
        insist(accel_last_status() == ACCEL_INVALID_ARGUMENT);
        insist(strstr(accel_last_error(), "at byte") && !strchr(accel_last_error(), '\r'));
        return false;
    }
    insist(accel_device_name_normalize(once, twice) == ACCEL_OK && strcmp(once, twice) == 0);
    insist(accel_device_name_parse(name, &before) == ACCEL_OK);
    insist(accel_device_name_parse(once, &after) == ACCEL_OK);
    insist(memcmp(&before, &after, sizeof before) == 0);
    insist(accel_device_name_matches(once, name));
    insist(accel_device_name_split(name, once, twice) != ACCEL_OK ||
           accel_device_name_parse_local(twice, &after) == ACCEL_OK);
    return true;
}

static void insist_on_merging(const char *a, const char *b)
{
    name_text one_way, other_way;
    bool merges = accel_device_name_merge(a, b, ACCEL_MERGE_STRICT, one_way) == ACCEL_OK;
    insist(merges == accel_device_name_compatible(a, b));
    if (merges) {
        insist(accel_device_name_merge(b, a, ACCEL_MERGE_STRICT, other_way) == ACCEL_OK);
        insist(strcmp(one_way, other_way) == 0 && accel_device_name_matches(b, one_way));
    }
    insist((accel_device_name_merge(a, b, ACCEL_MERGE_SOFT, one_way) != ACCEL_OK) ==
           accel_device_name_different_address_space(a, b));
    insist(accel_device_name_merge(a, b, ACCEL_MERGE_FILL, one_way) == ACCEL_OK);
    insist(accel_device_name_matches(a, one_way));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *newline = size > 0 ? memchr(data, '\n', size) : NULL;
    size_t first = newline ? (size_t)(newline - data) : size;
    char *a = strndup((const char *)data, first);
    char *b = newline ? strndup((const char *)newline + 1, size - first - 1) : strdup("");
    insist(a && b);
    bool is_second_name = is_name(b);
    if (is_name(a) && is_second_name)
        insist_on_merging(a, b);
    free(a);
    free(b);
    return 0;
}

void make_seeds(void)
{
    static const char *const seeds[] = {
        "/job:worker/replica:0/task:2147483647/device:GPU:1\n/job:*/task:*/device:*:1",
        "/cpu:0/gpu:*/CPU:1/GPU:2\n/device:X_1/replica:*",
        "CPU:10\n/",
    };
    for (size_t i = 0; i < sizeof seeds / sizeof seeds[0]; i++)
        save_seed(seeds[i], strlen(seeds[i]));
}
