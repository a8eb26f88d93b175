/* Running the ops that other members place in this one. A request may hold anything. */
#include <accel/call.h>
#include <accel/op_server.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "place/request.h"
#include "place/task.h"
#include "tape/handles.h"
#include "tensor/variant.h"

#define PAUSE_AFTER_FAILURE (10 * MILLISECOND)

struct accel_op_server {
    accel_context *context; /* kept by the service */
    accel_server *service;
    pthread_t thread;
    pid_t process;              /* that has the thread, which a fork's child does not */
    atomic_bool is_stopping;    /* stored before the interrupt that makes the thread load it */
    _Atomic uint64_t completed; /* counted before the answer, which orders it for the caller */
};

/* A request in private memory, where its sender cannot change it after it is checked. */
struct job {
    accel_context *context;
    struct accel_place_request request;
    size_t input_count;
    accel_tensor **inputs;
    accel_tensor *few[OP_MAX_INPUTS];
};

static accel_status read_request(struct accel_place_request *request, const accel_tensor *argument)
{
    bool has_items = argument && argument->dtype == ACCEL_VARIANT && variant_count(argument) > 0;
    accel_tensor *bytes = has_items ? variant_item(argument, 0) : NULL;
    if (has_items && !bytes)
        return error_status();
    size_t length =
        bytes && bytes->dtype == ACCEL_UINT8 && bytes->contiguous && !device_is_gpu(bytes->device)
            ? (size_t)bytes->elements
            : 0;
    if (length > 0)
        memcpy(request, bytes->data, min_u64(length, sizeof *request));
    accel_tensor_release(bytes);
    if (length >= sizeof request->version && request->version != ACCEL_PLACE_VERSION)
        return fail(ACCEL_FAILED_PRECONDITION, "the request has version %u, but the server has %d",
                    (unsigned)request->version, ACCEL_PLACE_VERSION);
    return length == sizeof *request ? ACCEL_OK
                                     : fail(ACCEL_INVALID_ARGUMENT, "the request is malformed");
}

static accel_status read_inputs(struct job *job, const accel_tensor *argument)
{
    size_t count = variant_count(argument) - 1;
    job->inputs = count <= OP_MAX_INPUTS ? job->few : calloc(count, sizeof(accel_tensor *));
    if (!job->inputs)
        return fail_no_memory();
    for (; job->input_count < count; job->input_count++)
        if (!(job->inputs[job->input_count] = variant_item(argument, 1 + job->input_count)))
            return error_status();
    return ACCEL_OK;
}

static accel_tensor *find_device(const struct job *job)
{
    accel_device_fields fields;
    if (request_get_scope(&job->request, &fields) != ACCEL_OK)
        return NULL;
    const accel_device *device = device_of_fields(job->context, &fields);
    if (!device)
        return NULL;
    struct accel_place_request answer;
    request_set_device(&answer, device);
    return tensor_from_strided(device_here(job->context), ACCEL_UINT32, 0, NULL, NULL,
                               &answer.pool);
}

static accel_tensor *create(const struct job *job)
{
    const struct accel_place_request *request = &job->request;
    const accel_device *device = device_of_pool(job->context, request->pool);
    if (!device)
        return NULL;
    return (request->kind == ACCEL_PLACE_ZEROS ? tensor_zeros : tensor_new)(
        device, (accel_dtype)request->dtype, request->count, request->list);
}

static accel_tensor *copy(const struct job *job)
{
    const accel_device *device = device_of_pool(job->context, job->request.pool);
    return device ? tensor_copy(job->inputs[0], device) : NULL;
}

/* In a scope like the caller's, less its address space, and by the way that a profile shows. */
static accel_tensor *run_op(const struct job *job)
{
    accel_device_scope scope = {.base.hooks = &placement_hooks};
    struct requested_op op;
    if (request_get_op_scope(&job->request, job->context, &scope) != ACCEL_OK ||
        request_get_op(&job->request, job->context, job->input_count, &op) != ACCEL_OK)
        return NULL;
    device_scope = &scope.base;
    accel_tensor *result = op_run_list(op.id, job->input_count, job->inputs, &op.with);
    device_scope = NULL;
    if (!result) /* the caller will put the op's name first again */
        error_set(error_status(), "%s",
                  accel_last_error() + strlen(op_table[op.id].name) + strlen(": "));
    return result;
}

