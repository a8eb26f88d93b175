/* A thread of the peer that waits on a channel whose only sender is the victim. Wherever the victim
 * dies, it must wake up with the message or learn that the sender has gone. */
#ifndef TESTS_CRASH_LISTENER_H
#define TESTS_CRASH_LISTENER_H

#define LISTENERS_CHANNEL "wake"

enum listener { LISTENER_NONE, LISTENER_SLEEPS, LISTENER_POLLS };

/* Once the victim has opened the channel. Returns when the thread has begun to wait. */
void listener_start(enum listener how);

void listener_join(void);

#endif
