/* Learns what a device can take from the traffic that is there. */
#pragma once

#include "sample.h"

/* A figure of zero has not been observed. */
struct capacity {
    double iops;             /* with small requests */
    double bytes_per_second; /* with large ones */
};

struct estimator {
    struct capacity capacity; /* seen while saturated */
    struct capacity at_least; /* the best whole second, saturated or not */
    double unloaded_usec;     /* the latency of a request that does not queue */

    struct span {
        struct tally io;
        uint64_t usec;
    } window, episode, second;
    bool window_ran_dry;
    bool saturated; /* throughout the last window */
};

void estimator_init(struct estimator *estimator);
void estimator_observe(struct estimator *estimator, const struct sample *sample);

/* In cost a second, or zero. */
double capacity_cost_rate(struct capacity capacity);