static accel_status carry_out(const struct job *job, accel_tensor **result)
{
    uint32_t kind = job->request.kind;
    if (kind == ACCEL_PLACE_PING)
        return ACCEL_OK;
    if (kind == ACCEL_PLACE_OP)
        *result = run_op(job);
    else if (kind == ACCEL_PLACE_FIND)
        *result = find_device(job);
    else if (kind == ACCEL_PLACE_NEW || kind == ACCEL_PLACE_ZEROS)
        *result = create(job);
    else if (kind == ACCEL_PLACE_COPY && job->input_count == 1)
        *result = copy(job);
    else
        return fail(ACCEL_INVALID_ARGUMENT, "there is no request of kind %u with %zu inputs",
                    (unsigned)kind, job->input_count);
    return *result ? ACCEL_OK : error_status();
}

/* Everything is let go before the answer, so the caller is again its inputs' only holder. */
static accel_status serve(accel_op_server *server, accel_tensor *argument, accel_tensor **result)
{
    struct job job = {.context = server->context};
    accel_status status = read_request(&job.request, argument);
    if (status == ACCEL_OK)
        status = read_inputs(&job, argument);
    accel_tensor_release(argument);
    if (status == ACCEL_OK)
        status = carry_out(&job, result);
    if (status == ACCEL_OK && job.request.kind > ACCEL_PLACE_FIND)
        atomic_fetch_add_explicit(&server->completed, 1, memory_order_relaxed);
    handles_release(job.input_count, job.inputs);
    if (job.inputs != job.few)
        free(job.inputs);
    return status;
}

static void answer(accel_op_server *server, const accel_request *call)
{
    accel_tensor *result = NULL;
    if (serve(server, call->argument, &result) == ACCEL_OK &&
        accel_server_give(server->service, call->id, result) == ACCEL_OK)
        return;
    error_set(error_status(), ACCEL_PLACE_FAILURE "%s: %s", server->context->address_space.text,
              accel_last_error());
    accel_server_fail(server->service, call->id, error_status(), accel_last_error());
    accel_tensor_release(result);
}

static void *run(void *argument)
{
    accel_op_server *server = argument;
    while (!atomic_load(&server->is_stopping) && !link_is_stopped(&server->context->link)) {
        accel_request call;
        accel_status status = accel_server_recv(server->service, &call, ACCEL_FOREVER);
        if (status == ACCEL_OK)
            answer(server, &call);
        else if (status != ACCEL_INTERRUPTED) /* it may be short of memory for the moment */
            clock_sleep(PAUSE_AFTER_FAILURE);
    }
    return NULL;
}

static accel_status start(accel_op_server *server, accel_context *context)
{
    server->context = context;
    server->process = getpid();
    struct scope_pause paused = scope_pause();
    server->service = accel_server_open(context, task_service(&context->space).text, NULL);
    scope_resume(paused);
    if (!server->service)
        return error_status();
    int error = thread_start_unsignalled(&server->thread, run, server);
    if (error == 0)
        return ACCEL_OK;
    accel_server_close(server->service);
    errno = error;
    return fail_errno("cannot start the thread that serves ops");
}

accel_op_server *accel_op_server_open(accel_context *context)
{
    if (REPORT_IF_NULL(context))
        return NULL;
    accel_op_server *server = calloc(1, sizeof *server);
    if ((server ? start(server, context) : fail_no_memory()) == ACCEL_OK)
        return server;
    free(server);
    return report_pointer(__func__, NULL);
}

void accel_op_server_close(accel_op_server *server)
{
    if (!server)
        return;
    if (server->process == getpid()) {
        atomic_store(&server->is_stopping, true);
        accel_server_interrupt(server->service);
        pthread_join(server->thread, NULL);
    }
    accel_server_close(server->service);
    free(server);
}

uint64_t accel_op_server_completed(const accel_op_server *server)
{
    return REPORT_IF_NULL(server) ? 0
                                  : atomic_load_explicit(&server->completed, memory_order_relaxed);
}
