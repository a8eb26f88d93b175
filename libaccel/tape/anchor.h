/* Anchor: a variable's identity on the tapes, which lasts while its values come and go. */
#ifndef ACCEL_TAPE_ANCHOR_H
#define ACCEL_TAPE_ANCHOR_H

#include "tape/tape.h"

/* All zeros at first. Its identity is attached as a tensor's is. */
struct anchor {
    _Atomic(struct tensor_identity *) identity;
};

/* Records that `value`, a new handle, was read from the variable. If that is trainable, the tapes
 * that watch variables first do so. Needed only if tape_may_record(). */
accel_status anchor_record_read(struct anchor *anchor, bool trainable, accel_tensor *value);

/* Makes a new handle stand for the variable, to be watched or to be a source. */
accel_status anchor_lend(struct anchor *anchor, accel_tensor *handle);

/* Handles that it was lent to go on standing for the variable. */
void anchor_release(struct anchor *anchor);

#endif
