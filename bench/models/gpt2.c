/* GPT-2 on the weights in a variable. */
#include "examples/gpt2/gpt2.h"

#include <inttypes.h>
#include <stdio.h>

#include "bench/models/models.h"

enum { PROMPT = 16, PAGE_BYTES = 4096 };

static struct gpt2 model;

static void touch_pages(const accel_tensor *tensor)
{
    const volatile char *bytes = accel_tensor_data(tensor);
    for (size_t i = 0, size = bytes_of(tensor); i < size; i += PAGE_BYTES)
        (void)bytes[i];
}

/* Returns the size of the dict's items, having touched each of their pages. */
static size_t touch_items(accel_tensor *dict)
{
    size_t total = 0;
    for (size_t i = 0; i < accel_variant_count(dict); i++) {
        accel_tensor *item = accel_variant_at(dict, i);
        require(item);
        touch_pages(item);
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

void read_weights(const char *way)
{
    const accel_tensor *matrices[4 * GPT2_MAX_LAYERS + 1];
    size_t count = 0;
    for (int64_t i = 0; i < model.sizes.layers; i++) {
        matrices[count++] = model.blocks[i].attention_in.weight;
        matrices[count++] = model.blocks[i].attention_out.weight;
        matrices[count++] = model.blocks[i].mlp_in.weight;
        matrices[count++] = model.blocks[i].mlp_out.weight;
    }
    matrices[count++] = model.unembedding;
    time_reading(way, count, matrices);
}
