/*
 * A verdict comes from what the device was doing, never from what happened to be running. Each
 * request is credited to whoever sent it, so a checkpoint is blamed only if its own requests took
 * most of the device's time.
 */
#include "stall.h"

#include <string.h>
#include <sys/param.h>

/* One slow flush is noise. A stall adds up to at least this many times the target. */
#define MIN_TARGETS 5

/* A longer one is cut up, so that it is recorded, and so that its verdict can change. */
#define MAX_STALL_USEC (300 * USEC_PER_SEC)

/* Up to the second of these, a device that has been flooded can also complete nothing. */
#define FROZEN_USEC        USEC_PER_SEC
#define SURELY_FROZEN_USEC (5 * USEC_PER_SEC)

/* A flood is so many times the usual traffic, and so many pages more. */
#define FLOOD_FACTOR 3
#define FLOOD_PAGES  128

#define CALM_SECONDS 10.0

/* With no more in flight than this, and none larger, there is no queue to blame. */
#define SHORT_QUEUE         4.0
#define SMALL_REQUEST_BYTES 65536

/* A device has slowed if commits wait while it does less than this share of what it used to. */
#define SLOWED 0.5

/* A flood is of a pattern that the model may price badly, so then the share is lower. */
#define SLOWED_IN_FLOOD 0.15

const char *source_name(enum source source)
{
    static const char *const names[SOURCES] = {"checkpoint", "flusher",  "other",
                                               "drain",      "backends", "wal"};
    return names[source];
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[VERDICTS] = {"checkpoint",    "flusher", "throttling",
                                                "other_process", "device",  "overload",
                                                "drain",         "unknown"};
    return names[verdict];
}

static bool is_measured(const struct tick *tick)
{
    return tick->seek_seconds > 0 && tick->byte_seconds > 0;
}

/* The model at the onset prices all of a stall: a later one has adapted to what is to be judged. */
static double price(const struct tick *onset, struct work work)
{
    struct model model = is_measured(onset)
                             ? model_remembered(onset->seek_seconds, onset->byte_seconds)
                             : model_prior();
    return model_seconds(&model, work);
}

static void credit_sources(struct stall *stall, const struct tick *tick)
{
    for (enum source source = 0; source < SOURCES; source++)
        stall->seconds[source] += price(&stall->first, tick->sent[source]);

    double other = price(&stall->first, tick->sent[SOURCE_OTHER]);
    if (tick->other[0] && other >= stall->other_seconds) {
        stall->other_seconds = other;
        memcpy(stall->other, tick->other, sizeof(stall->other));
    }
}

static void open_stall(struct stall_finder *finder, const struct tick *tick)
{
    uint64_t age = MAX(tick->interval_usec, tick->longest_usec);

    finder->stall = (struct stall){.start_usec = tick->time_usec - MIN(age, tick->time_usec),
                                   .first = finder->calm_count ? finder->calm[0] : *tick,
                                   .usual = finder->usual};
    finder->is_open = true;
}

static void extend(struct stall *stall, const struct tick *tick)
{
    stall->end_usec = tick->time_usec;
    stall->slow_usec += MIN(tick->slow_usec + tick->throttled_usec, tick->interval_usec);
    stall->throttled_usec += MIN(tick->throttled_usec, tick->interval_usec);
    stall->longest_usec = MAX(stall->longest_usec, tick->longest_usec);
    stall->frozen_usec = MAX(stall->frozen_usec, tick->frozen_usec);
    stall->interval_usec += tick->interval_usec;
    stall->completed = tally_add(stall->completed, tick->completed);
    stall->traffic = work_add(stall->traffic, tick->traffic);
    stall->last = *tick;
    credit_sources(stall, tick);
}

/* A tick joins the usual rates as it leaves the lead-in, so a stall's first burst never does. */
static void note_calm(struct stall_finder *finder, const struct tick *tick)
{
    const struct tick *oldest = &finder->calm[LEAD_IN_TICKS - 1];

    if (finder->calm_count == LEAD_IN_TICKS) {
        double seconds = seconds_of(MAX(oldest->interval_usec, 1));
        smooth(&finder->usual.requests, (double)oldest->traffic.requests / seconds, seconds,
               CALM_SECONDS);
        smooth(&finder->usual.bytes, (double)oldest->traffic.bytes / seconds, seconds,
               CALM_SECONDS);
    }
    memmove(&finder->calm[1], finder->calm, (LEAD_IN_TICKS - 1) * sizeof(*tick));
    finder->calm[0] = *tick;
    finder->calm_count = MIN(finder->calm_count + 1, LEAD_IN_TICKS);
}

