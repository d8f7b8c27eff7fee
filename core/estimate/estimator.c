/*
 * A device shows its capacity only while requests wait for it. Time is cut into windows, and one
 * counts as saturated if the queue hardly ran dry and requests took far longer than they do alone.
 * An episode's first and last windows are ignored, because a write cache may have had room in them.
 * What completes in the rest is what a device with no cache sustains. cache.h has the others.
 */
#include "estimator.h"

#include <sys/param.h>

/* A window stays open for longer if it holds too few requests. */
#define MAX_WINDOW_USEC (400 * USEC_PER_MSEC)
#define WINDOW_WRITES   3

/* Less than this says more about chance than about the device. */
#define EVIDENCE_USEC  (140 * USEC_PER_MSEC)
#define MAX_DOUBLINGS  4
#define EVIDENCE_BYTES (32 * PAGE_BYTES)

/* How far one such measurement may be out. */
#define MEASUREMENT_ERROR 0.15
#define CACHED_ERROR      0.2 /* what gets in is not quite what is being written */

/* Until a request has been seen: typical of a cached write, or of a cloud volume. */
#define ASSUMED_UNLOADED_USEC 1000.0

/* The first to be seen may have queued. No device is slower than this with nothing else to do. */
#define MAX_FIRST_UNLOADED_USEC 10000.0

/* Writes slower than that, and not alone, are a queue if they take three times this. */
#define QUEUED_FIRST_WRITE_USEC 6000.0

/* The mean depth below which requests count as alone, and the idle share of a saturated window. */
#define ALONE_DEPTH    1.2
#define MAX_IDLE_SHARE 0.2

/* Below this depth, the device is idle most of the time. */
#define IDLE_DEPTH 0.5

/* Most of the latency must be waiting, and more than scheduling noise could explain. */
#define QUEUED_FACTOR   3.0
#define QUEUED_MIN_USEC 2000.0

/* Requests above this size are limited by bandwidth. */
#define LARGE_REQUEST_BYTES 65536

/* Bytes that get in this many times faster than scattered ones did are not waiting for those. */
#define CLEARLY_STREAMED 4.0

/* A device has a cache if it takes a burst this many times faster than it can write. */
#define CACHED_FACTOR 3.0

#define CALM_SECONDS 0.5

/* The device may be this much faster than a measurement or the model says. */
#define RATE_MARGIN 1.25

/* A cache must hold this much work to count. */
#define MIN_CACHE_SECONDS 0.1

/* Beyond this, it is the device that has slowed, after a long time at its former speed. */
#define MAX_CACHE_BYTES 64e9

/* Fewer requests at once say nothing of a cache. */
#define BURST_REQUESTS 16

/* About the gap that a cache's elevator leaves between random writes. */
#define SCATTERED_GAP_BYTES 393216

void estimator_init(struct estimator *estimator)
{
    *estimator = (struct estimator){.unloaded_write_usec = ASSUMED_UNLOADED_USEC,
                                    .unloaded_read_usec = ASSUMED_UNLOADED_USEC,
                                    .quickest_write_usec = INFINITY};
    estimator_forget(estimator);
}

void estimator_forget(struct estimator *estimator)
{
    estimator->known = (struct knowledge){.model = model_prior()};
    estimator->revision++;
    estimator->cache = (struct cache){0};
}

bool knowledge_is_measured(const struct knowledge *known)
{
    return known->small_request_bytes > 0 || known->large_request_bytes > 0;
}

/* Only an elevator makes dense writes cheap, so only behind a cache are they corrected for. */
struct capacity knowledge_capacity(const struct knowledge *known)
{
    uint64_t gap = MAX(known->small_gap_bytes, known->has_cache ? SCATTERED_GAP_BYTES : 0);
    struct work small = {1, known->small_request_bytes, gap < FAR_BYTES, gap, 0};
    struct work large = work_scattered(1, known->large_request_bytes);

    return (struct capacity){
        .iops = small.bytes ? 1 / model_seconds(&known->model, small) : 0,
        .bytes_per_second =
            large.bytes ? (double)large.bytes / model_seconds(&known->model, large) : 0,
    };
}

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

