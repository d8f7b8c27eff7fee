/* What the core is told about a device, and the units that it thinks in. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/usec.h"

/* Moves a recent mean towards a value that has held for `seconds`. */
static inline void smooth(double *mean, double value, double seconds, double memory_seconds)
{
    *mean += (value - *mean) * (1 - exp(-seconds / memory_seconds));
}

/* A bucket holds two steps' worth, so that an idle spell does not save up a burst. */
static inline void refill(double *bucket, double rate, double seconds, double at_least)
{
    *bucket = fmin(*bucket + rate * seconds, fmax(at_least, 2 * rate * seconds));
}

/* Completed operations, counted from some earlier moment. */
struct tally {
    uint64_t count;
    uint64_t bytes;
    uint64_t latency_usec; /* summed */
};

static inline struct tally tally_add(struct tally a, struct tally b)
{
    return (struct tally){a.count + b.count, a.bytes + b.bytes, a.latency_usec + b.latency_usec};
}

/* A counter that has gone backwards was reset or has wrapped, and says nothing for this once. */
static inline struct tally tally_since(struct tally now, struct tally before)
{
    if (now.count < before.count || now.bytes < before.bytes ||
        now.latency_usec < before.latency_usec)
        return (struct tally){0};
    return (struct tally){now.count - before.count, now.bytes - before.bytes,
                          now.latency_usec - before.latency_usec};
}

static inline double tally_mean_usec(struct tally tally)
{
    return tally.count ? (double)tally.latency_usec / (double)tally.count : 0;
}

/*
 * Work for a device. A request that carries on where the one before it ended, as WAL's do, adds
 * only to the bytes. One that lies less than FAR_BYTES beyond it is near.
 */
struct work {
    uint64_t requests;
    uint64_t bytes;
    uint64_t near_requests, gap_bytes; /* and the gaps before those, summed */
    uint64_t streamed_bytes;           /* those of `bytes` that belong to none of `requests` */
};

#define FAR_BYTES (UINT64_C(2) << 20)

/* One of PostgreSQL's pages. At worst, each is a request. */
#define PAGE_BYTES UINT64_C(8192)

static inline struct work work_scattered(uint64_t requests, uint64_t bytes)
{
    return (struct work){.requests = requests, .bytes = bytes};
}

static inline struct work work_add(struct work a, struct work b)
{
    return (struct work){a.requests + b.requests, a.bytes + b.bytes,
                         a.near_requests + b.near_requests, a.gap_bytes + b.gap_bytes,
                         a.streamed_bytes + b.streamed_bytes};
}

/* `b` must be a part of `a`. */
static inline struct work work_subtract(struct work a, struct work b)
{
    return (struct work){a.requests - b.requests, a.bytes - b.bytes,
                         a.near_requests - b.near_requests, a.gap_bytes - b.gap_bytes,
                         a.streamed_bytes - b.streamed_bytes};
}

/* The counters are read while they run, so one may be a request ahead of another. */
static inline struct work work_since(struct work now, struct work before)
{
    if (now.requests < before.requests || now.bytes < before.bytes)
        return (struct work){0};

    struct work work = work_subtract(now, before);
    if (work.streamed_bytes > work.bytes)
        work.streamed_bytes = work.bytes;
    if (work.near_requests > work.requests)
        work.near_requests = work.requests;
    return work;
}

/* The room that work takes in a queue: one for each request, and one for every BYTES_PER_COST. */
#define BYTES_PER_COST 131072.0

static inline double work_cost(struct work work)
{
    return (double)work.requests + (double)work.bytes / BYTES_PER_COST;
}

static inline double page_cost(void)
{
    return work_cost(work_scattered(1, PAGE_BYTES));
}

/* Of `count` that were sent: writes to small files that lie side by side may be merged. */
static inline uint64_t requests_served(uint64_t count, uint64_t served)
{
    return served > 0 && served < count ? served : count;
}

#define NO_DEADLINE UINT64_MAX

enum demand {
    DEMAND_NONE,
    DEMAND_PAUSE,    /* an fsync is about to need the whole of the cache */
    DEMAND_SYNC,     /* a checkpointer is held until its file's backlog shrinks */
    DEMAND_FAST_SYNC /* and somebody is waiting for that checkpoint */
};

/* One interval in the life of a device. */
struct sample {
    uint64_t interval_usec;
    struct tally reads, writes, wal_flushes; /* during the interval, by anyone */
    struct tally cache_flushes;              /* of a volatile cache, likewise */
    uint32_t in_flight;                      /* at its end */
    uint64_t discards;                       /* completed; they too count as in flight */
    uint64_t
        vacant_usec; /* how long ago the probes last looked, if they saw nothing wait; or zero */
    struct work traffic;   /* the same reads and writes, as work */
    bool is_located;       /* if not, all of that is taken to be scattered */
    uint64_t served;       /* their count after merging; zero if unknown */
    struct work limited;   /* the writes that count against a quota */
    struct work drained;   /* what the drain itself has started */
    struct work writeback; /* of the drained files, by anyone, in a recent second */

    struct work backlog;    /* dirty, and known to be */
    double unmapped_cost;   /* a guess at what a sweep of files with no map of them will find */
    uint64_t deadline_usec; /* from now to the nearest checkpoint's, or NO_DEADLINE */
    uint64_t expiry_usec; /* the age at which the kernel's flusher writes a file, or NO_DEADLINE */
    struct work expiring; /* the part of the backlog that it will soon come for */
    uint64_t expires_in_usec;     /* until a third of the backlog has expired */
    uint64_t flusher_period_usec; /* it may come that much later */
    uint64_t dirty_room_bytes;    /* until the flusher is near */
    enum demand demand;
    bool flusher_is_near; /* the machine's dirty memory, or a cgroup's, is about to wake the flusher
                           */
};

static inline double sample_seconds(const struct sample *sample)
{
    return fmax(seconds_of(sample->interval_usec), 1e-6);
}