bool stall_is_running(const struct stall_finder *finder)
{
    return finder->is_open &&
           finder->stall.slow_usec >= MIN_TARGETS * finder->stall.last.target_usec;
}

bool stall_observe(struct stall_finder *finder, const struct tick *tick)
{
    bool ends;

    if (tick->slow_usec > 0 || tick->throttled_usec >= MAX(tick->target_usec, 1)) {
        if (!finder->is_open)
            open_stall(finder, tick);
        for (; finder->calm_count > 0; finder->calm_count--)
            credit_sources(&finder->stall, &finder->calm[finder->calm_count - 1]);
        extend(&finder->stall, tick);
        ends = finder->stall.interval_usec >= MAX_STALL_USEC;
    } else {
        note_calm(finder, tick);
        ends = finder->calm_count == LEAD_IN_TICKS;
    }

    bool counts = ends && stall_is_running(finder);
    finder->is_open &= !ends;
    return counts;
}

double stall_share(const struct stall *stall, enum source source)
{
    double all = 0;

    for (enum source each = 0; each < SOURCES; each++)
        all += stall->seconds[each];
    return all > 0 ? stall->seconds[source] / all : 0;
}

static bool is_slow_with_no_queue(const struct stall *stall)
{
    struct tally completed = stall->completed;

    return (double)completed.latency_usec < SHORT_QUEUE * (double)stall->slow_usec &&
           completed.bytes < SMALL_REQUEST_BYTES * completed.count;
}

/* What the device would have been sent in the stall's time, had nothing changed. */
static struct work usual_work(const struct stall *stall)
{
    double seconds = seconds_of(stall->interval_usec);

    return work_scattered((uint64_t)(stall->usual.requests * seconds),
                          (uint64_t)(stall->usual.bytes * seconds));
}

static bool was_flooded(const struct stall *stall)
{
    struct work usual = usual_work(stall);

    return stall->traffic.requests > FLOOD_FACTOR * usual.requests + FLOOD_PAGES ||
           stall->traffic.bytes > FLOOD_FACTOR * usual.bytes + FLOOD_PAGES * PAGE_BYTES;
}

static bool has_slowed(const struct stall *stall)
{
    double share = was_flooded(stall) ? SLOWED_IN_FLOOD : SLOWED;

    if (is_measured(&stall->first))
        return price(&stall->first, stall->traffic) < share * seconds_of(stall->slow_usec);

    /* A device also falls below its earlier rate when a cache that nobody knew of is full. */
    return work_cost(stall->traffic) < share * work_cost(usual_work(stall)) &&
           stall->last.cache_bytes == 0;
}

static bool was_frozen(const struct stall *stall)
{
    return stall->frozen_usec >=
           MAX(was_flooded(stall) ? SURELY_FROZEN_USEC : FROZEN_USEC, stall->slow_usec / 4);
}

enum verdict stall_verdict(const struct stall *stall)
{
    if (was_frozen(stall))
        return VERDICT_DEVICE;
    if (2 * stall->throttled_usec > stall->slow_usec)
        return VERDICT_THROTTLING;

    /* The flushes waited above the device: for a lock, a cgroup's limit, or the CPU. */
    if (2 * (stall->completed.latency_usec + stall->frozen_usec) < stall->slow_usec)
        return VERDICT_UNKNOWN;
    if (is_slow_with_no_queue(stall) || has_slowed(stall))
        return VERDICT_DEVICE;

    double cluster = stall_share(stall, SOURCE_DRAIN) + stall_share(stall, SOURCE_BACKENDS) +
                     stall_share(stall, SOURCE_WAL);
    double checkpoint = stall_share(stall, SOURCE_CHECKPOINT);
    double flusher = stall_share(stall, SOURCE_FLUSHER), other = stall_share(stall, SOURCE_OTHER);
    double most = fmax(fmax(checkpoint, flusher), fmax(other, cluster));

    if (most == 0)
        return VERDICT_UNKNOWN;
    if (most > cluster)
        return most == other     ? VERDICT_OTHER_PROCESS
               : most == flusher ? VERDICT_FLUSHER
                                 : VERDICT_CHECKPOINT;
    return stall_share(stall, SOURCE_DRAIN) > cluster / 2 && !stall->last.is_overloaded
               ? VERDICT_DRAIN
               : VERDICT_OVERLOAD;
}
