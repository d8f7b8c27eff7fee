/*
 * A device shows its capacity only while requests wait for it. Time is cut into windows, and one
 * counts as saturated if the queue hardly ran dry and requests took far longer than they do alone.
 * An episode's first and last windows are ignored, because a write cache may have had room in them.
 * What completes in the rest is what the device sustains. What it took in beyond that rate, before
 * the episode began, is the size of its cache.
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
#define DENSE_ERROR       0.45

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

/* The longer an episode lasts, the less is known of what is in the cache. */
#define MAX_INFERENCES 2

/* Bytes that get in this many times faster than scattered ones did are not waiting for those. */
#define CLEARLY_STREAMED 4.0

/* An approach is two such spans, each at a load from 1 to MAX_APPROACH_LOAD. */
#define APPROACH_USEC     (2 * USEC_PER_SEC)
#define MAX_APPROACH_LOAD 1.5
#define APPROACH_ERROR    0.04

/* The device may be this much faster than a measurement or the model says. */
#define RATE_MARGIN 1.25

/* A cache must hold this much work to count. Filling it this fast shows its whole size. */
#define MIN_CACHE_SECONDS 0.1
#define SHARP_FILL_SHARE  0.5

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
    estimator->fill = (struct fill){0};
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

    /* Small writes in sequence are commits. They wait for each other, and not for bandwidth. */
    if (free_rate > arrival_rate * CLEARLY_STREAMED)
        return is_inferred && has_small_requests(episode) ? (struct span){0} : episode;

    /* With nothing better to go by, it is as fast as what it could not quite keep up with. */
    if (is_inferred && !knowledge_is_measured(&estimator->known) &&
        free_rate < arrival_rate * CLEARLY_STREAMED / 2)
        free_rate = fmin(free_rate, arrival_rate);
    if (free_rate > arrival_rate * RATE_MARGIN)
        return is_inferred ? (struct span){0} : episode;
    if (is_inferred && estimator->episode_measurements >= MAX_INFERENCES)
        return (struct span){0};

    struct work pattern =
        recent_traffic_cached_pattern(&estimator->recent, &estimator->known.model,
                                      estimator->known.cache_bytes, episode.work.bytes);
    return (struct span){.work = pattern, .usec = (uint64_t)((double)pattern.bytes / free_rate)};
}

