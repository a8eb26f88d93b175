/* iceoryx's daemon, run for the length of one benchmark. */
#ifndef BENCH_ROUDI_H
#define BENCH_ROUDI_H

/* Starts it with a pool for each of the benchmark's sizes. Returns NULL once it is ready, or else
 * why it is not. If this process dies, it stops by itself. */
const char *roudi_start(void);

/* Returns when it has removed its shared memory and ended. It signals the clients that did not sign
 * off, and aborts halfway if one is gone, so those must not have been reaped. */
void roudi_stop(void);

#endif
