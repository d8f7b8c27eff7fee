/*
 * A device shows its capacity only while requests wait for it. Time is cut into windows, and one
 * counts as saturated if the queue hardly ran dry and requests took far longer than they do alone.
 * An episode's first and last windows are ignored, because a write cache may have had room in them.
 * episode.c learns from the rest.
 */
#include "estimator.h"

#include <sys/param.h>

#include "episode.h"

/* A window stays open for longer if it holds too few requests. */
#define MAX_WINDOW_USEC (400 * USEC_PER_MSEC)
#define WINDOW_WRITES   3

/* Until a request has been seen: typical of a cached write, or of a cloud volume. */
#define ASSUMED_UNLOADED_USEC 1000.0

/* The first to be seen may have queued. No device is slower than this with nothing else to do. */
#define MAX_FIRST_UNLOADED_USEC 10000.0

/* Writes slower than that, and not alone, are a queue if they take three times this. */
#define QUEUED_FIRST_WRITE_USEC 6000.0

/* The mean depth below which requests count as alone, and the idle share of a saturated window. */
#define ALONE_DEPTH    1.2
#define MAX_IDLE_SHARE 0.2

/* From this depth on, reads that are quick are being served side by side. */
#define PARALLEL_DEPTH 4.0

/* Below this depth, the device is idle most of the time. */
#define IDLE_DEPTH 0.5

/* Most of the latency must be waiting. */
#define QUEUED_FACTOR 3.0

#define CALM_SECONDS 0.5

/* How much of the way an unloaded latency goes towards a window's mean. */
#define FALL      0.1
#define RISE      0.001
#define IDLE_RISE 0.02

/* Fewer requests at once say nothing of a cache. */
#define BURST_REQUESTS 16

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

/*
 * Any quick request is believed, since a parallel device may never have just one. A slow one has to
 * be alone, and may still be behind a full cache. But if the device is mostly idle, it has slowed.
 */
static void note_latency(double *unloaded_usec, bool *has_seen, struct tally io,
                         uint64_t window_usec, double guess_usec)
{
    double usec = tally_mean_usec(io), depth = (double)io.latency_usec / (double)window_usec;
    double rise = usec > QUEUED_MIN_USEC && depth < IDLE_DEPTH ? IDLE_RISE : RISE;

    if (io.count == 0)
        return;
    if (!*has_seen) {
        bool is_believed = usec <= MAX_FIRST_UNLOADED_USEC || depth < ALONE_DEPTH;
        *unloaded_usec = is_believed ? fmin(usec, MAX_FIRST_UNLOADED_USEC) : guess_usec;
        *has_seen = true;
    } else if (usec < *unloaded_usec || depth < ALONE_DEPTH) {
        *unloaded_usec += (usec - *unloaded_usec) * (usec < *unloaded_usec ? FALL : rise);
    }
}

/* A flush is alone even when it waits for much, so only the quickest say what one takes. */
static void note_flush_latency(double *unloaded_usec, struct tally flushes)
{
    double usec = tally_mean_usec(flushes);

    if (flushes.count > 0)
        *unloaded_usec += (usec - *unloaded_usec) * (*unloaded_usec == 0     ? 1
                                                     : usec < *unloaded_usec ? FALL
                                                                             : RISE);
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

/* If many reads pass while writes wait, the device has room, and blk-wbt is holding those back. */
static bool are_writes_held_back(const struct estimator *estimator)
{
    struct tally reads = estimator->window_reads;

    return (double)reads.latency_usec >= PARALLEL_DEPTH * (double)estimator->window.usec &&
           tally_mean_usec(estimator->window_writes) > QUEUED_FACTOR * tally_mean_usec(reads);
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
        is_telling && !are_writes_held_back(estimator) &&
        tally_mean_usec(estimator->window_writes) >= queued_usec &&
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
        episode_learn_from_onset(estimator, window);
    if (estimator->saturated_windows > 2) {
        span_extend(&estimator->episode, recent_traffic_at(&estimator->recent, 1));
        episode_learn(estimator);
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
