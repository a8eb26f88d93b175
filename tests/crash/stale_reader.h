/* A race that needs a reader stopped twice, which no trial does.
 *
 * The reader has loaded a variable's slot, and is about to count its record. That is freed, and
 * becomes another variant, whose item lies in tables that have grown since the reader last looked.
 * The reader counts it, its owner lets go, and so the reader has to tear it down. */
#ifndef TESTS_CRASH_STALE_READER_H
#define TESTS_CRASH_STALE_READER_H

/* The body of a process, which fails unless the reader survives that and nothing leaks. */
void stale_reader_run(void *unused);

#endif
