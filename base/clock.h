/* The two clocks. core/ reads neither. */
#pragma once

#include <time.h>

#include "usec.h"

static inline uint64_t usec_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * USEC_PER_SEC + (uint64_t)now.tv_nsec / 1000;
}

/* The clock of the probes and of the event loop. */
static inline uint64_t now_usec(void)
{
    return usec_on(CLOCK_MONOTONIC);
}

/* Since 1970, for what people see and what outlasts a reboot. */
static inline uint64_t calendar_usec(void)
{
    return usec_on(CLOCK_REALTIME);
}
