#pragma once

#include <stdint.h>
#include <time.h>

/* The clock of the probes and of the event loop. */
static inline uint64_t now_usec(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}
