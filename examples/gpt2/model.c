/* The mathematics of GPT-2. Between layers, x is [tokens, width]. */
#include "gpt2.h"

static accel_tensor *affine(accel_tensor *x, struct gpt2_affine layer)
{
    return accel_add(accel_matmul(x, layer.weight), layer.bias);
}

static accel_tensor *normalise(accel_tensor *x, struct gpt2_affine layer)
{
    return accel_layer_norm(x, layer.weight, layer.bias, 1e-5);
}

/* Where in the text this pass's tokens stand. */
struct span {
    accel_tensor *positions;
    int64_t count, end;
};

/* Writes this pass's keys or values into the cache, and gives a view of all so far. */
static accel_tensor *remember(accel_variable *memory, accel_tensor *latest, const struct span *span)
{
    accel_variable_scatter_assign(memory, span->positions, latest, 1);
    return accel_slice(accel_variable_read(memory, NULL), 1, 0, span->end, 1);
}

static accel_tensor *attend(const struct gpt2_sizes *sizes, accel_tensor *qkv,
                            const struct span *span, struct gpt2_memory *memory)
{
    const int swap[] = {1, 0, 2};
    const int64_t heads = sizes->heads;
    const int64_t split[] = {span->count, 3 * heads, sizes->width / heads};
    const int64_t merged[] = {span->count, sizes->width};

    accel_tensor *by_head = accel_transpose(accel_reshape(qkv, 3, split), 3, swap);
    accel_tensor *q = accel_slice(by_head, 0, 0, heads, 1);
    accel_tensor *k = accel_slice(by_head, 0, heads, 2 * heads, 1);
    accel_tensor *v = accel_slice(by_head, 0, 2 * heads, 3 * heads, 1);
    if (memory) {
        k = remember(memory->keys, k, span);
        v = remember(memory->values, v, span);
    }
    return accel_reshape(accel_transpose(accel_causal_attention(q, k, v), 3, swap), 2, merged);
}

static accel_tensor *transform(const struct gpt2_sizes *sizes, const struct gpt2_block *block,
                               accel_tensor *x, const struct span *span, struct gpt2_memory *memory)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *qkv = affine(normalise(x, block->ln_1), block->attention_in);
    x = accel_add(x, affine(attend(sizes, qkv, span, memory), block->attention_out));
    accel_tensor *hidden = accel_gelu_tanh(affine(normalise(x, block->ln_2), block->mlp_in));
    x = accel_scope_escape(accel_add(x, affine(hidden, block->mlp_out)));
    return accel_scope_end(scope) == ACCEL_OK ? x : NULL;
}

static accel_tensor *encode(const struct gpt2 *model, accel_tensor *tokens,
                            struct gpt2_cache *cache)
{
    const int64_t start = cache ? cache->length : 0;
    struct span span = {.count = accel_tensor_elements(tokens)};
    span.end = start + span.count;
    span.positions =
        accel_arange(gpt2_host(model), ACCEL_INT64, (double)start, (double)span.end, 1);

    accel_tensor *x = accel_add(accel_gather(model->token_embedding, tokens, 0),
                                accel_gather(model->position_embedding, span.positions, 0));
    for (int64_t i = 0; x && i < model->sizes.layers; i++)
        x = transform(&model->sizes, &model->blocks[i], x, &span, cache ? &cache->layers[i] : NULL);
    if (x && cache)
        cache->length = span.end;
    return x;
}

static accel_tensor *predict(const struct gpt2 *model, accel_tensor *x)
{
    return accel_linear(normalise(x, model->ln_f), model->unembedding, NULL);
}

accel_tensor *gpt2_logits(const struct gpt2 *model, accel_tensor *tokens, struct gpt2_cache *cache)
{
    return predict(model, encode(model, tokens, cache));
}

accel_tensor *gpt2_next_token(const struct gpt2 *model, accel_tensor *tokens,
                              struct gpt2_cache *cache)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *last = accel_slice(encode(model, tokens, cache), 0, -1, INT64_MAX, 1);
    accel_tensor *next = accel_argmax(predict(model, last), 1, (const int[]){1}, false);
    next = accel_scope_escape(accel_to_device(next, gpt2_host(model)));
    return accel_scope_end(scope) == ACCEL_OK ? next : NULL;
}

accel_tensor *gpt2_generate(const struct gpt2 *model, accel_tensor *prompt, int64_t count)
{
    struct gpt2_cache cache;
    gpt2_cache_open(&cache, model, accel_tensor_elements(prompt) + count);
    accel_tensor *reply = accel_tensor_new(gpt2_host(model), ACCEL_INT64, 1, &count);
    int64_t *ids = accel_tensor_mutable_data(reply);
    accel_tensor *latest = ids ? prompt : NULL;
    for (int64_t i = 0; latest && i < count; i++) {
        latest = gpt2_next_token(model, latest, &cache);
        if (latest)
            ids[i] = *(const int64_t *)accel_tensor_data(latest);
    }
    gpt2_cache_close(&cache);
    return latest ? reply : NULL;
}

accel_tensor *gpt2_loss(const struct gpt2 *model, accel_tensor *tokens)
{
    accel_tensor *logits = gpt2_logits(model, accel_slice(tokens, 0, 0, -1, 1), NULL);
    accel_tensor *losses = accel_cross_entropy(logits, accel_slice(tokens, 0, 1, INT64_MAX, 1));
    return accel_mean(losses, ACCEL_ALL_AXES, NULL, false);
}

static accel_variable *open_memory(const struct gpt2 *model, int64_t capacity)
{
    const accel_device *device = accel_tensor_device(model->token_embedding);
    const int64_t shape[] = {model->sizes.heads, capacity, model->sizes.width / model->sizes.heads};
    accel_variable *memory = accel_variable_open(accel_device_context(device), NULL);
    accel_tensor *room =
        accel_tensor_new(device, accel_tensor_dtype(model->token_embedding), 3, shape);
    accel_variable_assign(memory, room);
    accel_tensor_release(room); /* leaves the variable as its only holder */
    return memory;
}

void gpt2_cache_open(struct gpt2_cache *cache, const struct gpt2 *model, int64_t capacity)
{
    *cache = (struct gpt2_cache){0};
    for (int64_t i = 0; i < model->sizes.layers; i++) {
        cache->layers[i].keys = open_memory(model, capacity);
        cache->layers[i].values = open_memory(model, capacity);
    }
}

void gpt2_cache_close(struct gpt2_cache *cache)
{
    for (int i = 0; i < GPT2_MAX_LAYERS; i++) {
        accel_variable_close(cache->layers[i].keys);
        accel_variable_close(cache->layers[i].values);
    }
}
