/*
 * On a very fast device an fsync hurts nobody, and draining would only write hot pages more often.
 * A large cache can pass for such a device, so one that has not been measured is trusted only with
 * a few seconds of what it has calmly taken.
 */
#pragma once

#include "congestion.h"

/* Rates are in random pages a second. */
struct fast_device {
    double recent_rate;
    uint64_t proof_usec; /* for so long it has calmly taken proven_rate */
    double proven_rate;
};

void fast_device_observe(struct fast_device *fast_device, const struct sample *sample,
                         const struct congestion *congestion, double seconds);

/* The cost, of work like `backlog`, that is best left alone. */
double fast_device_harmless_cost(const struct fast_device *fast_device,
                                 const struct estimator *estimator, struct work backlog);
