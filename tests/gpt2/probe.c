/* Usage: probe DOMAIN VARIABLE TOKENS.npy
 *
 * Saves in the current folder what examples/gpt2 computes for the tokens, for compare.py. */
#include <err.h>
#include <stdlib.h>

#include "examples/gpt2/gpt2.h"

static void read_model(struct gpt2 *model, accel_variable *variable)
{
    if (!gpt2_bind(model, accel_variable_read(variable, NULL), 0))
        errx(EXIT_FAILURE, "the variable holds no GPT-2");
}

/* A token at a time, as in decoding. */
static accel_tensor *cached_logits(const struct gpt2 *model, accel_tensor *tokens)
{
    int64_t count = accel_tensor_elements(tokens);
    struct gpt2_cache cache;
    gpt2_cache_open(&cache, model, count);
    accel_tensor *all = gpt2_logits(model, accel_slice(tokens, 0, 0, 1, 1), &cache);
    for (int64_t i = 1; i < count; i++) {
        accel_tensor *next = gpt2_logits(model, accel_slice(tokens, 0, i, i + 1, 1), &cache);
        accel_tensor *longer = accel_concat(2, (accel_tensor *[]){all, next}, 0);
        accel_tensor_release(all);
        all = longer;
    }
    gpt2_cache_close(&cache);
    return all;
}

/* Without the empty lists, which stand for the gradients of what is no parameter. */
static accel_tensor *dense_items(accel_context *context, accel_tensor *dict)
{
    accel_tensor *dense = accel_variant_dict(context, 0, NULL, NULL);
    for (size_t i = 0; i < accel_variant_count(dict); i++) {
        accel_tensor *item = accel_variant_at(dict, i);
        if (accel_tensor_dtype(item) != ACCEL_VARIANT)
            accel_variant_set(dense, accel_variant_key(dict, i), item);
    }
    return dense;
}

static void save_results(accel_context *context, accel_variable *variable, accel_tensor *tokens)
{
    struct gpt2 model;
    read_model(&model, variable);
    accel_npy_save("logits.npy", gpt2_logits(&model, tokens, NULL));
    accel_npy_save("cached_logits.npy", cached_logits(&model, tokens));

    accel_tape *tape = accel_tape_begin(context, 0);
    read_model(&model, variable);
    accel_tensor *loss = gpt2_loss(&model, tokens);
    accel_tensor *weights = accel_variable_source(variable), *gradient = NULL;
    accel_tape_gradient(tape, loss, 1, &weights, &gradient);
    accel_tape_free(tape);
    accel_npy_save("loss.npy", loss);
    accel_safetensors_save("gradients.safetensors", dense_items(context, gradient), NULL);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: probe DOMAIN VARIABLE TOKENS.npy");
    accel_scope *scope = accel_scope_begin();
    accel_context *context = accel_context_open(argv[1], NULL);
    accel_variable *variable = accel_variable_open(context, argv[2]);
    accel_tensor *tokens = accel_npy_load(accel_device_current(context), argv[3]);
    if (variable && tokens)
        save_results(context, variable, tokens);
    if (accel_scope_end(scope) != ACCEL_OK)
        errx(EXIT_FAILURE, "%s", accel_last_error());
    accel_variable_close(variable);
    accel_context_close(context);
    return EXIT_SUCCESS;
}
