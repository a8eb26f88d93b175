/* The rules for names, and text for messages. */
#ifndef ACCEL_BASE_TEXT_H
#define ACCEL_BASE_TEXT_H

#include <accel/status.h>

enum { DOMAIN_NAME_BYTES = 64, ANONYMOUS_PREFIX = '@' };

/* INVALID_ARGUMENT, with the cause, unless the name follows the rules of the public headers. */
accel_status check_domain_name(const char *name);
accel_status check_object_name(const char *name);

/* These return their text by value, so that it can go straight into a message. */
struct short_text {
    char text[96];
};

/* "1.5 MiB" */
struct short_text bytes_text(uint64_t bytes);

/* "GPU-" and the rest, as nvidia-smi and CUDA_VISIBLE_DEVICES spell it. */
struct accel_shm_uuid;
struct short_text uuid_text(const struct accel_shm_uuid *uuid);

/* Untrusted text between quotes, with control characters escaped, and cut short if it is long. */
struct short_text quoted(const char *text);

#endif
