#include "place/scope.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/sized.h"
#include "base/text.h"
#include "place/task.h"

static void end_all(void *unused)
{
    (void)unused;
    while (device_scope)
        accel_device_scope_end(innermost_scope());
}

static struct exit_hook at_thread_exit = {.run = end_all};

/* Works out what the scope means within those around it, which are up to date. */
static void inherit(accel_device_scope *scope)
{
    const accel_device_scope *outer = scope->outer;
    scope->base.fields = scope->named;
    scope->options = scope->given;
    scope->uuid = NULL;
    if (outer) {
        fields_fill(&scope->base.fields, &outer->base.fields);
        scope->uuid = scope_uuid_for(outer, &scope->base.fields);
    }
    if (scope->named_uuid[0]) {
        scope->uuid = scope->named_uuid;
        scope->base.fields.id = FIELD_UNSET;
    }
    if (!scope->options.timeout_ns)
        scope->options.timeout_ns = outer ? outer->options.timeout_ns : ACCEL_FOREVER;
    if (outer && !scope->options.is_interrupted) {
        scope->options.is_interrupted = outer->options.is_interrupted;
        scope->options.state = outer->options.state;
    }
    scope->name.text[0] = '\0';
}

static accel_status read_name(accel_device_scope *scope, const char *name)
{
    bool is_uuid = strncmp(name, "GPU-", strlen("GPU-")) == 0;
    if (is_uuid && strlen(name) >= sizeof scope->named_uuid)
        return fail(ACCEL_INVALID_ARGUMENT, "%s is too long for a GPU's UUID", quoted(name).text);
    snprintf(scope->named_uuid, sizeof scope->named_uuid, "%s", is_uuid ? name : "");
    return fields_parse(is_uuid ? "/device:GPU" : name, &scope->named);
}

static accel_status read_arguments(accel_device_scope *scope, const char *name,
                                   const accel_device_scope_options *options)
{
    if (sized_read(&scope->given, sizeof scope->given, options) != ACCEL_OK ||
        read_name(scope, name) != ACCEL_OK)
        return error_status();
    if (scope->given.timeout_ns < ACCEL_FOREVER)
        return fail(ACCEL_INVALID_ARGUMENT, "the timeout is negative, but not ACCEL_FOREVER");
    return check_device_type(&scope->named);
}

accel_device_scope *accel_device_scope_begin(const char *name,
                                             const accel_device_scope_options *options)
{
    if (REPORT_IF_NULL(name))
        return NULL;
    accel_device_scope *scope = malloc(sizeof *scope);
    accel_status status = scope && thread_at_exit(&at_thread_exit, &at_thread_exit)
                              ? read_arguments(scope, name, options)
                              : fail_no_memory();
    if (status != ACCEL_OK) {
        free(scope);
        return report_pointer(__func__, NULL);
    }
    scope->base.hooks = &placement_hooks;
    scope->outer = innermost_scope();
    scope->links = NULL;
    inherit(scope);
    device_scope = &scope->base;
    return scope;
}

/* Turns a list that runs outwards up to `end` into one that runs inwards. */
static accel_device_scope *reversed(accel_device_scope *first, const accel_device_scope *end)
{
    accel_device_scope *result = NULL;
    while (first != end) {
        accel_device_scope *next = first->outer;
        first->outer = result;
        result = first;
        first = next;
    }
    return result;
}

accel_status accel_device_scope_end(accel_device_scope *scope)
{
    if (REPORT_IF_NULL(scope))
        return error_status();
    const accel_device_scope *found = innermost_scope();
    while (found && found != scope)
        found = found->outer;
    if (!found)
        return report(__func__, fail(ACCEL_FAILED_PRECONDITION,
                                     "the scope is another thread's, or is suspended"));
    /* Coroutines that take turns in one thread end their scopes in any order. */
    accel_device_scope *inner = reversed(innermost_scope(), scope), *top = scope->outer;
    while (inner) {
        accel_device_scope *next = inner->outer;
        inner->outer = top;
        inherit(inner);
        top = inner;
        inner = next;
    }
    accel_device_scope_resume(top);
    task_links_close(scope->links);
    free(scope);
    return ACCEL_OK;
}

const char *accel_device_scope_name(void)
{
    accel_device_scope *scope = innermost_scope();
    if (scope && !scope->name.text[0])
        scope->name = fields_text(&scope->base.fields);
    return scope ? scope->name.text : "";
}

accel_device_scope *accel_device_scope_suspend(void)
{
    accel_device_scope *suspended = innermost_scope();
    device_scope = NULL;
    return suspended;
}

void accel_device_scope_resume(accel_device_scope *suspended)
{
    device_scope = (struct device_scope *)suspended;
}
