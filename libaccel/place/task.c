#include "place/task.h"

#include <accel/call.h>
#include <accel/op_server.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "place/request.h"
#include "shm/member.h"
#include "tensor/variant.h"

#define INTERRUPT_POLL (100 * MILLISECOND)

/* A client of one task's op service. It keeps its context, so that pointer stays unique. */
struct task_link {
    struct task_link *next;
    const accel_context *context;
    struct accel_shm_address_space task;
    accel_client *client;
};

struct service_name task_service(const struct accel_shm_address_space *task)
{
    struct service_name name;
    snprintf(name.text, sizeof name.text, ACCEL_PLACE_SERVICE "%s", address_space_text(task).text);
    return name;
}

struct accel_shm_address_space task_of(const accel_context *context,
                                       const accel_device_fields *fields)
{
    struct accel_shm_address_space task = context->space;
    if (fields->job[0])
        memcpy(task.job, fields->job, sizeof task.job);
    if (fields->replica != FIELD_UNSET)
        task.replica = fields->replica;
    if (fields->task != FIELD_UNSET)
        task.task = fields->task;
    return task;
}

static accel_status find_task(accel_context *context, const struct accel_shm_address_space *task,
                              struct member_identity *identity)
{
    if (context_check(context) != ACCEL_OK)
        return error_status();
    if (member_find(&context->region, task, identity))
        return ACCEL_OK;
    return fail(ACCEL_NOT_FOUND, "the domain has no task %s; this process is %s",
                address_space_text(task).text, context->address_space.text);
}

accel_status task_check_present(accel_context *context, const accel_device_fields *fields)
{
    struct accel_shm_address_space task = task_of(context, fields);
    struct member_identity identity;
    return find_task(context, &task, &identity);
}

static accel_client *obtain_client(struct task_link **links, accel_context *context,
                                   const struct accel_shm_address_space *task)
{
    for (struct task_link *link = *links; link; link = link->next)
        if (link->context == context && spaces_are_equal(&link->task, task))
            return link->client;
    struct task_link *link = malloc(sizeof *link);
    if (!link) {
        (void)fail_no_memory();
        return NULL;
    }
    accel_service_options options = {.size = sizeof options, .flags = ACCEL_SERVICE_MUST_EXIST};
    accel_client *client = accel_client_open(context, task_service(task).text, &options);
    if (!client) {
        free(link);
        return NULL;
    }
    *link = (struct task_link){*links, context, *task, client};
    *links = link;
    return client;
}

void task_links_close(struct task_link *links)
{
    if (!links)
        return;
    struct error_trap last;
    error_save(&last);
    while (links) {
        struct task_link *next = links->next;
        accel_client_close(links->client);
        free(links);
        links = next;
    }
    error_restore(&last);
}

static accel_tensor *pack(accel_context *context, const struct accel_place_request *request,
                          size_t input_count, accel_tensor *const *inputs)
{
    accel_tensor *few[1 + OP_MAX_INPUTS];
    accel_tensor **items =
        input_count <= OP_MAX_INPUTS ? few : calloc(1 + input_count, sizeof(accel_tensor *));
    if (!items) {
        (void)fail_no_memory();
        return NULL;
    }
    items[0] = tensor_from_strided(device_here(context), ACCEL_UINT8, 1,
                                   &(int64_t){sizeof *request}, NULL, request);
    for (size_t i = 0; i < input_count; i++)
        items[1 + i] = inputs[i];
    accel_tensor *argument = items[0] ? variant_new(context, 1 + input_count, NULL, items) : NULL;
    accel_tensor_release(items[0]);
    if (items != few)
        free(items);
    return argument;
}

/* One wait for a task, which is cut into slices if someone is to be asked between them. */
struct patience {
    const accel_device_scope_options *options;
    int64_t deadline;
};

static int64_t next_slice(const struct patience *patience)
{
    int64_t most = patience->options->is_interrupted ? INTERRUPT_POLL : NEVER;
    if (patience->deadline == NEVER)
        return most == NEVER ? ACCEL_FOREVER : most;
    int64_t left = patience->deadline - clock_now();
    return left < 0 ? 0 : shorter(left, most);
}

/* After a slice has failed: whether to wait again. If not, the last error says why. */
static bool should_wait_on(const struct patience *patience)
{
    const accel_device_scope_options *options = patience->options;
    if (error_status() != ACCEL_TIMED_OUT || clock_now() >= patience->deadline)
        return false;
    if (!options->is_interrupted || !options->is_interrupted(options->state))
        return true;
    error_set(ACCEL_INTERRUPTED, "the wait was interrupted");
    return false;
}

