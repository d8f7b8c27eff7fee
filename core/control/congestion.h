/* Whether a device's requests, and above all its commits, are having to wait. */
#pragma once

#include "core/estimate/estimator.h"

/* The durations run up to now without a break, and are otherwise zero. */
struct congestion {
    double queueing_usec;    /* the wait in the last interval */
    double pressure;         /* the share of recent time in which that was too long */
    uint64_t congested_usec; /* the pressure has been high */
    uint64_t silent_usec;    /* a request has been seen in flight, and nothing has completed */
    uint64_t stalled_usec;   /* nothing has completed, and no long discard explains it */
    uint64_t waited_usec;    /* commits have waited */
    uint64_t yield_usec;     /* from now, for which the drain should stop because they did */
    bool was_busy;           /* at the last step */
};

void congestion_observe(struct congestion *congestion, const struct sample *sample,
                        const struct estimator *estimator, uint64_t target_usec);

bool congestion_looms(const struct congestion *congestion);

/* Have commits waited for longer than chance would explain? */
bool congestion_has_hurt(const struct congestion *congestion);

bool congestion_is_frozen(const struct congestion *congestion);
