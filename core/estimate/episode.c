/* What completes in an episode is what a device with no cache sustains. cache.h has the others. */
#include "episode.h"

#include <sys/param.h>

/* Less than this says more about chance than about the device. */
#define EVIDENCE_USEC  (90 * USEC_PER_MSEC)
#define MAX_DOUBLINGS  4
#define EVIDENCE_BYTES (32 * PAGE_BYTES)

/* How far one such measurement may be out. */
#define MEASUREMENT_ERROR 0.15
#define CACHED_ERROR      0.2 /* what gets in is not quite what is being written */

/* Requests above this size are limited by bandwidth. */
#define LARGE_REQUEST_BYTES 65536

/* Bytes that get in this many times faster than scattered ones did are not waiting for those. */
#define CLEARLY_STREAMED 4.0

/* The device may be this much faster than a measurement or the model says. */
#define RATE_MARGIN 1.25

/* A cache must hold this much work to count. */
#define MIN_CACHE_SECONDS 0.1

/* Beyond this, it is the device that has slowed, after a long time at its former speed. */
#define MAX_CACHE_BYTES 64e9

static bool has_small_requests(struct span span)
{
    return span.work.bytes / MAX(span.count, 1) <= LARGE_REQUEST_BYTES;
}

/*
 * A full cache admits bytes as fast as it frees them, whatever they are. So even if what gets in is
 * mostly WAL, the device is busy with the scattered writes that filled it. That is the reading
 * unless it would make the device faster than those writes arrived. If it is not clearly one or the
 * other, the result has no work in it.
 */
static struct span what_was_written(const struct estimator *estimator)
{
    struct span episode = estimator->episode;
    double free_rate = (double)episode.work.bytes / (double)episode.usec;
    double arrival_rate = recent_traffic_arrival_rate(&estimator->recent);
    bool is_inferred = episode.work.streamed_bytes * 4 > episode.work.bytes;

    /*
     * Small writes in sequence are commits, which wait for each other and not for bandwidth. Large
     * ones are what is being written once they have had time to pass through the cache.
     */
    if (free_rate > arrival_rate * CLEARLY_STREAMED)
        return is_inferred && (has_small_requests(episode) ||
                               estimator->saturated_bytes < estimator->known.cache_bytes)
                   ? (struct span){0}
                   : episode;

    /* With nothing better to go by, it is as fast as what it could not quite keep up with. */
    if (is_inferred && !knowledge_is_measured(&estimator->known) &&
        free_rate < arrival_rate * CLEARLY_STREAMED / 2)
        free_rate = fmin(free_rate, arrival_rate);
    if (free_rate > arrival_rate * RATE_MARGIN)
        return is_inferred ? (struct span){0} : episode;

    struct work pattern =
        recent_traffic_cached_pattern(&estimator->recent, &estimator->known.model,
                                      estimator->known.cache_bytes, episode.work.bytes);
    return (struct span){.work = pattern, .usec = (uint64_t)((double)pattern.bytes / free_rate)};
}

static void note_pattern(struct knowledge *known, struct work work)
{
    uint64_t requests = MAX(work.requests, 1), request_bytes = work.bytes / requests;

    if (request_bytes > LARGE_REQUEST_BYTES) {
        known->large_request_bytes = request_bytes;
    } else {
        known->small_request_bytes = (work.bytes - work.streamed_bytes) / requests;
        uint64_t gaps = work.gap_bytes + (work.requests - work.near_requests) * FAR_BYTES;
        known->small_gap_bytes = gaps / requests;
    }
}

/* Its earlier speed would pass for a cache filling, but a cache would still answer lone writes. */
static bool has_lost_cache(const struct estimator *estimator)
{
    return estimator->has_slowed && estimator->quickest_write_usec >= QUEUED_MIN_USEC;
}

/* With no cache, a device takes a burst, a lone write or calm traffic no faster than it works. */
static bool seems_uncached(const struct estimator *estimator)
{
    struct capacity now = rates_of(estimator->episode), calm = estimator->calm;

    if (has_lost_cache(estimator))
        return true;
    if (estimator->known.cache_bytes > 0 ||
        (calm.iops > RATE_MARGIN * now.iops &&
         calm.bytes_per_second > RATE_MARGIN * now.bytes_per_second))
        return false;
    if (estimator->burst_iops > 0)
        return estimator->burst_iops < CACHED_FACTOR * now.iops;
    return 1e6 / estimator->quickest_write_usec < CACHED_FACTOR * now.iops;
}