/* It takes over the argument. */
static accel_status exchange(accel_client *client, const accel_device_scope_options *options,
                             accel_tensor *argument, accel_completion *completion)
{
    struct patience patience = {
        options, options->timeout_ns < 0 ? NEVER : clock_after(clock_now(), options->timeout_ns)};
    accel_call_id id;
    do
        id = accel_client_submit(client, argument, 0, ACCEL_CALL_GIVE | ACCEL_CALL_UNLISTED,
                                 next_slice(&patience));
    while (!id && should_wait_on(&patience));
    if (!id) {
        accel_tensor_release(argument);
        return error_status();
    }
    while (accel_client_wait(client, id, completion, next_slice(&patience)) != ACCEL_OK) {
        if (should_wait_on(&patience))
            continue;
        struct error_trap cause;
        error_save(&cause);
        accel_client_cancel(client, id);
        error_restore(&cause);
        return error_status();
    }
    if (completion->status != ACCEL_OK)
        return fail(completion->status, "%s", completion->message);
    return completion->result ? ACCEL_OK : fail(ACCEL_INTERNAL, "the answer is empty");
}

/* Puts the last error in terms of tasks and ops, since the user knows of no service. */
static void explain(accel_context *context, const struct accel_shm_address_space *task)
{
    const char *servers_own = strstr(accel_last_error(), ACCEL_PLACE_FAILURE "/job:");
    struct name_text name = address_space_text(task);
    struct member_identity identity;
    accel_status status = error_status();
    if (servers_own)
        error_set(status, "%s", servers_own);
    else if (status == ACCEL_PEER_DIED)
        error_set(status, "task %s has died", name.text);
    else if (status == ACCEL_CLOSED)
        error_set(status, "task %s has stopped serving ops", name.text);
    else if (status == ACCEL_TIMED_OUT)
        error_set(status, "task %s did not answer within the device scope's timeout", name.text);
    else if (status != ACCEL_NOT_FOUND)
        error_set(status, "cannot have task %s do it: %s", name.text, accel_last_error());
    else if (find_task(context, task, &identity) == ACCEL_OK)
        error_set(status, "task %s (process %u) serves no ops; it must start an op server",
                  name.text, (unsigned)identity.pid);
}

static struct task_link **links_of(accel_device_scope *scope)
{
    while (scope->outer)
        scope = scope->outer;
    return &scope->links;
}

accel_tensor *task_ask(accel_context *context, const accel_device_fields *fields,
                       const struct accel_place_request *request, size_t input_count,
                       accel_tensor *const *inputs)
{
    static const accel_device_scope_options defaults = {.timeout_ns = ACCEL_FOREVER};
    const struct accel_shm_address_space task = task_of(context, fields);
    accel_device_scope *scope = innermost_scope();
    struct task_link *own_links = NULL;
    accel_completion completion;

    struct scope_pause paused = scope_pause();
    accel_client *client = obtain_client(scope ? links_of(scope) : &own_links, context, &task);
    accel_tensor *argument = client ? pack(context, request, input_count, inputs) : NULL;
    bool is_answered = argument && exchange(client, scope ? &scope->options : &defaults, argument,
                                            &completion) == ACCEL_OK;
    if (!is_answered)
        explain(context, &task);
    task_links_close(own_links);
    scope_resume(paused);
    return is_answered ? completion.result : NULL;
}

static accel_status await_server(accel_context *context, const struct accel_shm_address_space *task,
                                 int64_t timeout_ns)
{
    accel_service_options options = {.size = sizeof options,
                                     .flags = ACCEL_SERVICE_KEEP_OPEN | ACCEL_SERVICE_NO_SPIN};
    struct accel_place_request request = request_new(ACCEL_PLACE_PING);
    accel_client *client = accel_client_open(context, task_service(task).text, &options);
    accel_tensor *argument = client ? pack(context, &request, 0, NULL) : NULL;
    accel_status status =
        argument ? accel_client_call(client, argument, NULL, timeout_ns) : error_status();
    if (status == ACCEL_TIMED_OUT)
        error_set(status, "task %s has not begun to serve ops", address_space_text(task).text);
    else if (status != ACCEL_OK)
        explain(context, task);
    struct error_trap last;
    error_save(&last);
    accel_tensor_release(argument);
    accel_client_close(client);
    error_restore(&last);
    return status;
}

accel_status accel_op_server_wait(accel_context *context, const char *task, int64_t timeout_ns)
{
    accel_device_fields fields;
    if (REPORT_IF_NULL(context) || REPORT_IF_NULL(task) ||
        report(__func__, fields_parse_full(task, &fields)) != ACCEL_OK)
        return error_status();
    if (device_scope)
        fields_fill(&fields, &device_scope->fields);
    struct accel_shm_address_space space = task_of(context, &fields);
    struct scope_pause paused = scope_pause();
    accel_status status = await_server(context, &space, timeout_ns);
    scope_resume(paused);
    return report(__func__, status);
}
