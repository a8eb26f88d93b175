#include "io/npy_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tensor/shape.h"

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    LENGTH_OFFSET = MAGIC_BYTES + 2, /* after the major and minor version */
    MAX_HEADER_BYTES = UINT16_MAX,   /* version 1's limit; only structured dtypes need more */
    DATA_ALIGNMENT = 64
};

static const char *const dtype_codes[ACCEL_VARIANT + 1] = {
    [ACCEL_BOOL] = "b1",      [ACCEL_INT8] = "i1",        [ACCEL_INT16] = "i2",
    [ACCEL_INT32] = "i4",     [ACCEL_INT64] = "i8",       [ACCEL_UINT8] = "u1",
    [ACCEL_UINT16] = "u2",    [ACCEL_UINT32] = "u4",      [ACCEL_UINT64] = "u8",
    [ACCEL_FLOAT16] = "f2",   [ACCEL_FLOAT32] = "f4",     [ACCEL_FLOAT64] = "f8",
    [ACCEL_COMPLEX64] = "c8", [ACCEL_COMPLEX128] = "c16",
};

/* Each take_* function skips white space, and then moves past what it finds, if it finds it. */

static bool take_word(const char **at, const char *word)
{
    *at += strspn(*at, " \t\r\n");
    bool found = strncmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

static bool take_string(const char **at, struct short_text *string)
{
    take_word(at, "u"); /* Python 2 */
    const char *quote = take_word(at, "\"") ? "\"" : "'";
    if (*quote == '\'' && !take_word(at, quote))
        return false;
    size_t length = strcspn(*at, quote);
    snprintf(string->text, sizeof string->text, "%.*s", (int)length, *at);
    *at += length;
    return take_word(at, quote);
}

static bool take_size(const char **at, int64_t *size)
{
    take_word(at, "");
    const char *start = *at;
    for (*size = 0; **at >= '0' && **at <= '9'; ++*at)
        if (__builtin_mul_overflow(*size, 10, size) ||
            __builtin_add_overflow(*size, **at - '0', size))
            return false;
    if (*at == start)
        return false;
    take_word(at, "L"); /* Python 2 */
    return true;
}

static accel_status fail_syntax(const char *at, const char *expected)
{
    return fail(ACCEL_DATA_LOSS, "the header is malformed: expected %s at %s", expected,
                *at ? quoted(at).text : "its end");
}

static accel_status parse_dtype(struct npy_header *header, const char **at)
{
    struct short_text descr;
    if (take_word(at, "["))
        return fail(ACCEL_INVALID_ARGUMENT, "accel has no dtype for a structured array");
    if (!take_string(at, &descr))
        return fail_syntax(*at, "a dtype");
    const char *code = descr.text + (strspn(descr.text, "<>|=") > 0);
    header->is_big_endian = descr.text[0] == '>';
    for (size_t dtype = 0; dtype < ARRAY_LENGTH(dtype_codes); dtype++) {
        if (dtype_codes[dtype] && strcmp(dtype_codes[dtype], code) == 0) {
            header->stored.dtype = (accel_dtype)dtype;
            return ACCEL_OK;
        }
    }
    return fail(ACCEL_INVALID_ARGUMENT, "accel has no dtype for NumPy's %s",
                quoted(descr.text).text);
}

static accel_status parse_order(struct npy_header *header, const char **at)
{
    header->is_column_major = take_word(at, "True");
    if (!header->is_column_major && !take_word(at, "False"))
        return fail_syntax(*at, "True or False");
    return ACCEL_OK;
}

static accel_status parse_shape(struct npy_header *header, const char **at)
{
    struct stored *stored = &header->stored;
    if (!take_word(at, "("))
        return fail_syntax(*at, "a tuple");
    for (bool more = true; !take_word(at, ")"); more = take_word(at, ",")) {
        int64_t size;
        if (!more || !take_size(at, &size))
            return fail_syntax(*at, more ? "a length" : "',' or ')'");
        if (stored->ndim == ACCEL_MAX_RANK)
            return fail(ACCEL_INVALID_ARGUMENT, "the array's rank is above the limit of %d",
                        ACCEL_MAX_RANK);
        stored->shape[stored->ndim++] = size;
    }
    return ACCEL_OK;
}

static const struct {
    const char *key;
    accel_status (*parse)(struct npy_header *header, const char **at);
} fields[] = {{"descr", parse_dtype}, {"fortran_order", parse_order}, {"shape", parse_shape}};

static accel_status parse_field(struct npy_header *header, const char **at, bool *seen)
{
    struct short_text key;
    if (!take_string(at, &key) || !take_word(at, ":"))
        return fail_syntax(*at, "a key and ':'");
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
        if (!seen[i] && strcmp(key.text, fields[i].key) == 0) {
            seen[i] = true;
            return fields[i].parse(header, at);
        }
    }
    return fail(ACCEL_DATA_LOSS, "the header's key %s is unknown or repeated",
                quoted(key.text).text);
}