/* Such a device sorts nothing, so each request that it gets costs as much as any other. */
static bool measure_uncached(struct estimator *estimator)
{
    struct knowledge *known = &estimator->known;
    struct span episode = estimator->episode;
    struct work work = episode.work;

    if (has_small_requests(episode))
        work = work_scattered(requests_served(episode.count, episode.served), work.bytes);

    /* If the device cannot have done what came before, that went into a cache. */
    struct contents ahead = cache_contents(&estimator->cache, model_seconds(&known->model, work) /
                                                                  seconds_of(episode.usec));
    if (!has_lost_cache(estimator) &&
        ahead.seconds >= MIN_CACHE_SECONDS + (RATE_MARGIN - 1) * ahead.busy_seconds)
        return false;

    model_learn(&known->model, work, seconds_of(episode.usec), MEASUREMENT_ERROR);
    note_pattern(known, work);
    known->has_cache = false;
    known->cache_bytes = 0;
    return true;
}

/* Only a cache that has filled from empty shows its size, and one reading at most halves that. */
static void learn_cache_size(struct knowledge *known, struct contents full)
{
    double size = (double)known->cache_bytes;

    if (full.was_full)
        return;
    size = size > 0 ? sqrt(fmax(full.bytes, size / 4) * size) : full.bytes;

    bool is_real =
        full.seconds >= MIN_CACHE_SECONDS || (known->cache_bytes && size > 4 * EVIDENCE_BYTES);
    known->cache_bytes = is_real && size < MAX_CACHE_BYTES ? (uint64_t)size : 0;
}

/* Requests also wait while a cache takes them in as fast as it can, far faster than it drains. */
static bool is_absorbed(const struct knowledge *known, struct span span)
{
    return known->cache_bytes > 0 &&
           model_seconds(&known->model, span.work) > CACHED_FACTOR * seconds_of(span.usec);
}

/* The cache is full. The device is at `work`, and at about `speed` times the model's rate. */
static void learn_from_full_cache(struct estimator *estimator, struct work work, double speed,
                                  double error)
{
    struct knowledge *known = &estimator->known;
    struct likely_speed likely =
        cache_weigh_speeds(&estimator->cache, known->cache_bytes,
                           sqrt(model_variance(&known->model, work)), speed, error);
    struct contents full = cache_contents(&estimator->cache, likely.speed);

    model_revise(&known->model, work, likely.speed, likely.variance);
    learn_cache_size(known, full);
    known->has_cache = true;

    /* Whatever room the reckoning leaves in it is taken up by more of the same. */
    double size = (double)known->cache_bytes, rest = fmax(0, size - full.bytes);
    cache_fill(&estimator->cache, size,
               full.seconds * fmin(1, size / (full.bytes + 1)) +
                   model_seconds(&known->model, work) * rest / (double)work.bytes);
}

static bool measure_cached(struct estimator *estimator)
{
    struct knowledge *known = &estimator->known;
    struct span written = what_was_written(estimator);

    if (written.work.bytes == 0 || written.usec == 0 || is_absorbed(known, estimator->episode))
        return false;

    /* An earlier measurement may have been of the cache, and says nothing of the device. */
    if (!known->has_cache)
        model_doubt(&known->model);
    learn_from_full_cache(estimator, written.work,
                          model_seconds(&known->model, written.work) / seconds_of(written.usec),
                          CACHED_ERROR);
    note_pattern(known, written.work);
    return true;
}

/* The drain often gives way before a rate can be measured. That the cache has filled says much. */
void episode_learn_from_onset(struct estimator *estimator, struct span window)
{
    const struct knowledge *known = &estimator->known;
    struct work work =
        recent_traffic_cached_pattern(&estimator->recent, &known->model, known->cache_bytes, 0);

    if (known->cache_bytes == 0 || work.bytes == 0 || is_absorbed(known, window))
        return;
    learn_from_full_cache(estimator, work, 1, INFINITY);
    estimator->revision++;
}

/* If a device that seemed to have no cache has one after all, only a burst can have hidden that. */
static void recall_recent_traffic(struct estimator *estimator)
{
    estimator->cache = (struct cache){0};
    for (size_t age = RECENT_SPANS; age-- > 0;) {
        struct span window = recent_traffic_at(&estimator->recent, age);
        cache_pour(&estimator->cache, &estimator->known.model, window.work,
                   seconds_of(window.usec));
    }
}

void episode_learn(struct estimator *estimator)
{
    /* A long episode has time for better measurements. */
    if (estimator->episode.usec < EVIDENCE_USEC
                                      << MIN(estimator->episode_measurements, MAX_DOUBLINGS) ||
        estimator->episode.work.bytes < EVIDENCE_BYTES)
        return;

    const struct knowledge *known = &estimator->known;
    if (knowledge_is_measured(known) && !known->has_cache)
        recall_recent_traffic(estimator);

    /* Bulk traffic shows no cache, but its large requests beside small ones would pass for one. */
    bool is_bulk = !known->has_cache && !has_small_requests(recent_traffic_sum(&estimator->recent));
    if (((is_bulk || seems_uncached(estimator)) && measure_uncached(estimator)) ||
        (!is_bulk && measure_cached(estimator))) {
        estimator->episode_measurements++;
        estimator->revision++;
    }
    estimator->episode = (struct span){0};
}
