/* GPT-2 on the weights in a variable, and plain reading of the same memory to compare with. */
#include "examples/gpt2/gpt2.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "bench/models/models.h"

enum { PROMPT = 16, PAGE_BYTES = 4096, LINE_BYTES = 64 };

static struct gpt2 model;

static size_t bytes_of(const accel_tensor *tensor)
{
    return (size_t)accel_tensor_elements(tensor) * accel_dtype_size(accel_tensor_dtype(tensor));
}

static void touch(const void *data, size_t begin, size_t end, size_t step)
{
    const volatile char *bytes = data;
    for (size_t i = begin; i < end; i += step)
        (void)bytes[i];
}

/* Returns the size of the dict's items, having touched each of their pages. */
static size_t touch_items(accel_tensor *dict)
{
    size_t total = 0;
    for (size_t i = 0; i < accel_variant_count(dict); i++) {
        accel_tensor *item = accel_variant_at(dict, i);
        require(item);
        touch(accel_tensor_data(item), 0, bytes_of(item), PAGE_BYTES);
        total += bytes_of(item);
        accel_tensor_release(item);
    }
    return total;
}

void publish(const char *path)
{
    accel_tensor *weights = accel_safetensors_load(device, path);
    accel_variable *variable = accel_variable_open(context, "weights");
    require_ok(accel_variable_assign(variable, weights));
    printf("%zu\n", touch_items(weights));
    accel_variable_close(variable);
    accel_tensor_release(weights);
}

void invent(const char *path)
{
    const struct gpt2_sizes tiny = {.vocabulary = 1000,
                                    .positions = 128,
                                    .width = 2 * GPT2_HEAD_WIDTH,
                                    .layers = 2,
                                    .heads = 2};
    accel_scope *scope = accel_scope_begin();
    accel_safetensors_save(path, gpt2_random_weights(device, &tiny, 1), NULL);
    require_ok(accel_scope_end(scope));
    publish(path);
}

/* No scope is open, so the model keeps its tensors for as long as the program runs. */
void attach(const char *unused)
{
    (void)unused;
    accel_variable *variable = accel_variable_open(context, "weights");
    accel_tensor *weights = accel_variable_read(variable, NULL);
    require(gpt2_bind(&model, weights, 0));
    touch_items(weights);
    printf("%g\n", seconds_each(started_ns, 1));
    accel_variable_close(variable);
}

void decode(const char *argument)
{
    const int64_t count = parse_count(argument);
    accel_scope *scope = accel_scope_begin();
    struct gpt2_cache cache;
    gpt2_cache_open(&cache, &model, PROMPT + count);
    accel_tensor *token =
        gpt2_next_token(&model, accel_arange(device, ACCEL_INT64, 0, PROMPT, 1), &cache);
    const int64_t start = now_ns();
    for (int64_t i = 0; i < count; i++)
        token = gpt2_next_token(&model, token, &cache);
    const double seconds = seconds_each(start, count);
    require(token);
    printf("%g %" PRId64 "\n", seconds, *(const int64_t *)accel_tensor_data(token));
    gpt2_cache_close(&cache);
    require_ok(accel_scope_end(scope));
}

/* Takes its share of each matrix. */
struct reader {
    pthread_t thread;
    size_t index, count, bytes_read;
    int64_t passes;
};

/* One load a line is the least work that brings it all in, on any instruction set. */
static void read_share(struct reader *reader, const accel_tensor *matrix)
{
    const size_t begin = bytes_of(matrix) * reader->index / reader->count;
    const size_t end = bytes_of(matrix) * (reader->index + 1) / reader->count;
    touch(accel_tensor_data(matrix), begin, end, LINE_BYTES);
    reader->bytes_read += end - begin;
}

static void *read_shares(void *argument)
{
    struct reader *reader = argument;
    for (int64_t pass = 0; pass < reader->passes; pass++) {
        for (int64_t i = 0; i < model.sizes.layers; i++) {
            read_share(reader, model.blocks[i].attention_in.weight);
            read_share(reader, model.blocks[i].attention_out.weight);
            read_share(reader, model.blocks[i].mlp_in.weight);
            read_share(reader, model.blocks[i].mlp_out.weight);
        }
        read_share(reader, model.unembedding);
    }
    return NULL;
}

void read_weights(const char *argument)
{
    static struct reader readers[ACCEL_MAX_THREADS];
    const size_t count = accel_device_threads(device);
    const int64_t passes = parse_count(argument), start = now_ns();
    for (size_t i = 0; i < count; i++) {
        readers[i] = (struct reader){.index = i, .count = count, .passes = passes};
        require(pthread_create(&readers[i].thread, NULL, read_shares, &readers[i]) == 0);
    }
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        require(pthread_join(readers[i].thread, NULL) == 0);
        bytes += readers[i].bytes_read;
    }
    printf("%g %zu\n", seconds_each(start, passes), bytes / (size_t)passes);
}
