/* Device names as fields: reading, printing and comparing them. */
#ifndef ACCEL_BASE_DEVICE_NAME_H
#define ACCEL_BASE_DEVICE_NAME_H

#include <accel/device_name.h>
#include <string.h>

#include "uapi/layout.h"

enum { FIELD_UNSET = -1 };

#define NO_DEVICE_FIELDS                                                                           \
    ((accel_device_fields){.size = sizeof(accel_device_fields),                                    \
                           .replica = FIELD_UNSET,                                                 \
                           .task = FIELD_UNSET,                                                    \
                           .id = FIELD_UNSET})

/* Each leaves *fields alone if it fails. The last takes either form. */
accel_status fields_parse_full(const char *name, accel_device_fields *fields);
accel_status fields_parse_local(const char *name, accel_device_fields *fields);
accel_status fields_parse(const char *name, accel_device_fields *fields);

/* Whether the text, which need not end within ACCEL_DEVICE_WORD_BYTES, is a job or a type. */
bool is_device_word(const char *text);

/* The whole text as a number of a device name, or FIELD_UNSET. */
int32_t device_number(const char *text);

/* Returned by value, so that it can go straight into a message. */
struct name_text {
    char text[ACCEL_DEVICE_NAME_BYTES];
};

struct name_text fields_text(const accel_device_fields *fields);
struct name_text address_space_text(const struct accel_shm_address_space *space);

/* Gives each unset field the value that it has in `from`. */
void fields_fill(accel_device_fields *fields, const accel_device_fields *from);

/* Whether both are set, and differ. */
static inline bool words_conflict(const char *a, const char *b)
{
    return a[0] && b[0] && strcmp(a, b) != 0;
}

static inline bool numbers_conflict(int32_t a, int32_t b)
{
    return a != FIELD_UNSET && b != FIELD_UNSET && a != b;
}

/* The first of "job", "replica" and "task" that both set differently, or NULL. */
const char *fields_address_conflict(const accel_device_fields *a, const accel_device_fields *b);

#endif
