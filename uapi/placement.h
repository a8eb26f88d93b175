/* What a member asks of another that serves ops. The service is named ACCEL_PLACE_SERVICE followed
 * by the server's address space. Its argument is a list: a uint8 vector that holds one request,
 * with unused bytes zero, and then the inputs.
 *
 * Any change here needs a new ACCEL_PLACE_VERSION. */
#ifndef ACCEL_UAPI_PLACEMENT_H
#define ACCEL_UAPI_PLACEMENT_H

#include "uapi/layout.h"

#define ACCEL_PLACE_SERVICE "accel.ops"
#define ACCEL_PLACE_VERSION 1

/* Starts the message of every failure that is the server's own. */
#define ACCEL_PLACE_FAILURE "in task "

enum accel_place_kind {
    ACCEL_PLACE_PING = 1, /* -> nothing */
    ACCEL_PLACE_FIND,     /* type, id -> a uint32 scalar: that device's pool */
    ACCEL_PLACE_NEW,      /* pool, dtype, count, list -> a tensor of that shape */
    ACCEL_PLACE_ZEROS,    /* the same */
    ACCEL_PLACE_COPY,     /* pool, and one input -> its copy */
    ACCEL_PLACE_OP,       /* op, type, id, and the op's inputs and attributes -> its result */
};

enum accel_place_type {
    ACCEL_PLACE_ANYWHERE,
    ACCEL_PLACE_CPU,
    ACCEL_PLACE_GPU,
    ACCEL_PLACE_POOL /* for an op whose scope has a GPU's UUID: the id is that GPU's pool */
};

struct accel_place_request {
    uint32_t version;
    uint32_t kind;
    char op[32]; /* its public function's name */

    /* The scope's device, as the server numbers them. The id is -1 for that type's default. */
    uint32_t type;
    int32_t id;

    uint32_t
        pool; /* a device that is an argument: its node, or ACCEL_SHM_POOL_GPU and its number */
    uint32_t dtype;
    int32_t axis;
    int32_t count; /* of a shape or of axes, in the list; -1 for all axes */
    uint32_t keep_dims;
    uint32_t has_weight;
    int64_t list[ACCEL_SHM_MAX_RANK]; /* or a slice's start, stop and step */
    double numbers[2];                /* a source's parameters, or a norm's epsilon */
    uint64_t seed;                    /* or the bits of a range's step */
};

static_assert(sizeof(struct accel_place_request) == 224, "requests changed");

#endif
