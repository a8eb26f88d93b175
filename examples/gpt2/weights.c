/* The names and shapes of GPT-2's weights. One walk over them serves both to find the weights in a
 * dict and to make new ones. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpt2.h"

struct text {
    char text[400];
};

struct walk {
    /* Gives the weight of that name and shape, or NULL. */
    accel_tensor *(*visit)(struct walk *walk, const char *name, int ndim, const int64_t *shape);
    accel_tensor *dict;
    const char *prefix; /* of every name but lm_head's */
    accel_dtype dtype;
    const accel_device *device;
    uint64_t seed;
    bool failed;
};

static accel_tensor *step(struct walk *walk, const char *stem, const char *leaf, int ndim,
                          const int64_t *shape)
{
    char name[128];
    snprintf(name, sizeof name, "%s%s.%s", walk->prefix, stem, leaf);
    accel_tensor *weight = walk->failed ? NULL : walk->visit(walk, name, ndim, shape);
    walk->failed = !weight;
    return weight;
}

/* With no inputs, the weight is a vector, as a norm's is. */
static struct gpt2_affine walk_affine(struct walk *walk, const char *block, const char *layer,
                                      int64_t inputs, int64_t outputs)
{
    char stem[64];
    snprintf(stem, sizeof stem, "%s%s", block, layer);
    struct gpt2_affine affine;
    affine.weight = inputs ? step(walk, stem, "weight", 2, (const int64_t[]){inputs, outputs})
                           : step(walk, stem, "weight", 1, &outputs);
    affine.bias = step(walk, stem, "bias", 1, &outputs);
    return affine;
}

static void walk_model(struct walk *walk, struct gpt2 *model)
{
    const int64_t width = model->sizes.width;
    model->token_embedding =
        step(walk, "wte", "weight", 2, (const int64_t[]){model->sizes.vocabulary, width});
    model->position_embedding =
        step(walk, "wpe", "weight", 2, (const int64_t[]){model->sizes.positions, width});
    for (int64_t i = 0; i < model->sizes.layers; i++) {
        char name[32];
        snprintf(name, sizeof name, "h.%" PRId64 ".", i);
        struct gpt2_block *block = &model->blocks[i];
        block->ln_1 = walk_affine(walk, name, "ln_1", 0, width);
        block->attention_in = walk_affine(walk, name, "attn.c_attn", width, 3 * width);
        block->attention_out = walk_affine(walk, name, "attn.c_proj", width, width);
        block->ln_2 = walk_affine(walk, name, "ln_2", 0, width);
        block->mlp_in = walk_affine(walk, name, "mlp.c_fc", width, 4 * width);
        block->mlp_out = walk_affine(walk, name, "mlp.c_proj", 4 * width, width);
    }
    model->ln_f = walk_affine(walk, "", "ln_f", 0, width);
}

