/* A safetensors header is either refused, or gives tensors that cover the data exactly once. */
#include <stdlib.h>
#include <string.h>

#include "io/safetensors_header.h"
#include "tests/fuzz/files/sample.h"

static void try_file(const uint8_t *data, size_t size)
{
    struct input input = sample_of(data, size);
    struct safetensors_header header;
    accel_status status = safetensors_header_read(&header, &input);
    if (status == ACCEL_OK) {
        uint64_t covered;
        memcpy(&covered, data, sizeof covered);
        covered += sizeof covered;
        for (size_t i = 0; i < header.count; i++) {
            const struct safetensors_entry *entry = &header.entries[i];
            insist_on_loadable(&entry->stored, &input);
            insist(entry->stored.offset == covered && entry->position < header.count);
            covered += entry->stored.bytes;
        }
        insist(covered == size);
    } else {
        insist_on_clear_refusal(status);
    }
    safetensors_header_free(&header);
}

/* Few mutations keep the length in step with the JSON, so each input is also tried as JSON that
 * ends at the first NUL, behind the right length. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_file(data, size);
    uint64_t length = strnlen((const char *)data, size);
    uint8_t *file = malloc(sizeof length + size);
    insist(file);
    memcpy(mempcpy(file, &length, sizeof length), data, size);
    try_file(file, sizeof length + size);
    free(file);
    return 0;
}

#define SEED(text) save_seed(text, sizeof(text) - 1)

void make_seeds(void)
{
    SEED("\x02\0\0\0\0\0\0\0{}");
    SEED("{\"a\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[0,4]}}\0abc");
    SEED("{\"__metadata__\":{\"k\":\"\\u00e9\"},"
         "\"b\":{\"dtype\":\"U8\",\"shape\":[3,1],\"data_offsets\":[4,7]},"
         "\"c\":{\"dtype\":\"I64\",\"shape\":[0,4294967296],\"data_offsets\":[4,4]},"
         "\"a\":{\"dtype\":\"BF16\",\"shape\":[2],\"data_offsets\":[0,4]}}  \0abcdef");
    SEED("{\"a\":{\"dtype\":\"F8_E5M2\",\"shape\":[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,"
         "9223372036854775807],\"data_offsets\":[0,9223372036854775807]},\"__metadata__\":null}");
}
