/* The domain's variables by name. */
#include <stdlib.h>
#include <string.h>

#include "variable/write.h"

static accel_status drop_value(struct variable_write *write, void *was_assigned)
{
    *(bool *)was_assigned = write->current != NULL;
    if (write->current)
        write_stage_in_place(write, STORAGE_DROPPED);
    return ACCEL_OK;
}

accel_status accel_variable_clear(accel_variable *variable)
{
    if (REPORT_IF_UNUSABLE(variable))
        return error_status();
    bool was_assigned;
    variable_forget_mirror(variable);
    return report(__func__, write_through(variable, drop_value, &was_assigned));
}

/* The daemon's own request would not do: repeated after a takeover, it could find nothing, or
 * remove a later value. */
static accel_status remove_named(accel_context *context, const char *name, unsigned flags)
{
    if (flags & ~(unsigned)ACCEL_VARIABLE_MISSING_OK)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown flags in %#x", flags);
    accel_variable *variable = variable_open(context, name);
    if (!variable)
        return error_status();
    bool was_assigned = false;
    accel_status status = write_through(variable, drop_value, &was_assigned);
    accel_variable_close(variable);
    if (status == ACCEL_OK && !was_assigned && !(flags & ACCEL_VARIABLE_MISSING_OK))
        return fail(ACCEL_NOT_FOUND, "there is no variable %s", quoted(name).text);
    return status;
}

accel_status accel_variable_remove(accel_context *context, const char *name, unsigned flags)
{
    if (REPORT_IF_NULL(context) || REPORT_IF_NULL(name))
        return error_status();
    return report(__func__, remove_named(context, name, flags));
}

/* Strings end to end. */
struct name_list {
    char *text;
    size_t bytes, room, count;
};

static accel_status append(struct name_list *list, const char *name)
{
    size_t length = strnlen(name, ACCEL_SHM_NAME_BYTES - 1);
    if (list->room - list->bytes <= length) {
        size_t room = 2 * list->room + ACCEL_SHM_NAME_BYTES;
        char *text = realloc(list->text, room);
        if (!text)
            return fail_no_memory();
        list->text = text;
        list->room = room;
    }
    *(char *)mempcpy(list->text + list->bytes, name, length) = '\0';
    list->bytes += length + 1;
    list->count++;
    return ACCEL_OK;
}

static accel_status fetch_names(accel_context *context, struct name_list *list)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_LIST);
    accel_status status;
    while ((status = context_call(context, &call)) == ACCEL_OK) {
        const struct accel_msg_entry *entry = &call.reply.entry;
        if (entry->kind == ACCEL_SHM_VARIABLE && entry->length > 0 &&
            append(list, call.reply.text) != ACCEL_OK)
            return error_status();
        call.request.list.from = entry->index + 1;
    }
    return status == ACCEL_NOT_FOUND ? ACCEL_OK : status;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static char **sorted_array(const struct name_list *list)
{
    char **names = malloc((list->count + 1) * sizeof *names + list->bytes);
    if (!names) {
        (void)fail_no_memory();
        return NULL;
    }
    char *text = (char *)(names + list->count + 1);
    for (size_t i = 0, offset = 0; i < list->count; i++) {
        names[i] = text + offset;
        offset = (size_t)(stpcpy(names[i], list->text + offset) - text) + 1;
    }
    qsort(names, list->count, sizeof *names, compare_names);
    /* One that was removed and made again during the listing may have come up twice. */
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (kept == 0 || strcmp(names[kept - 1], names[i]) != 0)
            names[kept++] = names[i];
    names[kept] = NULL;
    return names;
}

char **accel_variable_list(accel_context *context)
{
    if (REPORT_IF_NULL(context))
        return NULL;
    struct name_list list = {0};
    char **names = fetch_names(context, &list) == ACCEL_OK ? sorted_array(&list) : NULL;
    free(list.text);
    return report_pointer(__func__, names);
}
