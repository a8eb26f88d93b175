#include "base/escape.h"

#include <stdbool.h>
#include <stdint.h>
#include <wchar.h>

#define REPLACEMENT "\xef\xbf\xbd"

enum { REPLACEMENT_CODE = 0xfffd, HEX_ESCAPE_COLUMNS = 4 };

struct character {
    size_t length; /* 1 for a byte that is not UTF-8 */
    uint32_t code;
    bool is_valid;
};

static struct character character_at(const char *text)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    const struct character invalid = {1, bytes[0], false};
    if (bytes[0] < 0x80)
        return (struct character){1, bytes[0], true};
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return invalid;
    size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return invalid;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    if (code < lowest[length] || code > 0x10ffff || is_surrogate)
        return invalid;
    return (struct character){length, code, true};
}

size_t utf8_length(const char *text)
{
    struct character first = character_at(text);
    return first.is_valid && *text ? first.length : 0;
}

/* Controls, line and paragraph separators, and the overrides and isolates of direction are not. */
static bool is_harmless(struct character character)
{
    uint32_t code = character.code;
    return character.is_valid && code >= ' ' && !(code >= 0x7f && code < 0xa0) &&
           !(code >= 0x2028 && code <= 0x202e) && !(code >= 0x2066 && code <= 0x2069);
}

static int columns_of(struct character character)
{
    if (!is_harmless(character))
        return HEX_ESCAPE_COLUMNS * (int)character.length;
    int columns = wcwidth((wchar_t)character.code);
    return columns < 0 ? 1 : columns; /* the locale does not know it */
}

/* Writes as much as fits, or with no stream only measures it. Moves *text on, and gives the columns
 * that it used. */
static int write_fitting(FILE *stream, const char **text, int room)
{
    int used = 0;
    while (**text) {
        struct character next = character_at(*text);
        if (columns_of(next) > room - used)
            break;
        for (size_t i = 0; stream && i < next.length; i++)
            fprintf(stream, is_harmless(next) ? "%c" : "\\x%02x", (unsigned char)(*text)[i]);
        used += columns_of(next);
        *text += next.length;
    }
    return used;
}

void escape_for_terminal(FILE *stream, const char *text, int width)
{
    int used = write_fitting(stream, &text, INT32_MAX);
    fprintf(stream, "%*s", used < width ? width - used : 0, "");
}

void escape_for_column(FILE *stream, const char *text, int width)
{
    const char *rest = text;
    write_fitting(NULL, &rest, width);
    if (*rest == '\0') {
        escape_for_terminal(stream, text, width);
        return;
    }
    int used = write_fitting(stream, &text, width - 3);
    fprintf(stream, "%-*s", width - used, "...");
}

void escape_for_json(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (struct character next; *text; text += next.length) {
        next = character_at(text);
        if (!next.is_valid)
            fputs(REPLACEMENT, stream);
        else if (!is_harmless(next))
            fprintf(stream, "\\u%04x", (unsigned)next.code);
        else if (*text == '"' || *text == '\\')
            fprintf(stream, "\\%c", *text);
        else
            fprintf(stream, "%.*s", (int)next.length, text);
    }
    fputc('"', stream);
}

void escape_for_prometheus(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (struct character next; *text; text += next.length) {
        next = character_at(text);
        if (!next.is_valid || next.code == REPLACEMENT_CODE)
            for (size_t i = 0; i < next.length; i++)
                fprintf(stream, REPLACEMENT "%02x", (unsigned char)text[i]);
        else if (*text == '"' || *text == '\\' || *text == '\n')
            fprintf(stream, "\\%c", *text == '\n' ? 'n' : *text);
        else
            fprintf(stream, "%.*s", (int)next.length, text);
    }
    fputc('"', stream);
}
