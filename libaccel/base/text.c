#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "uapi/layout.h"

static bool is_control(char character)
{
    return (unsigned char)character < ' ' || character == 0x7f;
}

static accel_status check_length(const char *what, const char *name, size_t room)
{
    size_t length = strlen(name);
    if (length == 0)
        return fail(ACCEL_INVALID_ARGUMENT, "the %s is empty", what);
    if (length >= room)
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the %s %s is too long: %zu bytes, and the limit is %zu", what,
                    quoted(name).text, length, room - 1);
    return ACCEL_OK;
}

accel_status check_domain_name(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    accel_status status = check_length("domain name", name, DOMAIN_NAME_BYTES);
    if (status != ACCEL_OK)
        return status;
    const char *rest = name + (name[0] == ANONYMOUS_PREFIX);
    if (rest[0] == '\0' || rest[0] == '-' || rest[0] == '.' || rest[strspn(rest, allowed)] != '\0')
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the domain name %s is invalid: use letters, digits and '_', and after the "
                    "first character also '-' and '.'",
                    quoted(name).text);
    return ACCEL_OK;
}

accel_status check_object_name(const char *name)
{
    accel_status status = check_length("name", name, ACCEL_SHM_NAME_BYTES);
    for (size_t i = 0; status == ACCEL_OK && name[i]; i++)
        if (is_control(name[i]))
            status = fail(ACCEL_INVALID_ARGUMENT, "the name %s has a control character at byte %zu",
                          quoted(name).text, i);
    return status;
}

struct short_text bytes_text(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct short_text result;
    if (bytes < KIB) {
        snprintf(result.text, sizeof result.text, "%u bytes", (unsigned)bytes);
        return result;
    }
    size_t unit = (size_t)(63 - __builtin_clzll(bytes)) / 10 - 1;
    uint64_t scale = KIB << (10 * unit);
    /* Integers, since a decimal point would follow the application's locale. */
    unsigned whole = (unsigned)(bytes / scale);
    unsigned tenths = (unsigned)(bytes % scale * 10 / scale);
    if (tenths == 0)
        snprintf(result.text, sizeof result.text, "%u %s", whole, units[unit]);
    else
        snprintf(result.text, sizeof result.text, "%u.%u %s", whole, tenths, units[unit]);
    return result;
}

struct short_text uuid_text(const struct accel_shm_uuid *uuid)
{
    struct short_text result = {"GPU"};
    char *text = result.text + strlen(result.text);
    for (size_t i = 0; i < sizeof uuid->bytes; i++)
        text += sprintf(text, "%s%02x", i % 2 == 0 && i != 2 && i <= 10 ? "-" : "", uuid->bytes[i]);
    return result;
}

struct short_text quoted(const char *text)
{
    struct short_text result = {"\""};
    size_t length = 1;
    /* Past the soft end, only the rest of a UTF-8 character is copied. */
    const size_t soft_end = sizeof result.text - 16;
    for (; *text && length < soft_end + ((*text & 0xc0) == 0x80 ? 4 : 0); text++) {
        if (is_control(*text))
            length += (size_t)snprintf(result.text + length, 5, "\\x%02x", (unsigned char)*text);
        else
            result.text[length++] = *text;
    }
    snprintf(result.text + length, sizeof result.text - length, "%s\"", *text ? "..." : "");
    return result;
}
