/*
 * A device shows its capacity only while requests queue for it. Time is cut into windows, and one
 * counts as saturated if the queue never ran dry and requests took far longer than they do alone.
 * The first window of an episode is ignored, because a write cache may still have been filling.
 * What completes in the rest is what the device sustains.
 */
#include "estimator.h"

#include <math.h>

/* Short enough to fit several into a brief overload, long enough to hold a few requests. */
#define WINDOW_USEC (100 * USEC_PER_MSEC)

/* Less than this says more about chance than about the device. */
#define EVIDENCE_USEC     (300 * USEC_PER_MSEC)
#define EVIDENCE_REQUESTS 32

/* This much saturation replaces what was known. */
#define MEMORY_SECONDS 2.0

/* Until a lone request has been seen: typical of a cached write, or of a cloud volume. */
#define ASSUMED_UNLOADED_USEC 1000.0

/* The mean depths below which requests count as alone, and above which they can be queueing. */
#define ALONE_DEPTH  1.2
#define QUEUED_DEPTH 2.0

/* Three quarters of the latency must be waiting, and more than scheduling noise could explain. */
#define QUEUED_FACTOR   4.0
#define QUEUED_MIN_USEC 2000.0

/* Requests above this size are limited by bandwidth. */
#define LARGE_REQUEST_BYTES 65536

void estimator_init(struct estimator *estimator)
{
    *estimator = (struct estimator){.unloaded_usec = ASSUMED_UNLOADED_USEC};
}

double capacity_cost_rate(struct capacity capacity)
{
    return fmax(capacity.iops, capacity.bytes_per_second / BYTES_PER_COST);
}

static void extend(struct span *span, struct tally io, uint64_t usec)
{
    span->io = tally_add(span->io, io);
    span->usec += usec;
}

static void blend(double *estimate, uint64_t amount, uint64_t usec)
{
    double weight = *estimate > 0 ? fmin(1, seconds_of(usec) / MEMORY_SECONDS) : 1;
    *estimate += ((double)amount / seconds_of(usec) - *estimate) * weight;
}

static void learn_from_episode(struct estimator *estimator)
{
    struct span episode = estimator->episode;
    if (episode.usec < EVIDENCE_USEC || episode.io.count < EVIDENCE_REQUESTS)
        return;

    if (episode.io.bytes / episode.io.count > LARGE_REQUEST_BYTES)
        blend(&estimator->capacity.bytes_per_second, episode.io.bytes, episode.usec);
    else
        blend(&estimator->capacity.iops, episode.io.count, episode.usec);
    estimator->episode = (struct span){0};
}

static void close_window(struct estimator *estimator)
{
    struct span window = estimator->window;
    double latency_usec = tally_mean_usec(window.io);
    double depth = (double)window.io.latency_usec / (double)window.usec; /* by Little's law */
    bool saturated =
        !estimator->window_ran_dry && depth >= QUEUED_DEPTH &&
        latency_usec >= fmax(QUEUED_MIN_USEC, QUEUED_FACTOR * estimator->unloaded_usec);

    /* One request can wait behind a full cache too, so believe a fall sooner than a rise. */
    if (window.io.count > 0 && depth < ALONE_DEPTH)
        estimator->unloaded_usec += (latency_usec - estimator->unloaded_usec) *
                                    (latency_usec < estimator->unloaded_usec ? 0.2 : 0.002);

    if (saturated && estimator->saturated) {
        extend(&estimator->episode, window.io, window.usec);
        learn_from_episode(estimator);
    } else {
        estimator->episode = (struct span){0};
    }
    estimator->saturated = saturated;
    estimator->window = (struct span){0};
    estimator->window_ran_dry = false;
}

static void close_second(struct estimator *estimator)
{
    struct capacity *best = &estimator->at_least;
    double seconds = seconds_of(estimator->second.usec);

    best->iops = fmax(best->iops, (double)estimator->second.io.count / seconds);
    best->bytes_per_second =
        fmax(best->bytes_per_second, (double)estimator->second.io.bytes / seconds);
    estimator->second = (struct span){0};
}

void estimator_observe(struct estimator *estimator, const struct sample *sample)
{
    struct tally io = tally_add(sample->reads, sample->writes);

    estimator->window_ran_dry |= sample->in_flight == 0;
    extend(&estimator->window, io, sample->interval_usec);
    if (estimator->window.usec >= WINDOW_USEC)
        close_window(estimator);

    extend(&estimator->second, io, sample->interval_usec);
    if (estimator->second.usec >= USEC_PER_SEC)
        close_second(estimator);
}
