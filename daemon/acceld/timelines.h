/* Timelines: handing them to members' streams, and settling what a member leaves unfinished. */
#ifndef ACCELD_TIMELINES_H
#define ACCELD_TIMELINES_H

#include "daemon/acceld/members.h"
#include "daemon/acceld/slabs.h"

struct timelines {
    struct slabs *slabs;
    const struct members *holders;
    struct ids ids;                            /* those in use, and those that have failed */
    uint16_t members[ACCEL_SHM_MAX_TIMELINES]; /* the trusted copy; 0 once the member has gone */
    uint64_t failures;
    uint64_t failure_number[ACCEL_SHM_MAX_TIMELINES]; /* 0 if it failed under an earlier daemon */
};

/* Takes over the timelines that the store lists. */
accel_status timelines_open(struct timelines *timelines, struct slabs *slabs,
                            const struct members *members);
void timelines_close(struct timelines *timelines);

/* A failed one is used again only when there is no other, and no record is lost through it. */
accel_status timelines_add(struct timelines *timelines, uint32_t member, uint32_t *index);

/* Frees a member's finished timelines. It fails the others, and quarantines the blocks that the
 * member's work may still be using. The member still has its cells. */
void timelines_remove_member(struct timelines *timelines, uint32_t member);

/* Releases the failed timelines' waiters again, in case a GPU has written there late. */
void timelines_sweep(struct timelines *timelines);

#endif
