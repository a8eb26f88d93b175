#include "io/json.h"

#include <accel/variant.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* Jansson takes a hundred times the room of "{}" to hold it, so text that has more objects and
 * arrays than a header of its length needs is refused unparsed. A tensor has three, in over 48
 * bytes. */
static accel_status check_containers(const char *text, size_t length, const char *part)
{
    enum { MOST = 3 * ACCEL_VARIANT_MAX_ITEMS + 2, BYTES_EACH = 16, SPARE = 4096 };
    size_t count = 0;
    for (bool in_string = false; *text && count <= MOST; text++) {
        if (*text == '\\' && text[1])
            text++;
        else if (*text == '"')
            in_string = !in_string;
        else
            count += !in_string && (*text == '{' || *text == '[');
    }
    if (count > MOST)
        return fail(ACCEL_INVALID_ARGUMENT,
                    "%s is oversized: it has more entries than the limit of %d tensors needs", part,
                    ACCEL_VARIANT_MAX_ITEMS);
    if (count > length / BYTES_EACH + SPARE)
        return fail(ACCEL_DATA_LOSS,
                    "%s has more objects and arrays (%zu) than any model's has in %zu bytes", part,
                    count, length);
    return ACCEL_OK;
}

static json_t *parse_object(const char *text, size_t length, const char *part)
{
    /* Windows editors start a file with this. */
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t mark = strlen(byte_order_mark);
    size_t skipped = strncmp(text, byte_order_mark, mark) == 0 ? mark : 0;
    json_error_t error;
    json_t *value = json_loadb(text + skipped, length - skipped,
                               JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (json_is_object(value))
        return value;
    if (value)
        error_set(ACCEL_DATA_LOSS, "%s is a JSON array, not an object", part);
    else if (!error.text[0] || json_error_code(&error) == json_error_out_of_memory)
        (void)fail_no_memory();
    else if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
        error_set(ACCEL_DATA_LOSS, "%s is in UTF-16; save it as UTF-8", part);
    else
        error_set(ACCEL_DATA_LOSS, "%s is not valid JSON at line %d, column %d: %s", part,
                  error.line, error.column, quoted(error.text).text);
    json_decref(value);
    return NULL;
}

json_t *read_json_object(const struct input *input, uint64_t offset, uint64_t bytes,
                         const char *part)
{
    if (bytes > JSON_MAX_BYTES) {
        error_set(ACCEL_DATA_LOSS, "%s is oversized: %" PRIu64 " bytes, and the limit is %d", part,
                  bytes, JSON_MAX_BYTES);
        return NULL;
    }
    char *text = input_read_text(input, offset, bytes, part);
    bool is_fit = text && check_containers(text, bytes, part) == ACCEL_OK;
    json_t *object = is_fit ? parse_object(text, bytes, part) : NULL;
    free(text);
    return object;
}

const char *text_of_json(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}
