/* A write to a variable of either kind: begin, stage the next value, commit, end. A private
 * variable is locked throughout. A named one never is, so its commit can lose to another writer. */
#ifndef ACCEL_VARIABLE_WRITE_H
#define ACCEL_VARIABLE_WRITE_H

#include "variable/variable.h"

struct variable_write {
    accel_variable *variable;
    uint64_t seen;         /* the slot's word */
    accel_tensor *current; /* its value, or NULL; borrowed until the commit or the end */
    bool may_reuse;        /* no reader can arrive, so exclusive storage may be written in place */
    bool is_staged;
    enum storage_fate fate;
    accel_tensor *next;  /* NULL if the value is dropped, or changes in place */
    struct hold *packed; /* a named variable's record for `next` */
};

/* Unless it fails, write_end() must follow. */
accel_status write_begin(struct variable_write *write, accel_variable *variable);

/* Takes over `next`, where NULL stands for a failure to make it. Its elements may be filled in up
 * to the commit. */
accel_status write_stage(struct variable_write *write, accel_tensor *next, enum storage_fate fate);

/* The same with no new handle: for STORAGE_REUSED and STORAGE_DROPPED. */
void write_stage_in_place(struct variable_write *write, enum storage_fate fate);

/* Publishes what is staged, if anything. False if another writer got there first. */
bool write_commit(struct variable_write *write);

void write_end(struct variable_write *write);

/* Stages the next value, or nothing. It runs again for each race that it loses. */
typedef accel_status write_edit(struct variable_write *write, void *argument);

/* All four steps, until the commit succeeds or the edit fails. */
accel_status write_through(accel_variable *variable, write_edit *edit, void *argument);

/* Whether a tensor of that dtype may replace or update the value, which exists. */
accel_status write_check_dtype(const struct variable_write *write, accel_dtype dtype);

#endif
