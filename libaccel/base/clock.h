/* Monotonic time in nanoseconds. */
#ifndef ACCEL_BASE_CLOCK_H
#define ACCEL_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECOND ((int64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* A negative duration has no end. */
static inline int64_t clock_after(int64_t start, int64_t duration)
{
    return duration < 0 || duration > NEVER - start ? NEVER : start + duration;
}

static inline struct timespec clock_timespec(int64_t duration)
{
    return (struct timespec){duration / SECOND, duration % SECOND};
}

/* A timeout for poll or epoll_wait that ends no earlier than the deadline. */
static inline int clock_poll_timeout(int64_t deadline)
{
    if (deadline == NEVER)
        return -1;
    int64_t left = deadline - clock_now();
    return left <= 0 ? 0 : (int)((left + MILLISECOND - 1) / MILLISECOND);
}

/* A signal may cut it short. */
static inline void clock_sleep(int64_t duration)
{
    struct timespec time = clock_timespec(duration);
    nanosleep(&time, NULL);
}

#endif