static struct capacity rates_of(struct span span)
{
    return (struct capacity){(double)span.count / seconds_of(span.usec),
                             (double)span.work.bytes / seconds_of(span.usec)};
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
static void learn_from_onset(struct estimator *estimator, struct span window)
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

static void learn_from_episode(struct estimator *estimator)
{
    /* A long episode has time for better measurements. */
    if (estimator->episode.usec < EVIDENCE_USEC
                                      << MIN(estimator->episode_measurements, MAX_DOUBLINGS) ||
        estimator->episode.work.bytes < EVIDENCE_BYTES)
        return;

    if (knowledge_is_measured(&estimator->known) && !estimator->known.has_cache)
        recall_recent_traffic(estimator);
    if ((seems_uncached(estimator) && measure_uncached(estimator)) || measure_cached(estimator)) {
        estimator->episode_measurements++;
        estimator->revision++;
    }
    estimator->episode = (struct span){0};
}

/*
 * Any quick request is believed, since a parallel device may never have just one. A slow one has to
 * be alone, and may still be behind a full cache. But if the device is mostly idle, it has slowed.
 */
static void note_latency(double *unloaded_usec, bool *has_seen, struct tally io,
                         uint64_t window_usec, double guess_usec)
{
    double usec = tally_mean_usec(io), depth = (double)io.latency_usec / (double)window_usec;
    double rise = usec > QUEUED_MIN_USEC && depth < IDLE_DEPTH ? 0.02 : 0.001;

    if (io.count == 0)
        return;
    if (!*has_seen) {
        bool is_believed = usec <= MAX_FIRST_UNLOADED_USEC || depth < ALONE_DEPTH;
        *unloaded_usec = is_believed ? fmin(usec, MAX_FIRST_UNLOADED_USEC) : guess_usec;
        *has_seen = true;
    } else if (usec < *unloaded_usec || depth < ALONE_DEPTH) {
        *unloaded_usec += (usec - *unloaded_usec) * (usec < *unloaded_usec ? 0.1 : rise);
    }
}

/* A flush is alone even when it waits for much, so only the quickest say what one takes. */
static void note_flush_latency(double *unloaded_usec, struct tally flushes)
{
    double usec = tally_mean_usec(flushes);

    if (flushes.count > 0)
        *unloaded_usec += (usec - *unloaded_usec) * (*unloaded_usec == 0     ? 1
                                                     : usec < *unloaded_usec ? 0.1
                                                                             : 0.001);
}

/* Once lone writes have slowed this much, the speed that it used to show is no sign of a cache. */
static void forget_past_speed(struct estimator *estimator)
{
    if (fmin(estimator->unloaded_write_usec, tally_mean_usec(estimator->window_writes)) <
        fmax(QUEUED_MIN_USEC, CACHED_FACTOR * estimator->quickest_write_usec))
        return;
    estimator->quickest_write_usec = INFINITY;
    estimator->burst_iops = 0;
    estimator->has_slowed = true;
}

/* Such a change of pace means that a cache has filled or made room, and starts a new episode. */
static bool is_abrupt(struct span now, struct span before)
{
    double ratio = (double)now.work.bytes * (double)before.usec /
                   ((double)before.work.bytes * (double)now.usec + 1);
    return ratio > CACHED_FACTOR || ratio < 1 / CACHED_FACTOR;
}

static double saturated_usec(const struct estimator *estimator)
{
    return fmax(QUEUED_MIN_USEC, QUEUED_FACTOR * estimator->unloaded_write_usec);
}

double estimator_telling_wait_usec(const struct estimator *estimator)
{
    return saturated_usec(estimator) - estimator->unloaded_write_usec;
}

static void close_window(struct estimator *estimator, bool is_located)
{
    struct span window = estimator->window;
    double queued_usec = saturated_usec(estimator);

    /*
     * A lone writer may be WAL behind a full cache, which only the probes can tell. Even that is
     * hardly ever done waiting, while commits on a slow but idle device often are.
     */
    double depth = (double)estimator->window_writes.latency_usec / (double)window.usec;
    bool is_telling = depth >= (is_located ? 1 - MAX_IDLE_SHARE : 2);

    window.is_saturated =
        is_telling && tally_mean_usec(estimator->window_writes) >= queued_usec &&
        (double)estimator->window_idle_usec <= MAX_IDLE_SHARE * (double)window.usec;
    note_latency(&estimator->unloaded_write_usec, &estimator->has_seen_write,
                 estimator->window_writes, window.usec, QUEUED_FIRST_WRITE_USEC);
    note_latency(&estimator->unloaded_read_usec, &estimator->has_seen_read, estimator->window_reads,
                 window.usec, MAX_FIRST_UNLOADED_USEC);
    note_flush_latency(&estimator->unloaded_flush_usec, estimator->window_flushes);
    forget_past_speed(estimator);
    if (estimator->window_writes.count > 0)
        estimator->quickest_write_usec = fmin(estimator->quickest_write_usec,
                                              fmax(1, tally_mean_usec(estimator->window_writes)));
    recent_traffic_add(&estimator->recent, window);
    cache_pour(&estimator->cache, &estimator->known.model, window.work, seconds_of(window.usec));
    if (!window.is_saturated) {
        smooth(&estimator->calm.iops, rates_of(window).iops, seconds_of(window.usec), CALM_SECONDS);
        smooth(&estimator->calm.bytes_per_second, rates_of(window).bytes_per_second,
               seconds_of(window.usec), CALM_SECONDS);
    }
    if (!window.is_saturated || is_abrupt(window, recent_traffic_at(&estimator->recent, 1)))
        estimator->saturated_windows = 0;
    estimator->saturated_windows += window.is_saturated;

    estimator->saturated_bytes =
        window.is_saturated ? estimator->saturated_bytes + window.work.bytes : 0;

    if (estimator->saturated_windows == 2)
        learn_from_onset(estimator, window);
    if (estimator->saturated_windows > 2) {
        span_extend(&estimator->episode, recent_traffic_at(&estimator->recent, 1));
        learn_from_episode(estimator);
    } else {
        estimator->episode = (struct span){0};
        estimator->episode_measurements = 0;
    }
    estimator->window = (struct span){0};
    estimator->window_reads = estimator->window_writes = estimator->window_flushes =
        (struct tally){0};
    estimator->window_idle_usec = 0;
}

static void close_second(struct estimator *estimator)
{
    struct capacity *best = &estimator->at_least;
    double seconds = seconds_of(estimator->second_usec);

    best->iops = fmax(best->iops, (double)estimator->second_io.count / seconds);
    best->bytes_per_second =
        fmax(best->bytes_per_second, (double)estimator->second_io.bytes / seconds);
    model_age(&estimator->known.model, seconds);
    estimator->second_io = (struct tally){0};
    estimator->second_usec = 0;
}

/* On average a burst's requests wait for half of it. Others' latency is counted against it too. */
void estimator_note_burst(struct estimator *estimator, uint64_t requests, struct tally completed)
{
    double count = (double)requests;

    if (requests >= BURST_REQUESTS && completed.count >= requests && completed.latency_usec > 0)
        estimator->burst_iops =
            fmax(estimator->burst_iops,
                 fmin(count, QUEUE_REQUESTS) * count / (2 * seconds_of(completed.latency_usec)));
}

static bool was_idle(const struct estimator *estimator, const struct sample *sample)
{
    double usec = tally_mean_usec(sample->writes);

    /* One request in flight after many have come and gone is the next commit. */
    bool has_turned_over = sample->traffic.requests > 2 && usec < (double)sample->interval_usec;
    return sample->in_flight <= has_turned_over ||
           (sample->writes.count > 0 && usec < saturated_usec(estimator) / 2);
}

void estimator_observe(struct estimator *estimator, const struct sample *sample)
{
    struct tally io = tally_add(sample->reads, sample->writes);
    struct span span = {.work = sample->traffic,
                        .count = io.count,
                        .served = sample->served,
                        .usec = sample->interval_usec};

    span_extend(&estimator->window, span);
    estimator->window_reads = tally_add(estimator->window_reads, sample->reads);
    estimator->window_flushes = tally_add(estimator->window_flushes, sample->cache_flushes);
    estimator->window_writes = tally_add(estimator->window_writes, sample->writes);

    if (was_idle(estimator, sample))
        estimator->window_idle_usec += span.usec;
    bool needs_more = sample->in_flight > 0 && estimator->window_writes.count < WINDOW_WRITES;
    if (estimator->window.usec >= (needs_more ? MAX_WINDOW_USEC : WINDOW_USEC))
        close_window(estimator, sample->is_located);

    estimator->second_io = tally_add(estimator->second_io, io);
    estimator->second_usec += span.usec;
    if (estimator->second_usec >= USEC_PER_SEC)
        close_second(estimator);
}
