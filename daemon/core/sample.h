/* What the core is told about a device, and the units that it thinks in. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC  UINT64_C(1000000)

static inline double seconds_of(uint64_t usec)
{
    return (double)usec / (double)USEC_PER_SEC;
}

/* Moves a recent mean towards a value that has held for `seconds`. */
static inline void smooth(double *mean, double value, double seconds, double memory_seconds)
{
    *mean += (value - *mean) * (1 - exp(-seconds / memory_seconds));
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
 * Work for a device. Its cost counts each request as one, and adds one for every BYTES_PER_COST:
 * disks and cloud volumes alike move about that much in the time of one small request.
 */
struct work {
    uint64_t requests;
    uint64_t bytes;
};

#define BYTES_PER_COST 131072.0

/* One of PostgreSQL's pages. At worst, each is a request. */
#define PAGE_BYTES UINT64_C(8192)

static inline double work_cost(struct work work)
{
    return (double)work.requests + (double)work.bytes / BYTES_PER_COST;
}

static inline struct work work_add(struct work a, struct work b)
{
    return (struct work){a.requests + b.requests, a.bytes + b.bytes};
}

#define NO_DEADLINE UINT64_MAX

/* One interval in the life of a device. */
struct sample {
    uint64_t interval_usec;
    struct tally reads, writes, wal_flushes; /* during the interval, by anyone */
    uint32_t in_flight;                      /* at its end */

    struct work backlog;    /* dirty, and known to be */
    double unmapped_cost;   /* a guess at what a sweep of files with no map of them will find */
    uint64_t deadline_usec; /* from now to the nearest checkpoint's, or NO_DEADLINE */
    bool sync_is_waiting;   /* a checkpointer is held until the backlog shrinks */
};
