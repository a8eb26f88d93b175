/* Tensors whose every word can be checked, and a ledger of those that were sent or assigned. */
#ifndef TESTS_CRASH_PAYLOAD_H
#define TESTS_CRASH_PAYLOAD_H

#include "tests/support/members.h"

/* A uint64 vector in which each word holds the id and its own position, so that any view of it can
 * be checked too. Ids have 40 bits, and are not 0. */
accel_tensor *payload_new(uint64_t id, int64_t words);
void payload_fill(accel_tensor *vector, uint64_t id);

/* Every `stride`th word, from word `first` to the end. */
accel_tensor *payload_view(accel_tensor *vector, int64_t first, int64_t stride);

/* Checks every word of a payload, a view, or a variant of those, and sums up its ids, keys and
 * layout. A block that was reused for another payload passes the check, but has another digest. */
uint64_t payload_digest(accel_tensor *tensor);

/* A handle, with the digest that it must have for as long as it is held. */
struct holding {
    accel_tensor *tensor;
    uint64_t digest;
};

struct holding holding_of(accel_tensor *tensor);

/* Checks the digest and releases the handle, if there is one. */
void holding_release(struct holding *holding);

/* A counter's first version is zeros and each later one adds ones, so a lost update shows. */
accel_tensor *counter_of(int64_t number);
void counter_start(accel_variable *counter);
void counter_add(accel_variable *counter);
void counter_check(accel_variable *counter);

enum parcel { PARCEL_MESSAGE = 1, PARCEL_DROPPABLE, PARCEL_VALUE };

/* Starts a ledger that this process shares with its later children. */
void ledger_create(void);

/* A new id, by which the ledger knows any tensor whose first payload has it. */
uint64_t ledger_ticket(void);

/* An id that is no ticket. */
uint64_t ledger_other_id(uint64_t random);

/* Notes a tensor that is about to be sent or assigned. */
void ledger_enter(accel_tensor *tensor, enum parcel kind);

/* Requires that the tensor is as it was entered. A message is struck off, so it passes only once.
 */
void ledger_claim(accel_tensor *tensor, enum parcel kind);

/* The last ticket so far, and how many messages with a later one than `since` nobody has claimed.
 */
uint64_t ledger_last_ticket(void);
uint64_t ledger_unclaimed(uint64_t since, enum parcel kind);

#endif
