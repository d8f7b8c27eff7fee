/* Turns an episode of saturation, which estimator.c has found, into knowledge of the device. */
#pragma once

#include "estimator_state.h"

/* A longer wait than scheduling noise could explain. */
#define QUEUED_MIN_USEC 2000.0

/* A device has a cache if it takes a burst this many times faster than it can write. */
#define CACHED_FACTOR 3.0

static inline struct capacity rates_of(struct span span)
{
    return (struct capacity){(double)span.count / seconds_of(span.usec),
                             (double)span.work.bytes / seconds_of(span.usec)};
}

/* `window` is the episode's second. */
void episode_learn_from_onset(struct estimator *estimator, struct span window);

/* Uses up `estimator->episode`, once that is long enough. */
void episode_learn(struct estimator *estimator);
