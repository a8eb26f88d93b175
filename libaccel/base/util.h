/* Small helpers that every layer uses. */
#ifndef ACCEL_BASE_UTIL_H
#define ACCEL_BASE_UTIL_H

#include <stdint.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* One load instead of a call per access. All such variables share the little room that the loader
 * keeps for libraries opened with dlopen, so each must be a few words at most. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static ALWAYS_INLINE int64_t shorter(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* `alignment` is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Fetches a line ready for writing, which saves a second trip to the core that has it. */
static inline void prefetch_for_write(const void *address)
{
#if defined(__x86_64__)
    /* The builtin falls back to a read prefetch unless the whole build targets newer processors. */
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

#endif
