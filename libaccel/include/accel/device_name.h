/* Device names as text: "/job:J/replica:R/task:T/device:TYPE:N", with TensorFlow's grammar.
 *
 * Each component is optional, they come in any order, and the last of two alike counts. "*" leaves
 * a field unset, so "" and "/" constrain nothing. A job or type is a letter followed by letters,
 * digits and '_'; a number is 0 to 2147483647. "/cpu:N" and "/gpu:N", in one case throughout, mean
 * "/device:CPU:N" and "/device:GPU:N". The first three fields are an *address space*, which is one
 * member of a domain. A *local* name is "TYPE:N".
 *
 * These functions need no context. Each fails with INVALID_ARGUMENT for a malformed name, saying
 * where; one that answers a question then says false. A result has ACCEL_DEVICE_NAME_BYTES of room,
 * is in canonical order, and may be the buffer of an argument. */
#ifndef ACCEL_DEVICE_NAME_H
#define ACCEL_DEVICE_NAME_H

#include <accel/status.h>

ACCEL_BEGIN_DECLS

#define ACCEL_DEVICE_WORD_BYTES 64  /* for a job or a type, with its terminator */
#define ACCEL_DEVICE_NAME_BYTES 192 /* for any canonical name */

/* A name's fields. An unset word is "", and an unset number is -1. */
typedef struct accel_device_fields {
    size_t size; /* the caller sets this */
    char job[ACCEL_DEVICE_WORD_BYTES];
    char type[ACCEL_DEVICE_WORD_BYTES];
    int32_t replica;
    int32_t task;
    int32_t id;
    int32_t reserved; /* zero */
} accel_device_fields;

/* Each fills in as much of *fields as its size field covers. The first takes no local name, and the
 * second nothing else. */
accel_status accel_device_name_parse(const char *name, accel_device_fields *fields);
accel_status accel_device_name_parse_local(const char *name, accel_device_fields *fields);

/* The same name in canonical form. A type alone gives "/device:GPU:*", and an id "/device:*:1". */
accel_status accel_device_name_normalize(const char *name, char *result);

/* Fills the unset fields of a full or local name from `base`, which must have all five. */
accel_status accel_device_name_canonicalize(const char *name, const char *base, char *result);

/* Whether each field that the pattern sets is set and equal in the name. */
bool accel_device_name_matches(const char *pattern, const char *name);

/* Whether no field that both set differs. */
bool accel_device_name_compatible(const char *a, const char *b);

/* Whether job, replica and task are all set and equal; and whether one that both set differs.
 * Partial names may be neither. */
bool accel_device_name_same_address_space(const char *a, const char *b);
bool accel_device_name_different_address_space(const char *a, const char *b);

/* The name without its type and id. */
accel_status accel_device_name_address_space(const char *name, char *result);

/* What merging does where both names set a field, and differ. */
typedef enum accel_merge {
    ACCEL_MERGE_STRICT = 0,   /* fails */
    ACCEL_MERGE_SOFT = 1,     /* unsets type and id if the types differ, and the id if the ids do */
    ACCEL_MERGE_OVERRIDE = 2, /* takes the second's type and id */
    ACCEL_MERGE_FILL = 3      /* keeps the first's, in any field */
} accel_merge;

/* The fields of both. Except when filling, different jobs, replicas or tasks are always a conflict:
 * INVALID_ARGUMENT, naming the field. */
accel_status accel_device_name_merge(const char *first, const char *second, accel_merge mode,
                                     char *result);

/* Gives a name's address space, which may be "", and its local name. It must have type and id. */
accel_status accel_device_name_split(const char *name, char *address_space, char *local);

/* The same address space's "CPU:0". */
accel_status accel_device_name_host(const char *name, char *result);

ACCEL_END_DECLS

#endif
