/* One way to pass a message between two processes, side 0 and side 1, which take turns. */
#ifndef BENCH_TRANSPORT_H
#define BENCH_TRANSPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Processors fetch 64-byte lines in pairs, so lines that must not interfere lie this far apart. */
enum { LINE_SPACING = 128 };

/* For a spinning reader, which would otherwise take a line back before its writer has finished. */
static inline void spin_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

struct transport {
    const char *name;
    bool ignores_size;   /* it is run once a pass, not once for each size */
    bool copies_payload; /* so large sizes get fewer rounds */

    /* In the parent, before both sides start and after they have ended. prepare returns NULL, or
     * why the transport must be skipped. Both are optional. */
    const char *(*prepare)(void);
    void (*clean_up)(void);

    /* In each side's process. detach is optional. */
    void (*attach)(int side);
    void (*detach)(void);

    /* Passes a message of that size, which starts with the word. */
    void (*send)(size_t bytes, uint32_t word);
    /* Spins until a message comes, and returns its first word, having freed it. */
    uint32_t (*receive)(size_t bytes);
};

extern const struct transport line_transport, bare_transport, accel_transport, iceoryx_transport,
    socket_transport;

#endif
