/* A recount that is overtaken by reads and sends alone.
 *
 * In a trial, the peer also assigns or releases each record that it reads, and that would clear the
 * recount's mark even if the read had not. */
#ifndef TESTS_CRASH_DISTURBED_RECOUNT_H
#define TESTS_CRASH_DISTURBED_RECOUNT_H

/* The body of a process, which needs the marked daemon, and fails unless the recount notices. */
void disturbed_recount_run(void *unused);

#endif