static accel_status parse_dict(struct npy_header *header, const char *at, const char *end)
{
    bool seen[ARRAY_LENGTH(fields)] = {false};
    if (!take_word(&at, "{"))
        return fail_syntax(at, "a dict");
    for (bool more = true; !take_word(&at, "}"); more = take_word(&at, ",")) {
        if (!more)
            return fail_syntax(at, "',' or '}'");
        if (parse_field(header, &at, seen) != ACCEL_OK)
            return error_status();
    }
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        if (!seen[i])
            return fail(ACCEL_DATA_LOSS, "the header lacks the key \"%s\"", fields[i].key);
    take_word(&at, "");
    return at == end ? ACCEL_OK : fail_syntax(at, "only spaces");
}

bool npy_has_magic(const struct input *input)
{
    char start[MAGIC_BYTES];
    return input_read(input, 0, start, sizeof start, "the magic string") == ACCEL_OK &&
           memcmp(start, MAGIC, sizeof start) == 0;
}

/* Gives where the dict is. */
static accel_status find_dict(const struct input *input, uint64_t *offset, uint32_t *length)
{
    if (!npy_has_magic(input)) {
        error_set(ACCEL_DATA_LOSS, "it is no .npy file: it lacks the magic string");
        input_check_mistaken(input, ".npy");
        return error_status();
    }
    uint8_t version[2] = {0};
    if (input_read(input, MAGIC_BYTES, version, sizeof version, "the version") != ACCEL_OK)
        return error_status();
    unsigned major = version[0], minor = version[1];
    size_t width = major == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    if (input_read(input, LENGTH_OFFSET, length, width, "the header's length") != ACCEL_OK)
        return error_status();
    if (major < 1 || major > 3 || minor != 0)
        return fail(ACCEL_INVALID_ARGUMENT, "its format version is %u.%u, not 1.0, 2.0 or 3.0",
                    major, minor);
    if (*length > MAX_HEADER_BYTES)
        return fail(ACCEL_DATA_LOSS,
                    "the header is oversized: %" PRIu32 " bytes, and the limit is %d", *length,
                    MAX_HEADER_BYTES);
    *offset = LENGTH_OFFSET + width;
    return ACCEL_OK;
}

static accel_status check_data(struct stored *stored, const struct input *input)
{
    int64_t elements;
    if (shape_check(stored->dtype, stored->ndim, stored->shape, &elements) != ACCEL_OK)
        return fail(ACCEL_DATA_LOSS, "%s", accel_last_error());
    stored->bytes = (uint64_t)elements * dtype_size(stored->dtype);
    if (input_require(input, stored->offset, stored->bytes, "the array") != ACCEL_OK)
        return error_status();
    uint64_t extra = input->size - stored->offset - stored->bytes;
    if (extra > 0)
        return fail(ACCEL_DATA_LOSS, "%" PRIu64 " bytes follow the array; are there several?",
                    extra);
    return ACCEL_OK;
}

accel_status npy_header_read(struct npy_header *header, const struct input *input)
{
    *header = (struct npy_header){0};
    uint64_t offset = 0;
    uint32_t length = 0;
    if (find_dict(input, &offset, &length) != ACCEL_OK)
        return error_status();
    char *text = input_read_text(input, offset, length, "the header");
    accel_status status = text ? parse_dict(header, text, text + length) : error_status();
    free(text);
    header->stored.offset = offset + length;
    return status == ACCEL_OK ? check_data(&header->stored, input) : status;
}

accel_status npy_header_print(struct npy_preamble *preamble, accel_dtype dtype, int ndim,
                              const int64_t *shape)
{
    enum { DICT_OFFSET = LENGTH_OFFSET + sizeof(uint16_t) };
    if (!dtype_codes[dtype])
        return fail(ACCEL_INVALID_ARGUMENT, ".npy cannot hold %s; safetensors can",
                    accel_dtype_name(dtype));
    struct shape_text list = shape_text(ndim, shape);
    char *dict = preamble->bytes + DICT_OFFSET;
    size_t used = (size_t)snprintf(dict, sizeof preamble->bytes - DICT_OFFSET,
                                   "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                                   dtype_size(dtype) == 1 ? '|' : '<', dtype_codes[dtype],
                                   (int)strlen(list.text) - 2, list.text + 1, ndim == 1 ? "," : "");
    preamble->length = align_up(DICT_OFFSET + used + 1, DATA_ALIGNMENT);
    uint16_t length = (uint16_t)(preamble->length - DICT_OFFSET);
    memset(dict + used, ' ', length - used);
    dict[length - 1] = '\n';
    memcpy(preamble->bytes, MAGIC "\x01\x00", LENGTH_OFFSET);
    memcpy(preamble->bytes + LENGTH_OFFSET, &length, sizeof length);
    return ACCEL_OK;
}
