#include "base/device_name.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

static_assert(ACCEL_DEVICE_WORD_BYTES == ACCEL_SHM_JOB_BYTES, "any job must fit a member's entry");
static_assert(sizeof "/job:/replica:2147483647/task:2147483647/device::2147483647" +
                      (size_t)2 * (ACCEL_DEVICE_WORD_BYTES - 1) <=
                  ACCEL_DEVICE_NAME_BYTES,
              "any name must fit");

/* Not <ctype.h>, which follows the application's locale. */
static bool is_letter(char character)
{
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z');
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* It looks at no more than ACCEL_DEVICE_WORD_BYTES, and gives that for a word that is too long. */
static size_t word_length(const char *text)
{
    size_t length = 0;
    while (length < ACCEL_DEVICE_WORD_BYTES &&
           (is_letter(text[length]) ||
            (length > 0 && (is_digit(text[length]) || text[length] == '_'))))
        length++;
    return length;
}

bool is_device_word(const char *text)
{
    size_t length = word_length(text);
    return length > 0 && length < ACCEL_DEVICE_WORD_BYTES && text[length] == '\0';
}

struct parser {
    const char *at;
    const char *expected; /* at `at`, once something has failed */
    accel_device_fields fields;
};

static bool skip(struct parser *parser, const char *prefix)
{
    size_t length = strlen(prefix);
    if (strncmp(parser->at, prefix, length) != 0)
        return false;
    parser->at += length;
    return true;
}

static bool expect(struct parser *parser, const char *what)
{
    parser->expected = what;
    return false;
}

static bool read_word(struct parser *parser, char *word)
{
    size_t length = word_length(parser->at);
    if (length == 0)
        return expect(parser, "a letter");
    if (length == ACCEL_DEVICE_WORD_BYTES)
        return expect(parser, "a word of at most 63 characters");
    memset(word, 0, ACCEL_DEVICE_WORD_BYTES);
    memcpy(word, parser->at, length);
    parser->at += length;
    return true;
}

static bool read_number(struct parser *parser, int32_t *number)
{
    const char *end = parser->at;
    int64_t value = 0;
    for (; is_digit(*end) && value <= INT32_MAX; end++)
        value = 10 * value + (*end - '0');
    if (end == parser->at || value > INT32_MAX)
        return expect(parser, "a number from 0 to 2147483647");
    *number = (int32_t)value;
    parser->at = end;
    return true;
}

int32_t device_number(const char *text)
{
    struct parser parser = {.at = text};
    int32_t number;
    return read_number(&parser, &number) && !*parser.at ? number : FIELD_UNSET;
}

static bool read_word_or_star(struct parser *parser, char *word)
{
    memset(word, 0, ACCEL_DEVICE_WORD_BYTES);
    return skip(parser, "*") || read_word(parser, word);
}

static bool read_number_or_star(struct parser *parser, int32_t *number)
{
    *number = FIELD_UNSET;
    return skip(parser, "*") || read_number(parser, number);
}

static bool read_legacy_id(struct parser *parser, const char *type)
{
    strncpy(parser->fields.type, type, sizeof parser->fields.type - 1);
    return read_number_or_star(parser, &parser->fields.id);
}

static bool read_component(struct parser *parser)
{
    accel_device_fields *fields = &parser->fields;
    if (skip(parser, "/job:"))
        return read_word_or_star(parser, fields->job);
    if (skip(parser, "/replica:"))
        return read_number_or_star(parser, &fields->replica);
    if (skip(parser, "/task:"))
        return read_number_or_star(parser, &fields->task);
    if (skip(parser, "/cpu:") || skip(parser, "/CPU:"))
        return read_legacy_id(parser, "CPU");
    if (skip(parser, "/gpu:") || skip(parser, "/GPU:"))
        return read_legacy_id(parser, "GPU");
    if (!skip(parser, "/device:"))
        return expect(parser, "/job:, /replica:, /task:, /device:, /cpu: or /gpu:");
    fields->id = FIELD_UNSET;
    return read_word_or_star(parser, fields->type) &&
           (!skip(parser, ":") || read_number_or_star(parser, &fields->id));
}

static accel_status conclude(const struct parser *parser, const char *name,
                             accel_device_fields *fields)
{
    if (parser->expected)
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the device name %s is malformed: expected %s at byte %zu", quoted(name).text,
                    parser->expected, (size_t)(parser->at - name));
    *fields = parser->fields;
    return ACCEL_OK;
}

accel_status fields_parse_full(const char *name, accel_device_fields *fields)
{
    struct parser parser = {.at = strcmp(name, "/") == 0 ? "" : name, .fields = NO_DEVICE_FIELDS};
    while (*parser.at && read_component(&parser))
        continue;
    return conclude(&parser, name, fields);
}

accel_status fields_parse_local(const char *name, accel_device_fields *fields)
{
    struct parser parser = {.at = name, .fields = NO_DEVICE_FIELDS};
    if (read_word(&parser, parser.fields.type) &&
        (skip(&parser, ":") || expect(&parser, "':' and a number, as in CPU:0,")) &&
        read_number(&parser, &parser.fields.id) && *parser.at)
        expect(&parser, "the end");
    return conclude(&parser, name, fields);
}

accel_status fields_parse(const char *name, accel_device_fields *fields)
{
    return name[0] == '/' || !name[0] ? fields_parse_full(name, fields)
                                      : fields_parse_local(name, fields);
}

struct name_text fields_text(const accel_device_fields *fields)
{
    struct name_text result = {""};
    char *end = result.text;
    if (fields->job[0])
        end += sprintf(end, "/job:%.63s", fields->job);
    if (fields->replica != FIELD_UNSET)
        end += sprintf(end, "/replica:%d", (int)fields->replica);
    if (fields->task != FIELD_UNSET)
        end += sprintf(end, "/task:%d", (int)fields->task);
    if (fields->id != FIELD_UNSET)
        sprintf(end, "/device:%.63s:%d", fields->type[0] ? fields->type : "*", (int)fields->id);
    else if (fields->type[0])
        sprintf(end, "/device:%.63s:*", fields->type);
    return result;
}

static accel_device_fields fields_of_address_space(const struct accel_shm_address_space *space)
{
    accel_device_fields fields = NO_DEVICE_FIELDS;
    memcpy(fields.job, space->job, strnlen(space->job, sizeof fields.job - 1));
    fields.replica = space->replica;
    fields.task = space->task;
    return fields;
}

struct name_text address_space_text(const struct accel_shm_address_space *space)
{
    accel_device_fields fields = fields_of_address_space(space);
    return fields_text(&fields);
}

void fields_fill(accel_device_fields *fields, const accel_device_fields *from)
{
    if (!fields->job[0])
        memcpy(fields->job, from->job, sizeof fields->job);
    if (!fields->type[0])
        memcpy(fields->type, from->type, sizeof fields->type);
    if (fields->replica == FIELD_UNSET)
        fields->replica = from->replica;
    if (fields->task == FIELD_UNSET)
        fields->task = from->task;
    if (fields->id == FIELD_UNSET)
        fields->id = from->id;
}

const char *fields_address_conflict(const accel_device_fields *a, const accel_device_fields *b)
{
    if (words_conflict(a->job, b->job))
        return "job";
    if (numbers_conflict(a->replica, b->replica))
        return "replica";
    return numbers_conflict(a->task, b->task) ? "task" : NULL;
}
