/* Recounting records while every member runs on. */
#ifndef ACCELD_REPAIR_H
#define ACCELD_REPAIR_H

#include "daemon/acceld/exports.h"
#include "daemon/acceld/members.h"
#include "daemon/acceld/names.h"

struct repair_scope {
    struct slabs *slabs;
    struct members *members;
    struct names *names;
    struct exports *exports;
};

/* Sets each suspect record's count to the number of cells that name it, and frees it at zero. False
 * if some were in use meanwhile, and need another try later. */
bool repair_suspects(struct repair_scope scope);

/* The same for every record, with an account of what it found. */
accel_status repair_check(struct repair_scope scope, struct accel_msg_check *found);

#endif
