/* A running total, and its recent rates. */
#pragma once

#include <math.h>

#include "sample.h"

#define METER_SECONDS         3.0
#define METER_LASTING_SECONDS 20.0

struct meter {
    struct tally total;
    double count_rate, byte_rate, latency_rate; /* a second */
    double lasting_count_rate;                  /* in which a burst counts for little */
};

static inline void meter_add(struct meter *meter, struct tally more, uint64_t interval_usec)
{
    double seconds = fmax(seconds_of(interval_usec), 1e-6);

    meter->total = tally_add(meter->total, more);
    smooth(&meter->count_rate, (double)more.count / seconds, seconds, METER_SECONDS);
    smooth(&meter->byte_rate, (double)more.bytes / seconds, seconds, METER_SECONDS);
    smooth(&meter->latency_rate, (double)more.latency_usec / seconds, seconds, METER_SECONDS);
    smooth(&meter->lasting_count_rate, (double)more.count / seconds, seconds,
           METER_LASTING_SECONDS);
}

static inline struct meter meter_sum(struct meter a, struct meter b)
{
    return (struct meter){tally_add(a.total, b.total), a.count_rate + b.count_rate,
                          a.byte_rate + b.byte_rate, a.latency_rate + b.latency_rate,
                          a.lasting_count_rate + b.lasting_count_rate};
}
