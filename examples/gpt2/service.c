#include "service.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

static accel_server *server;
static volatile sig_atomic_t is_stopping;

static void stop(int signal)
{
    (void)signal;
    is_stopping = true;
    accel_server_interrupt(server);
}

static void handle_signals(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

/* Why a request was refused, where no accel call has failed. */
struct refusal {
    accel_status status;
    char text[128];
};

static bool has_form(const accel_tensor *tensor, int ndim)
{
    return accel_tensor_dtype(tensor) == ACCEL_INT64 && accel_tensor_ndim(tensor) == ndim;
}

static accel_tensor *generate(accel_tensor *argument, accel_variable *weights, int64_t heads,
                              struct refusal *refusal)
{
    *refusal = (struct refusal){ACCEL_FAILED_PRECONDITION, "the weights are not those of GPT-2"};
    struct gpt2 model;
    if (!gpt2_bind(&model, accel_variable_read(weights, NULL), heads))
        return NULL;
    *refusal = (struct refusal){ACCEL_INVALID_ARGUMENT,
                                "prompt must be a vector of int64, and tokens an int64 scalar"};
    accel_tensor *prompt = argument ? accel_variant_get(argument, "prompt") : NULL;
    accel_tensor *tokens = prompt ? accel_variant_get(argument, "tokens") : NULL;
    int64_t count;
    if (!tokens || !has_form(prompt, 1) || !has_form(tokens, 0) ||
        accel_tensor_to_data(tokens, &count, sizeof count) != ACCEL_OK)
        return NULL;
    int64_t length = accel_tensor_elements(prompt);
    if (length > 0 && count > 0 && count <= model.sizes.positions - length)
        return gpt2_generate(&model, prompt, count);
    snprintf(refusal->text, sizeof refusal->text,
             "a prompt of %" PRId64 " and %" PRId64 " more: each must be 1 or more, and %" PRId64
             " at most together",
             length, count, model.sizes.positions);
    return NULL;
}

/* Whatever goes wrong is the caller's to hear of. */
static void answer(accel_request request, accel_variable *weights, int64_t heads)
{
    struct refusal refusal;
    accel_scope *scope = accel_scope_begin();
    accel_tensor *reply = generate(request.argument, weights, heads, &refusal);
    bool is_answered = reply && accel_server_give(server, request.id, reply) == ACCEL_OK;
    accel_status status = accel_scope_end(scope);
    if (!is_answered && status != ACCEL_OK)
        accel_server_fail(server, request.id, status, accel_last_error());
    else if (!is_answered)
        accel_server_fail(server, request.id, refusal.status, refusal.text);
    accel_tensor_release(request.argument);
}

bool service_run(accel_context *context, const char *name, accel_variable *weights, int64_t heads)
{
    server = accel_server_open(context, name, NULL);
    if (!server)
        return false;
    handle_signals(stop);
    accel_request request;
    while (!is_stopping && accel_server_recv(server, &request, ACCEL_FOREVER) == ACCEL_OK)
        answer(request, weights, heads);
    handle_signals(SIG_DFL);
    accel_server_close(server);
    return is_stopping;
}
