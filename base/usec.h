/* Times are counted in microseconds. */
#pragma once

#include <stdint.h>

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC  UINT64_C(1000000)

static inline double seconds_of(uint64_t usec)
{
    return (double)usec / (double)USEC_PER_SEC;
}
