/* GPT-2, on weights that are named as in Hugging Face's checkpoints.
 *
 * Call everything here inside a scope. It owns the tensors that come back, and those in a model,
 * and accel_scope_end() tells of any accel call that failed. */
#ifndef GPT2_H
#define GPT2_H

#include <accel/accel.h>

enum { GPT2_MAX_LAYERS = 128, GPT2_HEAD_WIDTH = 64 };

struct gpt2_sizes {
    int64_t vocabulary, positions, width, layers, heads;
};

struct gpt2_affine {
    accel_tensor *weight, *bias;
};

struct gpt2_block {
    struct gpt2_affine ln_1, attention_in, attention_out, ln_2, mlp_in, mlp_out;
};

struct gpt2 {
    struct gpt2_sizes sizes;
    accel_tensor *token_embedding, *position_embedding;
    struct gpt2_block blocks[GPT2_MAX_LAYERS];
    struct gpt2_affine ln_f;
    accel_tensor *unembedding; /* the token embedding, unless the weights have an lm_head */
};

/* The keys and values of the tokens so far, each [heads, capacity, width / heads]. They are private
 * variables, which nothing else holds between tokens, so they are updated in place. */
struct gpt2_cache {
    int64_t length;
    struct gpt2_memory {
        accel_variable *keys, *values;
    } layers[GPT2_MAX_LAYERS];
};

/* Where tokens and positions are kept, so that a GPU need not be waited for to check them. */
static inline const accel_device *gpt2_host(const struct gpt2 *model)
{
    return accel_device_nearest(accel_tensor_device(model->token_embedding));
}

/* weights.c */

/* Finds the model in a dict of weights, copying none. Weights do not say how many heads they have:
 * 0 means one for each GPT2_HEAD_WIDTH of the width, as in all of OpenAI's models. If a weight is
 * missing or misshapen, it says so on stderr and returns false. */
bool gpt2_bind(struct gpt2 *model, accel_tensor *weights, int64_t heads);

/* A dict of untrained float32 weights, of at most GPT2_MAX_LAYERS. */
accel_tensor *gpt2_random_weights(const accel_device *device, const struct gpt2_sizes *sizes,
                                  uint64_t seed);

/* model.c. Tokens are a vector of int64 ids. */

/* An empty cache, which the caller closes even after a failure. */
void gpt2_cache_open(struct gpt2_cache *cache, const struct gpt2 *model, int64_t capacity);
void gpt2_cache_close(struct gpt2_cache *cache);

/* [tokens, vocabulary]: after each token, the scores of the next. With a cache, the tokens follow
 * those in it, and join them. */
accel_tensor *gpt2_logits(const struct gpt2 *model, accel_tensor *tokens, struct gpt2_cache *cache);

/* Likewise, but only the likeliest token to follow them all, as a vector of one. */
accel_tensor *gpt2_next_token(const struct gpt2 *model, accel_tensor *tokens,
                              struct gpt2_cache *cache);

/* The `count` tokens that follow the prompt, each the likeliest in its turn. */
accel_tensor *gpt2_generate(const struct gpt2 *model, accel_tensor *prompt, int64_t count);

/* The mean cross-entropy of predicting each token but the first from those before it. */
accel_tensor *gpt2_loss(const struct gpt2 *model, accel_tensor *tokens);

#endif