/* A device that only just gave in, to a little more than the model allows, is that fast. */
static void learn_from_approach(struct estimator *estimator)
{
    struct model *model = &estimator->known.model;
    struct span halves[2] = {0};
    size_t age = estimator->saturated_windows;

    for (size_t half = 0; half < 2; half++) {
        for (; halves[half].usec < APPROACH_USEC && age < RECENT_SPANS; age++) {
            if (recent_traffic_at(&estimator->recent, age).is_saturated)
                return;
            span_extend(&halves[half], recent_traffic_at(&estimator->recent, age));
        }
        double load = model_seconds(model, halves[half].work) / seconds_of(halves[half].usec + 1);
        if (load < 1 || load > MAX_APPROACH_LOAD)
            return;
    }
    model_learn(model, halves[1].work, seconds_of(halves[1].usec), APPROACH_ERROR);
    estimator->revision++;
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

/* A slow approach may end with the cache full of cheap writes, so it says little against a size. */
static void learn_cache(struct estimator *estimator, bool model_has_held, bool is_uncached)
{
    struct knowledge *known = &estimator->known;
    struct fill fill = {0};

    /* Under a load near its capacity it is never seen empty, but a flood still stands out. */
    if (!recent_traffic_replay(&estimator->recent, &known->model, 1, &fill) &&
        !(recent_traffic_replay(&estimator->recent, &known->model, CACHED_FACTOR, &fill) &&
          fill.seconds > MIN_CACHE_SECONDS)) {
        fill = estimator->fill_at_onset; /* a large cache outlasts the history */
        if (!model_has_held || fill.busy_seconds < RECENT_SPANS * seconds_of(WINDOW_USEC))
            return;
    }

    bool is_sharp = fill.seconds >= SHARP_FILL_SHARE * fill.busy_seconds;
    bool is_sure = fill.seconds >= MIN_CACHE_SECONDS + (RATE_MARGIN - 1) * fill.busy_seconds;

    /* Where there must be a cache, a rough size is better than none. */
    is_sure |= !is_uncached && known->cache_bytes == 0 && fill.seconds >= MIN_CACHE_SECONDS;
    if (is_sure && (is_sharp || fill.bytes > (double)known->cache_bytes))
        known->cache_bytes =
            (uint64_t)(known->cache_bytes ? sqrt(fill.bytes * (double)known->cache_bytes)
                                          : fill.bytes);
    else if (!is_sure && fill.busy_seconds < 2 * MIN_CACHE_SECONDS)
        known->cache_bytes = known->cache_bytes > 4 * EVIDENCE_BYTES ? known->cache_bytes / 2 : 0;
}

/* Its earlier speed would pass for a cache filling, but a cache would still answer lone writes. */
static bool has_lost_cache(const struct estimator *estimator)
{
    return estimator->has_slowed && estimator->quickest_write_usec >= QUEUED_MIN_USEC;
}

/* With no cache, a device answers a burst, or a lone write, no faster than it works. */
static bool seems_uncached(const struct estimator *estimator)
{
    double iops = (double)estimator->episode.count / seconds_of(estimator->episode.usec);

    if (has_lost_cache(estimator))
        return true;
    if (estimator->known.cache_bytes > 0)
        return false;
    if (estimator->burst_iops > 0)
        return estimator->burst_iops < CACHED_FACTOR * iops;
    return 1e6 / estimator->quickest_write_usec < CACHED_FACTOR * iops;
}

/*
 * Behind a cache, what gets in is not quite what is being written. For a dense sweep that matters,
 * since its cost varies severalfold with its gaps. So it does after an episode's first
 * measurement, once the cache's contents are no longer known.
 */
static double error_of(const struct estimator *estimator, struct work work)
{
    bool is_dense = work.near_requests * 2 > work.requests &&
                    work.gap_bytes / work.near_requests < SCATTERED_GAP_BYTES / 2;
    bool is_later = estimator->episode_measurements > 0;

    return estimator->known.has_cache && (is_dense || is_later) ? DENSE_ERROR : MEASUREMENT_ERROR;
}

static void learn_from_episode(struct estimator *estimator)
{
    struct knowledge *known = &estimator->known;

    /* What gets in lags what is written by a whole cache, so later measurements are longer. */
    if (estimator->episode.usec < EVIDENCE_USEC
                                      << MIN(estimator->episode_measurements, MAX_DOUBLINGS) ||
        estimator->episode.work.bytes < EVIDENCE_BYTES)
        return;

    /* Such a device sorts nothing, so each request that it gets costs as much as any other. */
    bool is_uncached = seems_uncached(estimator);
    struct span written = is_uncached ? estimator->episode : what_was_written(estimator);
    if (is_uncached && has_small_requests(written))
        written.work =
            work_scattered(requests_served(written.count, written.served), written.work.bytes);
    estimator->episode = (struct span){0};
    if (written.work.bytes == 0)
        return;

    double surprise =
        fabs(log(model_seconds(&known->model, written.work) / seconds_of(written.usec)));
    bool model_has_held = knowledge_is_measured(known) && surprise < log(RATE_MARGIN);
    model_learn(&known->model, written.work, seconds_of(written.usec),
                error_of(estimator, written.work));
    note_pattern(known, written.work);
    if (has_lost_cache(estimator))
        known->cache_bytes = 0;
    else if (estimator->episode_measurements == 0 || surprise > log(RATE_MARGIN))
        learn_cache(estimator, model_has_held, is_uncached);
    known->has_cache = !is_uncached || known->cache_bytes > 0;
    estimator->fill = recent_traffic_fill(&estimator->recent, &known->model);
    estimator->episode_measurements++;
    estimator->revision++;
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
    forget_past_speed(estimator);
    if (estimator->window_writes.count > 0)
        estimator->quickest_write_usec = fmin(estimator->quickest_write_usec,
                                              fmax(1, tally_mean_usec(estimator->window_writes)));
    recent_traffic_add(&estimator->recent, window);
    if (!window.is_saturated || is_abrupt(window, recent_traffic_at(&estimator->recent, 1)))
        estimator->saturated_windows = 0;
    estimator->saturated_windows += window.is_saturated;

    if (estimator->saturated_windows == 2 && knowledge_is_measured(&estimator->known))
        learn_from_approach(estimator);
    if (estimator->saturated_windows > 2) {
        span_extend(&estimator->episode, recent_traffic_at(&estimator->recent, 1));
        learn_from_episode(estimator);
    } else {
        estimator->episode = (struct span){0};
        estimator->episode_measurements = 0;
        estimator->fill_at_onset = estimator->fill;
    }
    estimator->window = (struct span){0};
    estimator->window_reads = estimator->window_writes = (struct tally){0};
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

void estimator_observe(struct estimator *estimator, const struct sample *sample)
{
    struct tally io = tally_add(sample->reads, sample->writes);
    struct span span = {.work = sample->traffic,
                        .count = io.count,
                        .served = sample->served,
                        .usec = sample->interval_usec};

    if (knowledge_is_measured(&estimator->known))
        fill_pour(&estimator->fill, &estimator->known.model, span);

    span_extend(&estimator->window, span);
    estimator->window_reads = tally_add(estimator->window_reads, sample->reads);
    estimator->window_writes = tally_add(estimator->window_writes, sample->writes);

    /* One request in flight after many have completed is the next commit, on an idle device. */
    if (sample->in_flight <= (sample->traffic.requests > 2))
        estimator->window_idle_usec += span.usec;
    bool needs_more = sample->in_flight > 0 && estimator->window_writes.count < WINDOW_WRITES;
    if (estimator->window.usec >= (needs_more ? MAX_WINDOW_USEC : WINDOW_USEC))
        close_window(estimator, sample->is_located);

    estimator->second_io = tally_add(estimator->second_io, io);
    estimator->second_usec += span.usec;
    if (estimator->second_usec >= USEC_PER_SEC)
        close_second(estimator);
}