/* "float32 [768, 2304]" */
static struct text describe(accel_dtype dtype, int ndim, const int64_t *shape)
{
    struct text result;
    char *next = result.text + sprintf(result.text, "%s [", accel_dtype_name(dtype));
    for (int axis = 0; axis < ndim; axis++)
        next += sprintf(next, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    sprintf(next, "]");
    return result;
}

/* NULL, and no error for the scope, if the dict has no such key. */
static accel_tensor *look_up(accel_tensor *dict, const char *name)
{
    accel_tensor *item = accel_variant_get(dict, name);
    if (!item)
        accel_scope_clear_error(ACCEL_NOT_FOUND);
    return item;
}

static accel_tensor *find(struct walk *walk, const char *name, int ndim, const int64_t *shape)
{
    accel_tensor *weight = look_up(walk->dict, name);
    if (!weight) {
        warnx("the weights lack %s", name);
        return NULL;
    }
    struct text wanted = describe(walk->dtype, ndim, shape);
    struct text found =
        describe(accel_tensor_dtype(weight), accel_tensor_ndim(weight), accel_tensor_shape(weight));
    if (strcmp(found.text, wanted.text) == 0)
        return weight;
    warnx("the weight %s is %s, but should be %s", name, found.text, wanted.text);
    return NULL;
}

static accel_tensor *find_embedding(const struct walk *walk, const char *stem)
{
    char name[64];
    snprintf(name, sizeof name, "%s%s.weight", walk->prefix, stem);
    accel_tensor *table = look_up(walk->dict, name);
    if (table && accel_tensor_ndim(table) == 2 && accel_tensor_elements(table) > 0)
        return table;
    warnx(table ? "the weight %s should be a matrix" : "the weights lack %s", name);
    return NULL;
}

/* By the highest number in any name, so that a layer with a weight missing is not left out. */
static int64_t count_layers(const struct walk *walk)
{
    char start[32];
    size_t length = (size_t)snprintf(start, sizeof start, "%sh.", walk->prefix);
    int64_t layers = 0;
    for (size_t i = 0; i < accel_variant_count(walk->dict); i++) {
        const char *key = accel_variant_key(walk->dict, i);
        int64_t layer = strncmp(key, start, length) == 0 ? strtoll(key + length, NULL, 10) : -1;
        if (layer >= layers)
            layers = layer < INT64_MAX ? layer + 1 : layer;
    }
    return layers;
}

static bool measure(struct walk *walk, struct gpt2_sizes *sizes, int64_t heads)
{
    accel_tensor *tokens = find_embedding(walk, "wte");
    accel_tensor *positions = tokens ? find_embedding(walk, "wpe") : NULL;
    if (!positions)
        return false;
    walk->dtype = accel_tensor_dtype(tokens);
    sizes->vocabulary = accel_tensor_shape(tokens)[0];
    sizes->width = accel_tensor_shape(tokens)[1];
    sizes->positions = accel_tensor_shape(positions)[0];
    sizes->layers = count_layers(walk);
    sizes->heads = heads ? heads : sizes->width / GPT2_HEAD_WIDTH;
    if (sizes->layers > GPT2_MAX_LAYERS)
        warnx("the weights have more than the limit of %d layers", GPT2_MAX_LAYERS);
    else if (sizes->width % (heads ? heads : GPT2_HEAD_WIDTH) != 0)
        warnx("a width of %" PRId64 " does not split evenly; give the right number of heads",
              sizes->width);
    else
        return true;
    return false;
}

bool gpt2_bind(struct gpt2 *model, accel_tensor *weights, int64_t heads)
{
    if (!weights)
        return false;
    if (accel_tensor_dtype(weights) != ACCEL_VARIANT || !accel_variant_is_dict(weights)) {
        warnx("the weights are no dict of tensors");
        return false;
    }
    /* transformers saves the same names under a prefix. */
    const char *prefix = look_up(weights, "transformer.wte.weight") ? "transformer." : "";
    struct walk walk = {.visit = find, .dict = weights, .prefix = prefix};
    if (!measure(&walk, &model->sizes, heads))
        return false;
    walk_model(&walk, model);
    model->unembedding = model->token_embedding;
    if (!walk.failed && look_up(weights, "lm_head.weight"))
        model->unembedding =
            find(&walk, "lm_head.weight", 2, accel_tensor_shape(model->token_embedding));
    return !walk.failed && model->unembedding;
}

/* Matrices are random, a norm's weight is ones, and a bias zeros. */
static accel_tensor *make(struct walk *walk, const char *name, int ndim, const int64_t *shape)
{
    accel_tensor *weight =
        ndim == 2
            ? accel_random_normal(walk->device, ACCEL_FLOAT32, ndim, shape, 0, 0.02, walk->seed++)
            : accel_fill(walk->device, ACCEL_FLOAT32, ndim, shape, strstr(name, "bias") ? 0 : 1);
    return accel_variant_set(walk->dict, name, weight) == ACCEL_OK ? weight : NULL;
}

accel_tensor *gpt2_random_weights(const accel_device *device, const struct gpt2_sizes *sizes,
                                  uint64_t seed)
{
    struct gpt2 model = {.sizes = *sizes};
    struct walk walk = {.visit = make, .prefix = "", .device = device, .seed = seed << 16};
    walk.dict = accel_variant_dict(accel_device_context(device), 0, NULL, NULL);
    walk_model(&walk, &model);
    return walk.failed ? NULL : walk.dict;
}
