/* The public functions on device names: each parses, applies one rule, and prints. */
#include <stdio.h>

#include "base/device_name.h"
#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"

static accel_status put(char *result, const accel_device_fields *fields)
{
    struct name_text name = fields_text(fields);
    memcpy(result, name.text, strlen(name.text) + 1);
    return ACCEL_OK;
}

static void drop_device(accel_device_fields *fields)
{
    fields->type[0] = '\0';
    fields->id = FIELD_UNSET;
}

static bool has_address_space(const accel_device_fields *fields)
{
    return fields->job[0] && fields->replica != FIELD_UNSET && fields->task != FIELD_UNSET;
}

static bool has_device(const accel_device_fields *fields)
{
    return fields->type[0] && fields->id != FIELD_UNSET;
}

static const char *any_conflict(const accel_device_fields *a, const accel_device_fields *b)
{
    const char *field = fields_address_conflict(a, b);
    if (field || words_conflict(a->type, b->type))
        return field ? field : "type";
    return numbers_conflict(a->id, b->id) ? "id" : NULL;
}

/* Each is false after reporting why. */
static bool parse_one(const char *function, const char *name, accel_device_fields *fields)
{
    if (!name)
        error_report_null(function, "name");
    return name && report(function, fields_parse_full(name, fields)) == ACCEL_OK;
}

static bool parse_two(const char *function, const char *a, const char *b,
                      accel_device_fields fields[2])
{
    return parse_one(function, a, &fields[0]) && parse_one(function, b, &fields[1]);
}

accel_status accel_device_name_parse(const char *name, accel_device_fields *fields)
{
    accel_device_fields ours;
    if (REPORT_IF_NULL(fields) || !parse_one(__func__, name, &ours))
        return error_status();
    return report(__func__, sized_write(fields, &ours, sizeof ours));
}

accel_status accel_device_name_parse_local(const char *name, accel_device_fields *fields)
{
    accel_device_fields ours;
    if (REPORT_IF_NULL(name) || REPORT_IF_NULL(fields))
        return error_status();
    accel_status status = fields_parse_local(name, &ours);
    return report(__func__, status == ACCEL_OK ? sized_write(fields, &ours, sizeof ours) : status);
}

accel_status accel_device_name_normalize(const char *name, char *result)
{
    accel_device_fields fields;
    if (REPORT_IF_NULL(result) || !parse_one(__func__, name, &fields))
        return error_status();
    return put(result, &fields);
}

accel_status accel_device_name_canonicalize(const char *name, const char *base, char *result)
{
    accel_device_fields fields, rest;
    if (REPORT_IF_NULL(name) || REPORT_IF_NULL(base) || REPORT_IF_NULL(result) ||
        !parse_one(__func__, base, &rest) ||
        report(__func__, fields_parse(name, &fields)) != ACCEL_OK)
        return error_status();
    if (!has_address_space(&rest) || !has_device(&rest))
        return report(__func__, fail(ACCEL_INVALID_ARGUMENT,
                                     "the base %s is incomplete: it needs job, replica, task, type "
                                     "and id",
                                     quoted(base).text));
    fields_fill(&fields, &rest);
    return put(result, &fields);
}

static bool number_matches(int32_t pattern, int32_t number)
{
    return pattern == FIELD_UNSET || pattern == number;
}

static bool word_matches(const char *pattern, const char *word)
{
    return !pattern[0] || strcmp(pattern, word) == 0;
}

bool accel_device_name_matches(const char *pattern, const char *name)
{
    accel_device_fields both[2];
    return parse_two(__func__, pattern, name, both) && word_matches(both[0].job, both[1].job) &&
           number_matches(both[0].replica, both[1].replica) &&
           number_matches(both[0].task, both[1].task) && word_matches(both[0].type, both[1].type) &&
           number_matches(both[0].id, both[1].id);
}

bool accel_device_name_compatible(const char *a, const char *b)
{
    accel_device_fields both[2];
    return parse_two(__func__, a, b, both) && !any_conflict(&both[0], &both[1]);
}

bool accel_device_name_same_address_space(const char *a, const char *b)
{
    accel_device_fields both[2];
    return parse_two(__func__, a, b, both) && has_address_space(&both[0]) &&
           has_address_space(&both[1]) && !fields_address_conflict(&both[0], &both[1]);
}

bool accel_device_name_different_address_space(const char *a, const char *b)
{
    accel_device_fields both[2];
    return parse_two(__func__, a, b, both) && fields_address_conflict(&both[0], &both[1]);
}

accel_status accel_device_name_address_space(const char *name, char *result)
{
    accel_device_fields fields;
    if (REPORT_IF_NULL(result) || !parse_one(__func__, name, &fields))
        return error_status();
    drop_device(&fields);
    return put(result, &fields);
}

static accel_device_fields merged(const accel_device_fields *first,
                                  const accel_device_fields *second, accel_merge mode)
{
    accel_device_fields fields = mode == ACCEL_MERGE_OVERRIDE ? *second : *first;
    fields_fill(&fields, mode == ACCEL_MERGE_OVERRIDE ? first : second);
    if (mode == ACCEL_MERGE_SOFT && words_conflict(first->type, second->type))
        drop_device(&fields);
    if (mode == ACCEL_MERGE_SOFT && numbers_conflict(first->id, second->id))
        fields.id = FIELD_UNSET;
    return fields;
}

accel_status accel_device_name_merge(const char *first, const char *second, accel_merge mode,
                                     char *result)
{
    accel_device_fields both[2];
    if (REPORT_IF_NULL(result) || !parse_two(__func__, first, second, both))
        return error_status();
    if ((unsigned)mode > ACCEL_MERGE_FILL)
        return report(__func__, fail(ACCEL_INVALID_ARGUMENT, "unknown mode %d", (int)mode));
    const char *conflict = mode == ACCEL_MERGE_STRICT ? any_conflict(&both[0], &both[1])
                                                      : fields_address_conflict(&both[0], &both[1]);
    if (conflict && mode != ACCEL_MERGE_FILL)
        return report(__func__, fail(ACCEL_INVALID_ARGUMENT, "%s and %s differ in their %s",
                                     quoted(first).text, quoted(second).text, conflict));
    accel_device_fields fields = merged(&both[0], &both[1], mode);
    return put(result, &fields);
}

accel_status accel_device_name_split(const char *name, char *address_space, char *local)
{
    accel_device_fields fields;
    if (REPORT_IF_NULL(address_space) || REPORT_IF_NULL(local) ||
        !parse_one(__func__, name, &fields))
        return error_status();
    if (!has_device(&fields))
        return report(__func__, fail(ACCEL_INVALID_ARGUMENT, "the device name %s has no %s",
                                     quoted(name).text, fields.type[0] ? "id" : "type"));
    sprintf(local, "%s:%d", fields.type, (int)fields.id);
    drop_device(&fields);
    return put(address_space, &fields);
}

accel_status accel_device_name_host(const char *name, char *result)
{
    accel_device_fields fields;
    if (REPORT_IF_NULL(result) || !parse_one(__func__, name, &fields))
        return error_status();
    memcpy(fields.type, "CPU", sizeof "CPU");
    fields.id = 0;
    return put(result, &fields);
}
